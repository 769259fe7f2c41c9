// The weighted sums of d and d^2, where d = x * scale - centre.
//
// Adding a sample or a block takes no division, and loses nothing while the centre and the scale
// suit the data, which `is_well_conditioned` tests. When they do not, `absorb` moves them in
// double-double arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "rmcore/lanes.hpp"
#include "rmcore/mean/double_double.hpp"

namespace rmcore::means {

template <class L>
struct ShiftedSums {
  L centre{};  // once a sample is infinite or NaN, this is the mean and the sums are zero
  L scale = lanes::splat<L>(1);  // a power of two, and 1 unless squares would leave the range
  Sums<L> sums;
};

template <class M, class L>
RMCORE_INLINE ShiftedSums<L> select(M mask, const ShiftedSums<L>& if_set,
                                    const ShiftedSums<L>& otherwise) {
  return {lanes::select(mask, if_set.centre, otherwise.centre),
          lanes::select(mask, if_set.scale, otherwise.scale),
          {select(mask, if_set.sums.values, otherwise.sums.values),
           select(mask, if_set.sums.squares, otherwise.sums.squares)}};
}

/// Whether sums with this total weight give the mean and the variance to full precision.
template <class L>
RMCORE_INLINE lanes::Mask<L> is_well_conditioned(const ShiftedSums<L>& of, double weight) {
  const L centre = of.centre;
  const L sum = of.sums.values.high;
  const L squares = of.sums.squares.high;
  const L at_centre = centre * centre * weight;
  const L size = squares + at_centre;
  // The variance is a difference of the two sides here, and must not cancel by over three bits.
  const auto is_central = sum * sum <= squares * (0.875 * weight);
  // Rounding errors follow |d|, which must therefore be no larger than |x| on the whole.
  const auto is_modest = lanes::either(centre == 0, squares <= 0.4 * at_centre);
  const auto is_in_range = lanes::both(size >= 0x1p-400 * weight, size <= 0x1p400 * weight);
  return lanes::both(lanes::both(is_central, is_modest), is_in_range);
}

/// A centre that makes these sums well conditioned with room to spare: zero, unless the data are
/// offset.
template <class L>
RMCORE_INLINE L best_centre(const ShiftedSums<L>& of, double weight) {
  const L offset = of.sums.values.high / weight;
  const L mean = of.centre + offset;
  const L sd = lanes::sqrt(lanes::max(of.sums.squares.high / weight - offset * offset, L{}));
  // With few digits in the centre, whole numbers give exact sums.
  const L coarse = sd * 0x1p48;
  const L rounded = (mean + coarse) - coarse;
  const L close = lanes::select(lanes::abs(rounded - mean) <= 0.25 * sd, rounded, mean);
  return lanes::select(lanes::abs(mean) <= 2 * sd, L{}, close);
}

/// Whether every sample so far was zero. That never passes the test, since underflow looks the
/// same.
inline bool is_zero(const ShiftedSums<double>& of) {
  return of.centre == 0 && of.sums.values.high == 0 && of.sums.squares.high == 0;
}

/// The same samples, about another centre.
template <class L>
RMCORE_INLINE ShiftedSums<L> recentred(const ShiftedSums<L>& of, DoubleDouble<double> weight,
                                       L centre) {
  const DoubleDouble<L> move = two_sum(centre, -of.centre);
  const DoubleDouble<L> sum = of.sums.values - splat<L>(weight) * move;
  const DoubleDouble<L> squares = of.sums.squares - move * (of.sums.values + sum);
  return {centre, of.scale, {sum, select(squares.high < 0, DoubleDouble<L>{}, squares)}};
}

inline void move_scale(ShiftedSums<double>& of, double scale) {
  if (scale == of.scale) return;
  const int shift = std::ilogb(scale) - std::ilogb(of.scale);
  of = {
      std::ldexp(of.centre, shift),
      scale,
      {times_power_of_two(of.sums.values, shift), times_power_of_two(of.sums.squares, 2 * shift)}};
}

/// Follows the weights when they are all multiplied by 2^`shift`.
inline void multiply_weights(ShiftedSums<double>& of, int shift) {
  of.sums = {times_power_of_two(of.sums.values, shift), times_power_of_two(of.sums.squares, shift)};
}

/// The typical size of the samples, before scaling.
inline double magnitude(const ShiftedSums<double>& of, double weight) {
  const double spread = of.sums.squares.high == 0 ? 0 : std::sqrt(of.sums.squares.high / weight);
  const double size = std::max(std::abs(of.centre), spread);
  return of.scale == 1 ? size : std::min(size / of.scale, std::numeric_limits<double>::max());
}

/// Adds the samples of `other`, whatever their centre and scale. Either weight may be zero.
inline void absorb(ShiftedSums<double>& into, DoubleDouble<double> weight,
                   ShiftedSums<double> other, DoubleDouble<double> other_weight) {
  if (!std::isfinite(into.centre) || !std::isfinite(other.centre)) {
    into = {into.centre + other.centre, 1, {}};
    return;
  }
  if (other_weight.high == 0) return;
  if (other_weight.high > weight.high) {  // the heavier one's centre is the better for both
    std::swap(into, other);
    std::swap(weight, other_weight);
  }
  if (other_weight.high == 0) other = {};
  const double size = std::max(magnitude(into, weight.high), magnitude(other, other_weight.high));
  const bool is_ordinary = size == 0 || (size >= 0x1p-150 && size <= 0x1p150);
  const double scale =
      is_ordinary ? 1 : std::ldexp(1.0, -std::clamp(std::ilogb(size), -1000, 1000));
  move_scale(into, scale);
  move_scale(other, scale);

  if (other.centre != into.centre) other = recentred(other, other_weight, into.centre);
  auto& [values, squares] = into.sums;
  values += other.sums.values;
  squares += other.sums.squares;
  weight += other_weight;
  if (is_well_conditioned(into, weight.high)) return;
  into = recentred(into, weight, best_centre(into, weight.high));
}

}  // namespace rmcore::means
