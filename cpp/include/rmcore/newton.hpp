// Newton's method for one equation: plain steps while they work, and a fallback when they do not.
// These functions take float or double, and never allocate.
#pragma once

#include <cmath>
#include <concepts>
#include <type_traits>
#include <utility>

#include "rmcore/newton/fallback.hpp"
#include "rmcore/newton/iteration.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/status.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA {
namespace newton_steps {

template <class X>
using Real = std::conditional_t<std::same_as<X, float>, float, double>;

template <class X>
concept Start = std::integral<X> || std::same_as<X, float> || std::same_as<X, double>;

template <class F, class T>
concept GivesNumber = requires(F& f, T x) {
  { f(x) } -> std::convertible_to<T>;
};

/// A tuple of two or a plain struct, as far as that can be asked.
template <class Returned>
concept Pair = std::is_aggregate_v<Returned> || std::tuple_size<Returned>::value == 2;

template <class F, class T>
concept GivesPair = Pair<std::remove_cvref_t<std::invoke_result_t<F&, T>>>;

template <class T>
[[nodiscard]] bool is_valid(const NewtonOptions<T>& options) {
  return options.atol >= 0 && options.rtol >= 0 && options.ftol >= 0 && options.max_iter > 0;
}

template <class T>
[[nodiscard]] NewtonResult<T> result(T last, Status status, int iterations) {
  return {status == Status::converged ? last : newton_detail::not_a_number<T>, last, status,
          iterations};
}

/// Goes on from the k-th evaluation `at`, judging every step, and falls back if that is needed.
template <class T, bool is_secant, class Evaluate>
#ifdef __GNUC__
[[gnu::noinline]]  // or its large state crowds the plain steps out of the registers
#endif
NewtonResult<T> run_with_care(Evaluate evaluate, T x0, const NewtonOptions<T> options,
                              Iteration<T, is_secant> state, ValueAndSlope<T> at, int k) {
  for (;; at = evaluate(state.x)) {
    const Step<T> step = state.propose(k, at, options.bounds.low, options.bounds.high, options);
    const Decision<T> decision = state.judge(k++, step, options);
    if (decision.converged) return result(decision.next, Status::converged, k);
    if (!decision.goes_on) break;
    if (k == options.max_iter) return result(decision.next, Status::max_iterations, k);
    state.advance(step, decision.next);
  }
  newton_detail::Fallback<T> fallback(x0, options, state, at);
  for (; fallback.is_running(k < options.max_iter); ++k) {
    at = evaluate(fallback.x());
    fallback.tell(at.value, at.slope);
  }
  return result(fallback.x(), fallback.status(), k);
}

/// `evaluate` gives a ValueAndSlope, whose slope is NaN for the secant method.
template <bool is_secant, class T, class Evaluate>
NewtonResult<T> run(const Evaluate& evaluate, T x0, const NewtonOptions<T>& options) {
  using State = Iteration<T, is_secant>;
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
    const Decision<T> decision = state.judge(State::usual_k, step, options);
    if (decision.converged) [[likely]]
      return result(decision.next, Status::converged, k + 1);
  }
  return run_with_care(evaluate, x0, options, state, at, k);
}

}  // namespace newton_steps

/// Solves f(x) = 0 from x0, given the derivative. That is not called where f is not finite.
template <newton_steps::Start X, class T = newton_steps::Real<X>, class F, class Derivative>
  requires(!std::is_arithmetic_v<std::remove_cvref_t<Derivative>>)
NewtonResult<T> newton(F&& f, Derivative&& fprime, X x0,
                       const NewtonOptions<newton_steps::Real<X>>& options = {}) {
  constexpr bool is_callable =
      newton_steps::GivesNumber<F, T> && newton_steps::GivesNumber<Derivative, T>;
  static_assert(is_callable, "rmcore::newton: f and fprime must take a number and return one");
  const auto evaluate = [&](T x) {
    ValueAndSlope<T> at{};
    if constexpr (is_callable) {
      at.value = static_cast<T>(f(x));
      at.slope = std::isfinite(at.value) ? static_cast<T>(fprime(x)) : at.value;
    }
    return at;
  };
  return newton_steps::run<false>(evaluate, static_cast<T>(x0), options);
}

/// Solves f(x) = 0 from x0. If f returns a number this takes secant steps; if it returns a pair,
/// such as a ValueAndSlope, the second is its derivative.
template <newton_steps::Start X, class T = newton_steps::Real<X>, class F>
NewtonResult<T> newton(F&& f, X x0, const NewtonOptions<newton_steps::Real<X>>& options = {}) {
  constexpr bool is_secant = newton_steps::GivesNumber<F, T>;
  constexpr bool is_paired = !is_secant && newton_steps::GivesPair<F, T>;
  static_assert(is_secant || is_paired,
                "rmcore::newton: f must take a number and return one, or a value and a derivative");
  const auto evaluate = [&](T x) {
    ValueAndSlope<T> at{0, newton_detail::not_a_number<T>};
    if constexpr (is_secant) at.value = static_cast<T>(f(x));
    if constexpr (is_paired) {
      const auto [value, slope] = f(x);
      at = {static_cast<T>(value), static_cast<T>(slope)};
    }
    return at;
  };
  return newton_steps::run<is_secant>(evaluate, static_cast<T>(x0), options);
}

}  // namespace rmcore::inline RMCORE_ISA
