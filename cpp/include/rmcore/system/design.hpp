// Where a stage evaluates, and how often.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include "rmcore/bounds.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/stage.hpp"

namespace rmcore::detail::system {

/// A start strictly within its bounds, also for one that is missing or on a bound.
[[nodiscard]] inline double inside(double start, Bounds<> bounds) {
  if (std::isnan(start)) return std::midpoint(bounds.low, bounds.high);
  if (room(start, bounds) > 0) return start;
  const double other = start == bounds.low ? bounds.high : bounds.low;
  const double way = std::min(std::abs(other - start), start != 0 ? std::abs(start) : 1.0);
  const double moved = start + std::copysign(way / 10, other - start);
  return moved != start && std::isfinite(moved) ? moved : std::nextafter(start, other);
}

/// Adds cells at the offsets +- `half`. If an unknown would come close to a bound, both are shifted
/// inward: a root beside a bound still needs its slope.
inline void place_pair(Stage& stage, const Atlas& atlas, Vector half) {
  constexpr double part = 0.9;  // of the way to a bound, where a model is often singular
  double fit = 1;
  for (std::size_t i = 0; i < half.size(); ++i) {
    fit = std::min(fit, part * (atlas.reach(i).high - atlas.reach(i).low) / std::abs(2 * half[i]));
  }
  scale(half, fit);
  Vector shift(half.size());
  for (std::size_t i = 0; i < shift.size(); ++i) {
    shift[i] = std::max(shift[i], part * atlas.reach(i).low + std::abs(half[i]));
    shift[i] = std::min(shift[i], part * atlas.reach(i).high - std::abs(half[i]));
  }
  const Vector zeros(shift.size());
  for (const double side : {1, -1}) {
    stage.cells.push_back({atlas.point(combine(side, half, 1, shift)), zeros, zeros});
  }
}

/// Scouts go three frames out, or less where that would multiply an unknown's room severalfold.
[[nodiscard]] inline double scouting_range(View direction, const Atlas& atlas) {
  double range = 3;
  for (std::size_t i = 0; i < direction.size(); ++i) {
    if (atlas.curved(i)) range = std::min(range, 1.4 * atlas.room(i) / std::abs(direction[i]));
  }
  return std::max(range, 1.7);
}

/// Each probe and scout once, and enough at the centre to measure the noise.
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
  constexpr double scouting_share = 0.125;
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
  const Atlas atlas(centre, row_extents(frame), box);
  for (std::size_t j = 0; j < size; ++j) place_pair(layout.stage, atlas, scaled(1, frame[j]));
  for (std::size_t j = 0; j < size; ++j) {
    place_pair(layout.stage, atlas, scaled(scouting_range(frame[j], atlas), frame[j]));
  }
  layout.counts.insert(layout.counts.end(), 2 * size, per_probe);
  layout.counts.insert(layout.counts.end(), 2 * size, per_scout);
  return layout;
}

}  // namespace rmcore::detail::system
