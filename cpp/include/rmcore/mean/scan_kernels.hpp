// SIMD running means. Down a column, four chains each advance four samples at a time, over a
// window read by overlapping loads, so no lane waits for its neighbour and the bits do not depend
// on the width. Across columns, each has a lane of its own.
#pragma once

#include <cstddef>

#include "rmcore/mean/sum_kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

inline constexpr std::size_t window = 4;
inline constexpr std::size_t scan_group = 4 * window;

using Chains = lanes::AtMost<window>::Type;

/// kept * mean + pull, where kept = 1 - step. Whichever is the smaller is the better known.
template <class L>
RMCORE_INLINE DoubleDouble<L> stepped(DoubleDouble<L> mean, L step, L kept, L pull) {
  const auto is_short = step <= 0.5;
  const DoubleDouble<L> anchor = select(is_short, mean, DoubleDouble<L>{});
  const L change = (pull + lanes::select(is_short, -step, kept) * mean.high) + anchor.low;
  return means::fast_two_sum(anchor.high, change);
}

/// Calls `advance(carry, x, a, i)` for the chains that start at i, in each whole group of a block.
/// Returns the number of samples in those groups. `advance` returns the sum of the means that it
/// wrote, by which `check` turns NaN if one of them is not finite.
template <class Advance>
RMCORE_INLINE std::size_t scan_groups(const double* x, const double* a, std::size_t n,
                                      means::Carry<>& carry, double& check,
                                      const Advance& advance) {
  if (n < scan_group) return 0;
  // The first windows reach back before the block, where they must find nothing.
  double first_x[window + scan_group]{};
  double first_a[window + scan_group]{};
  for (std::size_t i = 0; i < scan_group; ++i)
    first_x[window + i] = x[i], first_a[window + i] = a[i];
  const std::size_t whole = n - n % scan_group;
  means::Carry<Chains> chains;
  for (std::size_t chain = 0; chain < window; chain += lanes::width<Chains>) {
    chains = {means::splat<Chains>(carry.sum), means::splat<Chains>(carry.weight)};
    Chains written = advance(chains, first_x + window + chain, first_a + window + chain, chain);
    for (std::size_t i = scan_group + chain; i < whole; i += scan_group)
      written += advance(chains, x + i, a + i, i);
    for (std::size_t lane = 0; lane < lanes::width<Chains>; ++lane)
      check += 0 * lanes::get(written, lane);
  }
  const auto last = [](Chains each) { return lanes::get(each, lanes::width<Chains> - 1); };
  carry = {{last(chains.sum.high), last(chains.sum.low)},
           {last(chains.weight.high), last(chains.weight.low)}};
  return whole;
}

/// The sum of `term(k)` over the window that ends at k.
template <class MakeTerm>
RMCORE_INLINE Chains windowed(std::ptrdiff_t k, const MakeTerm& term) {
  return (term(k - 3) + term(k - 2)) + (term(k - 1) + term(k));
}

/// Each mean is the quotient of two compensated sums.
inline bool scan_sums(const double* x, const double* w, std::size_t n, means::Carry<>& carried,
                      double* out) {
  means::Carry<> carry = carried;
  static constexpr double ahead[window] = {1, 2, 3, 4};
  const auto count = [out](means::Carry<Chains>& so_far, const double* xs, const double*,
                           std::size_t i) RMCORE_INLINE_LAMBDA {
    const auto at = [xs](std::ptrdiff_t k) { return lanes::load<Chains>(xs + k); };
    const Chains first = windowed(0, at);
    const Chains third = windowed(8, at);
    const Chains half = first + windowed(4, at);
    const Chains added[] = {first, half, half + third, half + (third + windowed(12, at))};
    const Chains before = so_far.sum.high + so_far.sum.low;
    const Chains counts = so_far.weight.high + lanes::load<Chains>(ahead + i % window);
    Chains written[4];
    for (std::size_t k = 0; k < 4; ++k) {
      written[k] = (before + added[k]) / (counts + static_cast<double>(window * k));
      lanes::store(out + i + window * k, written[k]);
    }
    accumulate(so_far.sum, added[3]);
    so_far.weight.high += static_cast<double>(scan_group);
    return (written[0] + written[1]) + (written[2] + written[3]);
  };
  const auto weigh = [out](means::Carry<Chains>& so_far, const double* xs, const double* ws,
                           std::size_t i) RMCORE_INLINE_LAMBDA {
    const auto weight = [ws](std::ptrdiff_t k) { return lanes::load<Chains>(ws + k); };
    const auto product = [&](std::ptrdiff_t k) { return weight(k) * lanes::load<Chains>(xs + k); };
    Chains written{};
    for (std::ptrdiff_t k = 0; k < std::ptrdiff_t{scan_group}; k += std::ptrdiff_t{window}) {
      accumulate(so_far.sum, windowed(k, product));
      accumulate(so_far.weight, windowed(k, weight));
      const Chains mean =
          (so_far.sum.high + so_far.sum.low) / (so_far.weight.high + so_far.weight.low);
      lanes::store(out + i + k, mean);
      written += mean;
    }
    return written;
  };
  double check = 0;
  std::size_t i = 0;
  if (w == nullptr) {
    i = scan_groups(x, x, n, carry, check, count);
  } else if (all_within(w, n, 0x1p-1074, detail::infinity<>)) {  // zero must hide a NaN sample
    i = scan_groups(x, w, n, carry, check, weigh);
  }
  for (auto& [sum, weight] = carry; i < n; ++i) {
    const double share = w == nullptr ? 1 : w[i];
    accumulate(sum, share == 0 ? 0 : share * x[i]);
    accumulate(weight, share);
    out[i] = (sum.high + sum.low) / (weight.high + weight.low);
  }
  carried = {renormalized(carry.sum), renormalized(carry.weight)};
  return check + 0 * carried.sum.high + 0 * carried.weight.high == 0;
}

/// Four steps of w <- w - a * (w - x) are composed into one, whose rounding error is carried on.
inline bool scan_steps(const double* x, const double* a, std::size_t n, means::Carry<>& carry,
                       double* out) {
  const auto advance = [out](means::Carry<Chains>& so_far, const double* xs, const double* as,
                             std::size_t i) RMCORE_INLINE_LAMBDA {
    for (std::size_t k = 0; k < scan_group; k += window) {
      auto step = lanes::load<Chains>(as + k);
      Chains pull = step * lanes::load<Chains>(xs + k);
      Chains kept = 1 - step;
      for (std::size_t back = 1; back < window; ++back) {
        const auto earlier = lanes::load<Chains>(as + k - back);
        const Chains share = kept * earlier;
        step += share;
        pull += share * lanes::load<Chains>(xs + k - back);
        kept *= 1 - earlier;
      }
      so_far.sum = stepped(so_far.sum, step, kept, pull);
      lanes::store(out + i + k, so_far.sum.high);
    }
    return so_far.sum.high;  // which no later step makes finite again
  };
  double check = 0;
  for (std::size_t i = scan_groups(x, a, n, carry, check, advance); i < n; ++i) {
    carry.sum = stepped(carry.sum, a[i], 1 - a[i], a[i] * x[i]);
    out[i] = carry.sum.high;
  }
  return check + 0 * carry.sum.high == 0;
}

inline bool scan_row(const double* x, const double* gaps, const double* step, std::size_t n,
                     means::CarryPlanes& carry, double* out) {
  const double a = step == nullptr ? 0 : *step;
  const double limit = 0x1p960 / (1 + a);
  unsigned too_large = 0;
  for_each_lane(n, [&]<class L>(L, std::size_t i) RMCORE_INLINE_LAMBDA {
    too_large |= lanes::set_lanes(lanes::abs(lanes::load<L>(x + i)) > limit);
    if (step != nullptr)
      too_large |= lanes::set_lanes(lanes::abs(lanes::load<L>(carry.high + i)) > limit);
  });
  if (too_large != 0) return false;
  for_each_lane(n, [&]<class L>(L, std::size_t i) RMCORE_INLINE_LAMBDA {
    using lanes::load, lanes::select, lanes::splat;
    const L sample = load<L>(x + i);
    const auto is_taken = (gaps == nullptr ? L{} : load<L>(gaps + i)) <= detail::infinity<>;
    DoubleDouble<L> sum{load<L>(carry.high + i), load<L>(carry.low + i)};
    L count = load<L>(carry.count + i);
    // The mean of equal numbers is that number, which a rounded sum need not give.
    L constant = load<L>(carry.constant + i);
    const auto repeats = lanes::either(count == 0, sample == constant);
    constant =
        select(is_taken, select(repeats, sample, splat<L>(detail::not_a_number<>)), constant);
    count += select(is_taken, splat<L>(1), L{});
    if (step == nullptr) {
      sum += select(is_taken, sample, L{});
    } else {
      sum = stepped(sum, splat<L>(a), splat<L>(1 - a), a * sample);
    }
    const L mean = step == nullptr ? sum.high / count : sum.high;
    lanes::store(out + i, select(constant <= detail::infinity<>, constant, mean));
    lanes::store(carry.high + i, sum.high);
    lanes::store(carry.low + i, sum.low);
    lanes::store(carry.count + i, count);
    lanes::store(carry.constant + i, constant);
  });
  return true;
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
