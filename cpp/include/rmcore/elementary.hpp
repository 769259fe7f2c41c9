// Elementary functions over lanes of doubles. The C library's would take one lane at a time, and
// their last bits differ between platforms.
#pragma once

#include <cstdint>
#include <numbers>

#include "rmcore/lanes.hpp"

namespace rmcore::inline RMCORE_ISA::lanes {

/// The polynomial with these coefficients, lowest power first.
template <class L, class... Higher>
RMCORE_INLINE L horner([[maybe_unused]] L x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<L>(lowest);
  } else {
    return horner(x, higher...) * x + lowest;
  }
}

/// Added to a number, it rounds that and leaves it as a biased exponent in the low bits.
inline constexpr double exponent_rounder = 0x1.8p52 + 1023;

/// e^r - 1 - r for |r| up to about log 2 / 2.
template <class L>
RMCORE_INLINE L exp_beyond_linear(L r) {
  const L r2 = r * r;
  const L even = horner(r2, 1.0 / 2, 1.0 / 24, 1.0 / 720, 1.0 / 40320, 1.0 / 3628800,  //
                        1.0 / 479001600);
  const L odd = horner(r2, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800,  //
                       1.0 / 6227020800);
  return r2 * (even + r * odd);
}

/// e^x - 1 for x in [0, 700].
template <class L>
RMCORE_INLINE L expm1(L x) {
  const L rounded = x * 1.4426950408889634 + exponent_rounder;
  const L n = rounded - exponent_rounder;
  const L r = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;  // x - n log 2
  const L power = from_bits<L>(to_bits(rounded) << 52);
  return power * (r + exp_beyond_linear(r)) + (power - 1);
}

/// The first 26 bits, so that a product with up to 27 more is exact.
template <class L>
RMCORE_INLINE L leading_half(L x) {
  return from_bits<L>(to_bits(x) & (~std::uint64_t{0} << 27U));
}

/// x^p within about an ulp, for a normal x > 0, |p| <= 2 and a result that is normal too.
template <class L>
RMCORE_INLINE L pow(L x, double p) {
  // x = 2^n (1 + f) with 1 + f within a factor of sqrt 2 of 1, and log(1 + f) = f - shortfall.
  constexpr std::uint64_t least = 0x3FE6A09E667F3BCD;
  const Bits<L> shifted = to_bits(x) + (to_bits(1.0) - least);
  const L n = from_bits<L>(shifted >> 52 | to_bits(0x1p52)) - (0x1p52 + 1023);
  const L f = from_bits<L>((shifted & 0xFFFFFFFFFFFFFU) + least) - 1;
  const L s = f / (f + 2);
  const L s2 = s * s;
  const L s4 = s2 * s2;
  const L shortfall = s * (f - (s2 * horner(s4, 2.0 / 3, 2.0 / 7, 2.0 / 11, 2.0 / 15, 2.0 / 19) +
                                s4 * horner(s4, 2.0 / 5, 2.0 / 9, 2.0 / 13, 2.0 / 17, 2.0 / 21)));

  // p log x = whole log 2 + high + low, where the products in `high` are exact.
  const L rounded = (n + s * (2 * std::numbers::log2e)) * p + exponent_rounder;
  const double p_head = leading_half(p);
  const L f_head = leading_half(f);
  const L part = n * p_head - (rounded - exponent_rounder);
  const L high = part * 0x1.62e43p-1 + f_head * p_head;
  const L low = ((n * std::numbers::ln2 + f) * (p - p_head) + (f - f_head) * p_head -
                 part * 0x1.05c610ca86c39p-29) -
                shortfall * p;
  return from_bits<L>(to_bits(rounded) << 52) *
         ((high + (low + exp_beyond_linear(high + low))) + 1);
}

}  // namespace rmcore::inline RMCORE_ISA::lanes
