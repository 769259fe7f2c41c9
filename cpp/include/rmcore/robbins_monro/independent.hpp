// Takes a block of independent runs through a stretch of steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "rmcore/robbins_monro/block.hpp"

namespace rmcore {

/// The steps from `first_step` on, for a block that is small enough to stay in the nearest cache.
struct RobbinsMonroTask {
  static constexpr std::size_t most_runs = 256;
  static constexpr std::size_t stride = row_length(most_runs);

  struct alignas(64) Rows {
    double x[stride];
    double y[stride];  // the latest observations
    double sums[RobbinsMonroBlock::fields * stride];
  };

  RobbinsMonroBlock block;
  Rows* rows;  // which the block points into
  std::int64_t first_step;
  std::span<const double> sizes;
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// Observes the runs that have not ended, through `g(x)`, `g(x, run)` or `g(xs, ys, count)`.
template <class G>
struct Callable {
  G& g;
  const RobbinsMonroBlock& block;

  void operator()(std::int64_t /*k*/, const double* x, double* y) const {
    using Flags = RobbinsMonroBlock::Flags;
    for (std::size_t first = 0, end = 0; first < block.count; first = ++end) {
      while (end < block.count && !block.has_ended(end)) {
        end += block.flags[end / Flags::runs].ended == 0 ? Flags::runs - end % Flags::runs : 1;
      }
      end = lanes::min(end, block.count);
      if constexpr (requires { g(x, y, end); }) {
        g(x + first, y + first, end - first);
      } else {
        for (std::size_t i = first; i < end; ++i) y[i] = call(x[i], i);
      }
    }
  }

  [[nodiscard]] double call(double x, [[maybe_unused]] std::size_t i) const {
    if constexpr (std::is_invocable_v<G&, double>) {
      return static_cast<double>(g(x));
    } else {
      return static_cast<double>(g(x, block.first + i));
    }
  }
};

/// `observe(k, x, y)` fills y. Returns whether any run goes on.
template <class Observe>
RMCORE_INLINE bool advance_task(const RobbinsMonroTask& task, const Observe& observe,
                                Advance kernel = advance) {
  const RobbinsMonroBlock& block = task.block;
  if (task.first_step == 1) begin(block);
  std::int64_t k = task.first_step;
  for (const double size : task.sizes) {
    observe(k, block.x, task.rows->y);
    if (!kernel(block, k++, size, task.rows->y)) return false;
  }
  return true;
}

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
