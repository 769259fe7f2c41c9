// The weights that a mean has taken so far. They never depend on the samples, so the elements of
// vector samples can share them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "rmcore/mean/statistics.hpp"

namespace rmcore::means {

[[nodiscard]] constexpr bool is_valid_weight(double weight) {
  return weight >= 0 && weight <= std::numeric_limits<double>::max();
}

class Weights {
 public:
  /// The sums are kept between these limits, where their squares are safe, by moving `scale`.
  static constexpr double least_total = 0x1p-30;
  static constexpr double most_total = 0x1p250;
  static constexpr double most_before_step = most_total * 0x1p-54;

  std::uint64_t count = 0;
  double scale = 1;  // a power of two that multiplies every weight
  DoubleDouble<double> total;
  // Both are zero while every weight is 1, when `count` tells them. Each can be derived from the
  // other, but only with cancellation: when one weight dominates, or when none does.
  DoubleDouble<double> squares;  // of w[i] * w[i]
  DoubleDouble<double> pairs;    // of w[i] * w[j] for i != j

  friend bool operator==(const Weights&, const Weights&) = default;

  [[nodiscard]] bool empty() const { return total.high == 0; }
  [[nodiscard]] bool all_ones() const { return squares.high == 0; }

  /// (sum w)^2 / sum w^2.
  [[nodiscard]] double effective_count() const {
    return all_ones() ? total.high : quotient(total * total, squares).high;
  }

  [[nodiscard]] DoubleDouble<double> sum_of_pairs() const {
    return all_ones() ? DoubleDouble<double>{total.high} * DoubleDouble<double>{total.high - 1}
                      : pairs;
  }

  /// Only those that this statistic uses.
  [[nodiscard]] Divisors divisors(Statistic statistic) const {
    const bool has_spread = statistic != Statistic::value && count > 1;
    return {total, has_spread ? sum_of_pairs() : DoubleDouble<double>{},
            statistic == Statistic::standard_error ? effective_count() : 0};
  }

  /// Adds `n` weights of 1. Requires `all_ones()`.
  void add_ones(std::uint64_t n) {
    count += n;
    total.high += static_cast<double>(n);
  }

  /// Adds one weight, already scaled.
  void add(double weight) {
    ++count;
    if (weight == 0) return;
    spell_out();
    pairs += 2 * total.high * weight;
    squares += weight * weight;
    total += weight;
  }

  /// Adds `n` weights from their sums, unless one dominates and they must be added one by one.
  [[nodiscard]] bool try_add(const Sums<double>& block, std::uint64_t n) {
    const double weight = block.values.high;
    const double new_pairs = 2 * total.high * weight + (weight * weight - block.squares.high);
    if (pairs.high + new_pairs < weight * weight / 8) return false;
    count += n;
    if (weight == 0) return true;
    spell_out();
    pairs += new_pairs;
    squares += block.squares;
    total += block.values;
    return true;
  }

  /// Adds another mean's weights, which must have the same scale.
  void add(Weights other) {
    if (all_ones() && other.all_ones()) {
      total.high += other.total.high;
    } else {
      spell_out();
      other.spell_out();
      pairs += other.pairs;
      pairs += 2 * total.high * other.total.high;
      squares += other.squares;
      total += other.total;
    }
    count += other.count;
  }

  /// Whether the scale suits new weights, of which this is the largest before scaling.
  [[nodiscard]] bool has_room_for(double weight) const {
    const double reach = total.high + weight * scale;
    return weight == 0 || (reach >= least_total && reach <= most_total);
  }

  /// Under a schedule the weights grow geometrically. Whether any step below 1 still fits.
  [[nodiscard]] bool has_room_to_grow() const { return total.high <= most_before_step; }

  /// The weight that moves the mean by `step`, below 1, of the way to a new sample.
  [[nodiscard]] double weight_for(double step) const {
    return empty() ? 1 : total.high * (step / (1 - step));
  }

  /// The binary exponent of the unscaled total, which itself may be too large for a double.
  [[nodiscard]] int exponent() const {
    return empty() ? -2000 : std::ilogb(total.high) - std::ilogb(scale);
  }

  /// Takes the scale that brings a weight of 2^`top` near 1. Returns the exponent of the power
  /// of two by which weighted sums must be multiplied.
  [[nodiscard]] int rescale(int top) {
    const int wanted = std::clamp(-top, -1074, 1023);
    const int shift = wanted - std::ilogb(scale);
    multiply(shift);
    scale = std::ldexp(1.0, wanted);
    return shift;
  }

  /// Multiplies every weight so far by 2^`shift`.
  void multiply(int shift) {
    if (empty()) return;
    spell_out();
    total = times_power_of_two(total, shift);
    squares = times_power_of_two(squares, 2 * shift);
    pairs = times_power_of_two(pairs, 2 * shift);
    squares.high = std::max(squares.high, least_squares);
  }

 private:
  /// Squares that underflowed to zero would read as weights of 1.
  static constexpr double least_squares = std::numeric_limits<double>::min();

  void spell_out() {
    if (!all_ones()) return;
    pairs = sum_of_pairs();
    squares = {std::max(total.high, least_squares)};
  }
};

}  // namespace rmcore::means
