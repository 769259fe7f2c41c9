// Double-double numbers: each is the sum of two doubles, so that long sums lose nothing.
//
// The templates are always inlined: kernels built for several instruction sets share them.
#pragma once

#include <cmath>
#include <cstdint>

#include "rmcore/elementary.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore::means {

using lanes::leading_half;

template <class L>
struct DoubleDouble {
  L high{};
  L low{};

  friend bool operator==(const DoubleDouble&, const DoubleDouble&) = default;
};

/// a + b without rounding (Knuth's two-sum).
template <class L>
RMCORE_INLINE DoubleDouble<L> two_sum(L a, L b) {
  const L sum = a + b;
  const L from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// Moves into the high part as much of the low one as it can hold.
template <class L>
RMCORE_INLINE DoubleDouble<L> fast_two_sum(L high, L low) {
  const L sum = high + low;
  return {sum, low - (sum - high)};
}

/// Adds without normalizing, which is quicker, and as good for some thousands of terms.
template <class L>
RMCORE_INLINE void accumulate(DoubleDouble<L>& total, L term) {
  const DoubleDouble<L> sum = two_sum(total.high, term);
  total = {sum.high, total.low + sum.low};
}

/// Normalizes what `accumulate` has left. Doing so after every term would halve the speed.
template <class L>
RMCORE_INLINE DoubleDouble<L> renormalized(DoubleDouble<L> total) {
  return two_sum(total.high, total.low);
}

inline constexpr std::uint64_t renormalization_period = 256;

template <class L>
RMCORE_INLINE DoubleDouble<L>& operator+=(DoubleDouble<L>& total, L term) {
  accumulate(total, term);
  return total = fast_two_sum(total.high, total.low);
}

template <class L>
RMCORE_INLINE DoubleDouble<L>& operator+=(DoubleDouble<L>& total, DoubleDouble<L> term) {
  total.low += term.low;
  return total += term.high;
}

template <class L>
RMCORE_INLINE DoubleDouble<L> operator+(DoubleDouble<L> a, DoubleDouble<L> b) {
  return a += b;
}

template <class L>
RMCORE_INLINE DoubleDouble<L> operator-(DoubleDouble<L> a, DoubleDouble<L> b) {
  return a += DoubleDouble<L>{-b.high, -b.low};
}

/// Good to 77 bits. Unlike Dekker's product, it survives a compiler that fuses multiplies and adds.
template <class L>
RMCORE_INLINE DoubleDouble<L> operator*(DoubleDouble<L> a, DoubleDouble<L> b) {
  const L a_head = leading_half(a.high);
  const L b_head = leading_half(b.high);
  const L a_tail = a.high - a_head;
  const L b_tail = b.high - b_head;
  const DoubleDouble<L> most = fast_two_sum(a_head * b_head, a_head * b_tail + a_tail * b_head);
  return fast_two_sum(most.high, most.low + (a_tail * b_tail + (a.high * b.low + a.low * b.high)));
}

template <class L>
RMCORE_INLINE DoubleDouble<L> quotient(DoubleDouble<L> a, DoubleDouble<L> b) {
  const L first = leading_half(a.high / b.high);
  const L b_head = leading_half(b.high);
  const L remainder =
      ((a.high - first * b_head) - first * (b.high - b_head)) + (a.low - first * b.low);
  return fast_two_sum(first, remainder / b.high);
}

template <class L>
RMCORE_INLINE DoubleDouble<L> splat(DoubleDouble<double> x) {
  return {lanes::splat<L>(x.high), lanes::splat<L>(x.low)};
}

inline DoubleDouble<double> times_power_of_two(DoubleDouble<double> a, int exponent) {
  return {std::ldexp(a.high, exponent), std::ldexp(a.low, exponent)};
}

template <class M, class L>
RMCORE_INLINE DoubleDouble<L> select(M mask, DoubleDouble<L> if_set, DoubleDouble<L> otherwise) {
  return {lanes::select(mask, if_set.high, otherwise.high),
          lanes::select(mask, if_set.low, otherwise.low)};
}

/// The sum of some numbers and the sum of their squares.
template <class L>
struct Sums {
  DoubleDouble<L> values;
  DoubleDouble<L> squares;
};

}  // namespace rmcore::means
