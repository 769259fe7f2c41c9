// Decides what a Robbins-Monro run that has ended may claim.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "rmcore/bounds.hpp"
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
  using State = RobbinsMonroState<T>;

 public:
  explicit RobbinsMonroJudge(const RobbinsMonroPlan& plan)
      : plan_(plan),
        early_(static_cast<double>(plan.early_steps())),
        late_(static_cast<double>(plan.late_steps())),
        // Student's tail is below (1 + mean^2 / variance)^((1 - n) / 2). At e^-23, a billion
        // healthy runs raise no alarm.
        clear_ratio_(late_ > 1 ? std::sqrt(std::expm1(46 / (late_ - 1))) : 0),
        clear_growth_(late_ > 1 ? 100 * std::exp(46 / early_) : 0) {}

  static RobbinsMonroResult<T> ended(Status status, T last, std::int64_t iterations,
                                     std::int64_t calls) {
    const T root = has_root(status) ? last : std::numeric_limits<T>::quiet_NaN();
    return {root, last, status, iterations, calls};
  }

  /// For a run from x0 that observed y at x in step k, and did not move.
  RobbinsMonroResult<T> stopped(T x0, T x, T y, std::int64_t k) const {
    if (std::abs(y) < static_cast<T>(plan_.ftol)) return ended(Status::converged, x, k - 1, k);
    const bool far = std::abs(x) > T(1e10) * std::max(T(1), std::abs(x0));
    const bool ran_away = std::isfinite(y) || (k > 1 && (far || std::isinf(y)));
    return ended(ran_away ? Status::diverged : Status::non_finite, x, k - 1, k);
  }

  /// For a run that took all its steps, the last from the observation y.
  RobbinsMonroResult<T> finished(const State& state, T y, const Bounds<T>& bounds) const {
    Status status = plan_.judged && late_ > 1 ? judge(state, y, bounds) : Status::completed;
    if (status == Status::completed && plan_.ftol > 0) status = Status::max_iterations;
    auto result = ended(status, state.x, plan_.steps, plan_.steps);
    if (plan_.average && status == Status::completed) {
      const auto averaged = static_cast<double>(plan_.steps) - early_;
      result.root = static_cast<T>(state.origin + state.offsets / averaged);
    }
    return result;
  }

 private:
  [[nodiscard]] Status judge(const State& state, double y, const Bounds<T>& bounds) const {
    const double early_mean = state.early.sum / early_;
    const double late_mean = state.late.sum / late_;
    const double early_square = state.early.squares / early_;
    const double late_square = state.late.squares / late_;

    // Growing swings have a mean near zero. That y grew too keeps one outlier from counting.
    const bool swings_grew =
        late_square > clear_growth_ * early_square && std::abs(y) > 30 * std::abs(state.first);
    const double spread = std::sqrt(std::max(
        {late_square - late_mean * late_mean, early_square - early_mean * early_mean, 0.0}));
    const double residual = std::abs(late_mean);
    if (!swings_grew && !(residual > clear_ratio_ * spread)) return Status::completed;

    // The first step is the only hint of the slope, which turns g into a distance.
    const double distance = std::sqrt(late_square) * plan_.first_step;
    const double ulp = std::numeric_limits<T>::epsilon() * std::abs(state.x);
    if (ulp / 4096 <= distance && distance <= 256 * ulp) return Status::completed;
    if (swings_grew) return Status::diverged;

    const bool is_pinned = (state.x == bounds.low && y > 0) || (state.x == bounds.high && y < 0);
    if (is_pinned) return Status::stalled;
    // Where the noise is a coin, a few equal observations may be luck.
    const bool is_streak = late_ < 64 && spread <= 1e-7 * residual;
    if (is_streak && distance > 1e-4 * std::abs(state.x)) return Status::completed;
    if (residual > 2 * (std::abs(early_mean) + spread)) return Status::diverged;
    return residual >= std::abs(early_mean) / 2 ? Status::stalled : Status::completed;
  }

  RobbinsMonroPlan plan_;
  double early_;
  double late_;
  double clear_ratio_;   // of a mean to a standard deviation
  double clear_growth_;  // of the mean square, from the early observations to the late
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
