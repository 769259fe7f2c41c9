// Robbins-Monro: x <- x - a_k * g(x) for k = 1, 2, ..., with one evaluation of g a step.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "rmcore/bounds.hpp"
#include "rmcore/robbins_monro/stepper.hpp"
#include "rmcore/robbins_monro/verdict.hpp"
#include "rmcore/schedules.hpp"

namespace rmcore {

template <class Schedule = Harmonic>
struct RobbinsMonroOptions {
  static_assert(IsSchedule<Schedule>, "a schedule must be callable as step = schedule(k)");

  Schedule schedule{};
  std::int64_t max_iter = 1000;
  /// Stop where |g| < ftol, which only makes sense without noise. 0 takes every step.
  double ftol = 0;
  /// Report the mean of the iterates after the first tenth (Polyak-Ruppert).
  bool average = false;
  Bounds<> bounds{};
  /// Whether observations that stay off zero are a failure. They are not where g goes through a
  /// fixed list of samples, which may be in any order.
  bool judged = true;

  [[nodiscard]] bool allows(double x0) const {
    return max_iter > 0 && ftol >= 0 && std::isfinite(x0) && bounds.low <= x0 && x0 <= bounds.high;
  }

  [[nodiscard]] RobbinsMonroPlan plan() const {
    const bool bounded = std::isfinite(bounds.low) || std::isfinite(bounds.high);
    return {
        .steps = max_iter, .ftol = ftol, .average = average, .bounded = bounded, .judged = judged};
  }
};

inline namespace RMCORE_ISA {

namespace run_steps {

/// Takes every step. A plain run has no bounds, ftol or average. What it keeps is the caller's, so
/// that a g which is not inlined finds few registers to save.
template <bool is_plain, class G, class Schedule, class T>
RobbinsMonroResult<T> take_steps(G& g, Schedule& schedule, RobbinsMonroPlan& plan,
                                 RobbinsMonroRun<T>& run) {
  using Judge = RobbinsMonroJudge<T>;
  for (std::int64_t k = 0; k < plan.steps;) {
    double size = 0;
    T x = run.x;
    for (const std::int64_t pause_at = plan.next_pause(k + 1); k < pause_at;) {
      size = static_cast<double>(schedule(++k));
      if (!is_valid_step(size)) return Judge::ended(Status::invalid_argument, x, k - 1, k - 1);
      const T y = run.y = static_cast<T>(g(T{x}));
      x = run.x;
      const T next = step(x, y, size, !is_plain && plan.bounded, [&] { return run.bounds; });
      if (accept(x, next, y, is_plain ? 0 : plan.ftol) == 0) {
        return Judge::stopped(run.x0, x, y, k, plan.ftol);
      }
      run.x = x;
      run.sums.batch += y;  // in floats the sums would lose their last terms on a long run
      if (!is_plain && plan.average) run.sums.offsets += x - run.sums.origin;
    }
    plan.note(k, size);
    pause(k, plan, [&](const auto& update) { update(run.sums, double{run.x}, double{run.y}); });
  }
  const Judge judge(plan);
  RobbinsMonroResult<T> result = judge.finished(run);
  result.late_mean = judge.late_mean(run.sums);
  return result;
}

}  // namespace run_steps

/// Finds the zero of E[g(x)] for an increasing g, in x0's precision (double for an integer).
template <class G, class Number, class Schedule = Harmonic>
  requires std::is_arithmetic_v<Number>
auto robbins_monro(G&& g, Number x0, RobbinsMonroOptions<Schedule> options = {})
    -> RobbinsMonroResult<run_steps::Real<Number>> {
  using T = run_steps::Real<Number>;
  using Judge = RobbinsMonroJudge<T>;
  constexpr bool is_target = requires(T x) { static_cast<T>(g(T{x})); };
  static_assert(is_target, "g must be callable as number = g(x)");
  const auto start = static_cast<T>(x0);
  if (!options.allows(start)) return Judge::ended(Status::invalid_argument, start, 0, 0);

  if constexpr (is_target) {
    RobbinsMonroPlan plan = options.plan();
    RobbinsMonroRun<T> run{start, start, 0, run_steps::round_inward(options.bounds, start), {}};
    return plan.bounded || plan.ftol > 0 || plan.average
               ? run_steps::take_steps<false>(g, options.schedule, plan, run)
               : run_steps::take_steps<true>(g, options.schedule, plan, run);
  }
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
