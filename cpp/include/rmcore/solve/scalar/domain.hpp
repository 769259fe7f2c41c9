// The points that one unknown may take, and the ladder that leads from the start to their ends.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/transform.hpp"

namespace rmcore::detail::scalar {

/// A side is -1 for low and +1 for high.
class Domain {
 public:
  explicit Domain(const Study& study) : integer_(study.problem.integer) {
    const SolveProblem& problem = study.problem;
    const double low = problem.low[0], high = problem.high[0];
    if (integer_) {
      first_ = std::max(std::ceil(low), -largest_integer);
      last_ = std::min(std::floor(high), largest_integer);
    } else {
      constexpr double largest = std::numeric_limits<double>::max() / 4;
      first_ = std::max(std::nextafter(low, high), std::min(-largest, high));
      last_ = std::min(std::nextafter(high, low), std::max(largest, low));
    }
    low_ = integer_ ? std::ceil(low) - 1 : low;
    high_ = integer_ ? std::floor(high) + 1 : high;

    const double quarter = high_ / 4 - low_ / 4;
    const bool given = !std::isnan(problem.start[0]);
    start_ = given ? problem.start[0] : low / 2 + high / 2;
    step_ = given ? std::min(start_ == 0 ? 1 : std::abs(start_) / 4, quarter) : quarter;
    if (start_ == low_) start_ += step_ / 2;
    if (start_ == high_) start_ -= step_ / 2;
    start_ = admit(std::isnan(study.restart) ? start_ : study.restart);
    if (!std::isnan(study.restart))
      step_ = std::min(std::max(std::abs(start_), std::min(step_, 1.0)) / 4, quarter);
    if (integer_) step_ = std::max(step_, 1.0);
  }

  [[nodiscard]] bool integer() const { return integer_; }
  [[nodiscard]] double start() const { return start_; }
  [[nodiscard]] double first_step() const { return step_; }
  [[nodiscard]] double bound(int side) const { return side < 0 ? low_ : high_; }
  [[nodiscard]] double clamp(double x) const { return x > first_ ? std::min(x, last_) : first_; }

  /// The nearest point at which g may be evaluated.
  [[nodiscard]] double admit(double x) const { return clamp(integer_ ? std::round(x) : x); }

  /// Where an interval ends that is not closed on this side.
  [[nodiscard]] double limit(int side) const { return bound(side) - (integer_ ? side : 0); }

  [[nodiscard]] Transform transform(double centre) const {
    return Transform(clamp(centre), low_, high_);
  }

  /// A point between two others, evenly spaced in the transform.
  [[nodiscard]] double between(double from, double to, double share) const {
    const Transform around = transform(from / 2 + to / 2);
    const double x = around.point(std::lerp(around.offset(from), around.offset(to), share));
    return std::clamp(x, std::min(from, to), std::max(from, to));
  }

  /// The point this many first steps from the start. Steps shrink on the way to a bound, so
  /// that it is approached geometrically and never reached.
  [[nodiscard]] double rung(int side, double steps) const {
    const double distance = std::min(steps, farthest) * step_;
    const double room = std::abs(bound(side) - start_);
    if (distance <= room) return admit(start_ + side * distance / (1 + distance / room));
    return admit(bound(side) - side * room / (1 + distance / room));
  }

  /// The inverse of `rung`; zero for a point on the other side of the start.
  [[nodiscard]] double steps_to(int side, double x) const {
    const double distance = std::max(side * (x - start_), 0.0);
    return distance * (1 + distance / std::abs(bound(side) - x)) / step_;
  }

  /// A coordinate in which the rungs are about evenly spaced, with the start at zero.
  [[nodiscard]] double height(double x) const {
    const int side = x < start_ ? -1 : +1;
    return side * std::log1p(std::min(steps_to(side, x), farthest));
  }

  [[nodiscard]] bool at_end(int side, double x) const {
    return side * (x - rung(side, farthest)) >= 0;
  }

  /// Whether no point worth evaluating lies between these two.
  [[nodiscard]] bool adjacent(double left, double right) const {
    if (integer_) return right - left <= 1;
    const double zero = 1e-30 * std::min(step_, 1.0);
    return (left <= 0 && right >= 0 && right - left < zero) || std::nextafter(left, right) >= right;
  }

 private:
  static constexpr double farthest = 1e50;

  bool integer_;
  double low_, high_;    // never evaluated
  double first_, last_;  // the extreme points that may be
  double start_, step_;
};

}  // namespace rmcore::detail::scalar
