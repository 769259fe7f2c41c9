// Where to look when nothing nearby gives a lead: sweeps away from the start on both sides.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "rmcore/newton/point.hpp"

namespace rmcore::newton_detail {

template <class T>
class Survey {
 public:
  /// The last points of one sweep, newest first, and the latest before them that had a sign.
  struct Sweep {
    std::array<Point<T>, 3> points{};
    Point<T> signed_before;

    /// Whether |f| is lower at the middle point than on either side, or falls toward a NaN.
    [[nodiscard]] bool has_dip() const {
      const T middle = points[1].size();
      const auto higher = [&](Point<T> p) { return p.exists() && !(p.size() <= middle); };
      return middle > 0 && std::isfinite(middle) && higher(points[0]) && points[2].size() > middle;
    }

    [[nodiscard]] bool has_entered_domain() const {
      return points[1].exists() && std::isnan(points[1].f) && points[0].has_sign() &&
             std::isfinite(points[0].f);
    }
  };

  /// The next x to try, or NaN when there is nowhere left. The first is the start itself.
  [[nodiscard]] T next(const Scope<T>& scope) {
    if (!start_.exists()) return scope.start;
    while (pass_ != Pass::over) {
      for (const bool side : {!side_, side_}) {
        while (!finished_[side]) {
          const T x = position(side, steps_[side]++, scope);
          finished_[side] = std::isnan(x);
          if (x >= scope.low && x <= scope.high && x != sweeps_[side].points[0].x) {
            side_ = side;
            return x;
          }
        }
      }
      begin(static_cast<Pass>(static_cast<int>(pass_) + 1));
    }
    return not_a_number<T>;
  }

  void add(Point<T> point) {
    if (!start_.exists()) {
      start_ = point;
      begin(Pass::inside);
      return;
    }
    auto& [points, signed_before] = sweeps_[side_];
    // The start is a dip too, if it is below the first point on each side.
    if (points[0].x == start_.x && sweeps_[!side_].points[1].x == start_.x) {
      points[1] = sweeps_[!side_].points[0];
    }
    if (points[0].has_sign()) signed_before = points[0];
    points = {point, points[0], points[1]};
  }

  [[nodiscard]] bool has_begun() const { return start_.exists(); }
  [[nodiscard]] const Sweep& sweep() const { return sweeps_[side_]; }

 private:
  enum class Pass : std::uint8_t { inside, bounds, near_start, near_zero, grid, over };

  void begin(Pass pass) {
    pass_ = pass;
    steps_ = {};
    finished_ = {};
    if (pass == Pass::bounds) return;  // continues the sweeps before it
    sweeps_.fill(pass < Pass::near_zero ? Sweep{{start_}, {}} : Sweep{});
  }

  /// 0, 1, 2, ..., `even`, and from there in strides that double.
  [[nodiscard]] static int exponent(int step, int even) {
    return step <= even ? step : even + two_to_the(step - even + 1) - 2;
  }

  [[nodiscard]] T ladder(bool side, int step, const Scope<T>& scope) const {
    const auto [newest, previous, oldest] = sweeps_[side].points;
    // Very far out f is likely to be garbage, so go there only while it is not getting worse.
    const bool is_far = std::abs(newest.x) * keeping_digits<T, 6> > std::max(scope.scale(), T(1));
    const bool hopeful = newest.has_sign() && newest.size() <= previous.size();
    if (newest.x == scope.bound(side) || (is_far && !hopeful)) return not_a_number<T>;
    const T reach = std::max(std::ldexp(scope.scale(), exponent(step, 12) - 2), resolution(T(0)));
    return scope.clamp(scope.start + toward(side, reach));
  }

  /// NaN ends the sweep; a position outside the bounds is skipped.
  [[nodiscard]] T position(bool side, int step, const Scope<T>& scope) const {
    constexpr T none = not_a_number<T>;
    constexpr int cells = 32;
    const bool bounded = scope.is_bounded(side);
    switch (pass_) {
      case Pass::inside:
        if (!bounded) return ladder(side, step, scope);
        return step < 2 ? part_way(scope.bound(side), scope.start, T(step == 0 ? 0.5 : 0.0625))
                        : none;
      case Pass::bounds:
        return bounded && step == 0 ? scope.bound(side) : none;
      case Pass::near_start:
        return bounded ? ladder(side, step, scope) : none;
      case Pass::near_zero:
        // A start of zero says nothing of the scale, which may then be far smaller than 1.
        return step < (scope.start == 0 ? 16 : 12)
                   ? toward(side, std::ldexp(scope.scale(), -exponent(step, 8)))
                   : none;
      case Pass::grid:
        if (!side || !bounded || !scope.is_bounded(false) || step > cells) return none;
        return part_way(scope.low, scope.high, static_cast<T>(step) / cells);
      default:
        return none;
    }
  }

  Point<T> start_;
  std::array<Sweep, 2> sweeps_{};
  std::array<std::uint8_t, 2> steps_{};
  std::array<bool, 2> finished_{};
  Pass pass_ = Pass::inside;
  bool side_ = false;
};

}  // namespace rmcore::newton_detail
