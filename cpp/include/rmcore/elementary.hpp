// Elementary functions over lanes of doubles. The C library's would take one lane at a time, and
// their last bits differ between platforms.
#pragma once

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

/// e^x - 1 for x in [0, 700].
template <class L>
RMCORE_INLINE L expm1(L x) {
  constexpr double rounder = 0x1.8p52 + 1023;  // leaves n's biased exponent in the low bits
  const L rounded = x * 1.4426950408889634 + rounder;
  const L n = rounded - rounder;
  const L r = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;  // x - n log 2
  const L r2 = r * r;
  const L even = horner(r2, 1.0 / 2, 1.0 / 24, 1.0 / 720, 1.0 / 40320, 1.0 / 3628800,  //
                        1.0 / 479001600);
  const L odd = horner(r2, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800,  //
                       1.0 / 6227020800);
  const L power = from_bits<L>(to_bits(rounded) << 52);
  return power * (r + r2 * (even + r * odd)) + (power - 1);
}

}  // namespace rmcore::inline RMCORE_ISA::lanes
