// The Robbins-Monro recurrence, x <- clamp(x - a_k * g(x)), and what a run remembers of it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "rmcore/bounds.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore {

/// What all the runs of one call share.
struct RobbinsMonroPlan {
  std::int64_t steps;
  double ftol = 0;       // 0 for none
  bool average = false;  // of the iterates after the early steps
  bool bounded = true;
  bool judged = true;     // whether observations that stay off zero are a failure
  double first_step = 1;  // its size, which the driver notes when it learns it

  [[nodiscard]] constexpr std::int64_t early_steps() const { return (steps + 8) / 10; }
  [[nodiscard]] constexpr std::int64_t late_steps() const { return steps / 2; }
};

template <class L>
struct RobbinsMonroState {
  // Sums of floats would lose their last terms on a long run.
  using Sum = std::conditional_t<std::is_same_v<L, float>, double, L>;

  struct Observations {
    Sum sum{};
    Sum squares{};
  };

  L x;
  Sum first{};  // observation
  Observations early{};
  Observations late{};
  Sum origin{};  // the average is kept as offsets from the first iterate in it, which stay small
  Sum offsets{};
};

inline namespace RMCORE_ISA {

/// Takes step k, of size `size`, given the observation y at state.x. Returns the lanes that moved.
/// The others met the tolerance or would have left the finite numbers, and keep their x.
template <class L>
RMCORE_INLINE unsigned step(RobbinsMonroState<L>& state, L y, std::int64_t k, double size,
                            const Bounds<L>& bounds, const RobbinsMonroPlan& plan) {
  using Sum = typename RobbinsMonroState<L>::Sum;
  const auto add = [](auto& observations, Sum value) {
    observations.sum = observations.sum + value;
    observations.squares = observations.squares + value * value;
  };
  if (k <= plan.early_steps()) {
    if (k == 1) state.first = y;
    add(state.early, y);
  }
  if (k > plan.steps - plan.late_steps()) add(state.late, y);

  L next = state.x - lanes::splat<L>(size) * y;
  lanes::Mask<L> moves = lanes::is_finite(next);
  if (plan.ftol > 0) moves = lanes::both(moves, lanes::abs(y) >= lanes::splat<L>(plan.ftol));
  if (plan.bounded) next = lanes::min(bounds.high, lanes::max(bounds.low, next));
  // A branch, where a plain select would lengthen the chain from one iterate to the next.
  unsigned moved = lanes::first_lanes(lanes::width<L>);
  if (!lanes::all(moves)) [[unlikely]] {
    next = lanes::select(moves, next, state.x);
    moved = lanes::set_lanes(moves);
  }
  state.x = next;

  if (plan.average && k > plan.early_steps()) {
    if (k == plan.early_steps() + 1) state.origin = next;
    state.offsets = state.offsets + (next - state.origin);
  }
  return moved;
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
