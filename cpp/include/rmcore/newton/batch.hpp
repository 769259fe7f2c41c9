// Many independent problems, for a target that is generic over lanes: Newton steps in lockstep, on
// every core. A problem that needs more is solved again on its own.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/lockstep.hpp"
#include "rmcore/parallel.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore::inline RMCORE_ISA {
namespace newton_steps {

/// The states of this many problems stay in the first cache.
inline constexpr std::size_t group_size = 256;

[[nodiscard]] RMCORE_INLINE Column from(std::size_t first, Column column) {
  if (column.each != nullptr) column.each += first;
  return column;
}

/// Judges every step, as a line or a start at the root needs. Returns the iterations, which
/// are zero where it found no root.
template <class F, class V>
V solve_vector(const F f, V x0, V low, V high, const NewtonOptions<>& options, double* roots) {
  Iteration<V, false> state(x0);
  lanes::Mask<V> is_active = is_valid_start(x0, low, high);
  V iterations{};
  for (int k = 0; k < options.max_iter && lanes::any(is_active); ++k) {
    const Step<V> step = state.propose(k, f.with_slope(state.x), low, high, options);
    const Decision<V> decision = state.judge(k, step, options);
    iterations = select(both(is_active, decision.converged), lanes::splat<V>(k + 1), iterations);
    state.advance(step, select(is_active, decision.next, state.x));
    is_active = both(is_active, decision.goes_on);
  }
  lanes::store(roots, state.x);
  return iterations;
}

/// Solves those of up to `group_size` problems that Newton steps can. Returns whether that was all
/// of them; the others are left with no iterations.
template <class Target>
bool solve_group(const Target& target, const NewtonBatch& batch, const NewtonOptions<> options,
                 std::size_t first, std::size_t size) {
  using lanes::for_each_vector, lanes::load, lanes::splat, lanes::store;
  using V = lanes::Native;
  alignas(64) double numbers[States::rows * row_length(group_size)];
  alignas(64) double f[group_size], slope[group_size], roots[group_size];
  const States states{numbers, row_length(group_size)};
  const Column x0 = from(first, batch.x0);
  Pass pass{0, 0, size, from(first, batch.low), from(first, batch.high), f, slope};
  for_each_vector(size, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    const V x = x0.load<V>(i, count);
    const auto is_valid =
        is_valid_start(x, pass.low.load<V>(i, count), pass.high.load<V>(i, count));
    store(states[States::x] + i, select(is_valid, x, splat<V>(detail::not_a_number<>)));
  });
  for (;; ++pass.k) {
    lanes::for_each_tile(size, [&]<class L>(std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
      const auto at =
          target.template at<L>(first + i, count).with_slope(load<L>(states[States::x] + i));
      store(f + i, at.value);
      store(slope + i, at.slope);
    });
    if (pass.k + 1 == options.max_iter ||
        !step_all<false, States::previous_slope>(states, pass, options))
      break;
  }
  constexpr int k = Iteration<V, false>::usual_k;
  for_each_vector(size, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    auto state = load_state<V, false>(states, i, k);
    const Step<V> step = state.propose(k, pass.evaluation<V>(i), V{}, V{}, options);
    const Decision<V> decision = state.judge(k, step, options);
    const V evaluations = load<V>(states[States::steps] + i) + 1;
    // The repeat that ftol asks for would give the same f.
    const auto meets_ftol = both(both(abs(step.f) < options.ftol, lanes::is_finite(state.x)),
                                 evaluations < splat<V>(options.max_iter));
    store(roots + i, decision.next);
    V iterations = select(decision.converged, evaluations, evaluations + 1);
    if (!lanes::all(either(decision.converged, meets_ftol))) [[unlikely]] {
      iterations =
          solve_vector(target.template at<V>(first + i, count), x0.load<V>(i, count),
                       pass.low.load<V>(i, count), pass.high.load<V>(i, count), options, roots + i);
    }
    store(states[States::steps] + i, iterations);
  });
  std::memcpy(&batch.last[first], roots, size * sizeof(double));
  std::memset(&batch.status[first], static_cast<int>(Status::converged), size);
  std::uint16_t* const iterations = &batch.iterations[first];
  int fewest = 1;
  for (std::size_t i = 0; i < size; ++i) {
    const auto count = static_cast<int>(states[States::steps][i]);
    iterations[i] = static_cast<std::uint16_t>(count);
    fewest = lanes::min(fewest, count);
  }
  return fewest > 0;
}

}  // namespace newton_steps

/// Solves every problem of the batch, with the answers that `newton` gives for each alone.
/// `target` is a Polynomial, a Tanh, or any type whose `at<L>(first, count)` has `with_slope(x)`.
template <class Target>
void newton_batch(
    const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options = {},
    const Execution& execution = {},
    decltype(&newton_steps::solve_group<Target>) kernel = newton_steps::solve_group<Target>) {
  using newton_steps::group_size;
  constexpr std::size_t task_size = 8 * group_size;
  constexpr double nanoseconds_each = 6;
  const NewtonBatch bounded = batch.with_default(options.bounds);
  const bool is_stepping = newton_steps::is_valid(options) && options.max_iter > 1;
  const auto solve_task = [&](std::size_t task) {
    const std::size_t end = std::min((task + 1) * task_size, batch.size());
    for (std::size_t first = task * task_size; first < end; first += group_size) {
      const std::size_t size = std::min(group_size, end - first);
      if (is_stepping && kernel(target, bounded, options, first, size)) continue;
      for (std::size_t i = first; i < first + size; ++i) {
        if (is_stepping && batch.iterations[i] > 0) continue;
        const auto f = target.template at<double>(i, 1);
        const auto alone = newton([&](double x) { return f.with_slope(x); }, batch.x0[i],
                                  bounded.options_of(i, options));
        batch.record(i, alone.last, alone.status, alone.iterations);
      }
    }
  };
  parallel_for((batch.size() + task_size - 1) / task_size, task_size * nanoseconds_each, execution,
               solve_task);
}

}  // namespace rmcore::inline RMCORE_ISA
