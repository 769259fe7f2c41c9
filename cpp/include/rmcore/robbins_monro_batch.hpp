// Many independent Robbins-Monro runs, over SIMD lanes and threads.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "rmcore/parallel.hpp"
#include "rmcore/robbins_monro.hpp"
#include "rmcore/robbins_monro/tiles.hpp"
#include "rmcore/targets.hpp"

namespace rmcore {

/// An element for each run.
struct [[nodiscard]] RobbinsMonroBatchResult {
  std::vector<double> root;
  std::vector<double> last;
  std::vector<Status> status;
  std::vector<std::int64_t> iterations;
};

/// What is known of a target's cost, for cutting a job into tasks.
enum class TargetCost : std::uint8_t { builtin, unknown };

inline namespace RMCORE_ISA {

/// Cuts a job into tasks for `advance(job, task)`. `fill(k, sizes)` gives the steps from k on, once
/// for each stretch, so memory does not grow with the number of steps.
template <class Fill, class Advance>
void run_robbins_monro_job(RobbinsMonroJob job, TargetCost cost, const Execution& execution,
                           const Fill& fill, const Advance& advance) {
  constexpr std::int64_t longest_stretch = 16384;
  constexpr std::size_t tile = 32;  // runs; a whole number of tiles on every instruction set
  const std::int64_t steps = job.plan.steps;
  std::vector<double> sizes(static_cast<std::size_t>(std::min(steps, longest_stretch)));
  std::vector<RobbinsMonroState<double>> saved(steps > longest_stretch ? job.runs : 0);

  const bool is_builtin = cost == TargetCost::builtin;
  // A slow target needs many tasks to fill the threads, and a quick one whole tiles.
  const std::size_t unknown_each =
      execution.threads == 1 ? tile
                             : std::bit_floor(std::clamp<std::size_t>(job.runs / 64, 1, 4096));
  const std::size_t runs_each = is_builtin ? tile * (1 + 2048 / (sizes.size() + 16)) : unknown_each;
  const double nanoseconds_each =
      is_builtin ? 1.5 * static_cast<double>(runs_each * (sizes.size() + 16)) : 1e6;

  for (std::int64_t k = 1; k <= steps; k += longest_stretch) {
    sizes.resize(static_cast<std::size_t>(std::min(steps - k + 1, longest_stretch)));
    fill(k, std::span(sizes));
    if (k == 1) job.plan.first_step = sizes[0];
    const std::size_t tasks = (job.runs + runs_each - 1) / runs_each;
    parallel_for(tasks, nanoseconds_each, execution, [&](std::size_t i) {
      const std::size_t first = i * runs_each;
      advance(job, {first, std::min(runs_each, job.runs - first), k, sizes, saved.data()});
    });
    if (std::count(job.status, job.status + job.runs, Status::running) == 0) return;
  }
}

/// One run from each start. `target` is a builtin one, whose noise follows from `seed`, or a
/// callable g(x) or g(x, run). A callable must be thread-safe if `execution` allows threads.
template <class Target, class Schedule = Harmonic>
RobbinsMonroBatchResult robbins_monro_batch(Target&& target, std::span<const double> x0,
                                            RobbinsMonroOptions<Schedule> options = {},
                                            std::uint64_t seed = 0,
                                            const Execution& execution = {.threads = 1}) {
  const std::size_t runs = x0.size();
  RobbinsMonroBatchResult result{std::vector(runs, std::numeric_limits<double>::quiet_NaN()),
                                 {x0.begin(), x0.end()},
                                 std::vector(runs, Status::invalid_argument),
                                 std::vector<std::int64_t>(runs)};
  RobbinsMonroJob job{runs, x0, options.bounds.low, options.bounds.high, options.plan(), seed};
  job.root = result.root.data();
  job.last = result.last.data();
  job.status = result.status.data();
  job.iterations = result.iterations.data();

  bool valid = std::ranges::all_of(x0, [&](double start) { return options.allows(start); });
  if constexpr (std::is_same_v<std::remove_cvref_t<Target>, Samples>) {
    valid = valid && (target.problems == 1 || target.problems == runs) &&
            target.data.size() / target.problems >= static_cast<std::size_t>(options.max_iter);
    job.plan.judged = false;
  } else if constexpr (std::is_same_v<std::remove_cvref_t<Target>, Polynomial>) {
    valid = valid && !target.coefficients.empty();
  }
  if (runs == 0 || !valid) return result;

  const auto fill = [&](std::int64_t k, std::span<double> sizes) {
    for (double& size : sizes) size = static_cast<double>(options.schedule(k++));
    valid = valid && std::ranges::all_of(sizes, is_valid_step);
  };
  constexpr bool is_builtin = requires { target.template at<double>(0, 0); };
  const auto advance = [&](const RobbinsMonroJob& whole, const RobbinsMonroTask& task) {
    if (!valid) {
      Status* const first = whole.status + task.first_run;
      std::replace(first, first + task.runs, Status::running, Status::invalid_argument);
    } else if constexpr (is_builtin) {
      advance_runs(target, whole, task);
    } else {
      advance_runs(EachRun<std::remove_reference_t<Target>>{&target}, whole, task);
    }
  };
  run_robbins_monro_job(job, is_builtin ? TargetCost::builtin : TargetCost::unknown, execution,
                        fill, advance);
  return result;
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
