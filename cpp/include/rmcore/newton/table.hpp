// One textbook step over SIMD lanes, for problems whose evaluations were made elsewhere.
#pragma once

#include <bit>
#include <cstddef>

#include "rmcore/column.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/textbook.hpp"

namespace rmcore {
namespace newton_detail {

/// Textbook states, with a row for each field and a column for each problem. Rows have room for
/// whole cache lines. Those that hold a history, newest first, take turns, so nothing is shifted.
struct Table {
  static constexpr std::size_t rows = 11;
  /// In `ended`, for a problem that has left the textbook steps.
  static constexpr double vacant = -1;

  double* x[3];
  double* f[3];
  double* slope[2];
  double* limit_x;
  double* limit_f;
  double* ended;  // 0 while stepping, then the iterations that it took. x is then the root

  [[nodiscard]] static Table in(double* numbers, std::size_t stride) {
    const auto row = [=](std::size_t n) { return numbers + n * stride; };
    return {{row(0), row(1), row(2)},
            {row(3), row(4), row(5)},
            {row(6), row(7)},
            row(8),
            row(9),
            row(10)};
  }

  /// The table after a step, which leaves the next points in the oldest row of x.
  [[nodiscard]] Table turned() const {
    return {{x[2], x[0], x[1]}, {f[2], f[0], f[1]}, {slope[1], slope[0]}, limit_x, limit_f, ended};
  }

  /// Between steps, when the newest f and slope are yet to come.
  void copy_column(std::size_t from, std::size_t to) const {
    RMCORE_UNROLL
    for (double* const row : {x[0], x[1], x[2], f[1], f[2], slope[1], limit_x, limit_f, ended}) {
      row[to] = row[from];
    }
  }
};

/// Step k of the columns from `first` up to `end`.
struct Pass {
  int k;
  std::size_t first;
  std::size_t end;
  Column low, high;  // from `first` on
  /// Told of each problem that needs recovery, while its state is still in the table.
  void (*hand_over)(void* owner, std::size_t column);
  void* owner;
};

struct PassOutcome {
  bool any_goes_on;
  bool any_stands;  // having ended, in this step or before
};

}  // namespace newton_detail

inline namespace RMCORE_ISA {
namespace newton_steps {

using newton_detail::Pass, newton_detail::PassOutcome, newton_detail::Table;

/// The state of the columns from i on, before step k.
template <class L, bool is_secant>
[[nodiscard]] RMCORE_INLINE Textbook<L, is_secant> state_in(const Table& table, std::size_t i,
                                                            int k) {
  Textbook<L, is_secant> state(lanes::load<L>(table.x[0] + i));
  if (k == 0) return state;
  state.previous_x = lanes::load<L>(table.x[1] + i);
  state.previous_f = lanes::load<L>(table.f[1] + i);
  if (!is_secant) state.previous_slope = lanes::load<L>(table.slope[1] + i);
  state.limit_x = lanes::load<L>(table.limit_x + i);
  state.limit_f = lanes::load<L>(table.limit_f + i);
  if (k == 1) return state;
  state.older_x = lanes::load<L>(table.x[2] + i);
  state.older_f = lanes::load<L>(table.f[2] + i);
  return state;
}

/// `k` is the pass's, or another for which the textbook has the same rules.
template <bool is_secant>
RMCORE_INLINE PassOutcome step_as(int k, const Table table, const Pass pass,
                                  const NewtonOptions<> options) {
  using L = lanes::Native;
  using lanes::load, lanes::set_lanes, lanes::store;
  unsigned going_on = 0;
  unsigned standing = 0;
  for (std::size_t i = pass.first; i < pass.end; i += lanes::width<L>) {
    const std::size_t count = lanes::min(pass.end - i, lanes::width<L>);
    auto state = state_in<L, is_secant>(table, i, k);
    const auto bound = [&](Column side) RMCORE_INLINE_LAMBDA {
      return k <= int{is_secant} ? side.load<L>(i - pass.first, count) : L{};
    };
    const L slope = is_secant ? L{} : load<L>(table.slope[0] + i);
    const Step<L> step = state.propose(k, {load<L>(table.f[0] + i), slope}, bound(pass.low),
                                       bound(pass.high), options);
    const Verdict<L> verdict = state.judge(k, step, options);

    const L ended = load<L>(table.ended + i);
    const auto is_stepping = ended == 0;
    const auto converges = both(is_stepping, verdict.converged);
    store(table.ended + i, select(converges, lanes::splat<L>(pass.k + 1), ended));
    const unsigned existing = lanes::first_lanes(count);
    const unsigned stepping = set_lanes(is_stepping) & existing;
    const unsigned goes_on = set_lanes(verdict.goes_on) & stepping;
    going_on |= goes_on;
    standing |= existing ^ goes_on;
    for (unsigned lost = stepping & ~goes_on & ~set_lanes(converges); lost != 0; lost &= lost - 1) {
      const std::size_t column = i + static_cast<std::size_t>(std::countr_zero(lost));
      pass.hand_over(pass.owner, column);
      table.ended[column] = Table::vacant;
    }

    state.advance(step, select(is_stepping, verdict.next, state.x));
    store(table.x[2] + i, state.x);
    store(table.limit_x + i, state.limit_x);
    store(table.limit_f + i, state.limit_f);
  }
  return {going_on != 0, standing != 0};
}

template <bool is_secant>
PassOutcome step_table(const Table& table, const Pass& pass, const NewtonOptions<>& options) {
  using State = Textbook<double, is_secant>;
  // The common steps have loops of their own, from which the tests of k are gone.
  if (pass.k == 0) return step_as<is_secant>(0, table, pass, options);
  if (pass.k == 1) return step_as<is_secant>(1, table, pass, options);
  if (pass.k == 2) return step_as<is_secant>(2, table, pass, options);
  if (pass.k >= State::usual_k && pass.k < State::patience) {
    return step_as<is_secant>(State::usual_k, table, pass, options);
  }
  return step_as<is_secant>(pass.k, table, pass, options);
}

using StepTable = decltype(&step_table<false>);

}  // namespace newton_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
