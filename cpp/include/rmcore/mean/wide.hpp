// Numbers that are each the sum of two doubles, so that long sums lose nothing.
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

/// Normalizes what `accumulate` has left. Doing so after every term would halve the speed.
template <class L>
RMCORE_INLINE Wide<L> tidied(Wide<L> total) {
  return exact_sum(total.high, total.low);
}

inline constexpr std::uint64_t terms_between_tidying = 256;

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

template <class L>
RMCORE_INLINE Wide<L> operator+(Wide<L> a, Wide<L> b) {
  return a += b;
}

template <class L>
RMCORE_INLINE Wide<L> operator-(Wide<L> a, Wide<L> b) {
  return a += Wide<L>{-b.high, -b.low};
}

/// Good to 77 bits. Unlike Dekker's product, it survives a compiler that fuses multiplies and adds.
template <class L>
RMCORE_INLINE Wide<L> operator*(Wide<L> a, Wide<L> b) {
  const L a_head = leading_half(a.high);
  const L b_head = leading_half(b.high);
  const L a_tail = a.high - a_head;
  const L b_tail = b.high - b_head;
  const Wide<L> most = normalized(a_head * b_head, a_head * b_tail + a_tail * b_head);
  return normalized(most.high, most.low + (a_tail * b_tail + (a.high * b.low + a.low * b.high)));
}

template <class L>
RMCORE_INLINE Wide<L> quotient(Wide<L> a, Wide<L> b) {
  const L first = leading_half(a.high / b.high);
  const L b_head = leading_half(b.high);
  const L remainder =
      ((a.high - first * b_head) - first * (b.high - b_head)) + (a.low - first * b.low);
  return normalized(first, remainder / b.high);
}

template <class L>
RMCORE_INLINE Wide<L> splat(Wide<double> x) {
  return {lanes::splat<L>(x.high), lanes::splat<L>(x.low)};
}

inline Wide<double> times_power_of_two(Wide<double> a, int exponent) {
  return {std::ldexp(a.high, exponent), std::ldexp(a.low, exponent)};
}

template <class M, class L>
RMCORE_INLINE Wide<L> select(M mask, Wide<L> if_set, Wide<L> otherwise) {
  return {lanes::select(mask, if_set.high, otherwise.high),
          lanes::select(mask, if_set.low, otherwise.low)};
}

/// The sum of some numbers and the sum of their squares.
template <class L>
struct Sums {
  Wide<L> values;
  Wide<L> squares;
};

}  // namespace rmcore::means
