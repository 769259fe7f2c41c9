// How far each direction of the frame may reach before the equations stop being linear.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "fit.hpp"
#include "matrix.hpp"

namespace rmcore::detail::system {

/// The second-order term allowed at a probe, over the first-order term. Pairs cancel it, and the
/// third-order term that they leave in the slope is near its square.
inline constexpr double allowed_bend = 0.2;
inline constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The recent chords that lie along direction j, give or take `tilt`, newest first.
[[nodiscard]] inline std::vector<const Chord*> chords_along(const Fit& fit, std::size_t j,
                                                            double tilt) {
  constexpr std::size_t memory = 8;  // stages; a false alarm must not last
  std::vector<const Chord*> found;
  for (std::size_t k = j; k < fit.chords.size(); k += fit.size()) {
    const Chord& chord = fit.chords[k];
    if (fit.neighbours[chord.neighbour].age >= memory) break;
    if (chord.half[j] > 0 && norm(chord.half) <= std::hypot(1, tilt) * chord.half[j]) {
      found.push_back(&chord);
    }
  }
  return found;
}

/// How far the midpoints of the chords along j lie off the linear model, at one frame's length.
/// The count says how many observations that is worth.
[[nodiscard]] inline Cell sag_along(const Fit& fit, std::size_t j) {
  Cell sag{Vector(fit.size()), Vector(fit.size())};
  for (const Chord* chord : chords_along(fit, j, 0.7)) {
    if (chord->sag_count == 0 || chord->half[j] > longest_chord) continue;
    const double reach = square(chord->half[j]);
    sag.absorb(sag.x, combine(1 / reach, chord->sag, -1 / reach, fit.jacobian * chord->skew),
               square(reach) * chord->sag_count);
  }
  return sag;
}

/// For each direction, the sag that is beyond doubt, as the move that would cause it. That move is
/// measured against the direction itself and against each unknown's extent in the frame.
[[nodiscard]] inline Vector bends(const Fit& fit, const Matrix& frame) {
  const std::size_t size = fit.size();
  const Basis& basis = fit.basis;
  const Matrix directions = frame * basis.mix;
  const Vector extents = row_extents(frame);
  Vector strength(size);
  Vector doubt(size);  // each unknown's move for unit noise
  for (std::size_t k = 0; k < size; ++k) {
    strength[k] = std::max(basis.strength[k], 2 * basis.error[k]);
    if (!basis.resolved(k)) continue;
    for (std::size_t i = 0; i < size; ++i) doubt[i] += square(directions(i, k) / strength[k]);
  }
  const double margin = 1 + std::sqrt(2 * std::log(static_cast<double>(size) + 1));

  Vector result(size);
  for (std::size_t j = 0; j < size; ++j) {
    const Cell sag = sag_along(fit, j);
    if (sag.count == 0) continue;
    const double error = 1 / std::sqrt(sag.count);
    Vector rest = fit.whiten * sag.y;
    Vector move(size);
    double own = 0;
    for (std::size_t n = 0; n < basis.rank; ++n) {
      const std::size_t k = basis.order[n];
      const double part = dot(rest, basis.unit[k]);
      add(rest, -part, basis.unit[k]);
      add(move, part / strength[k], directions[k]);
      if (k == j) own = std::abs(part) - margin * error;
    }
    const auto unexplained = static_cast<double>(size - basis.rank);
    if (!basis.resolved(j)) own = norm(rest) - (std::sqrt(unexplained) + margin) * error;
    result[j] = std::max(own / strength[j], 0.0);
    for (std::size_t i = 0; i < size; ++i) {
      const double certain = std::abs(move[i]) - margin * error * std::sqrt(doubt[i]);
      result[j] = std::max(result[j], certain / extents[i]);
    }
  }
  return result;
}

/// The length at which the response along j stops growing, if it is seen to. An S-shaped equation
/// has no sag about its middle, so this compares chords of different lengths.
[[nodiscard]] inline double saturation(const Fit& fit, std::size_t j, View units) {
  std::vector<const Chord*> chords = chords_along(fit, j, 0.1);
  std::erase_if(chords, [](const Chord* chord) { return chord->count == 0; });
  const auto misfit = [&](double knee) {
    Vector sum(fit.size());
    double total = 0;
    double weight = 0;
    for (const Chord* chord : chords) {
      const double length = std::min(chord->half[j], knee);
      weight += chord->count * square(length);
      for (std::size_t i = 0; i < sum.size(); ++i) {
        sum[i] += chord->count * length * chord->rise[i] / units[i];
        total += chord->count * square(chord->rise[i] / units[i]);
      }
    }
    return total - dot(sum, sum) / weight;
  };
  if (chords.size() < 2) return unlimited;
  const double linear = misfit(unlimited);
  const auto by_chance = static_cast<double>((chords.size() - 1) * fit.size());
  double least = std::min(linear - (fit.basis.resolved(j) ? 10 : 5), (linear + by_chance) / 2);
  double best = unlimited;
  for (const Chord* chord : chords) {
    const double candidate = misfit(chord->half[j]);
    if (candidate < least) {
      least = candidate;
      best = chord->half[j];
    }
  }
  return best;
}

/// The most that probes along j are seen to disturb one equation, in its standard deviations.
struct Effect {
  double size = 0;
  double error = 0;
  bool felt = false;
  bool growing = false;
};

/// Shorter chords count in full, so that a response that has stopped growing is still noticed.
[[nodiscard]] inline Effect effect_along(const Fit& fit, std::size_t j) {
  constexpr std::size_t most_chords = 5;
  const double margin = 1 + std::sqrt(2 * std::log(2 * static_cast<double>(fit.size())));
  Effect effect;
  Cell rise{Vector(fit.size()), Vector(fit.size())};
  Cell sag = rise;
  std::size_t taken = 0;
  for (const Chord* chord : chords_along(fit, j, 0.7)) {
    if (chord->sag_count == 0 || chord->half[j] > 1.5 || ++taken > most_chords) continue;
    effect.growing = effect.growing || (taken == 2 && chord->half[j] < 0.7);
    rise.absorb(rise.x, chord->rise, chord->count);
    sag.absorb(sag.x, chord->sag, chord->sag_count);
    for (const Cell* part : {&rise, &sag}) {
      for (std::size_t i = 0; i < fit.size(); ++i) {
        if (!fit.noisy(i)) continue;
        const double size = std::abs(part->y[i]) / std::sqrt(fit.noise(i, i));
        if (size * std::sqrt(part->count) > margin) {
          effect.felt = true;
          effect.size = std::max(effect.size, size);
        }
        if (chord->half[j] > 0.6) effect.error = 1 / std::sqrt(rise.count);
      }
    }
  }
  return effect;
}

/// Growth goes only halfway, in logarithms, toward a length that was lately found too great.
[[nodiscard]] inline double short_of_failures(const Fit& fit, std::size_t j) {
  double limit = unlimited;
  for (const Chord* chord : chords_along(fit, j, 0.7)) {
    const auto& marked = fit.neighbours[chord->neighbour].stage->too_wide;
    if (std::ranges::count(marked, j) > 0) limit = std::min(limit, std::sqrt(chord->half[j]));
  }
  return limit;
}

}  // namespace rmcore::detail::system
