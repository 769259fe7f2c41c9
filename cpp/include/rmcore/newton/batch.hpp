// Many independent problems, for a target that is generic over lanes: textbook steps on several
// SIMD vectors at once and on every core. A problem that needs more is solved again on its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "rmcore/column.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/textbook.hpp"
#include "rmcore/parallel.hpp"
#include "rmcore/status.hpp"

namespace rmcore::inline RMCORE_ISA {
namespace newton_steps {

/// One vector of problems on their way.
template <class L, class Function>
struct Flight {
  using M = lanes::Mask<L>;

  Function f;
  Textbook<L, false> state;
  L low, high;
  M active;
  M converged{};
  L iterations{};

  RMCORE_INLINE void step(int k, const NewtonOptions<>& options) {
    const ValueAndSlope<L> at = f.with_slope(state.x);
    const Step<L> step = state.judge(k, at, low, high, options);
    state.advance(at.value, step.slope, lanes::select(active, step.next, state.x));
    iterations += lanes::select(active, lanes::splat<L>(1), L{});
    converged = lanes::select(active, step.converged, converged);
    active = lanes::both(active, step.goes_on);
  }
};

inline constexpr std::size_t vectors_in_flight = 4;  // enough to hide the latency of a division

template <class L, class Target, std::size_t... v>
RMCORE_INLINE void fly(const Target& target, const NewtonBatch& batch,
                       const NewtonOptions<>& options, std::size_t first,
                       std::index_sequence<v...> /*vectors*/) {
  constexpr std::size_t width = lanes::width<L>;
  const auto launch = [&](std::size_t i) {
    const L x0 = batch.x0.load<L>(i, width);
    const L low = batch.low.load<L>(i, width);
    const L high = batch.high.load<L>(i, width);
    const auto f = target.template at<L>(i, width);
    return Flight<L, decltype(f)>{f, {x0}, low, high, is_valid_start(x0, low, high)};
  };
  std::array flights{launch(first + v * width)...};
  const auto step = [&](int k) __attribute__((always_inline)) {
    (flights[v].step(k, options), ...);
    return k + 1 < options.max_iter && (lanes::set_lanes(flights[v].active) | ...) != 0;
  };
  if (step(0) && step(1) && step(2)) {
    for (int k = 3; step(k);) ++k;
  }
  const auto land = [&](const auto& flight, std::size_t i) {
    lanes::store(&batch.last[i], flight.state.x);
    for (std::size_t lane = 0; lane < width; ++lane) {
      batch.status[i + lane] =
          lanes::get(flight.converged, lane) ? Status::converged : Status::running;
      batch.iterations[i + lane] = static_cast<std::uint16_t>(lanes::get(flight.iterations, lane));
    }
  };
  (land(flights[v], first + v * width), ...);
}

/// Solves those problems in [first, end) that textbook steps can, and leaves the rest `running`.
struct TextbookKernel {
  template <class Target>
  void operator()(const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options,
                  std::size_t first, std::size_t end) const {
    constexpr std::size_t stride = vectors_in_flight * lanes::width<lanes::Native>;
    for (; first + stride <= end; first += stride) {
      fly<lanes::Native>(target, batch, options, first,
                         std::make_index_sequence<vectors_in_flight>());
    }
    for (; first < end; ++first) batch.status[first] = Status::running;
  }
};

}  // namespace newton_steps

/// Solves every problem of the batch, with the answers that `newton` gives for each alone.
/// `target` is a Polynomial, a Tanh, or any type whose `at<L>(first, count)` has `with_slope(x)`.
template <class Target, class Kernel = newton_steps::TextbookKernel>
void newton_batch(const Target& target, const NewtonBatch& batch,
                  const NewtonOptions<>& options = {}, const Execution& execution = {},
                  const Kernel& kernel = {}) {
  constexpr std::size_t task_size = 4096;
  constexpr double nanoseconds_each = 6;
  const NewtonBatch bounded = batch.with_default(options.bounds);
  const auto solve_task = [&](std::size_t task) {
    const std::size_t first = task * task_size;
    const std::size_t end = std::min(first + task_size, batch.size());
    if (newton_steps::is_valid(options)) {
      kernel(target, bounded, options, first, end);
    } else {
      std::fill(&batch.status[first], batch.status.data() + end, Status::running);
    }
    const Status* const statuses = batch.status.data();
    const auto next_running = [&](std::size_t from) {
      return static_cast<const Status*>(
          std::memchr(statuses + from, static_cast<int>(Status::running), end - from));
    };
    for (const Status* found = next_running(first); found != nullptr;) {
      const auto i = static_cast<std::size_t>(found - statuses);
      const auto f = target.template at<double>(i, 1);
      const auto evaluate = [&](double x) { return f.with_slope(x); };
      const auto result =
          newton_steps::run<false>(evaluate, batch.x0[i], bounded.options_of(i, options));
      batch.record(i, result.last, result.status, result.iterations);
      found = next_running(i + 1);
    }
  };
  parallel_for((batch.size() + task_size - 1) / task_size, task_size * nanoseconds_each, execution,
               solve_task);
}

}  // namespace rmcore::inline RMCORE_ISA
