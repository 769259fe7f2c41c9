// The plain Newton step of many problems at once, over SIMD lanes. Every batch takes its steps
// here. A problem whose step is not plain stands still, for its driver to judge.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "rmcore/column.hpp"
#include "rmcore/newton/iteration.hpp"
#include "rmcore/newton/options.hpp"

namespace rmcore {
namespace newton_detail {

/// The fields of an Iteration, with a column for each problem. Rows have room for whole vectors.
struct States {
  enum Row : std::uint8_t {
    // What a step reads and writes.
    x,
    previous_x,
    previous_f,
    older_f,
    limit_x,
    // The rest of the history, for a driver that cannot start a problem afresh.
    previous_slope,
    older_x,
    limit_f,
    // The count of plain steps. Negative or NaN, it keeps the problem standing.
    steps,
    rows
  };

  double* numbers;
  std::size_t stride;

  [[nodiscard]] RMCORE_INLINE double* operator[](std::size_t row) const {
    return numbers + row * stride;
  }
};

/// The step after k others, of the columns from `first` up to `end`.
struct Pass {
  int k;
  std::size_t first, end;
  // These are from `first` on.
  Column low, high;
  const double *f, *slope;

  template <class L>
  [[nodiscard]] RMCORE_INLINE ValueAndSlope<L> evaluation(std::size_t column) const {
    return {lanes::load<L>(f + (column - first)), lanes::load<L>(slope + (column - first))};
  }
};

}  // namespace newton_detail

inline namespace RMCORE_ISA {
namespace newton_steps {

using newton_detail::Pass, newton_detail::States;

/// In the order of the rows.
template <class State>
[[nodiscard]] RMCORE_INLINE auto fields(State& s) {
  return std::array{&s.x,       &s.previous_x,     &s.previous_f, &s.older_f,
                    &s.limit_x, &s.previous_slope, &s.older_x,    &s.limit_f};
}

template <class L, bool is_secant>
[[nodiscard]] RMCORE_INLINE Iteration<L, is_secant> load_state(States states, std::size_t i,
                                                               int k) {
  Iteration<L, is_secant> state(lanes::load<L>(states[States::x] + i));
  if (k == 0) return state;
  RMCORE_UNROLL
  for (std::size_t row = 1; row < States::steps; ++row)
    *fields(state)[row] = lanes::load<L>(states[row] + i);
  return state;
}

/// Keeps the first `kept` rows. `k` is the pass's, or another with the same rules.
template <bool is_secant, std::size_t kept>
RMCORE_INLINE bool step_as(int k, States states, const Pass pass, const NewtonOptions<> options) {
  using L = lanes::Native;
  lanes::Mask<L> any_moved{};
  for (std::size_t i = pass.first; i < pass.end; i += lanes::width<L>) {
    const auto bound = [&](Column side) RMCORE_INLINE_LAMBDA {
      return k <= int{is_secant} ? side.load<L>(i - pass.first, pass.end - i) : L{};
    };
    auto before = load_state<L, is_secant>(states, i, k);
    const Step<L> step =
        before.propose(k, pass.evaluation<L>(i), bound(pass.low), bound(pass.high), options);
    auto after = before;
    after.advance(step, step.next);
    const L steps =
        k == 0 && kept < States::steps ? L{} : lanes::load<L>(states[States::steps] + i);
    const auto moves = kept == States::steps ? both(step.is_plain, steps >= 0) : step.is_plain;
    RMCORE_UNROLL
    for (std::size_t row = 0; row < kept; ++row) {
      lanes::store(states[row] + i, select(moves, *fields(after)[row], *fields(before)[row]));
    }
    lanes::store(states[States::steps] + i, select(moves, lanes::splat<L>(pass.k + 1), steps));
    any_moved = either(any_moved, moves);
  }
  return lanes::any(any_moved);
}

/// Returns whether any lane moved.
template <bool is_secant, std::size_t kept = States::steps>
RMCORE_INLINE bool step_all(States states, const Pass& pass, NewtonOptions<> options) {
  using State = Iteration<double, is_secant>;
  if (options.ftol > 0 || pass.k >= State::patience) {
    return step_as<is_secant, kept>(pass.k, states, pass, options);
  }
  // The common steps have loops of their own, from which the tests of k and ftol are gone.
  options.ftol = 0;
  if (pass.k == 0) return step_as<is_secant, kept>(0, states, pass, options);
  if (pass.k == 1) return step_as<is_secant, kept>(1, states, pass, options);
  if (is_secant && pass.k == 2) return step_as<is_secant, kept>(2, states, pass, options);
  return step_as<is_secant, kept>(State::usual_k, states, pass, options);
}

/// Writes the root of each column that stands and has converged as most do, and NaN for the rest.
template <bool is_secant>
RMCORE_INLINE void judge_all(States states, const Pass pass, const NewtonOptions<> options,
                             double* roots) {
  using L = lanes::Native;
  constexpr int k = Iteration<L, is_secant>::usual_k;
  for (std::size_t i = pass.first; i < pass.end; i += lanes::width<L>) {
    auto state = load_state<L, is_secant>(states, i, k);
    const Step<L> step = state.propose(k, pass.evaluation<L>(i), L{}, L{}, options);
    const Decision<L> decision = state.judge(k, step, options);
    lanes::store(roots + (i - pass.first), select(decision.converged, decision.next,
                                                  lanes::splat<L>(detail::not_a_number<>)));
  }
}

/// Steps, and sets a bit in `stood` for each column that stood still, unless its `steps` are NaN.
/// `roots` is then as from `judge_all`, once the first steps with their own rules are past.
template <bool is_secant>
void step_and_judge(States states, const Pass& pass, const NewtonOptions<>& options,
                    std::uint64_t* stood, double* roots) {
  using L = lanes::Native;
  step_all<is_secant>(states, pass, options);
  unsigned any = 0;
  for (std::size_t i = 0, size = pass.end - pass.first; i < size; i += lanes::width<L>) {
    const L steps = lanes::load<L>(states[States::steps] + pass.first + i);
    const unsigned mask = lanes::set_lanes(steps <= lanes::splat<L>(pass.k)) &
                          lanes::first_lanes(lanes::min(lanes::width<L>, size - i));
    stood[i / 64] |= std::uint64_t{mask} << i % 64;
    any |= mask;
  }
  if (any != 0 && pass.k > 2) judge_all<is_secant>(states, pass, options, roots);
}

using StepAndJudge = decltype(&step_and_judge<false>);

}  // namespace newton_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
