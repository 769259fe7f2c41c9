// Fits the local curve to a g whose response lags, from the means of successive bins of calls.
//
// A bin's mean is the curve at its x, plus a share of what the bin before it showed and of how x
// has changed since. With both carried along as terms, the sum of the effects is the settled
// response, and the residuals are nearly independent.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/small_matrix.hpp"

namespace rmcore::detail {

/// Its radius is the distance from the centre to a wing.
struct HeldCurve : LocalCurve {
  double carry = 0;       // the share of a bin's mean that the next one inherits
  double evidence = 0;    // the z-score that g takes its sign, on the less clear side
  double wing_noise = 0;  // the variance on the noisier wing, over the pooled one
};

class HeldFit {
 public:
  /// The bins are in the order of time. `direction` is +1 for an increasing g. It keeps a
  /// reference to the domain.
  HeldFit(const Cells& bins, const Domain& domain, double centre, double radius, double direction)
      : domain_(&domain), direction_(direction) {
    curve_.chart = domain.chart(centre, radius);
    curve_.radius = radius;
    rows_.reserve(bins.size());
    double earlier = not_a_number<>;
    for (std::size_t i = 0; i < bins.size(); ++i) {
      const double d = curve_.chart.offset(bins[i].x) / radius;
      if (std::abs(d) <= farthest && std::abs(earlier) <= farthest) {
        rows_.push_back({d, earlier, bins[i - 1].mean, bins[i].mean, bins[i].count});
        curve_.count += bins[i].count;
        squares_ += bins[i].squares();
      }
      earlier = d;
    }
  }

  /// Nothing unless the curve runs the right way, and has its zero among the bins.
  [[nodiscard]] std::optional<HeldCurve> curve() {
    if (rows_.size() < fewest_bins || !solve(0, curve_.count)) return std::nullopt;
    // A prior on the bend, whose k for a radius is about 1/2.
    const double ridge = scatter_ / bins() / (coefficients_[1] * coefficients_[1] / 4);
    if (!solve(noise_trend(), ridge)) return std::nullopt;

    curve_.carry = coefficients_[4];
    const double settled = 1 / (1 - std::min(curve_.carry, most_carry));
    for (std::size_t i = 0; i < 3; ++i) curve_.coefficients.at(i) = settled * coefficients_.at(i);
    curve_.best_bend = curve_.bend + coefficients_[2] / coefficients_[1];
    const auto tangent = curve_.find_zero(*domain_, direction_);
    const auto [low, high] = std::ranges::minmax(rows_, {}, &Row::d);
    if (!tangent || !(low.d < curve_.zero && curve_.zero < high.d)) return std::nullopt;

    measure_errors(*tangent, settled);
    if (!(curve_.errors.level_variance > 0)) return std::nullopt;
    curve_.evidence = infinity<>;
    for (const int side : {-1, +1}) weigh_side(side, settled);
    return curve_;
  }

 private:
  static constexpr std::size_t terms = 5, fewest_bins = 12;
  static constexpr double farthest = 4;  // in radii
  static constexpr double most_carry = 0.95;

  struct Row {
    double d, earlier_d, earlier_mean, mean, count;
    double residual = 0;

    // The noise's trend is not extrapolated far past the wings.
    [[nodiscard]] double place() const { return std::clamp(d, -1.2, 1.2); }
  };

  [[nodiscard]] Terms<terms> terms_of(const Row& row) const {
    const Terms<3> now = basis(row.d, curve_.bend);
    return {1, now[1], now[2], basis(row.earlier_d, curve_.bend)[1] - now[1], row.earlier_mean};
  }

  // `trend` is the slope of the noise's log variance. Noise that grows with the mean, as in a
  // queue, goes with a mean that bends the same way. A trend is itself noisy, so weights follow it
  // only in part.
  bool solve(double trend, double ridge) {
    curve_.bend = 0.3 * trend;
    const auto weight = [trend](const Row& row) {
      return trend == 0 ? row.count : row.count * std::exp(-0.7 * trend * row.place());
    };
    inverse_ = {};
    Terms<terms> right{};
    for (const Row& row : rows_) {
      inverse_.add_outer(weight(row), terms_of(row));
      add_scaled(right, weight(row) * row.mean, terms_of(row));
    }
    inverse_.rows[2][2] += ridge;
    if (!inverse_.invert()) return false;
    coefficients_ = inverse_ * right;
    scatter_ = 0;
    for (Row& row : rows_) {
      row.residual = row.mean - dot(coefficients_, terms_of(row));
      scatter_ += weight(row) * row.residual * row.residual;
    }
    return true;
  }

  // From the sizes of the residuals, and shrunk to zero unless it stands out from its own error.
  [[nodiscard]] double noise_trend() const {
    double places = 0, squares = 0, sizes = 0, moment = 0;
    for (const Row& row : rows_) {
      const double size = std::abs(row.residual) * std::sqrt(row.count);
      places += row.place();
      squares += row.place() * row.place();
      sizes += size;
      moment += size * row.place();
    }
    const double middle = places / bins(), spread = squares / bins() - middle * middle;
    const double trend = 2 * (moment / sizes - middle) / spread;
    const double variance = 2.3 / (bins() * spread);  // of that, for Gaussian noise
    return trend * trend > 2 * variance ? limit_bend(trend - 2 * variance / trend) : 0;
  }

  // The mean of a bin that is short beside the lag leaves neighbouring residuals a correlation of
  // up to a quarter. The uneven bins and the error in the carry cost half the degrees of freedom.
  void measure_errors(const LocalCurve::Tangent& tangent, double settled) {
    FitErrors& errors = curve_.errors;
    const double correlation = std::max(curve_.carry, 0.0) / 4;
    const double long_run = scatter_ / (bins() - terms) * settled * settled * (1 + 2 * correlation);
    errors.freedom = (bins() - terms) / 2;
    errors.variance = squares_ / curve_.count;
    errors.inflation = long_run / errors.variance;

    const auto& [at, along] = tangent;
    const Terms<terms> level{1, at[1], at[2], 0, 0}, slope{0, along[1], along[2], 0, 0};
    errors.level_variance = long_run * dot(level, inverse_ * level);
    errors.covariance = long_run * dot(level, inverse_ * slope);
    errors.slope_variance = long_run * dot(slope, inverse_ * slope);
  }

  void weigh_side(int side, double settled) {
    double sum = 0, count = 0, squares = 0, wing_bins = 0;
    for (const Row& row : rows_) {
      const double weight = std::clamp(side * (row.d - curve_.zero), 0.0, 1.0);
      sum += weight * row.count * (curve_.value(row.d) + settled * row.residual);
      count += weight * weight * row.count;
      const double on_wing = weight * weight * weight * weight;
      squares += on_wing * row.count * row.residual * row.residual;
      wing_bins += on_wing;
    }
    // A side that is quieter than the root is judged by its own noise, within reason.
    const double noise = squares / wing_bins / (scatter_ / bins());
    const double score = side * direction_ * sum /
                         std::sqrt(count * curve_.errors.long_run() * std::clamp(noise, 0.25, 1.0));
    curve_.evidence = std::min(curve_.evidence, score);
    curve_.wing_noise = std::max(curve_.wing_noise, noise);
  }

  [[nodiscard]] double bins() const { return static_cast<double>(rows_.size()); }

  const Domain* domain_;
  double direction_;
  std::vector<Row> rows_;
  double squares_ = 0, scatter_ = 0;
  Symmetric<terms> inverse_;
  Terms<terms> coefficients_{};
  HeldCurve curve_;
};

}  // namespace rmcore::detail
