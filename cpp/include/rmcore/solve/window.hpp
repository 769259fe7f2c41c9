// How wide a window the curve is fitted to: wide enough to show the slope, and no wider.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "rmcore/solve/curve_fit.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/regression.hpp"

namespace rmcore::detail {

/// The wings of a stage lie at this share of the radius.
inline constexpr double wing_share = 0.4;

/// A window that shows no clear slope is tried again this much wider.
inline constexpr double widening = 1.6;

/// With a slope fewer standard errors than this from zero, there is no curve.
inline constexpr double least_slope_score = 2.3;

/// How many standard errors the slope should be from zero. Its error fades as this grows, and so
/// does the bias from a wrong shape as long as it grows more slowly than count^(1/4).
[[nodiscard]] inline double wanted_score(double count) {
  return std::max(3.0, 6 * std::sqrt(std::cbrt(count / 1000)));
}

/// The radius at which a history of such stages reaches the wanted score.
[[nodiscard]] inline double ideal_radius(const LocalCurve& curve, const Setting& setting) {
  const double noise = std::min(setting.noise, std::sqrt(curve.errors.variance));
  const double error = noise * curve.radius / (std::abs(curve.slope) * std::sqrt(curve.count));
  // Drifting noise mostly cancels between the wings, but it makes the centre wander.
  const double wander = setting.correlated ? std::sqrt(std::sqrt(curve.errors.inflation)) : 1;
  // The inverse of the root mean square of d, with a quarter of the points on the wings and the
  // earlier stages wider.
  constexpr double per_spread = 2.8;
  return per_spread * wanted_score(curve.count * curve.balance) * error * wander;
}

/// Fits the window, or a wider one up to `limit` if the slope is not clear in it, or a narrower
/// one if that will do.
[[nodiscard]] inline std::optional<LocalCurve> fit_near(Regression& regression,
                                                        const Domain& domain, const Window& window,
                                                        double limit) {
  const Setting& setting = regression.setting();
  double least = 0;  // for integers, enough to hold both neighbours
  if (domain.integer()) {
    const Chart chart = domain.chart(window.centre);
    const double below = std::floor(window.centre);
    least = 1.2 * std::max(chart.offset(domain.clamp(below + 1)), -chart.offset(below));
  }
  const auto fit = [&](double radius) {
    return CurveFit(regression, domain)({window.centre, std::max(radius, least), window.bend});
  };
  const auto clarity = [](const std::optional<LocalCurve>& curve) {
    return curve ? curve->slope_score() / wanted_score(curve->count * curve->balance) : 0;
  };

  // Shares of the wanted score: for any curve, to stop widening, and to go on narrowing.
  constexpr double passable = 0.55, clear = 0.7, ample = 0.9;
  constexpr double narrowing = 0.7;

  const double first = std::max(least, std::min(window.radius, limit));
  auto best = fit(first);
  double radius = first;
  for (int i = 0; i < 5 && radius < limit && clarity(best) < clear; ++i) {
    radius = std::min(radius * widening, limit);
    if (const auto wider = fit(radius); clarity(wider) > clarity(best)) best = wider;
  }
  radius = first;
  for (int i = 0; i < 3 && !best; ++i) best = fit(radius /= widening);
  if (!best || clarity(best) < passable || best->slope_score() < least_slope_score)
    return std::nullopt;

  for (int i = 0; i < 20 && best->radius > least; ++i) {
    if (ideal_radius(*best, setting) > narrowing * best->radius) break;
    const auto narrower = fit(narrowing * best->radius);
    if (!narrower || clarity(narrower) < ample) break;
    best = narrower;
  }
  return best;
}

}  // namespace rmcore::detail
