// Robbins-Monro on an array whose elements are all observed at once. They may be independent runs
// or one coupled problem, such as gradient descent.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "rmcore/parallel.hpp"
#include "rmcore/robbins_monro/finish.hpp"

namespace rmcore::inline RMCORE_ISA {

class RobbinsMonroLockstep {
  using Block = RobbinsMonroBlock;

 public:
  /// The numbers of workspace that this many elements need.
  [[nodiscard]] static constexpr std::size_t workspace_for(std::size_t runs) {
    return (1 + Block::fields) * row_length(runs);
  }

  /// Writes the first points to observe to `x`.
  RobbinsMonroLockstep(const RobbinsMonroJob& job, std::span<double> workspace, double* x,
                       Execution execution = {.threads = 1},
                       run_steps::Advance kernel = run_steps::advance)
      : job_(job),
        rows_(workspace.data()),
        flags_(job.runs / Block::Flags::runs + 1),
        execution_(std::move(execution)),
        kernel_(kernel) {
    for_each_block([&](const Block& block) {
      run_steps::begin(block);
      std::copy_n(block.x, block.count, x + block.first);
    });
  }

  /// Takes the next step from the observations `y` and writes the next points to another array `x`.
  /// Returns false once the job's outputs are final.
  bool advance(const double* y, double size, double* x) {
    job_.plan.note(++steps_taken_, size);
    std::atomic<bool> goes_on = false;
    for_each_block([&](const Block& block) {
      if (kernel_(block, steps_taken_, size, y + block.first)) {
        goes_on.store(true, std::memory_order_relaxed);
      }
      std::copy_n(block.x, block.count, x + block.first);
    });
    if (steps_taken_ < job_.plan.steps) return goes_on;
    finish(y, 0);
    if (findings_.any_diverged) finish(y, findings_.settled_square);
    return false;
  }

  [[nodiscard]] const RobbinsMonroFindings& findings() const { return findings_; }

 private:
  void finish(const double* y, double shared_square) {
    const run_steps::BlockJudge judge(job_.plan, job_.runs, shared_square);
    findings_ = {};
    std::mutex mutex;
    for_each_block([&](const Block& block) {
      const RobbinsMonroFindings found = run_steps::finish(block, y + block.first, judge);
      const std::scoped_lock lock(mutex);
      findings_.merge(found);
    });
  }

  template <class Visit>
  void for_each_block(const Visit& visit) {
    constexpr std::size_t most = 2048;  // a block's rows stay in cache through a step
    constexpr std::size_t task = 16 * most;
    const std::size_t stride = row_length(job_.runs);
    parallel_for((job_.runs + task - 1) / task, 0.5 * task, execution_, [&](std::size_t i) {
      const std::size_t end = std::min((i + 1) * task, job_.runs);
      for (std::size_t first = i * task; first < end; first += most) {
        visit(Block{&job_, first, std::min(most, end - first), rows_ + first,
                    rows_ + stride + first, stride, &flags_[first / Block::Flags::runs], true});
      }
    });
  }

  RobbinsMonroJob job_;
  double* rows_;
  std::vector<Block::Flags> flags_;
  Execution execution_;
  run_steps::Advance kernel_;
  std::int64_t steps_taken_ = 0;
  RobbinsMonroFindings findings_;
};

}  // namespace rmcore::inline RMCORE_ISA
