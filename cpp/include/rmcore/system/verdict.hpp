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

/// The directions beyond the first `rank`, one after another, each with a largest entry of 1.
/// An entry that is within its error of zero is zero.
[[nodiscard]] inline Vector free_directions(const Fit& fit, std::size_t rank) {
  const std::size_t size = fit.size();
  Matrix directions = in_units(fit.frame * fit.basis.direction, fit.extents);
  Vector doubt(size);
  for (std::size_t k = 0; k < rank; ++k) {
    const double error =
        std::ranges::max(View(fit.basis.error).subspan(rank)) / fit.basis.strength[k];
    for (std::size_t i = 0; i < size; ++i) {
      doubt[i] = std::hypot(doubt[i], error * directions(i, k));
    }
  }
  // Any mixture of free directions is free. Elimination finds ones that move few unknowns.
  for (std::size_t k = rank; k < size; ++k) {
    const auto column = directions[k];
    const auto pivot =
        static_cast<std::size_t>(std::ranges::max_element(column, {}, square) - column.begin());
    for (std::size_t j = rank; j < size; ++j) {
      if (j != k) add(directions[j], -directions(pivot, j) / column[pivot], column);
    }
  }
  Vector found;
  for (std::size_t k = rank; k < size; ++k) {
    const double top = largest(directions[k]);
    Vector direction(size);
    for (std::size_t i = 0; i < size; ++i) {
      const double entry = directions(i, k);
      if (std::abs(entry) >= std::clamp(4 * doubt[i], 1e-6 * top, top)) {
        direction[i] = entry * fit.extents[i];
      }
    }
    const double unit =
        std::ranges::max(direction, {}, [](double entry) { return std::abs(entry); });
    for (const double entry : direction) found.push_back(entry == 0 ? 0 : entry / unit);
  }
  return found;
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
  if (largest(compare_secants(fit).ratios) > fit.basis.ratio(fit.size() - 1) + 2) return true;
  const double bend = largest(bends(fit, 0));
  const bool dwelt_at_target = level_excess(fit) < 1.5 && fit.level.count > course.spent / 8;
  return bend > (dwelt_at_target ? 1.6 : 0.6);
}

/// Why there is no root.
[[nodiscard]] inline Status failure(const Fit& fit, std::size_t rank, Box box, bool met,
                                    Course course) {
  // Even the largest response that could hide in the noise would be a faint one.
  const bool surely_free =
      rank < fit.size() &&
      (course.stretched || fit.basis.strength.back() + 2 * fit.basis.error.back() < 0.12);
  if (rank == 0) return surely_free ? Status::no_dependence : Status::budget_too_small;
  if (met) return surely_free ? Status::unidentified : Status::budget_too_small;
  const Vector goal = combine(1, fit.centre, 1, fit.frame * fit.newton.move);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    const double space = room(fit.centre[i], box[i]);
    if (room(goal[i], box[i]) < -100 * space && space < fit.extents[i] / 100) {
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
  const bool met = level_excess(fit) <= 4;  // a root is never a mere extrapolation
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
