// Robbins-Monro: x <- x - a_k * g(x) for k = 1, 2, ..., with one evaluation of g a step.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "rmcore/bounds.hpp"
#include "rmcore/robbins_monro/step.hpp"
#include "rmcore/robbins_monro/verdict.hpp"
#include "rmcore/schedules.hpp"

namespace rmcore {

template <class Schedule = Harmonic>
struct RobbinsMonroOptions {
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

/// The nearest T to `bound` that does not lie beyond it, seen from `inside`.
template <class T>
T round_inward(double bound, T inside) {
  const auto rounded = static_cast<T>(bound);
  const bool beyond = inside < bound ? rounded > bound : rounded < bound;
  return beyond ? std::nextafter(rounded, inside) : rounded;
}

/// Finds the zero of E[g(x)] for an increasing g, in x0's precision (double for an integer).
template <class G, class Number, class Schedule = Harmonic>
  requires std::is_arithmetic_v<Number>
auto robbins_monro(G&& g, Number x0, RobbinsMonroOptions<Schedule> options = {}) {
  using T = std::conditional_t<std::is_same_v<Number, float>, float, double>;
  using Judge = RobbinsMonroJudge<T>;
  const auto start = static_cast<T>(x0);
  if (!options.allows(start)) return Judge::ended(Status::invalid_argument, start, 0, 0);

  RobbinsMonroPlan plan = options.plan();
  const Bounds<T> bounds{round_inward(options.bounds.low, start),
                         round_inward(options.bounds.high, start)};
  RobbinsMonroState<T> state{start};
  for (std::int64_t k = 1;; ++k) {
    const auto size = static_cast<double>(options.schedule(k));
    if (!is_valid_step(size)) return Judge::ended(Status::invalid_argument, state.x, k - 1, k - 1);
    if (k == 1) plan.first_step = size;
    const auto y = static_cast<T>(g(T{state.x}));
    if (!run_steps::step(state, y, k, size, bounds, plan)) {
      return Judge::stopped(start, state.x, y, k, plan.ftol);
    }
    if (k == plan.steps) return Judge(plan, size).finished(start, state, y, bounds);
  }
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
