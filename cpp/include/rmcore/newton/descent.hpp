// Follows |f| downhill where no change of sign is known, between ends where it was no lower, as in
// the bracketing of a minimum.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "rmcore/newton/interpolation.hpp"
#include "rmcore/newton/point.hpp"

namespace rmcore::newton_detail {

template <class T>
class Descent {
 public:
  explicit Descent(Point<T> best) : best_(best), highest_(best.size()) {}

  /// Takes a point with the sign of the best one, or with none.
  void add(Point<T> point) {
    const bool side = point.x > best_.x;
    if (point.x == best_.x) return;
    if (std::isfinite(point.f)) highest_ = std::max(highest_, point.size());
    // A level stretch may be one stair of f's rounding, so it is crossed if there is no end.
    const bool level = point.f == best_.f;
    level_steps_ = level ? level_steps_ + 1 : 0;
    if (point.size() < best_.size() || (level && !ends_[side].exists())) {
      measure_step(point);
      misses_ = 0;
      ends_[!side] = best_;
      best_ = point;
    } else if (!(distance(ends_[side], best_) < distance(point, best_))) {
      ends_[side] = point;
      tail_steps_ = 0;
      ++misses_;
    }
  }

  [[nodiscard]] Move<T> next(Interpolation<T>& interpolation, const Problem<T>& problem) {
    const Move<T> move = choose(interpolation, problem);
    if (move.finding != Finding::evaluate || best_.x == 0) return move;
    return {move.finding, problem.snap_to_zero(move.x, std::fmax(ends_[0].x, problem.low),
                                               std::fmin(ends_[1].x, problem.high))};
  }

  [[nodiscard]] Point<T> best() const { return best_; }
  /// Whether it has both ends, so that searching between them again is futile.
  [[nodiscard]] bool has_explored() const { return ends_[0].exists() && ends_[1].exists(); }

 private:
  [[nodiscard]] Move<T> choose(Interpolation<T>& interpolation, const Problem<T>& problem) {
    if (is_closed(false, problem) && is_closed(true, problem)) return {Finding::minimum, best_.x};
    if (misses_ > 128) return give_up();  // an isolated low point at zero would never be closed
    const bool is_bracketed = ends_[0].has_sign() && ends_[1].has_sign();
    if (is_bracketed && (level_steps_ >= 2 || has_levelled_off())) return give_up();

    T x = interpolation.guess(best_, -infinity<T>, infinity<T>, true);
    if (is_bracketed &&
        (misses_ > (interpolation.follows_power_law() ? 1 : 0) || !is_within_ends(x))) {
      return {Finding::evaluate, parabolic_step()};
    }
    if (std::isnan(x) && last_step_ == 0 && misses_ > 0) {
      // No chord yet, as every other point was not finite.
      const bool side =
          is_closed(false, problem) || (!is_closed(true, problem) && misses_ % 2 == 0);
      x = ends_[side].exists() ? ends_[side].x : best_.x + (best_.x - ends_[!side].x);
    }
    if (std::isnan(x)) return give_up();
    if (tail_steps_ > 0 && !interpolation.follows_power_law()) {
      const T longer = last_step_ / galloping_fraction<T>(tail_steps_ / 2);
      if ((x - best_.x) / longer < 1) x = best_.x + longer;
    }

    bool side = x == best_.x ? last_step_ > 0 : x > best_.x;
    if (std::abs(x - best_.x) < resolution(best_.x)) {
      if (is_closed(side, problem)) side = !side;
      x = best_.x + toward(side, resolution(best_.x));
    }
    if (is_closed(side, problem)) return {Finding::minimum, best_.x};
    const Point<T> end = ends_[side];
    if (!end.exists()) return {Finding::evaluate, short_of_bound(x, side, problem)};
    if (std::abs(x - best_.x) < distance(best_, end) * T(0.75) && misses_ < 2) {
      return {Finding::evaluate, x};
    }
    // Even a logarithm could not fall to zero before the edge of f's domain.
    if (std::isnan(end.f) && is_balanced() && possible_gain(side) < best_.size() / 4096) {
      return give_up();
    }
    return {Finding::evaluate, bisect_(best_.x, end.x)};
  }

  [[nodiscard]] bool is_closed(bool side, const Problem<T>& problem) const {
    return best_.x == problem.bound(side) ||
           distance(best_, ends_[side]) <= 2 * resolution(best_.x);
  }

  [[nodiscard]] bool is_within_ends(T x) const {
    return strictly_between(x, ends_[0].x, ends_[1].x);
  }

  /// How much further a convex |f| could fall on this side.
  [[nodiscard]] T possible_gain(bool side) const {
    return (ends_[!side].size() - best_.size()) *
           (distance(best_, ends_[side]) / distance(best_, ends_[!side]));
  }

  /// Otherwise the chord to the far end says little of the slope here, and a cusp could hide.
  [[nodiscard]] bool is_balanced() const {
    const T ratio = distance(best_, ends_[0]) / distance(best_, ends_[1]);
    return ratio < 64 && ratio > T(1) / 64;
  }

  [[nodiscard]] bool has_levelled_off() const {
    const T negligible = std::min(best_.size(), highest_ - best_.size()) / 16;
    return is_balanced() && possible_gain(false) <= negligible && possible_gain(true) <= negligible;
  }

  /// After a long fall, the floor may be the rounding of a root that f only touches.
  [[nodiscard]] Move<T> give_up() const {
    return {best_.size() < highest_ / 1024 ? Finding::minimum : Finding::nothing, best_.x};
  }

  /// Near a root, the length over which |f| falls by a factor e shrinks with the distance left.
  /// Where it does not, as down an exponential, this is a tail and the steps must grow.
  void measure_step(Point<T> point) {
    const T step = point.x - best_.x;
    const T gain = best_.size() - point.size();
    const T length = std::abs(step) / (log_size(best_) - log_size(point));
    const bool is_tail =
        step / last_step_ > T(0.5) && (decay_length_ - length) * 64 < std::abs(step + last_step_);
    tail_steps_ = is_tail ? tail_steps_ + 1 : 0;
    fading_ = gain < last_gain_ / 2 && gain < point.size();
    decay_length_ = length;
    last_gain_ = gain;
    last_step_ = step;
  }

  /// f may be undefined at a bound, so the bound is tried only once nearing it has stopped paying.
  [[nodiscard]] T short_of_bound(T x, bool side, const Problem<T>& problem) {
    const T bound = problem.bound(side);
    if (strictly_between(x, best_.x, bound) || x == bound) return x;
    if (!problem.is_bounded(side) || (approaches_ >= 3 && fading_)) return bound;
    return part_way(bound, best_.x, galloping_fraction<T>(++approaches_));
  }

  /// The lowest point of the parabola through the ends, or a step that brings the farther in.
  [[nodiscard]] T parabolic_step() {
    const std::array<T, 2> gaps{distance(best_, ends_[0]), distance(best_, ends_[1])};
    const bool wide = gaps[1] > gaps[0];
    const T width = gaps[0] + gaps[1];
    const bool too_slow = !(width < widths_[1] / 2);
    widths_ = {width, widths_[0]};
    const T left = (ends_[0].size() - best_.size()) / gaps[0];
    const T right = (ends_[1].size() - best_.size()) / gaps[1];
    const T step = (gaps[1] * (left / (left + right)) - gaps[0] * (right / (left + right))) / 2;
    const T least = std::max(gaps[!wide] / 4, resolution(best_.x));
    const T x = best_.x + (std::abs(step) < least ? toward(wide, least) : step);
    return too_slow || !is_within_ends(x) ? bisect_(best_.x, ends_[wide].x) : x;
  }

  Point<T> best_;
  std::array<Point<T>, 2> ends_{};
  std::array<T, 2> widths_{infinity<T>, infinity<T>};  // of the bracket, at its last two steps
  T highest_;
  T last_step_ = 0;
  T decay_length_ = not_a_number<T>;
  T last_gain_ = 0;
  Bisection<T> bisect_;
  int tail_steps_ = 0;  // each of these three counts a current run
  int level_steps_ = 0;
  int misses_ = 0;
  int approaches_ = 0;
  bool fading_ = false;
};

}  // namespace rmcore::newton_detail
