// Many independent Robbins-Monro runs, over SIMD lanes and threads.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "rmcore/parallel.hpp"
#include "rmcore/robbins_monro.hpp"
#include "rmcore/robbins_monro/builtin.hpp"
#include "rmcore/robbins_monro/lockstep.hpp"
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

/// Cuts a job into tasks for `advance(task)`, which returns whether any of its runs goes on.
/// `fill(k, sizes)` gives the steps from k on, once for each stretch, so memory does not grow with
/// the number of steps. If it returns false the job ends, and runs under way are not reported.
template <class Fill, class Advance>
RobbinsMonroFindings run_robbins_monro_job(RobbinsMonroJob job, TargetCost cost,
                                           const Execution& execution, const Fill& fill,
                                           const Advance& advance) {
  using Block = RobbinsMonroBlock;
  constexpr std::size_t most_runs = RobbinsMonroTask::most_runs;
  struct Memory {
    RobbinsMonroTask::Rows rows;
    Block::Flags flags[most_runs / Block::Flags::runs];
    bool goes_on = true;
  };
  constexpr std::int64_t longest_stretch = 16384;
  const std::int64_t steps = job.plan.steps;
  std::vector<double> sizes(static_cast<std::size_t>(std::min(steps, longest_stretch)));

  // Threads need several tasks each, which for a quick target should still fill the widest pack.
  const bool is_builtin = cost == TargetCost::builtin;
  const double nanoseconds_a_run = is_builtin ? 2 * static_cast<double>(sizes.size() + 4) : 1e6;
  const std::size_t threads =
      threads_for(nanoseconds_a_run * static_cast<double>(job.runs), execution);
  const std::size_t share = threads == 1 ? most_runs : std::bit_floor(job.runs / (4 * threads));
  const std::size_t runs_each = std::clamp<std::size_t>(share, is_builtin ? 32 : 1, most_runs);
  const std::size_t tasks = (job.runs + runs_each - 1) / runs_each;
  const double nanoseconds_each =
      nanoseconds_a_run * static_cast<double>(std::min(runs_each, job.runs));
  std::vector<Memory> saved(steps > longest_stretch ? tasks : 0);

  RobbinsMonroFindings findings;
  std::mutex mutex;
  for (std::int64_t k = 1; k <= steps; k += longest_stretch) {
    sizes.resize(static_cast<std::size_t>(std::min(steps - k + 1, longest_stretch)));
    if (!fill(k, std::span(sizes))) break;
    const std::int64_t end = k + std::ssize(sizes);
    for (const std::int64_t noted : {k, job.plan.middle(), steps}) {
      if (k <= noted && noted < end)
        job.plan.note(noted, sizes[static_cast<std::size_t>(noted - k)]);
    }
    const run_steps::BlockJudge judge(job.plan, job.runs);
    parallel_for(tasks, nanoseconds_each, execution, [&](std::size_t i) {
      Memory brief;
      Memory& memory = saved.empty() ? brief : saved[i];
      const std::size_t first = i * runs_each;
      const std::size_t count = std::min(runs_each, job.runs - first);
      auto& rows = memory.rows;
      const Block block{&job,        first, count, rows.x, rows.sums, RobbinsMonroTask::stride,
                        memory.flags};
      if (k == 1) std::ranges::fill(rows.y, 0);  // a callable skips the runs that have ended
      memory.goes_on = memory.goes_on && advance(RobbinsMonroTask{block, &rows, k, sizes});
      if (!memory.goes_on || end <= steps) return;
      const RobbinsMonroFindings found = run_steps::finish(block, rows.y, judge);
      const std::scoped_lock lock(mutex);
      findings.merge(found);
    });
    if (std::ranges::none_of(saved, &Memory::goes_on)) break;
  }
  return findings;
}

/// One run from each start. `target` is a builtin one, whose noise follows from `seed`, or a
/// callable g(x) or g(x, run). A callable must be thread-safe if `execution` allows threads.
template <class Target, class Schedule = Harmonic>
RobbinsMonroBatchResult robbins_monro_batch(Target&& target, std::span<const double> x0,
                                            RobbinsMonroOptions<Schedule> options = {},
                                            std::uint64_t seed = 0,
                                            const Execution& execution = {.threads = 1}) {
  const std::size_t runs = x0.size();
  RobbinsMonroBatchResult result{std::vector(runs, detail::not_a_number<>),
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
    return std::ranges::all_of(sizes, is_valid_step);
  };
  constexpr bool is_builtin = requires { target.template at<double>(0, 0); };
  constexpr bool is_callable = std::is_invocable_r_v<double, Target&, double> ||
                               std::is_invocable_r_v<double, Target&, double, std::size_t> ||
                               std::is_invocable_v<Target&, const double*, double*, std::size_t>;
  static_assert(is_builtin || is_callable, "g must be callable as number = g(x) or g(x, run)");
  const auto advance = [&](const RobbinsMonroTask& task) {
    if constexpr (is_builtin) {
      return run_steps::advance_builtin(target, task);
    } else if constexpr (is_callable) {
      return run_steps::advance_task(task, run_steps::Callable<Target>{target, task.block});
    } else {
      return false;
    }
  };
  run_robbins_monro_job(job, is_builtin ? TargetCost::builtin : TargetCost::unknown, execution,
                        fill, advance);
  return result;
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
