// Decides what a Robbins-Monro run that has ended may claim.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/robbins_monro/step.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

template <class T = double>
struct [[nodiscard]] RobbinsMonroResult {
  T root;  // NaN unless has_root(status)
  T last;
  Status status;
  std::int64_t iterations;
  std::int64_t function_calls;

  [[nodiscard]] constexpr bool converged() const { return status == Status::converged; }
};

inline namespace RMCORE_ISA {

template <class T>
class RobbinsMonroJudge {
  using Result = RobbinsMonroResult<T>;
  using State = RobbinsMonroState<T>;

 public:
  /// For runs that took all the plan's steps, the last of size `last_step`.
  RobbinsMonroJudge(const RobbinsMonroPlan& plan, double last_step)
      : plan_(plan),
        last_step_(last_step),
        early_(static_cast<double>(plan.early_steps())),
        late_(static_cast<double>(plan.late_steps())),
        is_judged_(plan.judged && late_ > 1),
        // Student's tail is below (1 + mean^2 / variance)^((1 - n) / 2). At e^-23, a billion
        // healthy runs raise no alarm.
        clear_ratio_(is_judged_ ? std::expm1(46 / (late_ - 1)) : 0),
        clear_growth_(is_judged_ ? 100 * std::exp(46 / early_) : 0),
        // Long steps make noise alternate too, though less purely, and only for a while.
        clear_swing_(std::max(0.8, 1 - late_ / 1000)) {}

  static Result ended(Status status, T last, std::int64_t iterations, std::int64_t calls) {
    return {has_root(status) ? last : detail::not_a_number<T>, last, status, iterations, calls};
  }

  /// For a run from x0 that observed y at x in step k, and did not move.
  static Result stopped(T x0, T x, T y, std::int64_t k, double ftol) {
    if (std::abs(y) < static_cast<T>(ftol)) return ended(Status::converged, x, k - 1, k);
    const bool is_far = std::abs(x) > T(1e10) * std::max(T(1), std::abs(x0));
    const bool ran_away = std::isfinite(y) || (k > 1 && (is_far || std::isinf(y)));
    return ended(ran_away ? Status::diverged : Status::non_finite, x, k - 1, k);
  }

  /// For a run from x0 whose last observation was y.
  RMCORE_INLINE Result finished(T x0, const State& state, T y, const Bounds<T>& bounds) const {
    Status status = is_judged_ ? judge(x0, state, y, bounds) : Status::completed;
    if (status == Status::completed && plan_.ftol > 0) status = Status::max_iterations;
    auto result = ended(status, state.x, plan_.steps, plan_.steps);
    if (plan_.average && status == Status::completed) {
      const auto averaged = static_cast<double>(plan_.steps) - early_;
      result.root = static_cast<T>(state.origin + state.offsets / averaged);
    }
    return result;
  }

 private:
  /// Fewer equal observations than this may be the luck of a coin; half as many that alternate.
  static constexpr double longest_streak = 64;

  [[nodiscard]] RMCORE_INLINE Status judge(T x0, const State& state, double y,
                                           const Bounds<T>& bounds) const {
    const double early_mean = state.early_sum * per_early_;
    const double early_square = state.early_squares * per_early_;
    const double late_mean = (state.late_even + state.late_odd) * per_late_;
    const double late_square = state.late_squares * per_late_;
    const double late_variance = late_square - late_mean * late_mean;
    const double variance = std::max({late_variance, early_square - early_mean * early_mean, 0.0});
    const bool is_off_zero = late_mean * late_mean > clear_ratio_ * variance;
    // Growing swings have a mean near zero. That y grew too keeps one outlier from counting.
    const bool swings_grew =
        late_square > clear_growth_ * early_square && std::abs(y) > 30 * std::abs(state.first);
    const double swing = (state.late_even - state.late_odd) * per_late_;
    const bool alternates =
        swing * swing > clear_swing_ * late_variance && late_ >= longest_streak / 2;
    if (!is_off_zero && !swings_grew && !alternates) [[likely]] {
      return Status::completed;
    }

    // The first step is the only hint of the slope, which turns g into a distance.
    const double distance = std::sqrt(late_square) * plan_.first_step;
    const double ulp = detail::epsilon<T> * std::abs(state.x);
    if (ulp / 4096 <= distance && distance <= 256 * ulp) return Status::completed;
    if (swings_grew) return Status::diverged;

    const double residual = std::abs(late_mean);
    const bool is_pinned = (state.x == bounds.low && y > 0) || (state.x == bounds.high && y < 0);
    if (alternates && std::abs(swing) > residual / 16 &&
        (is_pinned || still_swings(x0, state.x, y))) {
      return Status::diverged;
    }
    if (!is_off_zero) return Status::completed;
    if (is_pinned) return Status::stalled;
    const double spread = std::sqrt(variance);
    const bool is_streak = late_ < longest_streak && spread <= 1e-7 * residual;
    if (is_streak && distance > 1e-4 * std::abs(state.x)) return Status::completed;
    if (residual > 2 * (std::abs(early_mean) + spread)) return Status::diverged;
    return residual >= std::abs(early_mean) / 2 ? Status::stalled : Status::completed;
  }

  /// Whether observations that alternate still throw x far. Those of a target that gives only a
  /// sign alternate too, but their moves are small beside the journey, or die out beside x itself.
  [[nodiscard]] bool still_swings(double x0, double x, double y) const {
    const double move = last_step_ * std::abs(y);
    const double journey = std::abs(x - x0);
    if (last_step_ >= plan_.first_step / 2) return move > journey / 20;
    return move > std::max({journey, std::abs(x0), std::abs(x)}) / 4;
  }

  RobbinsMonroPlan plan_;
  double last_step_;
  double early_;
  double late_;
  double per_early_ = 1 / early_;
  double per_late_ = 1 / late_;
  bool is_judged_;
  double clear_ratio_;   // of a mean's square to a variance
  double clear_growth_;  // of the mean square, from the early observations to the late
  double clear_swing_;   // the share of the late variance that alternates
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
