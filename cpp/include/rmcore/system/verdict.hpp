// Whether the evidence supports a root, and if not, why.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/solve/problem.hpp"
#include "rmcore/status.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/crossing.hpp"
#include "rmcore/system/curvature.hpp"
#include "rmcore/system/estimate.hpp"
#include "rmcore/system/exact.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/free_directions.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// How many standard errors the pooled level lies from zero, less what a negligible move would
/// remove and what d equations add by their number.
[[nodiscard]] inline double level_excess(const Fit& fit) {
  Vector level = fit.whiten * fit.level.y;
  for (std::size_t k = 0; k < fit.newton.rank; ++k) {
    const double negligible = model_error * fit.basis.strength[k];
    add(level, -std::clamp(dot(level, fit.basis.unit[k]), -negligible, negligible),
        fit.basis.unit[k]);
  }
  const auto d = static_cast<double>(fit.size());
  return norm(level) * std::sqrt(fit.level.count) - 1.5 * std::sqrt(d);
}

/// What the course of the search adds to its last fit.
struct Course {
  double spent;
  bool settled;    // it has long stopped making progress
  bool stretched;  // the faintest direction has been lengthened by many decades in vain
  bool infinite;   // the place where it stands gives infinite observations
  bool cornered;   // it has closed in on a singular root of equations without noise
};

/// Whether the slope is too curved to prove a root. So it is where an equation only tends to its
/// target or levels off short of it, and along a curved valley of equally good points.
[[nodiscard]] inline bool mostly_curvature(const Fit& fit, Course course) {
  const double bend = largest(bends(fit, 0));
  // At a bend of 1 a pair of probes has a flat side. A search that has spent a good part of the
  // run at the target has more than the slope to go by.
  const bool dwelt_at_target = level_excess(fit) < 1.5 && fit.level.count > course.spent / 8;
  return bend > (dwelt_at_target ? 1.6 : 0.6);
}

/// Why there is no root.
[[nodiscard]] inline Status failure(const Fit& fit, std::size_t rank, Box box, bool met,
                                    Course course) {
  // Even the largest response that could hide in the noise would be a faint one.
  constexpr double faint_strength = 0.12;
  const bool surely_free =
      rank < fit.size() &&
      (course.stretched || fit.basis.strength.back() + 2 * fit.basis.error.back() < faint_strength);
  if (rank == 0) return surely_free ? Status::no_dependence : Status::budget_too_small;
  if (met) return surely_free ? Status::unidentified : Status::budget_too_small;
  const Vector goal = combine(1, fit.centre, 1, fit.frame * fit.newton.move);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    const double space = room(fit.centre[i], box[i]);
    constexpr double pressed = 100;  // times nearer to a bound than to the goal or the probes
    if (room(goal[i], box[i]) < -pressed * space && space < fit.extents[i] / pressed) {
      return Status::no_root_in_bounds;
    }
  }
  return course.settled ? Status::no_root : Status::budget_too_small;
}

[[nodiscard]] inline Estimate conclude(const Fit& fit, Box box, Course course, double confidence) {
  Estimate result(fit.size());
  result.last = fit.centre;
  if (course.infinite) result.status = Status::non_finite;
  if (course.infinite || fit.neighbours.empty()) return result;
  result.noiseless = fit.exact() && fit.noise_dof > 0;
  result.slope = transpose(fit.jacobian).values;
  const std::size_t rank = fit.basis.rank(proving_excess);
  constexpr double most_excess = 4;  // a root is never a mere extrapolation
  const bool met = level_excess(fit) <= most_excess;
  result.status = failure(fit, rank, box, met, course);
  Estimate found = result;
  if (course.cornered) {
    locate_cornered_root(fit, found);
  } else if (rank == fit.size() && met && !mostly_curvature(fit, course) && passes_target(fit)) {
    locate_root(fit, confidence, found);
  } else {
    if (rank > 0 && rank < fit.size() && result.status != Status::budget_too_small) {
      result.free = free_directions(fit, rank);
    }
    return result;
  }
  for (std::size_t i = 0; i < fit.size(); ++i) {
    if (!std::isfinite(found.high[i] - found.low[i])) return result;
    if (found.high[i] < box[i].low || found.low[i] > box[i].high) {
      result.status = Status::no_root_in_bounds;
      return result;
    }
    for (Vector* values : {&found.root, &found.low, &found.high}) {
      (*values)[i] = std::clamp((*values)[i], box[i].low, box[i].high);
    }
  }
  found.status = Status::converged;
  found.last = found.root;
  return found;
}

}  // namespace rmcore::detail::system
