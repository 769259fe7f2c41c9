// Where a stage evaluates, and how often.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include "rmcore/bounds.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/stage.hpp"

namespace rmcore::detail::system {

using Box = std::span<const Bounds<>>;

/// Scouts go this many frames out. They only test the linear model, so a few of them suffice.
inline constexpr double scouting_range = 3;

/// The distance to the nearer bound.
[[nodiscard]] inline double room(double x, Bounds<> bounds) {
  return std::min(x - bounds.low, bounds.high - x);
}

/// A start strictly within its bounds, also for one that is missing or on a bound.
[[nodiscard]] inline double inside(double start, Bounds<> bounds) {
  if (std::isnan(start)) return std::midpoint(bounds.low, bounds.high);
  if (room(start, bounds) > 0) return start;
  const double other = start == bounds.low ? bounds.high : bounds.low;
  const double way = std::min(std::abs(other - start), start != 0 ? std::abs(start) : 1.0);
  const double moved = start + std::copysign(way / 10, other - start);
  return moved != start && std::isfinite(moved) ? moved : std::nextafter(start, other);
}

/// from + shift, but an unknown that would not end strictly within its bounds stays where it is.
[[nodiscard]] inline Vector advance(View from, View shift, Box box) {
  Vector to = combine(1, from, 1, shift);
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (!(box[i].low < to[i] && to[i] < box[i].high)) to[i] = from[i];
  }
  return to;
}

/// Adds cells at centre +- reach. If an unknown would go more than `part` of its way to a bound,
/// both are shifted inward: a root beside a bound still needs its slope.
inline void place_pair(Stage& stage, View reach, Box box, double part) {
  Vector shift(reach.size());
  for (std::size_t i = 0; i < shift.size(); ++i) {
    const double x = stage.centre[i];
    const double length = std::abs(reach[i]);
    // A long pair is searching, and what it seeks may lie close to the bound.
    const double allowed = std::clamp(1 - room(x, box[i]) / (2 * length), part, 0.9);
    shift[i] = std::max(shift[i], length - allowed * (x - box[i].low));
    shift[i] = std::min(shift[i], allowed * (box[i].high - x) - length);
  }
  const Vector zeros(shift.size());
  for (const double side : {1, -1}) {
    stage.cells.push_back(
        {advance(stage.centre, combine(side, reach, 1, shift), box), zeros, zeros});
  }
}

/// Scouts stay symmetric if they can, by stopping short of a bound.
inline void place_scouts(Stage& stage, View direction, Box box) {
  constexpr double part = 0.9;
  double range = scouting_range;
  for (std::size_t i = 0; i < direction.size(); ++i) {
    const double fits = part * room(stage.centre[i], box[i]) / std::abs(direction[i]);
    if (fits > scouting_range / 2) range = std::min(range, fits);
    range = std::min(range, 0.45 * (box[i].high - box[i].low) / std::abs(direction[i]));
  }
  place_pair(stage, scaled(range, direction), box, part);
}

[[nodiscard]] inline double smallest_stage(std::size_t unknowns) {
  return 24 + 6 * static_cast<double>(unknowns);
}

struct Layout {
  Stage stage;
  Vector counts;  // of evaluations in each cell
};

/// A stage of about `evaluations`, of which `share` are away from the centre. Their number is a
/// multiple of 8, which suits a pool of workers.
[[nodiscard]] inline Layout lay_out(const Vector& centre, const Matrix& frame, Box box,
                                    double evaluations, double share) {
  const double scouting_share = 0.125;
  const std::size_t size = centre.size();
  const auto cells = static_cast<double>(2 * size);
  const double per_cell = share * evaluations / cells;
  const double per_probe = std::max(std::round((1 - scouting_share) * per_cell), 1.0);
  const double per_scout = std::max(std::round(scouting_share * per_cell), 1.0);
  const double away = cells * (per_probe + per_scout);
  const double at_centre = 8 * std::ceil((away + (1 - share) * evaluations) / 8) - away;
  const double batches = std::min(at_centre, static_cast<double>(most_batches(size)));

  Layout layout{{centre, {}}, {}};
  while (static_cast<double>(layout.counts.size()) < batches) {
    const auto before = static_cast<double>(layout.counts.size());
    layout.stage.cells.push_back({centre, Vector(size)});
    layout.counts.push_back(std::floor((at_centre + before) / batches));
  }
  for (std::size_t j = 0; j < size; ++j) place_pair(layout.stage, frame[j], box, 0.55);
  for (std::size_t j = 0; j < size; ++j) place_scouts(layout.stage, frame[j], box);
  layout.counts.insert(layout.counts.end(), 2 * size, per_probe);
  layout.counts.insert(layout.counts.end(), 2 * size, per_scout);
  return layout;
}

}  // namespace rmcore::detail::system
