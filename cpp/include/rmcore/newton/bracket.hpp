// Closes in on a change of sign: interpolation while it pays, bisection when it does not.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "rmcore/newton/interpolation.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/status.hpp"

namespace rmcore::newton_detail {

template <class T>
class Bracket {
 public:
  Bracket(Point<T> a, Point<T> b)
      : ends_{a.x < b.x ? a : b, a.x < b.x ? b : a}, first_size_(std::min(a.size(), b.size())) {}

  void add(Point<T> point) {
    if (std::isnan(point.f)) {
      nans_ = {std::fmin(nans_[0], point.x), std::fmax(nans_[1], point.x)};
      return;
    }
    const T before = best().size();
    const bool side = point.opposes(ends_[0]);
    // On a plateau, in a tail or beside a pole, the size of f says nothing of where the root is.
    uninformative_ = point.size() > T(0.999) * ends_[side].size();
    outer_[side] = ends_[side];
    ends_[side] = point;

    if (!strictly_between(nans_[0], ends_[0].x, ends_[1].x)) nans_.fill(not_a_number<T>);

    // A guess that did not pay is followed by bisections, more of them each time.
    if (!guessed_) return;
    if (point.size() <= before / 16) {
      doubt_ = 0;
    } else {
      doubt_ += point.size() <= before / 2 ? 1 : 2;
      if (doubt_ >= 4) bisections_due_ = std::min(doubt_ / 4, 4);
    }
  }

  /// Unless it `may_be_root`, the bracket is closed completely.
  [[nodiscard]] Move<T> next(Interpolation<T>& interpolation, const Problem<T>& problem,
                             bool may_be_root) {
    guessed_ = false;
    if (has_nans()) return narrow_around_nans();
    const auto [low, high] = ends_;
    const Point<T> from = best();
    const T width = high.x - low.x;
    const T tolerance = std::max(problem.tolerance(from.x), resolution(from.x));
    if (may_be_root && width <= tolerance && looks_continuous(interpolation.newest_slope())) {
      return {Finding::root, part_way(low.x, high.x, 1 / (1 - high.f / low.f))};
    }
    if (std::nextafter(low.x, high.x) == high.x) return {Finding::crossing, from.x};

    const T other = from.x == low.x ? high.x : low.x;
    const Point<T> behind = outer_[best_side()];
    const bool is_stuck = from.size() >= behind.size();
    // Stuck after a long fall is stuck in the rounding of f, a few such steps from the root.
    if (is_stuck && from.size() < keeping_digits<T, 3> * first_size_) {
      const T onward = from.x + 4 * (from.x - behind.x);
      if (strictly_between(onward, from.x, part_way(from.x, other, T(0.5)))) {
        return {Finding::evaluate, onward};
      }
    }
    T x = interpolation.guess(from, low.x, high.x, false);
    if (bisections_due_ > 0 && !(interpolation.follows_power_law() && doubt_ < 8)) {
      --bisections_due_;
    } else if (!uninformative_ && !is_stuck && std::abs(x - from.x) < width * T(0.75)) {
      // Step at least far enough to land across the root.
      const T least = (width > tolerance ? tolerance : resolution(from.x)) * T(0.75);
      if (std::abs(x - from.x) < least) x = from.x + std::copysign(least, other - from.x);
      guessed_ = strictly_between(x, low.x, high.x);
    }
    return {Finding::evaluate,
            problem.snap_to_zero(guessed_ ? x : bisect_(low.x, high.x), low.x, high.x)};
  }

  [[nodiscard]] const std::array<Point<T>, 2>& ends() const { return ends_; }

  [[nodiscard]] Point<T> best() const { return ends_[best_side()]; }

  /// What the closed bracket holds, given that it is not a root.
  [[nodiscard]] Status obstacle() const {
    if (best().size() * keeping_digits<T, 4> > first_size_) return Status::pole;

    for (const bool side : {false, true}) {
      if (ends_[side].size() > outer_[side].size() * T(1.001) || std::isinf(ends_[side].f)) {
        return Status::pole;
      }
    }
    return nans_[1] - nans_[0] > resolution(nans_[0]) ? Status::non_finite : Status::jump;
  }

 private:
  [[nodiscard]] bool best_side() const { return ends_[1].size() < ends_[0].size(); }
  [[nodiscard]] bool has_nans() const { return !std::isnan(nans_[0]); }

  /// Whether f is about as steep across the bracket as it is just outside.
  [[nodiscard]] bool looks_continuous(T slope) const {
    const T across = chord(ends_[0], ends_[1]);
    if (!uninformative_ && slope / across > T(0.5) && slope / across < 2) return true;
    const T nearby =
        std::max(keeping_digits<T, 3> * std::abs(ends_[0].x), 16 * distance(ends_[0], ends_[1]));
    for (const bool side : {false, true}) {
      if (distance(outer_[side], ends_[side]) <= nearby && std::isfinite(outer_[side].f) &&
          chord(outer_[side], ends_[side]) / across > T(0.4)) {
        return true;
      }
    }
    return false;
  }

  /// Narrows the gaps on either side of the NaNs, until the change of sign is in one of them or
  /// both are closed. A single NaN is most likely an isolated 0/0, so it is approached quickly.
  [[nodiscard]] Move<T> narrow_around_nans() {
    const std::array<T, 2> gaps{nans_[0] - ends_[0].x, ends_[1].x - nans_[1]};
    const bool first = gaps[1] > gaps[0];
    for (const bool side : {first, !first}) {
      const T edge = nans_[side];
      const T end = ends_[side].x;
      if (std::nextafter(edge, end) == end) continue;
      if (nans_[0] < nans_[1]) return {Finding::evaluate, bisect_(edge, end)};
      const T gap = gaps[side] * galloping_fraction<T>(3 + nan_steps_++ / 2);
      const T x = edge + toward(side, std::max(gap, resolution(edge) / 2));
      return {Finding::evaluate, strictly_between(x, edge, end) ? x : bisect_(edge, end)};
    }
    return {Finding::crossing, best().x};
  }

  std::array<Point<T>, 2> ends_;
  std::array<Point<T>, 2> outer_{};                          // what each end replaced
  std::array<T, 2> nans_{not_a_number<T>, not_a_number<T>};  // the span of the NaNs inside
  T first_size_;                                             // of the best end
  Bisection<T> bisect_;
  int doubt_ = 0;
  int bisections_due_ = 0;
  int nan_steps_ = 0;
  bool guessed_ = false;
  bool uninformative_ = false;
};

}  // namespace rmcore::newton_detail
