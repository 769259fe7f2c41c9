// The Robbins-Monro recurrence, x <- clamp(x - a_k * g(x)), and what a run remembers of it.
#pragma once

#include <cstdint>

#include "rmcore/bounds.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore {

/// What all the runs of one call share.
struct RobbinsMonroPlan {
  std::int64_t steps;
  double ftol = 0;       // 0 for none
  bool average = false;  // of the iterates after the early steps
  bool bounded = true;
  bool judged = true;
  double first_step = 1;  // its size, which the driver notes when it learns it

  [[nodiscard]] constexpr std::int64_t early_steps() const { return (steps + 8) / 10; }
  [[nodiscard]] constexpr std::int64_t late_steps() const { return steps / 2; }
};

/// The fields are numbers, or stand for numbers in memory. All but x start at zero.
template <class X, class Sum = double>
struct RobbinsMonroState {
  X x;
  Sum first{};  // observation
  Sum early_sum{}, early_squares{};
  Sum late_even{}, late_odd{}, late_squares{};  // the two sums differ where a run swings
  Sum origin{}, offsets{};  // the average is kept as offsets from its first iterate: they are small
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// Moves x by `size` times the observation y. Returns the lanes that moved. The others met the
/// tolerance or would have left the finite numbers, and keep their x. `bounds()` is called if
/// needed.
template <class L, class GetBounds>
RMCORE_INLINE unsigned move(L& x, L y, double size, const GetBounds& bounds,
                            const RobbinsMonroPlan& plan) {
  L next = x - lanes::splat<L>(size) * y;
  lanes::Mask<L> moves = lanes::is_finite(next);
  if (plan.ftol > 0) moves = lanes::both(moves, lanes::abs(y) >= lanes::splat<L>(plan.ftol));
  if (plan.bounded) {
    const Bounds<L> own = bounds();
    next = lanes::min(own.high, lanes::max(own.low, next));
  }
  // A branch, where a plain select would lengthen the chain from one iterate to the next.
  if (lanes::all(moves)) [[likely]] {
    x = next;
    return lanes::first_lanes(lanes::width<L>);
  }
  x = lanes::select(moves, next, x);
  return lanes::set_lanes(moves);
}

/// Adds step k, once taken, to the sums. `each(update)` calls `update(state, x, y)` for every run.
template <class Each>
RMCORE_INLINE void remember(std::int64_t k, const RobbinsMonroPlan& plan, const Each& each) {
  const auto add = []<class L>(auto& total, L term) RMCORE_INLINE_LAMBDA {
    const L before = total;
    total = before + term;
  };
  if (k > plan.steps - plan.late_steps()) {
    each([&](auto& state, auto /*x*/, auto y) RMCORE_INLINE_LAMBDA {
      k % 2 == 0 ? add(state.late_even, y) : add(state.late_odd, y);
      add(state.late_squares, y * y);
    });
  } else if (k <= plan.early_steps()) {
    each([&](auto& state, auto /*x*/, auto y) RMCORE_INLINE_LAMBDA {
      if (k == 1) state.first = y;
      add(state.early_sum, y);
      add(state.early_squares, y * y);
    });
  }
  if (plan.average && k > plan.early_steps()) {
    const bool is_first = k == plan.early_steps() + 1;
    each([&]<class L>(auto& state, L x, L /*y*/) RMCORE_INLINE_LAMBDA {
      if (is_first) state.origin = x;
      const L origin = state.origin;
      add(state.offsets, x - origin);
    });
  }
}

/// Takes step k of one run, given the observation y at state.x. Returns whether it moved.
template <class T>
RMCORE_INLINE bool step(RobbinsMonroState<T>& state, T y, std::int64_t k, double size,
                        const Bounds<T>& bounds, const RobbinsMonroPlan& plan) {
  const auto get_bounds = [&] { return bounds; };
  if (move(state.x, y, size, get_bounds, plan) == 0) return false;
  // Sums of floats would lose their last terms on a long run.
  remember(k, plan, [&](const auto& update) RMCORE_INLINE_LAMBDA {
    update(state, double{state.x}, double{y});
  });
  return true;
}

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
