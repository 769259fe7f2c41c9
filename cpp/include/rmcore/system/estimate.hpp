// The root that a fit points to, with its covariance and intervals.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/quantiles.hpp"
#include "rmcore/system/curvature.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/noise.hpp"

namespace rmcore::detail::system {

/// The error that rounding in the equations leaves in each unknown.
[[nodiscard]] inline Vector rounding_errors(const Fit& fit) {
  const Matrix to_root = fit.frame * fit.newton.undo;
  Vector errors(fit.size());
  for (std::size_t e = 0; e < fit.size(); ++e) {
    for (std::size_t i = 0; i < fit.size(); ++i) {
      errors[i] += std::abs(to_root(i, e)) * fit.rounding[e];
    }
  }
  return errors;
}

/// Fills in the root with its covariance and intervals, whatever the bounds. Needs full rank.
inline void locate_root(const Fit& fit, double confidence, Estimate& result) {
  const std::size_t size = fit.size();
  const Matrix to_root = fit.frame * fit.newton.undo;
  const Scatter scatter =
      fit.scatter([](const Neighbour& near) { return square(near.share) / near.level.count; },
                  [&](const Vector& deviation) { return to_root * deviation; });
  const Matrix single = scatter.covariance();
  const Vector offset = fit.frame * fit.newton.move;

  // The Jacobian's error acts over the way from the pooled centres to the root.
  const Vector way = difference(fit.newton.move, fit.level.x);
  Matrix covariance = scaled_both_ways(single, compare_secants(fit).corrections);
  scale(covariance.values, 1 / fit.level.count + quadratic(fit.spread, way));

  // Stages may disagree by more than their noise, as where an equation has none.
  Vector misfit = scaled(2 * model_error, fit.frame * way);
  for (const Neighbour& near : fit.neighbours) {
    Vector gap = to_root * difference(near.level.y, fit.level.y);
    add(gap, -1, fit.frame * difference(near.offset, fit.level.x));
    for (std::size_t i = 0; i < size; ++i) misfit[i] = std::hypot(misfit[i], near.share * gap[i]);
  }

  const Vector rounding = rounding_errors(fit);
  const double z = normal_critical(confidence);
  for (std::size_t i = 0; i < size; ++i) {
    double& variance = covariance(i, i);
    // Noise alone seldom makes the misfit's square three times the variance.
    variance += std::max(square(misfit[i]) - 3 * variance, 0.0) + square(rounding[i]);
    // The Jacobian's error also makes the variance itself uncertain, as few batches do.
    const double slope_error =
        single(i, i) > 0 ? quadratic(fit.spread, fit.to_frame * single[i]) / single(i, i) : 0;
    const double batches = std::max(scatter.dof(i), 1.0);
    const double dof = 1 / (1 / batches + 2 * slope_error);
    result.standard_error[i] = std::sqrt(variance);
    result.root[i] = fit.atlas.coordinate(i, offset[i]);
    result.low[i] = result.root[i] - student_critical(z, dof) * result.standard_error[i];
    result.high[i] = result.root[i] + (result.root[i] - result.low[i]);
    constexpr double trusted_dof = 15;  // with fewer, a tolerance is too often met by chance
    result.provisional = result.provisional || dof < trusted_dof;
  }
  result.covariance = std::move(covariance.values);
}

}  // namespace rmcore::detail::system
