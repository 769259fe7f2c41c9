// Newton's method for one equation: textbook steps while they work, and recovery when they do not.
// These functions take float or double, and never allocate.
#pragma once

#include <cmath>
#include <concepts>
#include <type_traits>

#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/newton/recovery.hpp"
#include "rmcore/newton/textbook.hpp"
#include "rmcore/status.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA {
namespace newton_steps {

template <class X>
using Real = std::conditional_t<std::same_as<X, float>, float, double>;

template <class X>
concept Start = std::integral<X> || std::same_as<X, float> || std::same_as<X, double>;

template <class T>
[[nodiscard]] bool is_valid(const NewtonOptions<T>& options) {
  return options.atol >= 0 && options.rtol >= 0 && options.ftol >= 0 && options.max_iter > 0;
}

template <class T>
[[nodiscard]] NewtonResult<T> result(T last, Status status, int iterations) {
  return {status == Status::converged ? last : newton_detail::not_a_number<T>, last, status,
          iterations};
}

/// What recovery needs to know, once the evaluation `at` has been judged to need it.
template <class T, bool is_secant>
[[nodiscard]] newton_detail::History<T> history(const Textbook<T, is_secant>& state,
                                                ValueAndSlope<T> at) {
  constexpr T none = newton_detail::not_a_number<T>;
  return {.across = {state.limit_x, state.limit_f},
          .older = {state.older_x, state.older_f},
          .previous = {state.previous_x, state.previous_f},
          .previous_slope = is_secant ? none : state.previous_slope,
          .newest = {state.x, at.value},
          .newest_slope = is_secant ? none : at.slope};
}

/// Goes on from the k-th evaluation `at`, judging every step, and recovers if that is needed.
template <class T, bool is_secant, class Evaluate>
#ifdef __GNUC__
[[gnu::noinline]]  // or its large state crowds the plain steps out of the registers
#endif
NewtonResult<T> run_with_care(Evaluate evaluate, T x0, const NewtonOptions<T> options,
                              Textbook<T, is_secant> state, ValueAndSlope<T> at, int k) {
  for (;; at = evaluate(state.x)) {
    const Step<T> step = state.propose(k, at, options.bounds.low, options.bounds.high, options);
    const Verdict<T> verdict = state.judge(k++, step, options);
    if (verdict.converged) return result(verdict.next, Status::converged, k);
    if (!verdict.goes_on) break;
    if (k == options.max_iter) return result(verdict.next, Status::max_iterations, k);
    state.advance(step, verdict.next);
  }
  newton_detail::Recovery<T> recovery(x0, options, history(state, at));
  for (; recovery.is_running(k < options.max_iter); ++k) {
    at = evaluate(recovery.x());
    recovery.tell(at.value, at.slope);
  }
  return result(recovery.x(), recovery.status(), k);
}

/// `evaluate` gives a ValueAndSlope, whose slope is NaN for the secant method.
template <bool is_secant, class T, class Evaluate>
NewtonResult<T> run(const Evaluate& evaluate, T x0, const NewtonOptions<T>& options) {
  using State = Textbook<T, is_secant>;
  const Bounds<T> bounds = options.bounds;
  if (!is_valid(options) || !is_valid_start(x0, bounds.low, bounds.high)) {
    return result(x0, Status::invalid_argument, 0);
  }
  State state(x0);
  ValueAndSlope<T> at{};
  Step<T> step{};
  int k = 0;
  const auto take_plain_step = [&](int same_k) RMCORE_INLINE_LAMBDA {
    at = evaluate(state.x);
    step = state.propose(same_k, at, bounds.low, bounds.high, options);
    if (!step.is_plain || k + 1 == options.max_iter) return false;
    state.advance(step, step.next);
    ++k;
    return true;
  };
  // The first steps have rules of their own, which a known k leaves out of the loop.
  if (take_plain_step(0) && take_plain_step(1)) {
    while (take_plain_step(k)) continue;
    const Verdict<T> verdict = state.judge(State::usual_k, step, options);
    if (verdict.converged) [[likely]]
      return result(verdict.next, Status::converged, k + 1);
  }
  return run_with_care(evaluate, x0, options, state, at, k);
}

}  // namespace newton_steps

/// Solves f(x) = 0 from x0, given the derivative. That is not called where f is not finite.
template <newton_steps::Start X, class T = newton_steps::Real<X>, std::invocable<T> F,
          std::invocable<T> Derivative>
NewtonResult<T> newton(F&& f, Derivative&& fprime, X x0,
                       const NewtonOptions<newton_steps::Real<X>>& options = {}) {
  const auto evaluate = [&](T x) {
    const auto value = static_cast<T>(f(x));
    return ValueAndSlope<T>{value, std::isfinite(value) ? static_cast<T>(fprime(x)) : value};
  };
  return newton_steps::run<false>(evaluate, static_cast<T>(x0), options);
}

/// Solves f(x) = 0 from x0. If f returns a number this takes secant steps; if it returns a pair,
/// such as a ValueAndSlope, the second is its derivative.
template <newton_steps::Start X, class T = newton_steps::Real<X>, std::invocable<T> F>
NewtonResult<T> newton(F&& f, X x0, const NewtonOptions<newton_steps::Real<X>>& options = {}) {
  constexpr bool is_secant = std::convertible_to<std::invoke_result_t<F&, T>, T>;
  const auto evaluate = [&](T x) {
    if constexpr (is_secant) {
      return ValueAndSlope<T>{static_cast<T>(f(x)), newton_detail::not_a_number<T>};
    } else {
      const auto [value, slope] = f(x);
      return ValueAndSlope<T>{static_cast<T>(value), static_cast<T>(slope)};
    }
  };
  return newton_steps::run<is_secant>(evaluate, static_cast<T>(x0), options);
}

}  // namespace rmcore::inline RMCORE_ISA
