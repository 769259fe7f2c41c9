// Observes a builtin target with its noise, and steps a block of runs on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "rmcore/random.hpp"
#include "rmcore/robbins_monro/independent.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA::run_steps {

template <class Target>
Column noise_of([[maybe_unused]] const Target& target) {
  if constexpr (requires { target.noise; }) {
    return target.noise;
  } else {
    return {};
  }
}

/// A builtin target's observations for the runs of one task. Each tile asks for them step by step.
template <class Target>
class Observer {
 public:
  Observer(const Target& target, const RobbinsMonroTask& task)
      : target_(target), noise_(noise_of(target)), first_(task.block.first) {
    if (!is_noisy()) return;
    lanes::for_each_tile(task.block.count, [&]<class L>(std::size_t i, std::size_t count) {
      normals_[slot<L>(i)].emplace(task.block.job->seed, first_ + i, count,
                                   static_cast<std::uint64_t>(task.first_step - 1));
    });
  }

  [[nodiscard]] bool is_noisy() const { return noise_.each != nullptr || noise_.shared != 0; }

  /// The function from k and x to y for the tile that starts at i.
  template <class L, bool may_be_noisy = true>
  RMCORE_INLINE auto tile(std::size_t i, std::size_t count) {
    random::Normals* normals = nullptr;
    if constexpr (may_be_noisy) {
      if (auto& own = normals_[slot<L>(i)]; own) normals = &*own;
    }
    const std::size_t first = first_ + i;
    const auto g = target_.template at<L>(first, count);
    const Column noise = noise_;
    return [=]([[maybe_unused]] std::int64_t k, L x) RMCORE_INLINE_LAMBDA {
      if constexpr (requires { g(x, k); }) {
        return g(x, k);
      } else {
        if (normals == nullptr) return g(x);
        const double* const drawn = normals->next();
        return g(x) + noise.template load<L>(first, count) * lanes::load<L>(drawn);
      }
    };
  }

 private:
  static constexpr std::size_t pack = lanes::width<lanes::NativePack>;

  /// The vectors that follow the last pack have a slot each.
  template <class L>
  static std::size_t slot(std::size_t i) {
    return i / pack + i % pack / lanes::width<L>;
  }

  Target target_;
  Column noise_;
  std::size_t first_;
  std::optional<random::Normals> normals_[RobbinsMonroTask::most_runs / pack + 3];
};

/// Writes a tile to a row of a trace. Too many rows are open for the processor to foresee the next
/// tile's memory, so this sends for it.
template <class L>
RMCORE_INLINE void record(double* row, L values, std::size_t count, bool has_next) {
  lanes::store(row, values, count);
  for (std::size_t i = 0; has_next && i < count; i += 8) RMCORE_PREFETCH(row + count + i);
}

/// Takes each tile through a few steps, from k = `first` on, in registers and with no check. Plain
/// runs have no noise, bounds, average or trace.
template <bool is_plain, class Target>
void step_in_registers(Observer<Target>& observer, const RobbinsMonroTask& task, std::int64_t first,
                       std::span<const double> sizes) {
  const RobbinsMonroBlock block = task.block;  // a copy, which the stores cannot alias
  const RobbinsMonroJob& job = *block.job;
  const bool is_bounded = !is_plain && job.plan.bounded;
  const bool is_averaged = !is_plain && job.plan.adds_to_average(first);
  const bool is_traced = !is_plain && job.trace_x != nullptr;
  const auto visit = [&]<class L>(std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    const auto observe = observer.template tile<L, !is_plain>(i, count);
    const auto bounds = [&]() RMCORE_INLINE_LAMBDA {
      return bounds_of<L>(job, block.first + i, count);
    };
    const bool has_next = block.first + i + 2 * count <= job.runs;
    auto sums = sums_at<L>(block, i);
    L x = lanes::load<L>(block.x + i);
    for (std::size_t done = 0;;) {
      const std::int64_t k = first + static_cast<std::int64_t>(done);
      const L y = observe(k, x);
      x = step(x, y, sizes[done], is_bounded, bounds);
      sums.batch += y;
      if (is_averaged) sums.offsets += x - static_cast<L>(sums.origin);
      if (is_traced) {
        record(part_of(job.trace_x, block, k) + i, x, count, has_next);
        record(part_of(job.trace_y, block, k - 1) + i, y, count, has_next);
      }
      if (++done == sizes.size()) {
        lanes::store(task.rows->y + i, y);
        break;
      }
    }
    lanes::store(block.x + i, x);
  };
  // A polynomial is so quick that it takes more lanes to share the cost of walking through it.
  constexpr bool is_wide = is_plain && std::is_same_v<Target, Polynomial>;
  lanes::for_each_tile<std::conditional_t<is_wide, lanes::WidePack, lanes::NativePack>>(block.count,
                                                                                        visit);
}

/// Takes a task's steps, and returns whether every x is still finite.
template <class Target>
bool advance_unchecked(const Target& target, const RobbinsMonroTask& task) {
  constexpr std::int64_t most_at_once = 32;  // rows of samples or of a trace that are open together
  const RobbinsMonroBlock& block = task.block;
  const RobbinsMonroPlan& plan = block.job->plan;
  Observer observer(target, task);
  const bool is_plain =
      !observer.is_noisy() && !plan.bounded && !plan.average && block.job->trace_x == nullptr;
  std::int64_t k = task.first_step;
  for (std::span<const double> left = task.sizes; !left.empty();) {
    const std::int64_t to_pause = plan.next_pause(k) - k + 1;
    const std::int64_t count =
        lanes::min(lanes::min(to_pause, most_at_once), std::int64_t{std::ssize(left)});
    const auto sizes = left.first(static_cast<std::size_t>(count));
    is_plain ? step_in_registers<true>(observer, task, k, sizes)
             : step_in_registers<false>(observer, task, k, sizes);
    k += count;
    left = left.subspan(sizes.size());
    if (count == to_pause) pause(block, k - 1, task.rows->y);
  }
  bool are_finite = true;
  lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) {
    are_finite &= lanes::all(lanes::is_finite(lanes::load<lanes::Native>(block.x + i, count)));
  });
  return are_finite;
}

/// Returns whether any run goes on. Faults are rare, so it checks each step only after one.
template <class Target>
bool advance_builtin(const Target& target, const RobbinsMonroTask& task) {
  const RobbinsMonroBlock& block = task.block;
  if (task.first_step == 1) begin(block);
  if (block.job->plan.ftol == 0 && !block.any_has_ended()) {
    RobbinsMonroTask::Rows before;
    if (task.first_step > 1) before = *task.rows;
    if (advance_unchecked(target, task)) return true;
    if (task.first_step > 1) *task.rows = before;
  }
  Observer observer(target, task);
  return advance_task(task, [&](std::int64_t k, const double* x, double* y) RMCORE_INLINE_LAMBDA {
    lanes::for_each_tile(
        block.count, [&]<class L>(std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
          lanes::store(y + i, observer.template tile<L>(i, count)(k, lanes::load<L>(x + i)));
        });
  });
}

}  // namespace rmcore::inline RMCORE_ISA::run_steps
