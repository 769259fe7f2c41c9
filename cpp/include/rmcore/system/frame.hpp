// Adapting the frame: the directions along which probes are made, and their lengths.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "curvature.hpp"
#include "design.hpp"
#include "fit.hpp"
#include "matrix.hpp"

namespace rmcore::detail::system {

inline constexpr double fastest_growth = 4;
inline constexpr double fastest_shrinking = 1.0 / 16;

/// A tenth of each unknown's start, or of 1 if that is 0. It is only a first guess.
[[nodiscard]] inline Matrix first_frame(View start, Box box) {
  Matrix frame(start.size());
  for (std::size_t i = 0; i < start.size(); ++i) {
    const double range = box[i].high - box[i].low;
    const double guess = start[i] != 0 ? std::abs(start[i]) : 1;
    frame(i, i) =
        (std::isfinite(range) ? std::min(range, start[i] != 0 ? guess : range) : guess) / 10;
  }
  return frame;
}

struct Reshaped {
  Matrix frame;
  Vector shares;                      // of the next stage, for each direction
  std::vector<std::size_t> too_wide;  // the directions that went beyond the linear range
  bool waiting = false, scanning = false;
  bool rescaling = false;  // some direction is still far from its length
};

/// The most that `direction` may grow before it outruns the bounds or the digits of a double.
[[nodiscard]] inline double growth_limit(const Fit& fit, View direction, View responses,
                                         View reach) {
  double limit = unlimited;
  for (std::size_t i = 0; i < fit.size(); ++i) {
    limit = std::min(limit, reach[i] / std::abs(direction[i]));
    double cancelling = 0;
    for (std::size_t k = 0; k < fit.size(); ++k) {
      cancelling += std::abs(fit.jacobian(i, k) * direction[k]);
    }
    if (cancelling > 0) limit = std::min(limit, 1e8 * responses[i] / cancelling);
  }
  return limit;
}

/// Turns each direction away from the stronger ones that imitate it, and scales it to the least
/// length that gives a clear response and keeps up with the steps, within the linear range.
/// No unknown is probed farther than its `reach`.
[[nodiscard]] inline Reshaped reshape(const Fit& fit, const Matrix& frame, View reach, View centre,
                                      Box box, const Ambition& ambition, double radius) {
  const std::size_t size = fit.size();
  const Basis& basis = fit.basis;
  const Vector bend = bends(fit, frame);
  const Vector responses = row_extents(fit.response);
  const Matrix whitened = fit.whiten * fit.response;
  const Vector journey = inverse(basis.mix) * fit.newton;
  Vector units(size);
  for (std::size_t i = 0; i < size; ++i) {
    units[i] = std::max({std::sqrt(fit.noise(i, i)), responses[i] / 10, 1e-300});
  }

  Reshaped next{frame, Vector(size), {}};
  double total_share = 0;
  for (std::size_t j = 0; j < size; ++j) {
    const std::span<const Cell> probes = fit.neighbours.front().stage->probes();
    const bool infinite = probes[2 * j].infinite + probes[2 * j + 1].infinite > 0;

    const double whole = norm(whitened[j]);
    const double imitated = std::sqrt(std::max(square(whole) - square(basis.strength[j]), 0.0));
    const double chance = (std::sqrt(static_cast<double>(size)) + 2) * std::sqrt(fit.spread(j, j));
    const bool turn = imitated > std::max(basis.strength[j], chance) && bend[j] < 0.5;
    Vector turned(size);
    turned[j] = 1;
    if (turn) turned.assign(basis.mix[j].begin(), basis.mix[j].end());
    const Vector direction = frame * turned;

    // Noise that is common to several equations makes a direction look strong although it moves
    // each equation little. That is no reason to shrink it.
    const Vector response = fit.response * turned;
    double plain = 0;
    for (std::size_t i = 0; i < size; ++i) {
      if (fit.noisy(i)) plain += square(response[i]) / fit.noise(i, i);
    }
    const double strength = std::max(basis.signal[j], 1.0) * basis.error[j];
    const Effect effect = effect_along(fit, j);
    const Chord& newest = fit.chords[j];
    double factor = ambition.strength / strength;
    if (!basis.resolved(j)) {
      factor = std::max(factor, 1.0);
      if (!effect.felt) factor = std::max(factor, ambition.ceiling / effect.error);
    }
    if (effect.felt && !turn)
      factor = std::min(factor, std::max(ambition.ceiling / effect.size, 1.0));
    if (effect.felt || !effect.growing) factor = std::min(factor, 2.0);
    if (!fit.exact())
      factor = std::max(factor, std::min(ambition.strength / std::sqrt(plain), 1.0));
    if (largest(fit.newton) > 1.0) factor = std::max(factor, 1.0);
    factor = std::max(factor, std::min(std::abs(turn ? journey[j] : fit.newton[j]) / 4, radius));

    const double allowed = std::max(allowed_bend, 0.4 / std::max(1.0, basis.signal[j] / 3));
    double linear = std::min(std::sqrt(allowed / bend[j]), saturation(fit, j, units) / 2);
    linear = std::min(linear, std::sqrt(std::sqrt(6.0 / newest.loudness)) *
                                  (newest.loudness > 2 ? 1 : unlimited));
    if (infinite) linear = std::min(linear, 1 / fastest_growth);
    if (linear < 0.6) next.too_wide.push_back(j);
    factor = std::min({factor, linear, short_of_failures(fit, j), fastest_growth,
                       growth_limit(fit, direction, responses, reach)});
    // Both sides of the centre, unless a bound leaves too little room to see anything.
    const double room = std::min(room_for(direction, centre, box, 0.7),
                                 room_for(combine(-1, direction, 0, direction), centre, box, 0.7));
    const double seen = std::max(basis.signal[j] * basis.error[j] * room,
                                 effect.size * std::min(room, 1.0) * std::min(room, 1.0));
    if (factor > room && seen > 0.2 * ambition.strength) factor = room;
    factor = std::max(factor, fastest_shrinking);
    next.rescaling = next.rescaling || factor > 3 || factor < 1.0 / 3;
    for (std::size_t i = 0; i < size; ++i) next.frame(i, j) = factor * direction[i];

    // A direction that cannot be long enough makes up for it with more evaluations.
    const double shortfall = ambition.strength / (factor * strength);
    next.shares[j] = ambition.share / static_cast<double>(size) * std::clamp(shortfall, 1.0, 10.0);
    if (!basis.resolved(j))
      next.shares[j] = std::max(next.shares[j], 0.5 / static_cast<double>(size));
    total_share += next.shares[j];
  }
  scale(next.shares, std::min(0.6 / total_share, 1.0));
  return next;
}

}  // namespace rmcore::detail::system
