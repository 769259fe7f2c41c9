// Everything that a mean remembers about one series of numbers, and how one sample changes it.
//
// The step w <- w - a * (w - x) is taken by giving x the weight W * a / (1 - a), where W is the
// weight so far. So plain, weighted and scheduled means share one state and one accuracy.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "rmcore/mean/shifted_sums.hpp"
#include "rmcore/mean/statistics.hpp"
#include "rmcore/mean/weights.hpp"

namespace rmcore::means {

class Moments {
 public:
  Weights weights;
  ShiftedSums<double> shifted;

  /// A start that weighs as a first sample would, but is not counted.
  [[nodiscard]] static Moments starting_at(double initial) {
    Moments moments;
    moments.weights.total = {1};
    moments.shifted.centre = initial;
    return moments;
  }

  RMCORE_INLINE void add(double x) {
    if (!weights.all_ones()) [[unlikely]]
      return add(x, 1);
    const double before = weights.total.high;
    weights.add_ones(1);
    if (!try_add(x, 1)) absorb(shifted, {before}, {x, 1, {}}, {1});
  }

  /// `weight` must be valid.
  void add(double x, double weight) {
    make_room_for(weight);
    add_scaled(x, weight * weights.scale);
  }

  void add_scaled(double x, double weight) {
    const DoubleDouble<double> before = weights.total;
    weights.add(weight);
    if (weight != 0 && !try_add(x, weight)) absorb(shifted, before, {x, 1, {}}, {weight});
  }

  /// Moves the mean by `size`, which must be valid, of the way to x. A first sample starts it.
  void step(double x, double size) {
    if (size >= 1 && !weights.empty()) return restart(x, size);
    if (!weights.has_room_to_grow()) {
      const int shift = -std::ilogb(weights.total.high);
      weights.multiply(shift);
      multiply_weights(shifted, shift);
    }
    add_scaled(x, weights.weight_for(size));
  }

  void merge(Moments other) {
    if (weights.empty()) std::swap(*this, other);
    if (other.weights.empty()) {
      weights.count += other.weights.count;
      return;
    }
    if (weights.scale != other.weights.scale ||
        weights.total.high + other.weights.total.high > Weights::most_total) {
      const int top = std::max(weights.exponent(), other.weights.exponent());
      rescale_weights(top);
      other.rescale_weights(top);
    }
    absorb(shifted, weights.total, other.shifted, other.weights.total);
    weights.add(other.weights);
  }

  void make_room_for(double weight) {
    if (weights.has_room_for(weight)) return;
    rescale_weights(std::max(std::ilogb(weight), weights.exponent()));
  }

  [[nodiscard]] bool is_finite() const { return std::isfinite(shifted.centre); }

  [[nodiscard]] RMCORE_INLINE double get(Statistic statistic) const {
    return evaluate(statistic, shifted, weights.divisors(statistic));
  }

  [[nodiscard]] double value() const { return get(Statistic::value); }

 private:
  /// Requires that `weights` already include the sample.
  RMCORE_INLINE bool try_add(double x, double weight) {
    const double deviation = x * shifted.scale - shifted.centre;
    const double weighted = weight * deviation;
    DoubleDouble<double> values = shifted.sums.values;
    DoubleDouble<double> squares = shifted.sums.squares;
    accumulate(values, weighted);
    accumulate(squares, weighted * deviation);
    if (!is_well_conditioned<double>({shifted.centre, 1, {values, squares}}, weights.total.high))
        [[unlikely]] {
      return x == 0 && is_zero(shifted);
    }
    shifted.sums = {values, squares};
    if (weights.count % renormalization_period == 0) [[unlikely]] {
      shifted.sums = {renormalized(values), renormalized(squares)};
    }
    return true;
  }

  /// A step of 1 leaves earlier samples no weight, and a longer one would make theirs negative.
  void restart(double x, double size) {
    const double old = value();
    const bool overshoots = size > 1 && std::isfinite(x);
    double landing = x;
    if (!is_finite()) {
      landing = old + x;
    } else if (overshoots) {
      landing = 2 * (x / 2 + (size - 1) * (x / 2 - old / 2));  // halves cannot overflow
    }
    const auto count = weights.count;
    *this = starting_at(landing);
    weights.count = count + 1;
  }

  void rescale_weights(int top) { multiply_weights(shifted, weights.rescale(top)); }
};

}  // namespace rmcore::means
