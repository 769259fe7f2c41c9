// Neighbouring Robbins-Monro runs that take each step together. Each field of their states is a
// row in memory, so a step touches only the fields that it needs.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rmcore/robbins_monro/job.hpp"
#include "rmcore/robbins_monro/verdict.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore {

/// Owns nothing.
struct RobbinsMonroBlock {
  static constexpr std::size_t fields = sizeof(RobbinsMonroState<double>) / sizeof(double);

  /// A bit for each of `runs` neighbouring runs.
  struct Flags {
    static constexpr std::size_t runs = 32;
    std::uint32_t ended = 0;
    std::uint32_t resting = 0;  // |y| was below ftol at the latest step
  };

  const RobbinsMonroJob* job;
  std::size_t first;  // run
  std::size_t count;
  double* rows;  // `fields` of them, the first for x, each padded to whole cache lines
  std::size_t stride;
  Flags* flags;
  /// Whether the runs may be one problem. One that meets ftol then only rests: it moves on if the
  /// others push it out again.
  bool is_coupled = false;

  [[nodiscard]] bool has_ended(std::size_t i) const {
    return (flags[i / Flags::runs].ended >> i % Flags::runs & 1U) != 0;
  }
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// How many of the fields a plan uses. The rest are not touched, and so take no memory.
RMCORE_INLINE std::size_t fields_used(const RobbinsMonroPlan& plan) {
  return RobbinsMonroBlock::fields - (plan.average ? 0 : 2);
}

/// The state whose n-th field is `field(n)`.
template <class Field>
RMCORE_INLINE auto state_of(const Field& field) {
  return RobbinsMonroState<decltype(field(0U)), decltype(field(0U))>{
      field(0U), field(1U), field(2U), field(3U), field(4U),
      field(5U), field(6U), field(7U), field(8U)};
}

/// The block's part of a row of a trace, or null if there is none.
RMCORE_INLINE double* part_of(double* trace, const RobbinsMonroBlock& block, std::int64_t row) {
  if (trace == nullptr) return nullptr;
  return trace + static_cast<std::size_t>(row) * block.job->runs + block.first;
}

RMCORE_INLINE void report(const RobbinsMonroJob& job, std::size_t run,
                          const RobbinsMonroResult<double>& result) {
  if (job.root != nullptr) job.root[run] = result.root;
  job.last[run] = result.last;
  job.status[run] = result.status;
  job.iterations[run] = result.iterations;
}

/// Puts each run at its start.
inline void begin(const RobbinsMonroBlock& block) {
  const Column x0 = block.job->x0;
  lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) {
    lanes::store(block.rows + i, x0.load<lanes::Native>(block.first + i, count));
  });
  const std::size_t bytes = (block.count + 7) / 8 * 64;
  for (std::size_t n = 1; n < fields_used(block.job->plan); ++n) {
    std::memset(block.rows + n * block.stride, 0, bytes);
  }
  for (std::size_t i = 0; i * RobbinsMonroBlock::Flags::runs < block.count; ++i) {
    block.flags[i] = {};
  }
  if (double* const trace = part_of(block.job->trace_x, block, 0)) {
    std::memcpy(trace, block.rows, block.count * sizeof(double));
  }
}

/// Reports the runs from i on that have a bit in `stopped`: they did not move in step k.
inline void stop(const RobbinsMonroBlock& block, std::size_t i, unsigned stopped, const double* y,
                 std::int64_t k) {
  const RobbinsMonroJob& job = *block.job;
  for (; stopped != 0; stopped &= stopped - 1) {
    const std::size_t own = i + static_cast<std::size_t>(std::countr_zero(stopped));
    const std::size_t run = block.first + own;
    report(
        job, run,
        RobbinsMonroJudge<double>::stopped(job.x0[run], block.rows[own], y[own], k, job.plan.ftol));
  }
}

/// Reports the runs that took the last step, of this size, from the observations y.
inline void finish(const RobbinsMonroBlock& shared, const double* y, double size) {
  const RobbinsMonroBlock block = shared;  // copies, which the stores cannot alias
  const RobbinsMonroJob job = *block.job;
  const RobbinsMonroJudge<double> judge(job.plan, size);
  for (std::size_t i = 0; i < block.count; ++i) {
    if (block.has_ended(i) || std::abs(y[i]) < job.plan.ftol) continue;
    const std::size_t run = block.first + i;
    const auto state = state_of([&](std::size_t n) RMCORE_INLINE_LAMBDA {
      return n < fields_used(job.plan) ? block.rows[n * block.stride + i] : 0;
    });
    report(job, run, judge.finished(job.x0[run], state, y[i], {job.low[run], job.high[run]}));
  }
}

/// Notes which of the `count` runs from i on rest, and reports those that have just stopped.
RMCORE_INLINE void sort_out(const RobbinsMonroBlock& block, std::size_t i, std::size_t count,
                            unsigned moved, unsigned below_ftol, const double* y, std::int64_t k) {
  auto& flags = block.flags[i / RobbinsMonroBlock::Flags::runs];
  const std::size_t shift = i % RobbinsMonroBlock::Flags::runs;
  const unsigned existing = lanes::first_lanes(count);
  const unsigned going = existing & ~(flags.ended >> shift);
  const unsigned resting = below_ftol & going;
  const unsigned stopped = going & ~moved & ~(resting & flags.resting >> shift);
  if (stopped == 0 && flags.resting == 0) return;
  stop(block, i, stopped, y, k);
  flags.ended |= (block.is_coupled ? stopped & ~resting : stopped) << shift;
  flags.resting = (flags.resting & ~(existing << shift)) | resting << shift;
}

RMCORE_INLINE bool any_goes_on(const RobbinsMonroBlock& block) {
  constexpr std::size_t each = RobbinsMonroBlock::Flags::runs;
  for (std::size_t i = 0; i < block.count; i += each) {
    const auto [ended, resting] = block.flags[i / each];
    if ((ended | resting) != lanes::first_lanes(lanes::min(each, block.count - i))) return true;
  }
  return false;
}

/// Moves every run, and writes the new points to `copy` too unless that is null.
RMCORE_INLINE void move_all(const RobbinsMonroBlock& block, const RobbinsMonroPlan plan,
                            std::int64_t k, double size, const double* y, double* copy) {
  using L = lanes::Native;
  double* const points = block.rows;
  const std::size_t first = block.first;
  const Column low = block.job->low;
  const Column high = block.job->high;
  lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    const auto bounds = [&]() RMCORE_INLINE_LAMBDA {
      return Bounds<L>{low.load<L>(first + i, count), high.load<L>(first + i, count)};
    };
    const L observed = lanes::load<L>(y + i, count);
    L x = lanes::load<L>(points + i);
    const unsigned moved = move(x, observed, size, bounds, plan);
    lanes::store(points + i, x);
    if (copy != nullptr) lanes::store(copy + i, x, count);
    if (plan.ftol > 0 || moved != lanes::first_lanes(lanes::width<L>)) [[unlikely]] {
      sort_out(block, i, count, moved, lanes::set_lanes(lanes::abs(observed) < plan.ftol), y, k);
    }
  });
}

/// Writes step k to the trace. The next rows are far away in memory, so it sends for them.
inline void trace(const RobbinsMonroBlock& block, std::int64_t k, const double* y) {
  const double* const x = block.rows;
  double* const x_row = part_of(block.job->trace_x, block, k);
  double* const y_row = part_of(block.job->trace_y, block, k - 1);
  const std::size_t next = k < block.job->plan.steps ? block.job->runs : 0;
  lanes::for_each_vector(block.count, [=](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    lanes::store(x_row + i, lanes::load<lanes::Native>(x + i), count);
    lanes::store(y_row + i, lanes::load<lanes::Native>(y + i, count), count);
    RMCORE_PREFETCH(x_row + next + i);
    RMCORE_PREFETCH(y_row + next + i);
  });
}

/// Takes step k from the observations y, and writes the new points to `copy` too unless that is
/// null. Returns whether any run goes on. The others have been reported to the job.
inline bool advance(const RobbinsMonroBlock& shared, std::int64_t k, double size, const double* y,
                    double* copy) {
  using L = lanes::Native;
  const RobbinsMonroBlock block = shared;  // copies, which the stores cannot alias
  const RobbinsMonroPlan plan = block.job->plan;
  // The usual runs have loops of their own, from which the options are gone.
  constexpr RobbinsMonroPlan usual{.steps = 0, .bounded = false};
  if (plan.ftol > 0 || plan.bounded) {
    move_all(shared, plan, k, size, y, copy);
  } else {
    copy == nullptr ? move_all(shared, usual, k, size, y, nullptr)
                    : move_all(shared, usual, k, size, y, copy);
  }
  remember(k, plan, [&](const auto& update) RMCORE_INLINE_LAMBDA {
    lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
      auto state = state_of([&](std::size_t n) RMCORE_INLINE_LAMBDA {
        return lanes::Stored<L>{block.rows + n * block.stride + i};
      });
      update(state, lanes::load<L>(block.rows + i), lanes::load<L>(y + i, count));
    });
  });
  if (block.job->trace_x != nullptr) trace(shared, k, y);
  if (k == plan.steps) finish(shared, y, size);
  return k < plan.steps && any_goes_on(block);
}

using Advance = decltype(&advance);

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
