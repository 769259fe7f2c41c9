// Everything that a mean remembers about one series of numbers, and how one sample changes it.
//
// The step w <- w - a * (w - x) is taken by giving x the weight W * a / (1 - a), where W is the
// weight so far. So plain, weighted and scheduled means share one state and one accuracy.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "rmcore/mean/deviations.hpp"
#include "rmcore/mean/statistics.hpp"
#include "rmcore/mean/weights.hpp"

namespace rmcore::means {

class Moments {
 public:
  Weights weights;
  Deviations<double> deviations;

  /// A start that weighs as a first sample would, but is not counted.
  [[nodiscard]] static Moments starting_at(double initial) {
    Moments moments;
    moments.weights.total = {1};
    moments.deviations.centre = initial;
    return moments;
  }

  RMCORE_INLINE void add(double x) {
    if (!weights.all_ones()) [[unlikely]]
      return add(x, 1);
    const double before = weights.total.high;
    weights.add_ones(1);
    if (!try_add(x, 1)) add_carefully(x, 1, {before});
  }

  /// `weight` must be valid.
  void add(double x, double weight) {
    make_room_for(weight);
    add_scaled(x, weight * weights.scale);
  }

  void add_scaled(double x, double weight) {
    const Wide<double> before = weights.total;
    weights.add(weight);
    if (weight != 0 && !try_add(x, weight)) add_carefully(x, weight, before);
  }

  /// Moves the mean by `size`, which must be valid, of the way to x. A first sample starts it.
  void step(double x, double size) {
    if (size >= 1 && !weights.empty()) return restart(x, size);
    make_room_to_grow();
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
    absorb(deviations, weights.total, other.deviations, other.weights.total);
    weights.add(other.weights);
  }

  void make_room_for(double weight) {
    if (weights.has_room_for(weight)) return;
    rescale_weights(std::max(std::ilogb(weight), weights.exponent()));
  }

  void make_room_to_grow() {
    if (weights.has_room_to_grow()) return;
    const int shift = -std::ilogb(weights.total.high);
    weights.multiply(shift);
    multiply_weights(deviations, shift);
  }

  [[nodiscard]] bool is_finite() const { return std::isfinite(deviations.centre); }

  [[nodiscard]] RMCORE_INLINE double get(Statistic statistic) const {
    const Divisors by = weights.divisors(statistic);
    return evaluate(statistic, dividend(statistic, deviations.sums, by), deviations, by);
  }

  [[nodiscard]] double value() const { return get(Statistic::value); }

 private:
  /// Requires that `weights` already include the sample.
  RMCORE_INLINE bool try_add(double x, double weight) {
    const double deviation = x * deviations.scale - deviations.centre;
    const double weighted = weight * deviation;
    Wide<double> values = deviations.sums.values;
    Wide<double> squares = deviations.sums.squares;
    accumulate(values, weighted);
    accumulate(squares, weighted * deviation);
    if (!is_sound<double>({deviations.centre, 1, {values, squares}}, weights.total.high))
        [[unlikely]] {
      return x == 0 && is_zero(deviations);
    }
    deviations.sums = {values, squares};
    if (weights.count % terms_between_tidying == 0) [[unlikely]] {
      deviations.sums = {tidied(values), tidied(squares)};
    }
    return true;
  }

  void add_carefully(double x, double weight, Wide<double> before) {
    absorb(deviations, before, {x, 1, {}}, {weight});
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

  void rescale_weights(int top) { multiply_weights(deviations, weights.rescale(top)); }
};

}  // namespace rmcore::means
