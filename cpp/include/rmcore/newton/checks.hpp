// Probes around a doubtful point, to tell a root from what only resembles one.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "rmcore/newton/point.hpp"
#include "rmcore/status.hpp"

namespace rmcore::newton_detail {

/// f is exactly zero. That is a root if f changes sign across it or grows on both sides; zeros
/// that run on to one side are underflow, or an asymptote lost in rounding.
template <class T>
class ZeroCheck {
 public:
  /// `neighbour` is a point with a sign on either side, if one is known.
  ZeroCheck(T x, Point<T> neighbour, const Problem<T>& problem)
      : x_(x), scale_(problem.scale_at(x)) {
    if (neighbour.has_sign()) {
      known_ = neighbour;
      side_ = neighbour.x < x;
    }
    reach_ = first_reach();
  }

  [[nodiscard]] Move<T> begin(const Problem<T>& problem) {
    return x_ == problem.bound(side_) ? leave_side(true, problem) : probe(problem);
  }

  [[nodiscard]] Move<T> add(Point<T> point, const Problem<T>& problem) {
    const bool is_near = reach_ <= 1024 * first_reach();
    // A run that soon ends at the edge of f's domain must end as soon on the other side.
    if (at_edge_ && (point.has_sign() || !is_near)) return conclude(point.has_sign() && is_near);
    if (!std::isfinite(point.f) && !(is_near && point.has_sign())) {
      return first_.has_sign() && is_near ? pass_side(problem) : leave_side(is_near, problem);
    }
    if (point.opposes(known_)) return conclude(true);
    if (point.size() / 16 >= first_.size()) return pass_side(problem);
    if (point.has_sign() && !first_.exists()) {
      first_ = point;
      // A simple root shows itself at the first probe on the other side.
      if (!known_.exists() && !std::exchange(turned_, true)) return pass_side(problem, true);
    }
    const T farthest = std::max({std::abs(x_), problem.scale(), T(1)}) / keeping_digits<T, 3>;
    signs_in_a_row_ = point.has_sign() ? signs_in_a_row_ + 1 : 0;
    if (point.x == problem.bound(side_) || reach_ > farthest) {
      // f may leave zero without growing, if it stays away: the rounding of a tail comes and goes.
      const bool has_left = signs_in_a_row_ >= (reach_ > farthest ? 4 : 1);
      return has_left ? pass_side(problem) : leave_side(is_near, problem);
    }
    reach_ *= 32;
    return probe(problem);
  }

 private:
  [[nodiscard]] T first_reach() const {
    return std::max(keeping_digits<T, 4> * scale_, resolution(x_));
  }

  [[nodiscard]] Move<T> conclude(bool is_root) const {
    return {is_root ? Finding::root : Finding::nothing, x_};
  }

  [[nodiscard]] Move<T> probe(const Problem<T>& problem) const {
    return {Finding::evaluate, problem.clamp(x_ + toward(side_, reach_))};
  }

  [[nodiscard]] Move<T> turn(const Problem<T>& problem) {
    side_ = !side_;
    first_ = {};
    signs_in_a_row_ = 0;
    reach_ = first_reach();
    return begin(problem);
  }

  /// f has left zero on this side; if only `tentatively`, the side may need a second look.
  [[nodiscard]] Move<T> pass_side(const Problem<T>& problem, bool tentatively = false) {
    if (known_.exists() && !tentative_) return conclude(true);
    tentative_ = tentatively;
    known_ = first_.exists() ? first_ : known_;
    return turn(problem);
  }

  /// This side is zeros as far as it can be seen.
  [[nodiscard]] Move<T> leave_side(bool is_near, const Problem<T>& problem) {
    if (!is_near || at_edge_) return conclude(is_near);
    at_edge_ = true;
    return turn(problem);
  }

  T x_;
  T scale_;
  T reach_;
  Point<T> known_;  // on the other side
  Point<T> first_;  // the first with a sign on this side
  int signs_in_a_row_ = 0;
  bool side_ = true;
  bool at_edge_ = false;
  bool tentative_ = false;
  bool turned_ = false;
};

/// The sign changes between neighbouring numbers, more sharply than f's slope explains. That is a
/// root if f varies as much again close by, as a steep or a noisy function does. Beside a jump it
/// is smooth, and beside a pole it falls.
template <class T>
class ContinuityCheck {
 public:
  ContinuityCheck(const std::array<Point<T>, 2>& ends, Status obstacle)
      : ends_(ends), obstacle_(obstacle), side_(ends[1].size() < ends[0].size()) {}

  [[nodiscard]] Move<T> begin(const Problem<T>& problem) {
    reach_ = 4 * resolution(end().x);
    ratio_ = 1;
    return end().x == problem.bound(side_) || std::isinf(end().f) ? turn(problem) : probe(problem);
  }

  [[nodiscard]] Move<T> add(Point<T> point, const Problem<T>& problem) {
    if (!std::isfinite(point.f)) return turn(problem);
    const auto [close, rough] = reaches(problem);
    const T ratio = point.f / end().f;
    const bool grows = reach_ <= close && ratio > T(1.0625);
    // Rounding makes a staircase: level, and then another step as high as this one.
    const bool steps = ratio > T(1.5) && std::abs(ratio_ - 1) < (ratio - 1) * keeping_digits<T, 3>;
    // Beside a pole, |f| never comes back to anything like its height.
    const bool wavers =
        ratio < T(-0.25) || (ratio_ < T(0.9375) && ratio > std::max(ratio_ * T(1.0625), T(0.5)));
    if (grows || steps || wavers || (ratio == 0 && ratio_ > T(0.5)))
      return {Finding::root, end().x};
    ratio_ = ratio;
    if (point.x == problem.bound(side_) || reach_ >= rough) return turn(problem);
    const T limit = reach_ < close ? close : rough;
    reach_ = std::min(16 * reach_, limit);
    return probe(problem);
  }

  [[nodiscard]] const std::array<Point<T>, 2>& ends() const { return ends_; }
  [[nodiscard]] Point<T> end() const { return ends_[side_]; }
  [[nodiscard]] Status obstacle() const { return obstacle_; }

 private:
  /// How far out smooth growth still counts as continuity, and how far out roughness counts as
  /// rounding. Near zero they go by the larger terms that f may add x to, as in exp(x) - 1.
  [[nodiscard]] std::array<T, 2> reaches(const Problem<T>& problem) const {
    const T x = std::abs(end().x);
    const T terms = x > epsilon<T> * epsilon<T> * problem.scale_at(x) ? problem.scale_at(x) : x;
    const T close = std::max(keeping_digits<T, 6> * x, 64 * epsilon<T> * terms);
    const T stair_of_one = x > 256 * epsilon<T> ? 4 * epsilon<T> : 0;
    // A start of zero says nothing of the scale, so it cannot excuse wide stairs.
    const T stair_of_terms = problem.start == 0 ? 0 : keeping_digits<T, 4> * terms;
    return {close, std::max({close, keeping_digits<T, 3> / 2 * x, stair_of_one, stair_of_terms})};
  }

  [[nodiscard]] Move<T> probe(const Problem<T>& problem) const {
    return {Finding::evaluate, problem.clamp(end().x + toward(side_, reach_))};
  }

  [[nodiscard]] Move<T> turn(const Problem<T>& problem) {
    if (std::exchange(turned_, true)) return {Finding::nothing, end().x};
    side_ = !side_;
    return begin(problem);
  }

  std::array<Point<T>, 2> ends_;
  T reach_ = 0;
  T ratio_ = 1;  // of f at the previous probe to f at the end
  Status obstacle_;
  bool side_;
  bool turned_ = false;
};

/// |f| has a least value above zero. That is a root if the next numbers already raise it by a good
/// part of itself, so that only their spacing keeps it from zero. A near miss has a smooth floor.
template <class T>
class TangencyCheck {
 public:
  explicit TangencyCheck(Point<T> best) : best_(best) {}

  [[nodiscard]] Move<T> begin(const Problem<T>& problem) {
    spacings_ = 1;
    risen_ = false;
    return best_.x == problem.bound(side_) ? turn(problem) : probe(problem);
  }

  /// Takes a point with the sign of the best one, or with none.
  [[nodiscard]] Move<T> add(Point<T> point, const Problem<T>& problem) {
    if (!std::isfinite(point.f)) return turn(problem);
    const T ratio = point.f / best_.f;
    if (ratio < 1) {
      if (++moves_ > 16) return {Finding::nothing, best_.x};
      best_ = point;
      abrupt_ = turned_ = false;
      return begin(problem);
    }
    if (ratio > 1 && !std::exchange(risen_, true)) {
      abrupt_ = abrupt_ || ratio >= T(1.4);
      if (turned_ && !abrupt_) return {Finding::nothing, best_.x};
    }
    if (ratio >= 2 || point.x == problem.bound(side_)) return turn(problem);
    if (spacings_ >= 1024) return {Finding::nothing, best_.x};
    spacings_ *= spacings_ < 4 ? 2 : 4;
    return probe(problem);
  }

  [[nodiscard]] Point<T> best() const { return best_; }

 private:
  [[nodiscard]] Move<T> probe(const Problem<T>& problem) const {
    const T spacing = std::nextafter(best_.x, problem.bound(side_)) - best_.x;
    return {Finding::evaluate, problem.clamp(best_.x + spacing * static_cast<T>(spacings_))};
  }

  [[nodiscard]] Move<T> turn(const Problem<T>& problem) {
    if (std::exchange(turned_, true)) return {abrupt_ ? Finding::root : Finding::nothing, best_.x};
    side_ = !side_;
    return begin(problem);
  }

  Point<T> best_;
  int spacings_ = 1;
  int moves_ = 0;
  bool side_ = true;
  bool turned_ = false;
  bool risen_ = false;
  bool abrupt_ = false;
};

/// Every other check takes f for a function of x, and noise can pass any of them. So f is asked
/// again where the outcome rests on it. If it differs, a root stands only where f changes far more
/// than that within the tolerance, or within half the digits of x.
template <class T>
class RepeatCheck {
 public:
  /// Values on a coarse lattice, such as counts, often repeat by luck, and are asked for many
  /// times. `least` is then the least of them in size; anything well below it shows that there is
  /// none.
  RepeatCheck(Point<T> seen, Point<T> least)
      : seen_(seen), least_(least), repeats_(least.exists() ? 32 : 1) {}

  [[nodiscard]] Move<T> begin(const Problem<T>& problem) const {
    if (!least_.exists() || seen_.f != 0) return {Finding::evaluate, seen_.x};
    const T reach = std::max(distance(seen_, least_) * keeping_digits<T, 4>, resolution(seen_.x));
    return {Finding::evaluate, problem.clamp(seen_.x + toward(least_.x > seen_.x, reach))};
  }

  /// Finds `root` if the outcome stands, whichever that is, and `nothing` if f is not repeatable.
  [[nodiscard]] Move<T> add(Point<T> point, const Problem<T>& problem, bool is_root) {
    const T change = point.f == seen_.f ? 0 : std::abs(point.f - seen_.f);
    if (repeats_ == 0) return change > 16 * scatter_ ? probe_next_side(problem) : conclude(false);
    if (point.x != seen_.x) {
      return point.has_sign() && point.size() < least_.size() / 16
                 ? conclude(true)
                 : Move<T>{Finding::evaluate, seen_.x};
    }
    if (!(change <= keeping_digits<T, 4> * seen_.size())) {
      if (!is_root || !std::isfinite(change)) return conclude(false);
      if (scatter_ == 0) repeats_ = 5;
      scatter_ = std::max(scatter_, change);
    }
    if (--repeats_ > 0) return {Finding::evaluate, seen_.x};
    return scatter_ <= problem.ftol ? conclude(true) : probe_next_side(problem);
  }

 private:
  [[nodiscard]] Move<T> conclude(bool stands) const {
    return {stands ? Finding::root : Finding::nothing, seen_.x};
  }

  [[nodiscard]] Move<T> probe_next_side(const Problem<T>& problem) {
    const T reach =
        std::max(problem.tolerance(seen_.x), keeping_digits<T, 4> * problem.scale_at(seen_.x));
    while (sides_ < 2) {
      const T x = seen_.x + toward(sides_++ == 1, reach);
      if (problem.clamp(x) == x) return {Finding::evaluate, x};
    }
    return conclude(true);
  }

  Point<T> seen_, least_;
  T scatter_ = 0;
  int repeats_;
  int sides_ = 0;
};

}  // namespace rmcore::newton_detail
