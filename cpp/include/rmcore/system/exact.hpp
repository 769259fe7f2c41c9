// When equations without noise are solved.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/solve/problem.hpp"
#include "rmcore/system/curvature.hpp"
#include "rmcore/system/estimate.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// Whether they are met to the last digits that a step could gain.
[[nodiscard]] inline bool is_solved(const Fit& fit) {
  if (!fit.exact() || fit.basis.rank(proving_excess) < fit.size()) return false;
  const Vector shift = fit.frame * fit.newton.move;
  const Vector rounding = rounding_errors(fit);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    if (!(std::abs(shift[i]) <= 4 * rounding[i] + 1e-9 * fit.extents[i])) return false;
  }
  return true;
}

/// Rounding may leave a double root fewer than half of its digits.
inline constexpr double singular_precision = 1e-6;

/// Where the Jacobian is singular, or there is a kink, the equations look curved however narrow
/// the frame. Such a root is taken once the frame has closed in on it, and each equation is
/// nearer to its target than it varies there. `units` are the sizes of unknowns whose root is 0.
[[nodiscard]] inline bool is_cornered(const Fit& fit, View units,
                                      double precision = singular_precision) {
  if (fit.neighbours.empty() || !fit.exact() || fit.noise_dof == 0) return false;
  const Neighbour& newest = fit.neighbours.front();
  for (std::size_t i = 0; i < fit.size(); ++i) {
    if (fit.extents[i] > precision * std::max(std::abs(fit.centre[i]), units[i])) return false;
    double variation = 0;
    for (const Cell& scout : newest.stage->scouts()) {
      if (scout.usable()) variation = std::max(variation, std::abs(scout.y[i] - newest.level.y[i]));
    }
    if (std::abs(newest.level.y[i]) > variation) return false;
  }
  return largest(fit.newton.move) <= 2 && largest(bends(fit, 0)) > model_error;
}

/// Whether the run should end: further steps toward a singular root gain little, and slowly.
[[nodiscard]] inline bool is_finished(const Fit& fit, View units) {
  const auto is_rounding = [](double y, double rounding) {
    return std::abs(y) <= rounding_margin * rounding;
  };
  const bool stuck = std::ranges::equal(fit.level.y, fit.rounding, is_rounding);
  return is_solved(fit) || is_cornered(fit, units, stuck ? singular_precision : 1e-9);
}

/// Fills in such a root. At multiplicity m it lies m Newton steps away.
inline void locate_cornered_root(const Fit& fit, Estimate& result) {
  constexpr double frames = 16;
  Matrix covariance(fit.size());
  for (std::size_t i = 0; i < fit.size(); ++i) {
    result.root[i] = fit.centre[i];
    result.low[i] = fit.centre[i] - frames * fit.extents[i];
    result.high[i] = fit.centre[i] + frames * fit.extents[i];
    result.standard_error[i] = frames / 2 * fit.extents[i];
    covariance(i, i) = square(result.standard_error[i]);
  }
  result.covariance = std::move(covariance.values);
}

}  // namespace rmcore::detail::system
