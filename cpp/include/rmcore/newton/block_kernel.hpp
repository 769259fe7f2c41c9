// One textbook step over SIMD lanes, for problems whose evaluations were made elsewhere.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/lanes.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/textbook.hpp"

namespace rmcore {
namespace newton_detail {

/// The textbook states of many problems: a row for each field, and a column for each problem.
struct StateTable {
  static constexpr std::size_t rows = 8;  // the first is x

  double* numbers;
  std::size_t stride;

  [[nodiscard]] double* row(std::size_t field) const { return numbers + field * stride; }
  [[nodiscard]] StateTable from(std::size_t column) const { return {numbers + column, stride}; }
};

/// The evaluations of some neighbouring columns, and then a bit for each with its verdict.
struct Chunk {
  static constexpr std::size_t most = 64;

  std::size_t size;
  double f[most], slope[most], low[most], high[most];
  std::uint64_t goes_on, converged;
};

}  // namespace newton_detail

inline namespace RMCORE_ISA {
namespace newton_steps {

template <class State, class Visit>
RMCORE_INLINE void for_each_field(State& state, const Visit& visit) {
  visit(0U, state.x);
  visit(1U, state.previous_x);
  visit(2U, state.previous_f);
  visit(3U, state.previous_slope);
  visit(4U, state.older_x);
  visit(5U, state.older_f);
  visit(6U, state.limit_x);
  visit(7U, state.limit_f);
}

template <class L, bool is_secant>
[[nodiscard]] RMCORE_INLINE Textbook<L, is_secant> load_state(newton_detail::StateTable table) {
  Textbook<L, is_secant> state;
  for_each_field(state, [&](std::size_t field, L& value)
                            RMCORE_INLINE_LAMBDA { value = lanes::load<L>(table.row(field)); });
  return state;
}

/// Reads the states from `in` and writes them to `out`, which may be the same columns or earlier
/// ones. A state advances unless it needs recovery; once converged, its x is the root.
template <bool is_secant>
class BlockKernel {
 public:
  static void step(int k, const NewtonOptions<>& options, newton_detail::Chunk& chunk,
                   newton_detail::StateTable in, newton_detail::StateTable out) {
    constexpr std::size_t width = lanes::width<lanes::Native>;
    const NewtonOptions<> fixed = options;  // a copy that the stores cannot alias
    chunk.goes_on = chunk.converged = 0;
    std::size_t i = 0;
    for (; i + width <= chunk.size; i += width)
      step_lanes<lanes::Native>(k, fixed, chunk, i, in, out);
    for (; i < chunk.size; ++i) step_lanes<double>(k, fixed, chunk, i, in, out);
  }

 private:
  template <class L>
  RMCORE_INLINE static void step_lanes(int k, const NewtonOptions<>& options,
                                       newton_detail::Chunk& chunk, std::size_t i,
                                       newton_detail::StateTable in,
                                       newton_detail::StateTable out) {
    using lanes::load;
    using State = Textbook<L, is_secant>;
    State state = k == 0 ? State(load<L>(in.numbers + i)) : load_state<L, is_secant>(in.from(i));
    const Step<L> step = state.propose(k, {load<L>(chunk.f + i), load<L>(chunk.slope + i)},
                                       load<L>(chunk.low + i), load<L>(chunk.high + i), options);
    const Verdict<L> verdict = state.judge(k, step, options);
    chunk.goes_on |= std::uint64_t{lanes::set_lanes(verdict.goes_on)} << i;
    chunk.converged |= std::uint64_t{lanes::set_lanes(verdict.converged)} << i;

    const auto moves = either(verdict.goes_on, verdict.converged);
    if (lanes::all(moves)) [[likely]] {
      state.advance(step, verdict.next);
      for_each_field(state, [&](std::size_t field, L value)
                                RMCORE_INLINE_LAMBDA { lanes::store(out.row(field) + i, value); });
      return;
    }
    State advanced = state;
    advanced.advance(step, verdict.next);
    for_each_field(state,
                   [&](std::size_t field, L value) { lanes::store(out.row(field) + i, value); });
    for_each_field(advanced, [&](std::size_t field, L value) {
      lanes::store(out.row(field) + i, select(moves, value, load<L>(out.row(field) + i)));
    });
  }
};

}  // namespace newton_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
