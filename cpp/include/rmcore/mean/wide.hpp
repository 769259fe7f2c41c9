// Numbers of about 106 bits, each the sum of two doubles, so that long sums lose nothing.
//
// The templates are always inlined: kernels built for several instruction sets share them.
#pragma once

#include <cmath>

#include "rmcore/lanes.hpp"

namespace rmcore::means {

template <class L>
struct Wide {
  L high{};
  L low{};

  friend bool operator==(const Wide&, const Wide&) = default;
};

/// a + b without rounding (Knuth's two-sum).
template <class L>
RMCORE_INLINE Wide<L> exact_sum(L a, L b) {
  const L sum = a + b;
  const L from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// Moves into the high part as much of the low one as it can hold.
template <class L>
RMCORE_INLINE Wide<L> normalized(L high, L low) {
  const L sum = high + low;
  return {sum, low - (sum - high)};
}

/// Adds without normalizing, which is quicker, and as good for some thousands of terms.
template <class L>
RMCORE_INLINE void accumulate(Wide<L>& total, L term) {
  const Wide<L> sum = exact_sum(total.high, term);
  total = {sum.high, total.low + sum.low};
}

template <class L>
RMCORE_INLINE Wide<L>& operator+=(Wide<L>& total, L term) {
  accumulate(total, term);
  return total = normalized(total.high, total.low);
}

template <class L>
RMCORE_INLINE Wide<L>& operator+=(Wide<L>& total, Wide<L> term) {
  total.low += term.low;
  return total += term.high;
}

inline Wide<double> operator+(Wide<double> a, Wide<double> b) { return a += b; }

inline Wide<double> operator-(Wide<double> a, Wide<double> b) {
  return a += Wide<double>{-b.high, -b.low};
}

inline Wide<double> operator*(Wide<double> a, Wide<double> b) {
  const double product = a.high * b.high;
  const double rounding = std::fma(a.high, b.high, -product);
  return normalized(product, rounding + (a.high * b.low + a.low * b.high));
}

inline Wide<double> quotient(Wide<double> a, Wide<double> b) {
  const double first = a.high / b.high;
  const double remainder = std::fma(-first, b.high, a.high) + (a.low - first * b.low);
  return normalized(first, remainder / b.high);
}

inline Wide<double> times_power_of_two(Wide<double> a, int exponent) {
  return {std::ldexp(a.high, exponent), std::ldexp(a.low, exponent)};
}

/// The sum of some numbers and the sum of their squares.
template <class L>
struct Sums {
  Wide<L> values;
  Wide<L> squares;
};

}  // namespace rmcore::means
