// x <- x - f(x) / f'(x), with the chord in place of a missing derivative, for as long as that is
// plainly working. Nearly all problems end here, so it is cheap and runs on any lane type.
//
// A small step alone proves nothing: a wrong derivative, a tail or a near miss gives one too. It
// counts after two steps in a row that each took f as close to zero as its tangent promised.
#pragma once

#include <algorithm>
#include <limits>

#include "rmcore/bounds.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA::newton_steps {

/// Convergence that takes longer is linear, and recovery can speed it up.
inline constexpr int most_textbook_steps = 24;

/// Where neither mask is set, the problem needs recovery.
template <class L>
struct Step {
  L next;  // the next iterate, or the root
  L slope;
  lanes::Mask<L> goes_on;
  lanes::Mask<L> converged;
};

template <class L, bool is_secant>
struct Textbook {
  using T = lanes::Element<L>;
  using M = lanes::Mask<L>;

  L x;
  L previous_x = none(), previous_f = none(), previous_slope = none();
  L older_x = none(), older_f = none();
  // The root lies between x and this limit: a point with the other sign, or else a bound.
  L limit_x = none(), limit_f = none();

  /// Judges the k-th evaluation, counting from 0. The bounds matter only while k < 2.
  [[nodiscard]] RMCORE_INLINE Step<L> judge(int k, ValueAndSlope<L> at, L low, L high,
                                            const NewtonOptions<T>& options) {
    using lanes::abs, lanes::both, lanes::select;
    const L f = at.value;
    const L slope = is_secant ? (f - previous_f) / (x - previous_x) : at.slope;
    const L step = is_secant && k == 0 ? opening_step(low, high) : f / slope;
    if (k <= int{is_secant}) limit_x = select(step < 0, high, low);
    const M crossed = f * previous_f < 0;
    const L limit = select(crossed, previous_x, limit_x);

    Step<L> result{x - step, slope, M{}, M{}};
    const M inside = (limit - result.next) * (result.next - x) > 0;
    const M small = is_small(step, x, options);
    if (k >= 2) {
      const M proven =
          both(both(abs(f) * last_fall <= abs(previous_f), abs(previous_f) * 16 <= abs(older_f)),
               abs(slope - previous_slope) * 8 < abs(previous_slope));
      result.converged = both(small, proven);
    }
    result.goes_on = both(both(inside, is_working(k, f, step, crossed)), negated(result.converged));
    result.next = select(inside, result.next, x);
    if (!is_secant && k <= 2) verify_early_root(k, f, step, limit, small, options, result);
    if (options.ftol > 0) {
      const M met = abs(f) < options.ftol;
      result = {select(met, x, result.next), slope, both(result.goes_on, negated(met)),
                either(result.converged, met)};
    }
    return result;
  }

  RMCORE_INLINE void advance(L f, L slope, L next) {
    const M crossed = f * previous_f < 0;
    limit_x = lanes::select(crossed, previous_x, limit_x);
    limit_f = lanes::select(crossed, previous_f, limit_f);
    older_x = previous_x;
    older_f = previous_f;
    previous_x = x;
    previous_f = f;
    previous_slope = slope;
    x = next;
  }

 private:
  RMCORE_INLINE static L none() { return lanes::splat<L>(newton_detail::not_a_number<double>); }
  RMCORE_INLINE static M negated(M a) {
    if constexpr (lanes::Scalar<M>) {
      return !a;
    } else {
      return ~a;
    }
  }
  RMCORE_INLINE static M either(M a, M b) {
    if constexpr (lanes::Scalar<M>) {
      return a || b;
    } else {
      return a | b;
    }
  }

  /// The fall in |f| that a last step must show. It then leaves so little of itself that it may be
  /// as many times the tolerance long, which lifts it above the rounding of f.
  static constexpr T last_fall = is_secant ? 16 : 64;

  RMCORE_INLINE static M is_small(L step, L from, const NewtonOptions<T>& options) {
    const T rtol = lanes::max(options.rtol, last_fall * 4 * newton_detail::epsilon<T>);
    return lanes::abs(step) <= options.atol + rtol * lanes::abs(from);
  }

  /// The secant method's second point, on the side with more room.
  [[nodiscard]] RMCORE_INLINE L opening_step(L low, L high) const {
    const L scale = lanes::select(x == 0, lanes::splat<L>(1), lanes::abs(x));
    const L length = lanes::min(scale, high - low) * newton_detail::keeping_digits<T, 2>;
    return lanes::select(high - x < x - low, length, -length);
  }

  [[nodiscard]] RMCORE_INLINE M is_working(int k, L f, L step, M crossed) const {
    using lanes::abs;
    if (k <= int{is_secant}) return lanes::is_finite(f);
    const M shrank = abs(f) < T(0.75) * abs(previous_f);
    if (k == 1 + int{is_secant}) return either(shrank, crossed);  // a first step may overshoot
    if (k < 8) return shrank;
    if (k >= most_textbook_steps) return M{};
    // Slow progress is in order while x is coming down to its magnitude. It is not at a multiple
    // root, or at a rate so steady that no end is in sight.
    const L rate = f / previous_f;
    const M descending = lanes::both(step / x > T(1) / (is_secant ? 4 : 64),
                                     abs(rate * older_f / previous_f - 1) > T(0x1p-16));
    return lanes::both(shrank, either(abs(rate) < T(0.2), descending));
  }

  /// A line, or a start at the root, is solved before there are two steps to judge. Then one
  /// evaluation just past the root confirms the derivative.
  RMCORE_INLINE void verify_early_root(int k, L f, L step, L limit, M small,
                                       const NewtonOptions<T>& options, Step<L>& result) const {
    using lanes::abs, lanes::both, lanes::select;
    if (k < 2 && lanes::any(small)) [[unlikely]] {
      const L scale = k == 0 ? abs(x) : lanes::max(abs(x), abs(previous_x));
      const L length = 2 * abs(step) + 1024 * newton_detail::epsilon<T> * scale;
      const L probe = x + lanes::copysign(length, limit - x);
      result.next = select(small, probe, result.next);
      result.goes_on = select(small, M((limit - probe) * (probe - x) > 0), result.goes_on);
    }
    if (k == 0) return;
    const L last_step = previous_f / previous_slope;
    if (const M probed = is_small(last_step, previous_x, options); lanes::any(probed))
        [[unlikely]] {
      const L chord = (f - previous_f) / (x - previous_x);
      const M kept =
          both(abs(chord - previous_slope) * 8 < abs(previous_slope), f * previous_f <= 0);
      result.next = select(probed, previous_x - previous_f / chord, result.next);
      result.converged = select(probed, kept, result.converged);
      result.goes_on = both(result.goes_on, negated(probed));
    }
  }
};

}  // namespace rmcore::inline RMCORE_ISA::newton_steps
