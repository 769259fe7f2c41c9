// The method for one unknown: in stages while g responds to x at once, and in holds once it is
// seen to lag.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/held_method.hpp"
#include "rmcore/solve/lag_test.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/search.hpp"
#include "rmcore/solve/staged_method.hpp"

namespace rmcore {

/// The fitted mean of g over the points that the estimate rests on. Empty if there is no fit.
struct ResponseCurve {
  std::vector<double> x, y;
};

class ScalarMethod {
 public:
  static constexpr std::size_t unknowns = 1;
  static constexpr double stopping_share = 0.8;

  ScalarMethod() = default;
  explicit ScalarMethod(const SolveProblem& problem) : domain_(problem), staged_(domain_) {}

  static const char* fault(const SolveProblem& problem) {
    return problem.start.size() == 1 ? nullptr : "x0 must be one number";
  }

  [[nodiscard]] std::uint64_t stage_size() const {
    return holding_ ? held_.stage_size() : staged_.stage_size();
  }

  void point(std::uint64_t index, std::span<double> x) const {
    x[0] = holding_ ? held_point_ : staged_.point(domain_, index);
  }

  void observe(std::span<const double> point, std::span<const double> value) {
    const double x = domain_.clamp(point[0]);
    if (scale_ == 0) choose_scale(value[0]);
    const double y =
        std::clamp(value[0] * scale_, -detail::huge_observation, detail::huge_observation);
    if (holding_) return held_.observe(x, y);
    lag_.observe(staged_.round().side_of(x), y);
    staged_.observe(x, y);
  }

  bool next_stage() {
    if (holding_) {
      held_.next_stage(domain_);
    } else {
      lag_.close_stage();
      staged_.close_stage();
      if (lag_.score() < (staged_.settled() ? late_lag_level : lag_level)) {
        return waits_for_lag_test() || staged_.plan(domain_);
      }
      start_holding();
    }
    held_point_ = held_.point(domain_);
    return true;
  }

  [[nodiscard]] Estimate estimate(double confidence) const {
    Estimate found =
        holding_ ? held_.estimate(domain_, confidence) : staged_.estimate(domain_, confidence);
    // A lag seen late is slight, and the stages stand in until the holds catch up with them.
    if (holding_ && !has_root(found.status) && held_.calls() < staged_.calls()) {
      found = staged_.estimate(domain_, confidence);
      found.provisional = true;
    }
    found.slope[0] /= scale_;
    return found;
  }

  /// With y measured from the target.
  [[nodiscard]] ResponseCurve curve() const {
    const std::optional<detail::LocalCurve> fit =
        holding_ ? std::optional<detail::LocalCurve>(held_.fit(domain_)) : staged_.fit(domain_);
    if (!fit) return {};
    const detail::Cells seen = sites();
    const double extent = holding_ ? 1.5 : 0.8;  // in radii, a little past the wings
    constexpr int steps = 32;
    ResponseCurve curve;
    for (int step = -steps; step <= steps; ++step) {
      const double d = extent * step / steps, x = fit->point(d);
      if (x < seen.front().x || x > seen.back().x) continue;
      curve.x.push_back(x);
      curve.y.push_back(fit->value(d) / scale_);
    }
    return curve;
  }

  /// The sign that an overflow of g at x would have, or 0 if the observations do not say.
  [[nodiscard]] double overflow_sign(double x) const { return detail::overflow_sign(sites(), x); }

  template <class Visitor>
  void visit(Visitor& field) {
    field("observation_scale", scale_);
    field("holding", holding_);
    lag_.visit(field);
    staged_.visit(field);
    if (holding_) held_.visit(field);
  }

  /// Works out anew what `visit` leaves out.
  void derive(const SolveProblem& problem) {
    domain_ = detail::Domain(problem);
    if (holding_) held_point_ = held_.point(domain_);
  }

  [[nodiscard]] bool valid(const SolveProblem& /*problem*/) const {
    return staged_.valid(domain_) && (!holding_ || held_.valid(domain_));
  }

 private:
  // Scores of the lag test. Holding starts afresh, so it takes more once there is much to lose.
  static constexpr double lag_hint = 1.8, lag_level = 3.9, late_lag_level = 4.4;
  static constexpr std::uint64_t most_waits = 7;

  // The squares of tiny observations would underflow. Zeros are the same at any scale.
  void choose_scale(double y) {
    if (y != 0) scale_ = std::abs(y) < 1e-100 ? 0x1p600 : 1;
  }

  // Lag sends a search astray, and its far points can drive a state such as a backlog beyond
  // recall. So at a hint of lag most stages are repeated, until it is confirmed or gone.
  [[nodiscard]] bool waits_for_lag_test() const {
    return lag_.score() > lag_hint && staged_.searching() && staged_.stage() % (most_waits + 1) > 0;
  }

  void start_holding() {
    const detail::Window& window = staged_.window();
    held_ = staged_.settled()
                ? detail::HeldMethod(window.centre, window.radius / 3, lag_.direction())
                : detail::HeldMethod(domain_.start(), domain_.first_step(), lag_.direction());
    holding_ = true;
    if (!staged_.settled()) staged_ = detail::StagedMethod(domain_);
  }

  [[nodiscard]] detail::Cells sites() const {
    if (!holding_) return detail::merge_stages(staged_.all_cells());
    detail::Cells sorted;
    detail::insert_sorted(sorted, held_.bins());
    return detail::merge_stages(sorted);
  }

  detail::Domain domain_;
  double scale_ = 0;  // of y, once one is not zero
  bool holding_ = false;
  detail::LagTest lag_;
  detail::StagedMethod staged_;
  detail::HeldMethod held_;
  double held_point_ = 0;
};

}  // namespace rmcore
