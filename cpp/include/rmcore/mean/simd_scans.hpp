// SIMD running means. Four chains each advance four samples at a time, over a window read by
// overlapping loads, so no lane waits for its neighbour and the bits do not depend on the width.
#pragma once

#include <cstddef>

#include "rmcore/lanes.hpp"
#include "rmcore/mean/kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

inline constexpr std::size_t window = 4;

using Chains = lanes::AtMost<window>::Type;
inline constexpr std::size_t chain_width = lanes::width<Chains>;

/// Each mean is a compensated sum over its count.
template <class L>
struct CountedScan {
  static constexpr std::size_t span = 4;  // windows between compensations

  means::Wide<L> sum;
  L count;

  RMCORE_INLINE CountedScan(const means::Carry& carry, L ahead)
      : sum(means::splat<L>(carry.sum)), count(carry.weight.high + ahead) {}

  RMCORE_INLINE L advance(const double* x, const double* /*unused*/, double* out) {
    const auto at = [x](std::ptrdiff_t i) { return lanes::load<L>(x + i); };
    const auto windowed = [&](std::ptrdiff_t i) {
      return (at(i - 3) + at(i - 2)) + (at(i - 1) + at(i));
    };
    const L first = windowed(0);
    const L third = windowed(8);
    const L half = first + windowed(4);
    const L added[] = {first, half, half + third, half + (third + windowed(12))};
    const L before = sum.high + sum.low;
    L written[span];
    for (std::size_t i = 0; i < span; ++i) {
      written[i] = (before + added[i]) / (count + static_cast<double>(window * i));
      lanes::store(out + window * i, written[i]);
    }
    accumulate(sum, added[3]);
    count += static_cast<double>(window * span);
    return (written[0] + written[1]) + (written[2] + written[3]);
  }

  [[nodiscard]] RMCORE_INLINE means::Carry carry(std::size_t lane) const {
    return {{lanes::get(sum.high, lane), lanes::get(sum.low, lane)},
            {lanes::get(count, lane) - window}};
  }
};

/// Each mean is the quotient of two compensated sums.
template <class L>
struct WeightedScan {
  static constexpr std::size_t span = 1;

  means::Wide<L> sum;
  means::Wide<L> weight;

  RMCORE_INLINE WeightedScan(const means::Carry& carry, L /*ahead*/)
      : sum(means::splat<L>(carry.sum)), weight(means::splat<L>(carry.weight)) {}

  RMCORE_INLINE L advance(const double* x, const double* w, double* out) {
    const auto at = [w](std::ptrdiff_t i) { return lanes::load<L>(w + i); };
    const auto product = [&](std::ptrdiff_t i) { return at(i) * lanes::load<L>(x + i); };
    return add((product(-3) + product(-2)) + (product(-1) + product(0)),
               (at(-3) + at(-2)) + (at(-1) + at(0)), out);
  }

  RMCORE_INLINE L add(L products, L weights, double* out) {
    accumulate(sum, products);
    accumulate(weight, weights);
    const L mean = (sum.high + sum.low) / (weight.high + weight.low);
    lanes::store(out, mean);
    return mean;
  }

  [[nodiscard]] RMCORE_INLINE means::Carry carry(std::size_t lane) const {
    return {{lanes::get(sum.high, lane), lanes::get(sum.low, lane)},
            {lanes::get(weight.high, lane), lanes::get(weight.low, lane)}};
  }
};

/// kept * mean + pull, where kept = 1 - step. Whichever is the smaller is the better known.
template <class L>
RMCORE_INLINE means::Wide<L> stepped(means::Wide<L> mean, L step, L kept, L pull) {
  const auto is_short = step <= 0.5;
  const means::Wide<L> anchor = select(is_short, mean, means::Wide<L>{});
  const L change = (pull + lanes::select(is_short, -step, kept) * mean.high) + anchor.low;
  return means::normalized(anchor.high, change);
}

/// Four steps of w <- w - a * (w - x) are composed into one, whose rounding error is carried on.
template <class L>
struct SteppedScan {
  static constexpr std::size_t span = 1;

  means::Wide<L> mean;

  RMCORE_INLINE SteppedScan(const means::Carry& carry, L /*ahead*/)
      : mean(means::splat<L>(carry.sum)) {}

  RMCORE_INLINE L advance(const double* x, const double* a, double* out) {
    L step = lanes::load<L>(a);
    L pull = step * lanes::load<L>(x);
    L kept = 1 - step;
    for (std::size_t back = 1; back < window; ++back) {
      const L earlier = lanes::load<L>(a - back);
      const L share = kept * earlier;
      step += share;
      pull += share * lanes::load<L>(x - back);
      kept *= 1 - earlier;
    }
    return move(step, kept, pull, out);
  }

  RMCORE_INLINE L move(L step, L kept, L pull, double* out) {
    mean = stepped(mean, step, kept, pull);
    lanes::store(out, mean.high);
    return mean.high;
  }

  [[nodiscard]] RMCORE_INLINE means::Carry carry(std::size_t lane) const {
    return {{lanes::get(mean.high, lane), lanes::get(mean.low, lane)}, {}};
  }
};

/// Runs a scan over the whole groups in a block, and returns how many samples that was. Adds the
/// means to `check`, which so stays finite only if they all are.
template <template <class> class Scan>
RMCORE_INLINE std::size_t scan_groups(const double* x, const double* y, std::size_t n,
                                      means::Carry& carry, double* out, double& check) {
  constexpr std::size_t group = window * Scan<double>::span;
  constexpr std::size_t lead = window - 1;
  if (n < 16) return 0;
  // The first windows reach back before the block, where they must find nothing.
  double first_x[lead + group]{};
  double first_y[lead + group]{};
  for (std::size_t i = 0; i < group; ++i) first_x[lead + i] = x[i], first_y[lead + i] = y[i];

  static constexpr double ahead[window] = {1, 2, 3, 4};
  const means::Carry start = carry;
  for (std::size_t chain = 0; chain < window; chain += chain_width) {
    Scan<Chains> scan(start, lanes::load<Chains>(ahead + chain));
    Chains written = scan.advance(first_x + lead + chain, first_y + lead + chain, out + chain);
    for (std::size_t i = group + chain; i < n - n % group; i += group) {
      written += scan.advance(x + i, y + i, out + i);
    }
    for (std::size_t lane = 0; lane < chain_width; ++lane) check += 0 * lanes::get(written, lane);
    carry = scan.carry(chain_width - 1);
  }
  return n - n % group;
}

inline bool scan_sums(const double* x, const double* w, std::size_t n, means::Carry& carry,
                      double* out) {
  double check = 0;
  std::size_t i = w == nullptr ? scan_groups<CountedScan>(x, x, n, carry, out, check)
                               : scan_groups<WeightedScan>(x, w, n, carry, out, check);
  WeightedScan<double> rest(carry, 0);
  for (; i < n; ++i) {
    const double weight = w == nullptr ? 1 : w[i];
    check += 0 * rest.add(weight * x[i], weight, out + i);
  }
  carry = {tidied(rest.sum), tidied(rest.weight)};
  return check + 0 * carry.sum.high + 0 * carry.weight.high == 0;
}

inline bool scan_steps(const double* x, const double* a, std::size_t n, means::Carry& carry,
                       double* out) {
  double check = 0;
  std::size_t i = scan_groups<SteppedScan>(x, a, n, carry, out, check);
  SteppedScan<double> rest(carry, 0);
  for (; i < n; ++i) check += 0 * rest.move(a[i], 1 - a[i], a[i] * x[i], out + i);
  carry = rest.carry(0);
  return check == 0;
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
