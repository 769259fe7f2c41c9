// Where a stage evaluates, and how often.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "../bounds.hpp"
#include "matrix.hpp"
#include "stage.hpp"

namespace rmcore::detail::system {

using Box = std::span<const Bounds<double>>;

inline constexpr double most_probe_share = 0.6;

/// A start strictly within its bounds, for one that is missing or on a bound.
[[nodiscard]] inline double inside(double start, Bounds<double> bounds) {
  if (std::isnan(start)) return std::midpoint(bounds.low, bounds.high);
  if (bounds.low < start && start < bounds.high) return start;
  const double other = start == bounds.low ? bounds.high : bounds.low;
  const double way = std::min(std::abs(other - start), start != 0 ? std::abs(start) : 1.0);
  const double moved = start + std::copysign(way / 10, other - start);
  return moved != start && std::isfinite(moved) ? moved : std::nextafter(start, other);
}

/// The largest multiple of `move` that takes no unknown more than `part` of its way to a bound.
[[nodiscard]] inline double room_for(View move, View from, Box box, double part) {
  double room = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < move.size(); ++i) {
    if (move[i] == 0) continue;
    room = std::min(room, part * ((move[i] > 0 ? box[i].high : box[i].low) - from[i]) / move[i]);
  }
  return room;
}

/// from + factor * move, but no unknown is rounded onto a bound or out of range.
[[nodiscard]] inline Vector advance(View from, double factor, View move, Box box) {
  Vector to = combine(1, from, factor, move);
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (!(box[i].low < to[i] && to[i] < box[i].high)) to[i] = from[i];
  }
  return to;
}

/// Probes at centre +- direction j, drawn in if a bound is near. If that would leave little of
/// them, both go to the free side: a root beside a bound still needs its slope.
inline void place_pair(Stage& stage, std::size_t j, View direction, Box box) {
  constexpr double part = 0.7;
  const Vector& centre = stage.centre;
  Vector up(direction.begin(), direction.end());
  Vector down = combine(0, up, -1, up);
  const double room_up = room_for(up, centre, box, part);
  const double room_down = room_for(down, centre, box, part);
  double factor = std::min({1.0, room_up, room_down});
  if (factor < 1.0 / 3) {
    stage.one_sided.push_back(j);
    if (room_up > room_down) down = up;
    factor = std::clamp(std::max(room_up, room_down) / 2, 1.0 / 3, 1.0);
    for (std::size_t i = 0; i < centre.size(); ++i) {
      up[i] = std::clamp(2 * factor * down[i], part * (box[i].low - centre[i]),
                         part * (box[i].high - centre[i]));
      down[i] = up[i] / 2;
    }
    factor = 1;
  }
  const Vector zeros(centre.size());
  stage.cells.push_back({advance(centre, factor, up, box), zeros, 0, zeros});
  stage.cells.push_back({advance(centre, factor, down, box), zeros, 0, zeros});
}

/// What the probes should achieve once `pooled` evaluations near the root are in.
struct Ambition {
  double strength;  // the response of a probe, in standard deviations of one observation
  double ceiling;
  double share;  // of the evaluations that go to probes

  Ambition(std::size_t size, double pooled) {
    const auto d = static_cast<double>(size);
    // Each response should stand so many standard errors from zero. The slope's errors add
    // d / signal^2 to the root's relative variance, which thus vanishes slowly.
    const double signal_squared = (20 + 4 * d) * std::pow(std::max(pooled / d / 100, 1.0), 0.25);
    // Wide probes risk bias and many probes cost precision, so both shrink together.
    const double product = signal_squared * d / pooled;  // share * strength^2
    share = std::clamp(std::cbrt(product / 9), 0.02, 0.6);
    ceiling = 0.6 * std::max(d / 5, 1.0);
    strength = std::min(std::sqrt(product / share), ceiling);
    share = std::min(product / square(strength), 0.6);
  }
};

[[nodiscard]] inline double smallest_stage(std::size_t size) {
  return 24 + 4 * static_cast<double>(size);
}

/// Lays out a stage of about `evaluations`, of which direction j gets `shares[j]`.
/// `counts` receives the number for each cell.
[[nodiscard]] inline Stage lay_out(const Vector& centre, const Matrix& frame, Box box,
                                   double evaluations, View shares, Vector& counts) {
  const std::size_t size = centre.size();
  Stage stage{centre, {}, {}, {}};
  double probe_share = 0;
  for (const double share : shares) probe_share += share;
  const auto at_centre = static_cast<std::size_t>(std::ceil((1 - probe_share) * evaluations));
  const std::size_t batches = std::min(at_centre, most_batches(size));
  stage.cells.assign(batches, {centre, Vector(size)});
  counts.clear();
  for (std::size_t k = 0; k < batches; ++k) {
    const std::size_t length = (at_centre + k) / batches;
    counts.push_back(static_cast<double>(length));
  }
  for (std::size_t j = 0; j < size; ++j) {
    place_pair(stage, j, frame[j], box);
    const double each = std::max(std::round(shares[j] * evaluations / 2), 1.0);
    counts.insert(counts.end(), 2, each);
  }
  return stage;
}

}  // namespace rmcore::detail::system
