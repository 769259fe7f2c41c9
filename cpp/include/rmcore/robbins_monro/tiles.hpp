// Takes independent runs through a stretch of steps, a few vectors of runs at a time, so that
// their state stays in the processor and their chains of arithmetic overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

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

/// One vector of runs on its way through a task.
template <class L, class Target>
class RobbinsMonroVector {
 public:
  RobbinsMonroVector(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task,
                     std::size_t first)
      : runs_(job, first, task.first_run + task.runs - first),
        g_(target.template at<L>(first, runs_.count)),
        bounds_(runs_.bounds()) {
    if constexpr (NoisyTarget<Target>) noise_ = runs_.load(target.noise);
    if (task.first_step == 1) {
      state_.x = runs_.load(job.x0);
      live = runs_.existing();
      if (job.trace_x != nullptr) runs_.trace(job.trace_x, 0, state_.x);
    } else {
      state_ = runs_.gather(task.saved);
      for (std::size_t lane = 0; lane < runs_.count; ++lane) {
        live |= static_cast<unsigned>(job.status[first + lane] == Status::running) << lane;
      }
    }
  }

  /// The lanes whose runs have not ended. The others go on computing, and nothing reads them.
  unsigned live = 0;

  RMCORE_INLINE void advance(const RobbinsMonroJob& job, const RobbinsMonroPlan& plan,
                             const RobbinsMonroJudge<double>& judge, std::int64_t k, double size,
                             const double* normals) {
    L y;
    if constexpr (requires { g_(state_.x, k); }) {
      y = g_(state_.x, k);
    } else {
      y = g_(state_.x);
    }
    if (normals != nullptr) y += noise_ * lanes::load<L>(normals);
    const unsigned moved = step(state_, y, k, size, bounds_, plan);
    if (job.trace_x != nullptr) {
      runs_.trace(job.trace_x, k, state_.x);
      runs_.trace(job.trace_y, k - 1, y);
    }
    if (const unsigned ended = k == plan.steps ? live : live & ~moved) [[unlikely]] {
      RobbinsMonroLanes<L>(runs_).report(judge, state_, y, k, ended, moved);
      live &= ~ended;
    }
  }

  void save(const RobbinsMonroJob& job, const RobbinsMonroTask& task) const {
    for (std::size_t lane = 0; lane < runs_.count; ++lane) {
      if ((live >> lane & 1U) == 0) continue;
      task.saved[runs_.first + lane] = runs_.extract(state_, lane);
      job.status[runs_.first + lane] = Status::running;
    }
  }

 private:
  RobbinsMonroLanes<L> runs_;
  decltype(std::declval<const Target&>().template at<L>(0, 0)) g_;
  Bounds<L> bounds_;
  L noise_{};
  RobbinsMonroState<L> state_{};
};

template <class L, bool noisy, class Target, std::size_t... vector>
void advance_tile(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task,
                  const RobbinsMonroJudge<double>& judge, std::size_t first,
                  std::index_sequence<vector...> /*vectors*/) {
  constexpr std::size_t width = lanes::width<L>;
  const RobbinsMonroPlan plan = job.plan;
  RobbinsMonroVector<L, Target> vectors[] = {{target, job, task, first + vector * width}...};
  const auto take_steps = [&](auto next_normals) {
    std::int64_t k = task.first_step;
    for (const double size : task.sizes) {
      if ((vectors[vector].live | ...) == 0) return;
      const double* normals = next_normals();
      ((vectors[vector].live == 0
            ? void()
            : vectors[vector].advance(job, plan, judge, k, size,
                                      noisy ? normals + vector * width : nullptr)),
       ...);
      ++k;
    }
    for (const auto& runs : vectors) runs.save(job, task);
  };
  if constexpr (noisy) {
    const std::size_t left = task.first_run + task.runs - first;
    const std::size_t most = sizeof...(vector) * width;
    random::Normals normals(job.seed, first, left < most ? left : most,
                            static_cast<std::uint64_t>(task.first_step - 1));
    take_steps([&] { return normals.next(); });
  } else {
    take_steps([] { return static_cast<const double*>(nullptr); });
  }
}

template <class L, bool noisy, class Target>
void advance_tiles(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
  constexpr std::size_t width = lanes::width<L>;
  constexpr std::size_t vectors = 4;
  const RobbinsMonroJudge<double> judge(job.plan);
  const std::size_t end = task.first_run + task.runs;
  std::size_t first = task.first_run;
  for (; first + (vectors - 1) * width < end; first += vectors * width) {
    advance_tile<L, noisy>(target, job, task, judge, first, std::make_index_sequence<vectors>());
  }
  for (; first < end; first += width) {
    advance_tile<L, noisy>(target, job, task, judge, first, std::make_index_sequence<1>());
  }
}

template <class L, class Target>
void advance_runs(const Target& target, const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
  if constexpr (NoisyTarget<Target>) {
    if (target.noise.each != nullptr || target.noise.shared != 0) {
      return advance_tiles<L, true>(target, job, task);
    }
  }
  advance_tiles<L, false>(target, job, task);
}

/// Makes a target for `advance_runs<double>` of a callable g(x), or g(x, run).
template <class G>
struct EachRun {
  G* g;

  template <class L>
  [[nodiscard]] auto at(std::size_t run, std::size_t /*count*/) const {
    return [function = g, run](double x) {
      if constexpr (std::is_invocable_v<G&, double>) {
        static_cast<void>(run);
        return static_cast<double>((*function)(x));
      } else {
        return static_cast<double>((*function)(x, run));
      }
    };
  }
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
