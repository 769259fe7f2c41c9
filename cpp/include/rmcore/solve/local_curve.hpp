// The curve fitted near the root, a + b (exp(k d) - 1) / k, and the interval that it gives.
//
// d is the chart's offset in units of the window's radius. With the logarithmic chart of a bound
// the family holds every power of x, the straight line included.
#pragma once

#include <algorithm>
#include <cmath>

#include "rmcore/bounds.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/matrix3.hpp"
#include "rmcore/solve/quantiles.hpp"

namespace rmcore::detail {

/// The series below is a fair exponential for |k d| up to here, and is monotone everywhere.
inline constexpr double largest_bend = 3;

/// What multiplies a, b, and b times a small change in k.
[[nodiscard]] inline Vector3 basis(double d, double bend) {
  const double z = bend * d;
  return {1, d * (1 + z * (1. / 2 + z * (1. / 6 + z * (1. / 24 + z * (1. / 120))))),
          d * d * (1. / 2 + z * (1. / 3 + z * (1. / 8 + z * (1. / 30))))};
}

/// Its derivative in d.
[[nodiscard]] inline Vector3 basis_slope(double d, double bend) {
  const double z = bend * d, cubic = 1 + z * (1 + z * (1. / 2 + z * (1. / 6)));
  return {0, cubic + z * z * z * z * (1. / 24), d * cubic};
}

struct LocalCurve {
  Chart chart;
  double radius = 0;
  double bend = 0;  // the k of the basis
  Vector3 coefficients{};
  double best_bend = 0;        // the estimate of k
  double unexpected_bend = 0;  // how far it is from what the noise and the chart suggest

  double zero = 0;                                                // in d
  double slope = 0;                                               // there, for a unit of d
  double level_variance = 0, covariance = 0, slope_variance = 0;  // of the curve at its zero
  double freedom = 0;                                             // of those three

  double count = 0;      // of the observations, as weighted
  double balance = 1;    // what one is worth for the curve's shape: less if one sign is rare
  double variance = 0;   // of one of them about the curve
  double inflation = 1;  // long-run variance over that

  [[nodiscard]] double point(double d) const { return chart.point(radius * d); }
  [[nodiscard]] double root() const { return point(zero); }
  [[nodiscard]] double value(double d) const { return dot(coefficients, basis(d, bend)); }
  [[nodiscard]] double slope_in_x() const { return slope / (radius * chart.stretch(root())); }

  [[nodiscard]] double standard_error() const {
    return std::sqrt(level_variance) / std::abs(slope_in_x());
  }

  /// The slope in standard errors, held below sqrt(count) so that a few points prove little.
  [[nodiscard]] double slope_score() const {
    return 1 / std::sqrt(slope_variance / (slope * slope) + 1 / count);
  }

  /// Fieller's interval, which allows for the slope's error, with its ends moved along the bend.
  [[nodiscard]] Bounds<> interval(double z) const {
    const double critical = student_critical(z, freedom) / slope, scale = critical * critical;
    const double a = 1 - std::min(scale * slope_variance, 0.7), b = scale * covariance;
    const double half = std::sqrt(b * b + a * scale * level_variance);
    const auto end = [&](double d) {
      return point(zero + d * (1 - std::clamp(best_bend * d, -1.0, 0.5) / 2));
    };
    return {end((b - half) / a), end((b + half) / a)};
  }
};

}  // namespace rmcore::detail
