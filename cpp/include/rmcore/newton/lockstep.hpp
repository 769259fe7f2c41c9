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
  // For a driver that keeps the whole history: a bit for each column that stood still, unless its
  // `steps` are NaN; and past the first two steps, its root if it has converged, or else NaN.
  std::uint64_t* stood = nullptr;
  double* roots = nullptr;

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
    if constexpr (kept == States::steps) {
      const std::size_t lane = i - pass.first;
      const unsigned stood = lanes::set_lanes(unless(moves, steps <= lanes::splat<L>(pass.k)));
      pass.stood[lane / 64] |= std::uint64_t{stood} << lane % 64;
      if (k < 2) continue;
      const Decision<L> decision = before.judge(k, step, options);
      lanes::store(pass.roots + lane, select(decision.converged, decision.next,
                                             lanes::splat<L>(detail::not_a_number<>)));
    }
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
  if (kept == States::steps && pass.k == 2)
    return step_as<is_secant, kept>(2, states, pass, options);
  return step_as<is_secant, kept>(State::usual_k, states, pass, options);
}

using StepAll = bool (*)(States, const Pass&, NewtonOptions<>);

}  // namespace newton_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
