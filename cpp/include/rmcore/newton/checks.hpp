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
  ZeroCheck(T x, Point<T> neighbour, const Scope<T>& scope) : x_(x), scale_(scope.scale_at(x)) {
    if (neighbour.has_sign()) {
      known_ = neighbour;
      side_ = neighbour.x < x;
    }
    reach_ = first_reach();
  }

  [[nodiscard]] Move<T> begin(const Scope<T>& scope) {
    return x_ == scope.bound(side_) ? leave_side(true, scope) : probe(scope);
  }

  [[nodiscard]] Move<T> add(Point<T> point, const Scope<T>& scope) {
    const bool is_near = reach_ <= 1024 * first_reach();
    // A run that soon ends at the edge of f's domain must end as soon on the other side.
    if (at_edge_ && (point.has_sign() || !is_near)) return conclude(point.has_sign() && is_near);
    if (!std::isfinite(point.f) && !(is_near && point.has_sign())) {
      return first_.has_sign() && is_near ? pass_side(scope) : leave_side(is_near, scope);
    }
    if (point.opposes(known_)) return conclude(true);
    if (point.size() / 16 >= first_.size()) return pass_side(scope);
    if (point.has_sign() && !first_.exists()) {
      first_ = point;
      // A simple root shows itself at the first probe on the other side.
      if (!known_.exists() && !std::exchange(turned_, true)) return pass_side(scope, true);
    }
    const T farthest = std::max({std::abs(x_), scope.scale(), T(1)}) / keeping_digits<T, 3>;
    signs_in_a_row_ = point.has_sign() ? signs_in_a_row_ + 1 : 0;
    if (point.x == scope.bound(side_) || reach_ > farthest) {
      // f may leave zero without growing, if it stays away: the rounding of a tail comes and goes.
      const bool has_left = signs_in_a_row_ >= (reach_ > farthest ? 4 : 1);
      return has_left ? pass_side(scope) : leave_side(is_near, scope);
    }
    reach_ *= 32;
    return probe(scope);
  }

 private:
  [[nodiscard]] T first_reach() const {
    return std::max(keeping_digits<T, 4> * scale_, resolution(x_));
  }

  [[nodiscard]] Move<T> conclude(bool is_root) const {
    return {is_root ? Finding::root : Finding::nothing, x_};
  }

  [[nodiscard]] Move<T> probe(const Scope<T>& scope) const {
    return {Finding::evaluate, scope.clamp(x_ + toward(side_, reach_))};
  }

  [[nodiscard]] Move<T> turn(const Scope<T>& scope) {
    side_ = !side_;
    first_ = {};
    signs_in_a_row_ = 0;
    reach_ = first_reach();
    return begin(scope);
  }

  /// f has left zero on this side; if only `tentatively`, the side may need a second look.
  [[nodiscard]] Move<T> pass_side(const Scope<T>& scope, bool tentatively = false) {
    if (known_.exists() && !tentative_) return conclude(true);
    tentative_ = tentatively;
    known_ = first_.exists() ? first_ : known_;
    return turn(scope);
  }

  /// This side is zeros as far as it can be seen.
  [[nodiscard]] Move<T> leave_side(bool is_near, const Scope<T>& scope) {
    if (!is_near || at_edge_) return conclude(is_near);
    at_edge_ = true;
    return turn(scope);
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
class CrossingCheck {
 public:
  CrossingCheck(const std::array<Point<T>, 2>& ends, Status obstacle)
      : ends_(ends), obstacle_(obstacle), side_(ends[1].size() < ends[0].size()) {}

  [[nodiscard]] Move<T> begin(const Scope<T>& scope) {
    reach_ = 4 * resolution(end().x);
    ratio_ = 1;
    return end().x == scope.bound(side_) || std::isinf(end().f) ? turn(scope) : probe(scope);
  }

  [[nodiscard]] Move<T> add(Point<T> point, const Scope<T>& scope) {
    if (!std::isfinite(point.f)) return turn(scope);
    const auto [close, rough] = reaches(scope);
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
    if (point.x == scope.bound(side_) || reach_ >= rough) return turn(scope);
    const T limit = reach_ < close ? close : rough;
    reach_ = std::min(16 * reach_, limit);
    return probe(scope);
  }

  [[nodiscard]] const std::array<Point<T>, 2>& ends() const { return ends_; }
  [[nodiscard]] Status obstacle() const { return obstacle_; }

 private:
  [[nodiscard]] Point<T> end() const { return ends_[side_]; }

  /// How far out smooth growth still counts as continuity, and how far out roughness counts as
  /// rounding. Near zero they go by the larger terms that f may add x to, as in exp(x) - 1.
  [[nodiscard]] std::array<T, 2> reaches(const Scope<T>& scope) const {
    const T x = std::abs(end().x);
    const T terms = x > epsilon<T> * epsilon<T> * scope.scale_at(x) ? scope.scale_at(x) : x;
    const T close = std::max(keeping_digits<T, 6> * x, 64 * epsilon<T> * terms);
    const T stair_of_one = x > 256 * epsilon<T> ? 4 * epsilon<T> : 0;
    // A start of zero says nothing of the scale, so it cannot excuse wide stairs.
    const T stair_of_terms = scope.start == 0 ? 0 : keeping_digits<T, 4> * terms;
    return {close, std::max({close, keeping_digits<T, 3> / 2 * x, stair_of_one, stair_of_terms})};
  }

  [[nodiscard]] Move<T> probe(const Scope<T>& scope) const {
    return {Finding::evaluate, scope.clamp(end().x + toward(side_, reach_))};
  }

  [[nodiscard]] Move<T> turn(const Scope<T>& scope) {
    if (std::exchange(turned_, true)) return {Finding::nothing, end().x};
    side_ = !side_;
    return begin(scope);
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
class TouchCheck {
 public:
  explicit TouchCheck(Point<T> best) : best_(best) {}

  [[nodiscard]] Move<T> begin(const Scope<T>& scope) {
    spacings_ = 1;
    risen_ = false;
    return best_.x == scope.bound(side_) ? turn(scope) : probe(scope);
  }

  /// Takes a point with the sign of the best one, or with none.
  [[nodiscard]] Move<T> add(Point<T> point, const Scope<T>& scope) {
    if (!std::isfinite(point.f)) return turn(scope);
    const T ratio = point.f / best_.f;
    if (ratio < 1) {
      if (++moves_ > 16) return {Finding::nothing, best_.x};
      best_ = point;
      abrupt_ = turned_ = false;
      return begin(scope);
    }
    if (ratio > 1 && !std::exchange(risen_, true)) {
      abrupt_ = abrupt_ || ratio >= T(1.4);
      if (turned_ && !abrupt_) return {Finding::nothing, best_.x};
    }
    if (ratio >= 2 || point.x == scope.bound(side_)) return turn(scope);
    if (spacings_ >= 1024) return {Finding::nothing, best_.x};
    spacings_ *= spacings_ < 4 ? 2 : 4;
    return probe(scope);
  }

  [[nodiscard]] Point<T> best() const { return best_; }

 private:
  [[nodiscard]] Move<T> probe(const Scope<T>& scope) const {
    const T spacing = std::nextafter(best_.x, scope.bound(side_)) - best_.x;
    return {Finding::evaluate, scope.clamp(best_.x + spacing * static_cast<T>(spacings_))};
  }

  [[nodiscard]] Move<T> turn(const Scope<T>& scope) {
    if (std::exchange(turned_, true)) return {abrupt_ ? Finding::root : Finding::nothing, best_.x};
    side_ = !side_;
    return begin(scope);
  }

  Point<T> best_;
  int spacings_ = 1;
  int moves_ = 0;
  bool side_ = true;
  bool turned_ = false;
  bool risen_ = false;
  bool abrupt_ = false;
};

}  // namespace rmcore::newton_detail
