// Neighbouring Robbins-Monro runs that take each step together. Each of their sums is a row in
// memory, so a step touches only the sums that it needs.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "rmcore/robbins_monro/job.hpp"
#include "rmcore/robbins_monro/step.hpp"
#include "rmcore/robbins_monro/verdict.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore {

/// Owns nothing.
struct RobbinsMonroBlock {
  static constexpr std::size_t fields = sizeof(RobbinsMonroSums<>) / sizeof(double);

  /// A bit for each of `runs` neighbouring runs.
  struct Flags {
    static constexpr std::size_t runs = 32;
    std::uint32_t ended = 0;
    std::uint32_t resting = 0;  // |y| was below ftol at the latest step
  };

  const RobbinsMonroJob* job;
  std::size_t first;  // run
  std::size_t count;
  double* x;     // padded to whole cache lines
  double* rows;  // `fields` of them, padded likewise
  std::size_t stride;
  Flags* flags;
  /// Whether the runs may be one problem. One that meets ftol then only rests: it moves on if the
  /// others push it out again.
  bool is_coupled = false;

  [[nodiscard]] bool any_has_ended() const {
    for (std::size_t i = 0; i * Flags::runs < count; ++i) {
      if (flags[i].ended != 0) return true;
    }
    return false;
  }

  [[nodiscard]] bool has_ended(std::size_t i) const {
    return (flags[i / Flags::runs].ended >> i % Flags::runs & 1U) != 0;
  }
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// The sums of the runs that fill an L from i on.
template <class L>
RMCORE_INLINE auto sums_at(const RobbinsMonroBlock& block, std::size_t i) {
  return [&]<std::size_t... n>(std::index_sequence<n...>) RMCORE_INLINE_LAMBDA {
    return RobbinsMonroSums<lanes::Stored<L>>{{block.rows + n * block.stride + i}...};
  }(std::make_index_sequence<RobbinsMonroBlock::fields>());
}

template <class L>
RMCORE_INLINE Bounds<L> bounds_of(const RobbinsMonroJob& job, std::size_t run, std::size_t count) {
  return {job.low.load<L>(run, count), job.high.load<L>(run, count)};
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
    lanes::store(block.x + i, x0.load<lanes::Native>(block.first + i, count));
    sums_at<lanes::Native>(block, i).batch = lanes::Native{};
  });
  for (std::size_t i = 0; i * RobbinsMonroBlock::Flags::runs < block.count; ++i) {
    block.flags[i] = {};
  }
  if (double* const trace = part_of(block.job->trace_x, block, 0)) {
    std::memcpy(trace, block.x, block.count * sizeof(double));
  }
}

/// Reports the runs from i on that have a bit in `stopped`: they did not move in step k.
inline void stop(const RobbinsMonroBlock& block, std::size_t i, unsigned stopped, const double* y,
                 std::int64_t k) {
  const RobbinsMonroJob& job = *block.job;
  for (; stopped != 0; stopped &= stopped - 1) {
    const std::size_t own = i + static_cast<std::size_t>(std::countr_zero(stopped));
    const std::size_t run = block.first + own;
    report(job, run,
           RobbinsMonroJudge<double>::stopped(job.x0[run], block.x[own], y[own], k, job.plan.ftol));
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

RMCORE_INLINE void move_all(const RobbinsMonroBlock& shared, std::int64_t k, double size,
                            const double* y, bool is_bounded, double ftol) {
  using L = lanes::Native;
  const RobbinsMonroBlock block = shared;  // a copy, which the stores cannot alias
  lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    const auto bounds = [&]() RMCORE_INLINE_LAMBDA {
      return bounds_of<L>(*block.job, block.first + i, count);
    };
    const L observed = lanes::load<L>(y + i, count);
    L x = lanes::load<L>(block.x + i);
    const unsigned moved = accept(x, step(x, observed, size, is_bounded, bounds), observed, ftol);
    lanes::store(block.x + i, x);
    sums_at<L>(block, i).batch += observed;
    if (ftol > 0 || moved != lanes::first_lanes(lanes::width<L>)) [[unlikely]] {
      sort_out(shared, i, count, moved, lanes::set_lanes(lanes::abs(observed) < ftol), y, k);
    }
  });
}

/// Calls `update(sums, x, y)` on each vector of runs.
template <class Update>
RMCORE_INLINE void update_sums(const RobbinsMonroBlock block, const double* y,
                               const Update& update) {
  using L = lanes::Native;
  lanes::for_each_vector(block.count, [&](std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
    auto sums = sums_at<L>(block, i);
    update(sums, lanes::load<L>(block.x + i), lanes::load<L>(y + i, count));
  });
}

inline void pause(const RobbinsMonroBlock& block, std::int64_t k, const double* y) {
  const RobbinsMonroPlan plan = block.job->plan;
  pause(k, plan, [&](const auto& update) RMCORE_INLINE_LAMBDA { update_sums(block, y, update); });
}

/// Takes step k from the observations y. Returns whether any run goes on. Those that stopped have
/// been reported to the job.
inline bool advance(const RobbinsMonroBlock& block, std::int64_t k, double size, const double* y) {
  const RobbinsMonroPlan& plan = block.job->plan;
  // The usual runs have a loop of their own, from which the options are gone.
  plan.ftol > 0 || plan.bounded ? move_all(block, k, size, y, plan.bounded, plan.ftol)
                                : move_all(block, k, size, y, false, 0);
  if (plan.adds_to_average(k)) {
    update_sums(block, y, []<class L>(auto& sums, L x, L /*y*/) RMCORE_INLINE_LAMBDA {
      sums.offsets += x - static_cast<L>(sums.origin);
    });
  }
  if (k == plan.next_pause(k)) pause(block, k, y);
  if (block.job->trace_x != nullptr) {
    std::memcpy(part_of(block.job->trace_x, block, k), block.x, block.count * sizeof(double));
    std::memcpy(part_of(block.job->trace_y, block, k - 1), y, block.count * sizeof(double));
  }
  return any_goes_on(block);
}

using Advance = decltype(&advance);

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
