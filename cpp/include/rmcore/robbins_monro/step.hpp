// The Robbins-Monro recurrence, x <- clamp(x - a_k * g(x)).
#pragma once

#include <cmath>
#include <type_traits>

#include "rmcore/bounds.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore::inline RMCORE_ISA::run_steps {

/// The type that a run from this kind of number works in.
template <class Number>
using Real = std::conditional_t<std::is_same_v<Number, float>, float, double>;

/// The widest bounds in T's precision that lie within these, around `inside`.
template <class T>
Bounds<T> round_inward(const Bounds<>& bounds, T inside) {
  const auto round = [inside](double bound) {
    const auto rounded = static_cast<T>(bound);
    const bool beyond = inside < bound ? rounded > bound : rounded < bound;
    return beyond ? std::nextafter(rounded, inside) : rounded;
  };
  return {round(bounds.low), round(bounds.high)};
}

/// The iterate after x, given the observation y there. It is not finite if x or y is not, or if the
/// move overflows, so one look after many steps finds a fault in any of them.
template <class L, class GetBounds>
RMCORE_INLINE L step(L x, L y, double size, bool is_bounded, const GetBounds& get_bounds) {
  const L next = x - lanes::splat<L>(size) * y;
  if (!is_bounded) return next;
  const Bounds<L> bounds = get_bounds();
  const L nan_on_fault = next - next;  // NOLINT(misc-redundant-expression)
  return lanes::min(bounds.high, lanes::max(bounds.low, next)) - nan_on_fault;
}

/// Moves x to `next`, except in the lanes where that is not finite or |y| is below `ftol`. Returns
/// the lanes that moved.
template <class L>
RMCORE_INLINE unsigned accept(L& x, L next, L y, double ftol) {
  lanes::Mask<L> moves = lanes::is_finite(next);
  if (ftol > 0) moves = lanes::both(moves, lanes::abs(y) >= lanes::splat<L>(ftol));
  // A branch, where a plain select would lengthen the chain from one iterate to the next.
  if (lanes::all(moves)) [[likely]] {
    x = next;
    return lanes::first_lanes(lanes::width<L>);
  }
  x = lanes::select(moves, next, x);
  return lanes::set_lanes(moves);
}

}  // namespace rmcore::inline RMCORE_ISA::run_steps
