// The design of a stage for several unknowns: runs at the centre, and a pair on each axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/system/frame.hpp"
#include "rmcore/solve/system/surface.hpp"

namespace rmcore::detail::system {

/// What the axial points should achieve, by the time that `runs` have been spent near the goal.
struct AxialPlan {
  double share;     // of the runs
  double response;  // along an axis, in units of the noise

  AxialPlan(const SolveProblem& problem, double runs) {
    const auto d = static_cast<double>(problem.start.size());
    const double each = std::max(runs / d / 15, 1.0);
    share = std::max(0.6 * std::pow(each, -0.25), 0.05);
    // Errors in the slopes matter little once the weakest is several standard errors from zero.
    response = 9.5 * std::pow(each, -0.06) * std::pow(d / 2, 0.3) * std::sqrt(d / (share * runs));
    if (!problem.fit) return;
    // The data's own error moves a fit by about one unit of noise, whatever the number of runs.
    share = 0.8;
    response = std::max(1.3 * std::sqrt(d), response * 0.5);
  }
};

/// Whether every axial point of the last stage gave one whole number time and again, for some
/// equation, as yes-or-no outcomes do far to either side of their rise. A slope then says little.
[[nodiscard]] inline bool saturated(const Study& study, const Surface& surface) {
  const Observations& data = study.data;
  for (std::size_t j = 0; j < surface.level.size() && study.random; ++j) {
    bool pure = true, above = false, below = false;
    for (std::size_t cell = data.latest_stage(); cell < data.size(); ++cell) {
      const double y = data.mean(cell)[j];
      pure = pure && data.count(cell) >= 3 && data.scatter(cell)[j] == 0 && y == std::floor(y);
      (y < study.problem.target[j] ? below : above) = true;
    }
    if (pure && above && below) return true;
  }
  return false;
}

/// Stretches the axes where the response is fainter than `wanted` and squeezes them where it is
/// stronger, which learns units and ill conditioning alike. An axis is cut back where g bends.
inline void reshape(const Study& study, Frame& frame, const Surface& surface, double wanted,
                    double most_squeeze) {
  const std::size_t d = frame.size();
  const auto m = static_cast<double>(surface.level.size());
  const Matrix slopes = surface.noise_factor.whitened(surface.slopes);
  const Matrix bends = surface.noise_factor.whitened(surface.bends);
  Matrix responses = gram(slopes);
  const Cholesky normal(responses);
  add_scaled(responses.values, -m, surface.slope_covariance.values);
  // An equation with no noise would have the frame flat, and one that is ignored, endless.
  const double thinness = frame.thinness();
  const double most_stretch = thinness < 1e-6 ? 1 : study.problem.bounded() ? 2 : 3.0;
  if (thinness < 0.003) most_squeeze = 1;
  Matrix change = Spectrum(responses).map([&](double response) {
    const double factor = wanted / std::sqrt(std::max(response, 1e-300));
    return std::clamp(std::pow(factor, 0.7), most_squeeze, most_stretch);
  });
  for (std::size_t k = 0; k < d; ++k) {
    const bool wild = std::ranges::any_of(
        surface.wild, [&](const Vector& z) { return square(z[k]) > dot(z, z) / 2; });
    // A bend is slight beside the axis's own response, or beside the frame once it is undone by a
    // step.
    Vector undoing = slopes * bends[k];
    normal.solve(undoing);
    undoing = undoing * frame.axes;
    double sag = 0;
    for (std::size_t j = 0; j < d; ++j) sag = std::max(sag, std::abs(undoing[j]) / frame.extent(j));
    const auto allowed_if = [&](double score) {
      const double chance =
          square(std::sqrt(m) + score) * surface.bend_variances[k] * (1 + 4 / surface.freedom);
      const double bend = std::sqrt(std::max(dot(bends[k], bends[k]) - chance, 0.0));
      return 0.4 *
             std::max(std::sqrt(dot(slopes[k], slopes[k])),
                      (normal.keeps(d - 1) ? std::sqrt(dot(bends[k], bends[k])) / sag : 0) * 0.5) /
             bend;
    };
    // A hint of a bend stops an axis growing, and a clear one cuts it.
    const bool seen = responses(k, k) > 6.0 * surface.slope_covariance(k, k);
    const double allowed =
        wild ? 0.4
             : std::clamp(allowed_if(1.5), 0.5, seen ? std::max(allowed_if(0.0), 1.0) : infinity<>);
    const double factor = std::min(allowed / std::sqrt(dot(change[k], change[k])), 1.0);
    for (double& value : change[k]) value *= factor > 0 ? factor : 1;
  }
  // Over much of the room within its bounds g is seldom straight. An unknown reaches farther only
  // if it has too little effect otherwise.
  const Matrix to_axes = inverse(frame.axes);
  Vector most(d);
  for (std::size_t j = 0; j < d; ++j) {
    const auto [size, error] = surface.effect(to_axes[j]);
    const double response = size + 0.7 * error;
    const double unit =
        Transform(frame.centre[j], study.problem.low[j], study.problem.high[j]).unit();
    most[j] = std::max(0.5 * unit, 0.7 * wanted / response);
  }
  frame.axes = change * frame.axes;
  for (std::size_t j = 0; j < d; ++j) frame.limit(j, most[j]);
}

/// Each point's runs come together, so that cells are batch means if the noise is correlated. The
/// centre's come in several parts, between the axial points.
[[nodiscard]] inline Stage axial_stage(const SolveProblem& problem, const Frame& frame, double size,
                                       double share) {
  const auto points = static_cast<double>(2 * frame.size());
  const double repeats = std::max(std::round(size * share / points), 1.0);
  const double central = std::max(std::round(size - repeats * points), 2.0);
  // A fit keeps single runs, and goes round often so that a budget may end anywhere.
  const double rounds = problem.fit ? repeats : 1, each = std::ceil(central / rounds);
  const double parts = std::min({each, points, 8.0});
  Stage stage;
  stage.size = static_cast<std::uint64_t>(repeats * points + each * rounds);
  for (std::size_t leg = 0; leg < 2 * frame.size(); ++leg) {
    const auto so_far = [&](std::size_t legs) {
      return std::ceil(std::ceil(static_cast<double>(legs) * parts / points) * each / parts);
    };
    if (so_far(leg + 1) > so_far(leg)) stage.add_leg(frame.centre, so_far(leg + 1) - so_far(leg));
    Vector offsets(frame.size());
    add_scaled(offsets, leg % 2 == 0 ? 1 : -1, frame.axes[leg / 2]);
    stage.add_leg(frame.point(problem, offsets), repeats / rounds);
  }
  return stage;
}

}  // namespace rmcore::detail::system
