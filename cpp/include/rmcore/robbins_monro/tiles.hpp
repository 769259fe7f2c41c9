// Takes independent runs through a stretch of steps, a few vectors of runs at a time, so that
// their state stays in the processor and their chains of arithmetic overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "rmcore/random.hpp"
#include "rmcore/robbins_monro/job.hpp"

namespace rmcore {

/// The steps from `first_step` on, for `runs` runs from `first_run` on.
struct RobbinsMonroTask {
  std::size_t first_run;
  std::size_t runs;
  std::int64_t first_step;
  std::span<const double> sizes;
  /// A state for each of the job's runs, to carry it from one stretch to the next.
  RobbinsMonroState<double>* saved;
};

inline namespace RMCORE_ISA {

template <class Target>
concept NoisyTarget = requires(const Target& target) { target.noise; };

/// Stands in for `random::Normals` where a target has no noise.
struct NoNoise {
  template <class... Ignored>
  explicit NoNoise(Ignored... /*ignored*/) {}
};

/// Takes the runs that fill one L, from `first` on, through the task's steps.
template <class L, class Noise, class Target>
void advance_tile(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task,
                  const RobbinsMonroJudge<double>& judge, std::size_t first) {
  const RobbinsMonroLanes<L> runs(job, first, task.first_run + task.runs - first);
  RobbinsMonroState<L> state{runs.load(job.x0)};
  unsigned live = runs.existing();  // lanes that have ended go on computing, and nothing reads them
  if (task.first_step > 1) {
    for (std::size_t lane = 0; lane < runs.count; ++lane) {
      if (job.status[first + lane] != Status::running) live &= ~(1U << lane);
    }
    if (live == 0) return;
    state = runs.gather(task.saved);
  } else if (job.trace_x != nullptr) {
    runs.trace(job.trace_x, 0, state.x);
  }

  const auto g = target.template at<L>(first, runs.count);
  const RobbinsMonroPlan plan = job.plan;
  const Bounds<L> bounds = runs.bounds();
  const bool traced = job.trace_x != nullptr;
  std::int64_t k = task.first_step;
  [[maybe_unused]] Noise normals(job.seed, first, runs.count, static_cast<std::uint64_t>(k - 1));
  [[maybe_unused]] L noise{};
  if constexpr (NoisyTarget<Target>) noise = runs.load(target.noise);

  for (const double size : task.sizes) {
    L y;
    if constexpr (requires { g(y, k, live); }) {
      y = g(state.x, k, live);
    } else {
      y = g(state.x);
    }
    if constexpr (!std::is_same_v<Noise, NoNoise>) y = y + noise * lanes::load<L>(normals.next());
    const unsigned moved = step(state, y, k, size, bounds, plan);
    if (traced) {
      runs.trace(job.trace_x, k, state.x);
      runs.trace(job.trace_y, k - 1, y);
    }
    if (const unsigned ended = k == plan.steps ? live : live & ~moved) [[unlikely]] {
      RobbinsMonroLanes<L>(runs).report(judge, state, y, k, ended, moved);
      live &= ~ended;
      if (live == 0) return;
    }
    ++k;
  }
  runs.for_each(state, live, [&](std::size_t lane, const RobbinsMonroState<double>& own) {
    task.saved[first + lane] = own;
    job.status[first + lane] = Status::running;
  });
}

template <class Noise, class Target>
void advance_tiles(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
  const RobbinsMonroJudge<double> judge(job.plan);
  const std::size_t end = task.first_run + task.runs;
  std::size_t first = task.first_run;
  for (; first + lanes::width<lanes::NativePack> <= end; first += lanes::width<lanes::NativePack>) {
    advance_tile<lanes::NativePack, Noise>(target, job, task, judge, first);
  }
  for (; first + 1 < end; first += lanes::width<lanes::Native>) {
    advance_tile<lanes::Native, Noise>(target, job, task, judge, first);
  }
  if (first < end) advance_tile<double, Noise>(target, job, task, judge, first);
}

template <class Target>
void advance_runs(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
  if constexpr (NoisyTarget<Target>) {
    if (target.noise.each != nullptr || target.noise.shared != 0) {
      return advance_tiles<random::Normals>(target, job, task);
    }
  }
  advance_tiles<NoNoise>(target, job, task);
}

/// Makes a target of a callable g(x) or g(x, run), which only runs that have not ended will call.
template <class G>
struct EachRun {
  G* g;

  template <class L>
  [[nodiscard]] auto at(std::size_t first, std::size_t /*count*/) const {
    return [*this, first](L x, std::int64_t /*k*/, unsigned live) RMCORE_INLINE_LAMBDA {
      double values[lanes::width<L>];
      lanes::store(values, x);
      for (std::size_t lane = 0; lane < lanes::width<L>; ++lane) {
        if ((live >> lane & 1U) != 0) values[lane] = call(values[lane], first + lane);
      }
      return lanes::load<L>(values);
    };
  }

  [[nodiscard]] double call(double x, [[maybe_unused]] std::size_t run) const {
    if constexpr (std::is_invocable_v<G&, double>) {
      return static_cast<double>((*g)(x));
    } else {
      return static_cast<double>((*g)(x, run));
    }
  }
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
