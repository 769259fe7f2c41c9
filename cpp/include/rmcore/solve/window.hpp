// How wide a window the curve is fitted to: wide enough to show the slope, and no wider.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/regression.hpp"

namespace rmcore::detail {

/// The wings of a stage lie at this share of the radius.
inline constexpr double wing_share = 0.4;

/// How many standard errors the slope should be from zero. Its error fades as this grows, and so
/// does the bias from a wrong shape as long as it grows more slowly than count^(1/4).
[[nodiscard]] inline double wanted_score(double count) {
  return std::max(3.0, 5.5 * std::sqrt(std::cbrt(count / 1000)));
}

/// The radius at which a history of such stages reaches the wanted score.
[[nodiscard]] inline double ideal_radius(const LocalCurve& curve, const Setting& setting) {
  const double noise = std::min(setting.noise, std::sqrt(curve.variance));
  const double error = noise * curve.radius / (std::abs(curve.slope) * std::sqrt(curve.count));
  // Drifting noise mostly cancels between the wings, but it makes the centre wander.
  const double wander = setting.correlated ? std::sqrt(std::sqrt(curve.inflation)) : 1;
  return 2.9 * wanted_score(curve.count * curve.balance) * error * wander;
}

/// Fits the window, or a wider one up to `limit` if the slope is not clear in it, or a narrower
/// one if that will do.
[[nodiscard]] inline std::optional<LocalCurve> fit_near(Regression& regression,
                                                        const Domain& domain,
                                                        const Setting& setting,
                                                        const Window& window, double limit) {
  double least = 0;
  if (domain.integer()) {
    const Chart chart = domain.chart(window.centre);
    const double below = std::floor(window.centre);
    least = 1.2 * std::max(chart.offset(domain.clamp(below + 1)), -chart.offset(below));
  }
  const auto fit = [&](double radius) {
    return regression.fit({window.centre, std::max(radius, least), window.bend});
  };
  const auto clarity = [](const std::optional<LocalCurve>& curve) {
    return curve ? curve->slope_score() / wanted_score(curve->count * curve->balance) : 0;
  };

  const double first = std::max(least, std::min(window.radius, limit));
  auto best = fit(first);
  double radius = first;
  for (int i = 0; i < 5 && radius < limit && clarity(best) < 0.7; ++i) {
    radius = std::min(radius * 1.6, limit);
    if (const auto wider = fit(radius); clarity(wider) > clarity(best)) best = wider;
  }
  radius = first;
  for (int i = 0; i < 3 && !best; ++i) best = fit(radius *= 0.6);
  if (!best || clarity(best) < 0.55 || best->slope_score() < 2.3) return std::nullopt;

  for (int i = 0; i < 20 && best->radius > least; ++i) {
    if (ideal_radius(*best, setting) > 0.7 * best->radius) break;
    const auto narrower = fit(0.7 * best->radius);
    if (!narrower || clarity(narrower) < 0.9) break;
    best = narrower;
  }
  return best;
}

}  // namespace rmcore::detail
