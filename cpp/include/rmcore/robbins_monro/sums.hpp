// What a run remembers for its verdict and its average. The verdict works on batch means: a step
// then costs one addition, and correlated noise shows its true weight.
#pragma once

#include <algorithm>
#include <cstdint>

#include "rmcore/lanes.hpp"

namespace rmcore {

/// What all the runs of one call share.
struct RobbinsMonroPlan {
  std::int64_t steps;
  double ftol = 0;       // 0 for none
  bool average = false;  // of the iterates after the first tenth
  bool bounded = true;
  bool judged = true;

  /// Odd, so that a run that swings ends its batches on either side in turn. The first batch also
  /// takes the steps that are left over.
  std::int64_t batch_steps = steps < 14 ? 1 : std::max<std::int64_t>(steps / 128 * 2 + 1, 3);
  std::int64_t batches = steps / batch_steps;

  // The sizes of three steps, which `note` learns.
  double first_size = 0;
  double middle_size = 0;
  double last_size = 0;

  [[nodiscard]] constexpr std::int64_t early_batches() const { return (batches + 9) / 10; }
  [[nodiscard]] constexpr std::int64_t late_batches() const { return batches / 2; }
  [[nodiscard]] constexpr std::int64_t middle() const {
    return steps - late_batches() * batch_steps;
  }
  [[nodiscard]] constexpr std::int64_t first_averaged() const { return (steps + 18) / 10; }
  [[nodiscard]] constexpr bool adds_to_average(std::int64_t k) const {
    return average && k > first_averaged();
  }
  /// In a shorter run, noise may alternate by chance.
  [[nodiscard]] constexpr bool looks_for_swings() const { return steps >= 64; }

  /// The first step from k on after which `run_steps::pause` is due.
  [[nodiscard]] constexpr std::int64_t next_pause(std::int64_t k) const {
    if (k == 1) return 1;
    std::int64_t end = k + (steps - k) % batch_steps;
    if (end < batch_steps) end += batch_steps;
    return average && k <= first_averaged() && first_averaged() < end ? first_averaged() : end;
  }

  constexpr void note(std::int64_t k, double size) {
    if (k == 1) first_size = size;
    if (k == middle()) middle_size = size;
    if (k == steps) last_size = size;
  }
};

/// The fields are numbers, or stand for numbers in memory. Only `batch` has to start at zero.
template <class Sum = double>
struct RobbinsMonroSums {
  Sum batch{};  // of the observations since the last full batch
  Sum first{};  // observation
  // Of the batches: in the first tenth, in the first half, and in the second half but for the last.
  Sum early{};
  Sum first_half{}, first_half_squares{};
  Sum late{}, late_squares{};
  // Of the observation that ends each of those late batches.
  Sum even_ends{}, odd_ends{}, end_squares{};
  // The average is kept as offsets from its first iterate: they are small.
  Sum origin{}, offsets{};
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// Does what is due after step k, whose observation is in `batch` already. `each(update)` calls
/// `update(sums, x, y)` for every run.
template <class Each>
RMCORE_INLINE void pause(std::int64_t k, const RobbinsMonroPlan& plan, const Each& each) {
  if (k == 1) each([](auto& sums, auto /*x*/, auto y) RMCORE_INLINE_LAMBDA { sums.first = y; });
  if (plan.average && k == plan.first_averaged()) {
    each([]<class L>(auto& sums, L x, L /*y*/) RMCORE_INLINE_LAMBDA {
      sums.origin = x;
      sums.offsets = L{};
    });
  }
  const std::int64_t batch = k / plan.batch_steps;  // counts from 1
  if (batch == 0 || k == plan.steps || k % plan.batch_steps != plan.steps % plan.batch_steps)
    return;

  const auto add = []<class L>(auto& total, L term, bool is_first) RMCORE_INLINE_LAMBDA {
    total = is_first ? term : static_cast<L>(total) + term;
  };
  if (const std::int64_t late = batch - (plan.batches - plan.late_batches()); late > 0) {
    each([&]<class L>(auto& sums, L /*x*/, L y) RMCORE_INLINE_LAMBDA {
      const L sum = sums.batch;
      sums.batch = L{};
      add(sums.late, sum, late == 1);
      add(sums.late_squares, sum * sum, late == 1);
      if (!plan.looks_for_swings()) return;
      late % 2 == 0 ? add(sums.even_ends, y, late == 2) : add(sums.odd_ends, y, late == 1);
      add(sums.end_squares, y * y, late == 1);
    });
    return;
  }
  const double weight =
      batch == 1 ? static_cast<double>(plan.batch_steps) / static_cast<double>(k) : 1;
  each([&]<class L>(auto& sums, L /*x*/, L /*y*/) RMCORE_INLINE_LAMBDA {
    const L sum = static_cast<L>(sums.batch) * weight;
    sums.batch = L{};
    add(sums.first_half, sum, batch == 1);
    add(sums.first_half_squares, sum * sum, batch == 1);
    if (batch == plan.early_batches()) sums.early = static_cast<L>(sums.first_half);
  });
}

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
