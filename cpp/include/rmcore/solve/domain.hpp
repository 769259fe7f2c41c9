// The points that one unknown may take, and the ladder that leads from the start to their ends.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/problem.hpp"

namespace rmcore::detail {

/// A side is -1 for low and +1 for high.
class Domain {
 public:
  Domain() = default;

  explicit Domain(const SolveProblem& problem) : integer_(problem.integer) {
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
    if (integer_) step_ = std::max(step_, 1.0);
    start_ = admit(start_);
  }

  [[nodiscard]] bool integer() const { return integer_; }
  [[nodiscard]] double start() const { return start_; }
  [[nodiscard]] double first_step() const { return step_; }
  [[nodiscard]] double bound(int side) const { return side < 0 ? low_ : high_; }
  [[nodiscard]] double clamp(double x) const { return x > first_ ? std::min(x, last_) : first_; }
  [[nodiscard]] bool holds(double x) const { return x == clamp(x); }

  /// The nearest point at which g may be evaluated.
  [[nodiscard]] double admit(double x) const { return clamp(integer_ ? std::round(x) : x); }

  /// The same for a wing about `centre`, which for integers must not round onto its other side.
  [[nodiscard]] double admit_wing(double side, double x, double centre) const {
    if (!integer_ || side == 0) return admit(x);
    return admit(side < 0 ? std::min(x, std::floor(centre)) : std::max(x, std::floor(centre) + 1));
  }

  /// The point this many first steps from the start. Steps shrink on the way to a bound, so
  /// that it is approached geometrically and never reached.
  [[nodiscard]] double rung(int side, double steps) const {
    const double distance = std::min(steps, farthest) * step_;
    const double room = std::abs(bound(side) - start_);
    if (distance <= room) return admit(start_ + side * distance / (1 + distance / room));
    return admit(bound(side) - side * room / (1 + distance / room));
  }

  /// The inverse of `rung`; negative for a point on the other side of the start.
  [[nodiscard]] double steps_to(int side, double x) const {
    const double distance = side * (x - start_);
    return distance * (1 + distance / std::abs(bound(side) - x)) / step_;
  }

  /// A chart for points within `radius` of the centre. A bound much nearer than that is moved
  /// away, since the logarithm would stretch the little room before it beyond any curve's reach.
  [[nodiscard]] Chart chart(double centre, double radius = 0) const {
    const double room = radius / 2.5;
    return {centre, std::min(low_, centre - room), std::max(high_, centre + room)};
  }

  [[nodiscard]] bool at_end(int side, double x) const {
    return side * (x - rung(side, farthest)) >= 0;
  }

  /// Whether no point worth evaluating lies between these two.
  [[nodiscard]] bool adjacent(double left, double right) const {
    if (integer_) return right - left <= 1;
    const bool at_zero = left <= 0 && right >= 0 && right - left < 1e-30 * std::min(step_, 1.0);
    return at_zero || std::nextafter(left, right) >= right;
  }

 private:
  static constexpr double farthest = 1e50;

  bool integer_ = false;
  double low_ = 0, high_ = 0;    // never evaluated
  double first_ = 0, last_ = 0;  // the extreme points that may be
  double start_ = 0, step_ = 1;
};

}  // namespace rmcore::detail
