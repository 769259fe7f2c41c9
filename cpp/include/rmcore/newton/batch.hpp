// Many independent problems, for a target that is generic over lanes: textbook steps on several
// SIMD vectors at once and on every core. A problem that needs more is solved again on its own.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "rmcore/column.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/batch_kernel.hpp"
#include "rmcore/parallel.hpp"
#include "rmcore/status.hpp"

namespace rmcore::inline RMCORE_ISA {

/// Solves every problem of the batch, with the answers that `newton` gives for each alone.
/// `target` is a Polynomial, a Tanh, or any type whose `at<L>(first, count)` has `with_slope(x)`.
template <class Target>
void newton_batch(
    const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options = {},
    const Execution& execution = {},
    decltype(&newton_steps::solve_range<Target>) kernel = newton_steps::solve_range<Target>) {
  constexpr std::size_t task_size = 1024;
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
