// Where to look when nothing nearby gives a lead: sweeps away from the start on both sides.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "rmcore/newton/point.hpp"

namespace rmcore::newton_detail {

template <class T>
class BracketSearch {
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
  [[nodiscard]] T next(const Problem<T>& problem) {
    if (!start_.exists()) return problem.start;
    while (pass_ != Pass::over) {
      for (const bool side : {!side_, side_}) {
        while (!finished_[side]) {
          const T x = position(side, steps_[side]++, problem);
          finished_[side] = std::isnan(x);
          if (x >= problem.low && x <= problem.high && x != sweeps_[side].points[0].x) {
            side_ = side;
            return x;
          }
        }
      }
      begin(static_cast<Pass>(static_cast<int>(pass_) + 1));
    }
    return not_a_number<T>;
  }

  /// Returns whether the point has joined a sweep.
  bool add(Point<T> point) {
    if (!start_.exists()) {
      start_ = point;
      begin(Pass::inside);
      return true;
    }
    auto& [points, signed_before] = sweeps_[side_];
    if (pass_ == Pass::edges) {
      edges_[side_][std::isfinite(point.f) ? 0 : 1] = point;
      if (std::isnan(point.f)) return false;
    } else {
      note_edge(points[0], point);
      note_edge(point, points[0]);
    }
    // The start is a dip too, if it is below the first point on each side.
    if (points[0].x == start_.x && sweeps_[!side_].points[1].x == start_.x) {
      points[1] = sweeps_[!side_].points[0];
    }
    if (points[0].has_sign()) signed_before = points[0];
    points = {point, points[0], points[1]};
    return true;
  }

  [[nodiscard]] bool has_begun() const { return start_.exists(); }
  [[nodiscard]] const Sweep& sweep() const { return sweeps_[side_]; }

 private:
  enum class Pass : std::uint8_t { inside, bounds, near_start, near_zero, grid, edges, over };

  void begin(Pass pass) {
    pass_ = pass;
    steps_ = {};
    finished_ = {};
    if (pass == Pass::bounds) return;  // continues the sweeps before it
    sweeps_.fill(pass < Pass::near_zero ? Sweep{{start_}, {}} : Sweep{});
    if (pass == Pass::edges) sweeps_ = {Sweep{{edges_[0][0]}, {}}, Sweep{{edges_[1][0]}, {}}};
  }

  /// f may change sign at any distance from the edge of its domain, as where two poles compete.
  void note_edge(Point<T> inside, Point<T> outside) {
    if (std::abs(outside.x) * keeping_digits<T, 6> > std::max(std::abs(start_.x), T(1)))
      return;  // overflow
    auto& edge = edges_[outside.x > inside.x];
    const bool is_edge = pass_ == Pass::bounds ? !std::isfinite(outside.f) : std::isnan(outside.f);
    if (is_edge && outside.exists() && inside.has_sign() && std::isfinite(inside.f) &&
        !edge[0].exists()) {
      edge = {inside, outside};
    }
  }

  /// 0, 1, 2, ..., `even`, and from there in strides that double.
  [[nodiscard]] static int exponent(int step, int even) {
    return step <= even ? step : even + two_to_the(step - even + 1) - 2;
  }

  [[nodiscard]] T expand(bool side, int step, const Problem<T>& problem) const {
    const auto [newest, previous, oldest] = sweeps_[side].points;
    // Very far out f is likely to be garbage, so go there only while it is not getting worse.
    const bool is_far = std::abs(newest.x) * keeping_digits<T, 6> > std::max(problem.scale(), T(1));
    const bool hopeful = newest.has_sign() && newest.size() <= previous.size();
    if (newest.x == problem.bound(side) || (is_far && !hopeful)) return not_a_number<T>;
    const T reach = std::max(std::ldexp(problem.scale(), exponent(step, 12) - 2), resolution(T(0)));
    return problem.clamp(problem.start + toward(side, reach));
  }

  /// NaN ends the sweep; a position outside the bounds is skipped.
  [[nodiscard]] T position(bool side, int step, const Problem<T>& problem) {
    constexpr T none = not_a_number<T>;
    constexpr int cells = 32;
    const bool bounded = problem.is_bounded(side);
    switch (pass_) {
      case Pass::inside:
        if (!bounded) return expand(side, step, problem);
        return step < 2 ? part_way(problem.bound(side), problem.start, T(step == 0 ? 0.5 : 0.0625))
                        : none;
      case Pass::bounds:
        return bounded && step == 0 ? problem.bound(side) : none;
      case Pass::near_start:
        return bounded ? expand(side, step, problem) : none;
      case Pass::near_zero:
        // A start of zero says nothing of the scale, which may then be far smaller than 1.
        return step < (problem.start == 0 ? 16 : 12)
                   ? toward(side, std::ldexp(problem.scale(), -exponent(step, 8)))
                   : none;
      case Pass::grid:
        if (!side || !bounded || !problem.is_bounded(false) || step > cells) return none;
        return part_way(problem.low, problem.high, static_cast<T>(step) / cells);
      case Pass::edges: {
        const auto [inside, outside] = edges_[side];
        return distance(inside, outside) > resolution(outside.x)
                   ? bisect_[side](inside.x, outside.x)
                   : none;
      }
      default:
        return none;
    }
  }

  Point<T> start_;
  std::array<Sweep, 2> sweeps_{};
  std::array<std::array<Point<T>, 2>, 2> edges_{};  // the first on each side: inside, and outside
  std::array<Bisection<T>, 2> bisect_{};
  std::array<std::uint8_t, 2> steps_{};
  std::array<bool, 2> finished_{};
  Pass pass_ = Pass::inside;
  bool side_ = false;
};

}  // namespace rmcore::newton_detail
