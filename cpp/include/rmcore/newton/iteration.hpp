// x <- x - f(x) / f'(x), with the chord in place of a missing derivative, for as long as that is
// plainly working. Nearly all problems end here, so it is cheap and runs on any lane type.
//
// A small step alone proves nothing: a wrong derivative, a tail or a near miss gives one too. It
// counts after two steps in a row that each took f as close to zero as its tangent promised.
#pragma once

#include "rmcore/lanes.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA::newton_steps {

using lanes::abs, lanes::both, lanes::either, lanes::select;

/// `mask` without the lanes of `exception`.
template <class M>
RMCORE_INLINE M unless(M exception, M mask) {
  return both(lanes::negated(exception), mask);
}

template <class L>
[[nodiscard]] RMCORE_INLINE lanes::Mask<L> is_valid_start(L x0, L low, L high) {
  return both(lanes::is_finite(x0), both(low <= x0, x0 <= high));
}

/// The step that an evaluation suggests.
template <class L>
struct Step {
  L f, slope, length, next;
  lanes::Mask<L> is_inside, is_working, is_small;
  /// While all steps so far are plain there is nothing to judge: `advance` to `next`.
  lanes::Mask<L> is_plain;
};

/// Where neither mask is set, the problem needs the Fallback.
template <class L>
struct Decision {
  L next;  // the next iterate, or the root
  lanes::Mask<L> goes_on, converged;
};

/// In each function, k counts the evaluations before the latest.
template <class L, bool is_secant>
class Iteration {
  using T = lanes::Element<L>;
  using M = lanes::Mask<L>;

 public:
  static constexpr bool has_derivative = !is_secant;
  /// How many steps may pass before slow progress is questioned.
  static constexpr int patience = 8;
  /// Stands for any k from 2 up to `patience`, in a run whose steps have all been plain.
  static constexpr int usual_k = 3;

  Iteration() = default;
  RMCORE_INLINE explicit Iteration(L x0)
      : x(x0),
        previous_x(none()),
        previous_f(none()),
        previous_slope(none()),
        older_x(none()),
        older_f(none()),
        limit_x(none()),
        limit_f(none()) {}

  /// The bounds are read only for the first step, whose direction says which of them matters.
  [[nodiscard]] RMCORE_INLINE Step<L> propose(int k, ValueAndSlope<L> at, L low, L high,
                                              const NewtonOptions<T>& options) {
    if (is_secant) at.slope = (at.value - previous_f) / (x - previous_x);
    const L length = is_secant && k == 0 ? opening_step(low, high) : at.value / at.slope;
    Step<L> step{at.value, at.slope, length, x - length, {}, {}, {}, {}};
    if (k <= first_step) limit_x = select(step.length < T(0), high, low);
    step.is_inside = (limit(k, step.f) - step.next) * length < T(0);
    step.is_working = is_working(k, step);
    step.is_small = is_small(step.length, x, options);
    step.is_plain = unless(step.is_small, both(step.is_inside, step.is_working));

    if (options.ftol > 0) step.is_plain = unless(abs(step.f) < options.ftol, step.is_plain);
    return step;
  }

  [[nodiscard]] RMCORE_INLINE Decision<L> judge(int k, const Step<L>& step,
                                                const NewtonOptions<T>& options) const {
    Decision<L> decision{select(step.is_inside, step.next, x),
                         both(step.is_inside, step.is_working), M{}};
    if (k >= 2) {
      decision.converged = both(step.is_small, is_proven(step));
      decision.goes_on = unless(abs(step.next - x) <= T(0), decision.goes_on);  // x cannot move
    }
    if (!is_secant && k <= 2) confirm_early_root(k, step, options, decision);
    if (options.ftol > 0) {
      const M met = abs(step.f) < options.ftol;
      // It must be met twice at one x, as a noisy f meets it once by luck.
      const M is_repeat = abs(x - previous_x) <= T(0);
      decision.next = select(met, x, decision.next);
      decision.converged = either(decision.converged, both(met, is_repeat));
      decision.goes_on = unless(is_repeat, either(decision.goes_on, met));
    }
    decision.goes_on = unless(decision.converged, decision.goes_on);
    return decision;
  }

  /// Whether a small step, after two or more others, shows that a root is there.
  [[nodiscard]] RMCORE_INLINE M is_proven(const Step<L>& step) const {
    // A noisy count can be zero by luck, which shows no fall, so the one before must be steep.
    const M fell_before = either(abs(previous_f) * T(1024) <= abs(older_f),
                                 both(abs(previous_f) * T(16) <= abs(older_f), abs(step.f) > T(0)));
    const M fell_twice = both(fell_before, abs(step.f) * last_fall <= abs(previous_f));
    return both(fell_twice, agree(step.slope * (previous_x - x), previous_f));
  }

  RMCORE_INLINE void advance(const Step<L>& step, L next) {
    const M crossed = has_crossed(step.f);
    limit_x = select(crossed, previous_x, limit_x);
    limit_f = select(crossed, previous_f, limit_f);
    older_x = previous_x;
    older_f = previous_f;
    previous_x = x;
    previous_f = step.f;
    previous_slope = step.slope;
    x = next;
  }

  L x;
  L previous_x, previous_f, previous_slope;
  L older_x, older_f;
  L limit_x, limit_f;  // not to be passed: the latest point with the other sign, or else a bound

 private:
  static constexpr int first_step = is_secant ? 1 : 0;

  static constexpr int most_steps = 24;
  /// The fall in |f| that a last step must show. It then leaves so little of itself that it may be
  /// as many times the tolerance long, which lifts it above the rounding of f.
  static constexpr T last_fall = is_secant ? 16 : 64;
  static constexpr T epsilon = newton_detail::epsilon<T>;

  RMCORE_INLINE static L none() { return lanes::splat<L>(newton_detail::not_a_number<double>); }

  RMCORE_INLINE static M agree(L slope, L expected) {
    return abs(slope - expected) * T(8) < abs(expected);
  }

  RMCORE_INLINE static M is_small(L length, L from, const NewtonOptions<T>& options) {
    const T rtol = lanes::max(options.rtol, last_fall * 4 * epsilon);
    return abs(length) <= options.atol + rtol * abs(from);
  }

  // Where these products underflow, the problem merely goes to the Fallback.
  [[nodiscard]] RMCORE_INLINE M has_crossed(L f) const { return f * previous_f < T(0); }
  [[nodiscard]] RMCORE_INLINE L limit(int k, L f) const {
    return k == 0 ? limit_x : select(has_crossed(f), previous_x, limit_x);
  }

  /// The secant method's second point, on the side with more room.
  [[nodiscard]] RMCORE_INLINE L opening_step(L low, L high) const {
    const L scale = select(abs(x) <= T(0), lanes::splat<L>(1), abs(x));
    const L length = lanes::min(scale, high - low) * newton_detail::keeping_digits<T, 2>;
    return select(high - x < x - low, length, T(0) - length);
  }

  [[nodiscard]] RMCORE_INLINE M is_working(int k, const Step<L>& step) const {
    if (k <= first_step) return lanes::is_finite(step.f);
    const M shrank = abs(step.f) < T(0.75) * abs(previous_f);
    if (k == first_step + 1) return either(shrank, has_crossed(step.f));  // it may overshoot
    if (k < patience) [[likely]]
      return shrank;
    if (k >= most_steps) return M{};
    // Slow progress is in order while x is coming down to its magnitude. It is not at a multiple
    // root, or at a rate so steady that no end is in sight: the Fallback is quicker there.
    const L expected = previous_f * (previous_f / older_f);
    const M descending = both(x * x < step.length * x * T(is_secant ? 4 : 64),
                              abs(step.f) < abs(step.f - expected) * T(0x1p16));
    return both(shrank, either(abs(step.f) * T(5) < abs(previous_f), descending));
  }

  /// A line, or a start at the root, is solved before there are two steps to judge. Then one
  /// evaluation just past the root confirms the derivative.
  RMCORE_INLINE void confirm_early_root(int k, const Step<L>& step, const NewtonOptions<T>& options,
                                        Decision<L>& decision) const {
    if (k < 2 && lanes::any(step.is_small)) {
      const L scale = k == 0 ? abs(x) : lanes::max(abs(x), abs(previous_x));
      const L length = T(2) * abs(step.length) + 1024 * epsilon * scale;
      const L probe = x + lanes::copysign(length, limit(k, step.f) - x);
      decision.next = select(step.is_small, probe, decision.next);
      const M is_inside = (limit(k, step.f) - probe) * (x - probe) < T(0);
      decision.goes_on = select(step.is_small, is_inside, decision.goes_on);
    }
    if (k == 0) return;
    const M probed = is_small(previous_f / previous_slope, previous_x, options);
    if (lanes::any(probed)) {
      const L chord = (step.f - previous_f) / (x - previous_x);
      const M confirmed = both(agree(chord, previous_slope), step.f * previous_f <= T(0));
      decision.next = select(probed, previous_x - previous_f / chord, decision.next);
      decision.converged = select(probed, confirmed, decision.converged);
      decision.goes_on = unless(probed, decision.goes_on);
    }
  }
};

}  // namespace rmcore::inline RMCORE_ISA::newton_steps
