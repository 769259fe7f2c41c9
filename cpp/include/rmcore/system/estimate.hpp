// The root that a fit points to, its covariance, and whether the evidence supports it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "../solve/problem.hpp"
#include "../solve/quantiles.hpp"
#include "../status.hpp"
#include "curvature.hpp"
#include "design.hpp"
#include "fit.hpp"
#include "matrix.hpp"

namespace rmcore::detail::system {

/// A response must stand so far out of the noise before a root rests on it. It is looked for in
/// every stage, so the bar is higher than that of a single test.
inline constexpr double proving_excess = 3.2;

struct Root {
  Vector root;
  Matrix covariance;
  Vector dof;  // of each variance, with the Jacobian's error counted in
};

/// Needs a fit of full rank.
[[nodiscard]] inline Root estimate_root(const Fit& fit, const Matrix& frame, View centre) {
  const std::size_t size = fit.size();
  const Matrix to_root = frame * fit.undo;
  const Scatter scatter = scatter_of(
      fit, [](const Neighbour& near) { return square(near.share) / near.level.count; },
      [&](const Vector& deviation) { return to_root * deviation; });
  const Matrix single = scatter.covariance();
  Root estimate{combine(1, centre, 1, frame * fit.newton), single, Vector(size)};

  // The Jacobian's error acts over the way from the pooled centres to the root.
  const double extrapolation = quadratic(fit.spread, difference(fit.newton, fit.offset));
  scale(estimate.covariance.values, 1 / fit.level.count + extrapolation);

  // Stages may disagree by more than their noise, as where an equation has none.
  Vector disagreement(size);
  for (const Neighbour& near : fit.neighbours) {
    Vector gap = to_root * difference(near.level.y, fit.level.y);
    add(gap, -1, difference(near.level.x, fit.level.x));
    for (std::size_t i = 0; i < size; ++i) disagreement[i] += square(near.share * gap[i]);
  }
  const Vector correction = frame * difference(fit.newton, fit.offset);
  for (std::size_t i = 0; i < size; ++i) {
    double& variance = estimate.covariance(i, i);
    const double misfit = disagreement[i] + square(square(allowed_bend) * correction[i]);
    variance += std::max(misfit - 3 * variance, 0.0) + square(4e-16 * estimate.root[i]);
    const double slope_error =
        single(i, i) > 0 ? quadratic(fit.spread, fit.to_frame * single[i]) / single(i, i) : 0;
    const double dof = scatter.dof() / (scatter.inflation(i) > 1 ? 3 : 1);
    estimate.dof[i] = 1 / (1 / std::max(dof, 1.0) + 2 * slope_error);
  }
  return estimate;
}

/// How far the pooled level is from zero, in standard deviations of a chi statistic, leaving out
/// what a negligible move would remove.
[[nodiscard]] inline double level_excess(const Fit& fit) {
  Vector rest = fit.whiten * fit.level.y;
  double explained = 0;
  for (std::size_t n = 0; n < fit.basis.rank; ++n) {
    const std::size_t j = fit.basis.order[n];
    const double part = dot(rest, fit.basis.unit[j]);
    add(rest, -part, fit.basis.unit[j]);
    explained += square(std::max(std::abs(part) - 0.02 * fit.basis.strength[j], 0.0));
  }
  const double unexplained = fit.basis.rank < fit.size() ? dot(rest, rest) : 0;
  return std::sqrt((explained + unexplained) * fit.level.count) -
         2 * std::sqrt(static_cast<double>(fit.size()));
}

/// The directions along which no response is proved, each scaled to a largest entry of 1.
/// An entry that is within its error of zero is zero.
[[nodiscard]] inline std::vector<Vector> free_directions(const Fit& fit, const Matrix& frame) {
  const Basis& basis = fit.basis;
  const Matrix directions = frame * basis.mix;
  std::vector<Vector> found;
  for (std::size_t j = 0; j < fit.size(); ++j) {
    if (basis.excess[j] > proving_excess) continue;
    Vector direction(directions[j].begin(), directions[j].end());
    for (std::size_t i = 0; i < fit.size(); ++i) {
      double doubt = 0;
      for (std::size_t k = 0; k < fit.size(); ++k) {
        if (basis.excess[k] > proving_excess) doubt += square(directions(i, k) / basis.strength[k]);
      }
      if (std::abs(direction[i]) < 4 * basis.error[j] * std::sqrt(doubt)) direction[i] = 0;
    }
    if (largest(direction) == 0) direction.assign(directions[j].begin(), directions[j].end());
    scale(direction, 1 / *std::ranges::max_element(direction, {}, square));
    found.push_back(std::move(direction));
  }
  return found;
}

/// Whether equations without noise are met to the last digits that a step could gain.
[[nodiscard]] inline bool is_solved(const Fit& fit, const Matrix& frame, View centre) {
  if (!fit.exact() || !free_directions(fit, frame).empty()) return false;
  const Vector shift = frame * fit.newton;
  const Vector extents = row_extents(frame);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    if (!(std::abs(shift[i]) <= 1e-15 * std::abs(centre[i]) + 1e-9 * extents[i])) return false;
  }
  return true;
}

[[nodiscard]] inline Estimate conclude(const Fit& fit, const Matrix& frame, const Vector& centre,
                                       Box box, bool travelling, double confidence) {
  const std::size_t size = fit.size();
  Estimate result(size);
  result.last = centre;
  if (fit.neighbours.empty()) return result;
  result.noiseless = fit.exact() && fit.noise_dof > 0;
  result.slope = transpose(fit.jacobian).values;
  const std::vector<Vector> free = free_directions(fit, frame);
  for (const Vector& direction : free) {
    result.free.insert(result.free.end(), direction.begin(), direction.end());
  }
  const bool met = level_excess(fit) <= 4;
  if (!free.empty()) {
    result.status = free.size() == size ? Status::no_dependence
                    : met               ? Status::unidentified
                                        : Status::no_root;
    return result;
  }
  Root found = estimate_root(fit, frame, centre);
  const double z = normal_critical(confidence);
  bool beyond = false;
  for (std::size_t i = 0; i < size; ++i) {
    result.standard_error[i] = std::sqrt(found.covariance(i, i));
    const double half = student_critical(z, found.dof[i]) * result.standard_error[i];
    beyond = beyond || found.root[i] + half < box[i].low || found.root[i] - half > box[i].high;
    result.root[i] = std::clamp(found.root[i], box[i].low, box[i].high);
    result.low[i] = std::max(found.root[i] - half, box[i].low);
    result.high[i] = std::min(found.root[i] + half, box[i].high);
    result.provisional = result.provisional || found.dof[i] < 10;
  }
  result.covariance = std::move(found.covariance.values);
  if (!beyond && met) {
    result.status = Status::converged;
    result.last = result.root;
    return result;
  }
  Estimate failed(size);
  failed.last = centre;
  failed.slope = result.slope;
  failed.status = travelling ? Status::budget_too_small
                  : beyond   ? Status::no_root_in_bounds
                             : Status::no_root;
  return failed;
}

}  // namespace rmcore::detail::system
