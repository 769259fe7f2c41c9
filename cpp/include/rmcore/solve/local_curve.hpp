// The curve fitted near the root, a + b (exp(k d) - 1) / k, and the interval that it gives.
//
// d is the chart's offset in units of the window's radius. With the logarithmic chart of a bound
// the family holds every power of x, the straight line included.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "rmcore/bounds.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/quantiles.hpp"
#include "rmcore/solve/small_matrix.hpp"

namespace rmcore::detail {

/// The series below is a fair exponential for |k d| up to here, and is monotone everywhere.
[[nodiscard]] inline double limit_bend(double bend) { return std::clamp(bend, -3.0, 3.0); }

/// What multiplies a, b, and b times a small change in k.
[[nodiscard]] inline Terms<3> basis(double d, double bend) {
  const double z = bend * d;
  return {1, d * (1 + z * (1. / 2 + z * (1. / 6 + z * (1. / 24 + z * (1. / 120))))),
          d * d * (1. / 2 + z * (1. / 3 + z * (1. / 8 + z * (1. / 30))))};
}

/// Its derivative in d.
[[nodiscard]] inline Terms<3> basis_slope(double d, double bend) {
  const double z = bend * d, cubic = 1 + z * (1 + z * (1. / 2 + z * (1. / 6)));
  return {0, cubic + z * z * z * z * (1. / 24), d * cubic};
}

/// The noise about a fit, and what it leaves uncertain at the fit's zero.
struct FitErrors {
  double level_variance = 0, covariance = 0, slope_variance = 0;
  double freedom = 0;    // of those three
  double variance = 0;   // of one observation
  double inflation = 1;  // long-run variance over that

  [[nodiscard]] double long_run() const { return variance * inflation; }
};

struct LocalCurve {
  Chart chart;
  double radius = 0;
  double bend = 0;  // the k of the basis
  Terms<3> coefficients{};
  double best_bend = 0;        // the estimate of k
  double unexpected_bend = 0;  // how far it is from what the noise and the chart suggest

  double zero = 0;     // in d
  double slope = 0;    // there, for a unit of d
  double count = 0;    // of the observations, as weighted
  double balance = 1;  // what one is worth for the curve's shape: less if one sign is rare
  FitErrors errors{};

  /// What multiplies the coefficients to give the curve's level and slope at a point.
  struct Tangent {
    Terms<3> level, slope;
  };

  /// Sets `zero` and `slope` from the coefficients. Nothing if the curve runs against `direction`.
  [[nodiscard]] std::optional<Tangent> find_zero(const Domain& domain, double direction) {
    for (int newton_step = 0; newton_step < 4; ++newton_step) {
      zero -= value(zero) / dot(coefficients, basis_slope(zero, bend));
    }
    Tangent tangent{basis(zero, bend), basis_slope(zero, bend)};
    constexpr double dense_integers = 500;  // in a radius, from which they count as real numbers
    if (domain.integer() && radius < dense_integers) {
      const double below = std::floor(root());
      if (!domain.holds(below) || !domain.holds(below + 1)) return std::nullopt;
      tangent = join_neighbours(below);
    }
    slope = dot(coefficients, tangent.slope);
    return slope * direction > 0 ? std::optional(tangent) : std::nullopt;
  }

  /// Between two integers there is no g to bend, so the zero is that of the line joining them.
  [[nodiscard]] Tangent join_neighbours(double below) {
    const auto place = [&](double x) { return chart.offset(x) / radius; };
    Tangent line{basis(place(below), bend), basis(place(below + 1), bend)};
    add_scaled(line.slope, -1, line.level);
    const double share =
        std::clamp(-dot(coefficients, line.level) / dot(coefficients, line.slope), 0.0, 1.0);
    add_scaled(line.level, share, line.slope);
    for (double& term : line.slope) term *= radius * chart.stretch(below + share);
    zero = place(below + share);
    return line;
  }

  [[nodiscard]] double point(double d) const { return chart.point(radius * d); }
  [[nodiscard]] double root() const { return point(zero); }
  [[nodiscard]] double value(double d) const { return dot(coefficients, basis(d, bend)); }
  [[nodiscard]] double slope_in_x() const { return slope / (radius * chart.stretch(root())); }

  [[nodiscard]] double standard_error() const {
    return std::sqrt(errors.level_variance) / std::abs(slope_in_x());
  }

  /// The slope in standard errors, held below sqrt(count) so that a few points prove little.
  [[nodiscard]] double slope_score() const {
    return 1 / std::sqrt(errors.slope_variance / (slope * slope) + 1 / count);
  }

  /// Fieller's interval, which allows for the slope's error, with its ends moved along the bend.
  [[nodiscard]] Bounds<> interval(double z) const {
    const double critical = student_critical(z, errors.freedom) / slope,
                 scale = critical * critical;
    const double a = 1 - std::min(scale * errors.slope_variance, 0.7),
                 b = scale * errors.covariance;
    const double half = std::sqrt(b * b + a * scale * errors.level_variance);
    const auto end = [&](double d) {
      return point(zero + d * (1 - std::clamp(best_bend * d, -1.0, 0.5) / 2));
    };
    return {end((b - half) / a), end((b + half) / a)};
  }
};

}  // namespace rmcore::detail
