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

/// A plain run has no bounds, ftol or average, and so little to save around each call of g.
template <bool is_plain, class G, class T, class Schedule>
RobbinsMonroResult<T> run(G& g, T x0, RobbinsMonroOptions<Schedule>& options) {
  using Judge = RobbinsMonroJudge<T>;
  RobbinsMonroPlan plan = options.plan();
  const Bounds<T> bounds = round_inward(options.bounds, x0);
  RobbinsMonroSums<> sums;  // in floats they would lose their last terms on a long run
  T x = x0;
  T y{};
  for (std::int64_t k = 0; k < plan.steps;) {
    double size = 0;
    for (const std::int64_t pause_at = plan.next_pause(k + 1); k < pause_at;) {
      size = static_cast<double>(options.schedule(++k));
      if (!is_valid_step(size)) return Judge::ended(Status::invalid_argument, x, k - 1, k - 1);
      // Left to keep x over the call, the compiler would also pass it by way of where it is kept.
      const volatile T kept = x;
      y = static_cast<T>(g(T{x}));
      x = kept;
      const T next = step(x, y, size, !is_plain && plan.bounded, [&] { return bounds; });
      if (accept(x, next, y, is_plain ? 0 : plan.ftol) == 0) {
        return Judge::stopped(x0, x, y, k, plan.ftol);
      }
      sums.batch += y;
      if (!is_plain && plan.average) sums.offsets += x - sums.origin;
    }
    plan.note(k, size);
    pause(k, plan, [&](const auto& update) { update(sums, double{x}, double{y}); });
  }
  const Judge judge(plan);
  RobbinsMonroResult<T> result = judge.finished({x0, x, y, bounds, sums});
  result.late_mean = judge.late_mean(sums);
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
    const bool is_plain = !options.plan().bounded && options.ftol == 0 && !options.average;
    return is_plain ? run_steps::run<true>(g, start, options)
                    : run_steps::run<false>(g, start, options);
  }
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
