// Two tests of the linear model: whether the probes sag, and whether the scouts fall short.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/system/evidence.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// For each unknown, the second-order term at its probes over the first-order term, as far as it
/// is beyond doubt. The sag is turned into the move that would cause it, and that is measured
/// against the frame's extents, so it does not depend on how the equations are written.
[[nodiscard]] inline Vector bends(const Fit& fit, double caution) {
  const std::size_t size = fit.size();
  const std::size_t rank = fit.newton.rank;
  const Matrix directions = in_units(fit.frame * fit.basis.direction, fit.extents);
  const Matrix to_move = in_units(fit.frame * fit.newton.undo, fit.extents);
  Vector doubt(size);  // the variance of each unknown's move, for unit noise
  for (std::size_t k = 0; k < rank; ++k) {
    for (std::size_t i = 0; i < size; ++i) {
      doubt[i] += square(directions(i, k) / fit.basis.strength[k]);
    }
  }
  const double margin = caution * std::sqrt(2 * std::log(static_cast<double>(size) + 1));

  Vector result;
  for (const Sag& sag : fit.sags) {
    double& bend = result.emplace_back(0);
    if (sag.count == 0) continue;
    const double error = 1 / std::sqrt(sag.count);
    const Vector move = to_move * sag.value;
    for (std::size_t i = 0; i < size; ++i) {
      bend = std::max(bend, std::abs(move[i]) - margin * error * std::sqrt(doubt[i]));
    }
    if (rank == size) continue;
    // What no move explains is held against the largest response that could have gone unseen.
    const Vector rest = difference(sag.value, fit.response * (fit.newton.undo * sag.value));
    const double by_chance = std::sqrt(static_cast<double>(size - rank)) + margin + 1.25;
    const double unseen = 2.5 * fit.basis.error[rank];
    bend = std::max(bend, (norm(fit.whiten * rest) - by_chance * error) / unseen);
  }
  return result;
}

/// The part of the linear model's response that the scouts do not show. It is positive if the
/// equations level off, which a sag need not reveal: an S-shaped one has none about its middle.
struct Shortfall {
  double value = 0;
  double error = infinity<>;
};

[[nodiscard]] inline Shortfall shortfall(const Fit& fit) {
  const auto d = static_cast<double>(fit.size());
  const Matrix response = fit.whiten * fit.response;
  double signal = 0;
  double missing = 0;
  double variance = 0;
  for (std::size_t j = 0; j < fit.size(); ++j) {
    // The stages share the model's error, so they are pooled first.
    Cell pooled{Vector(fit.size()), Vector(fit.size())};
    for (const Neighbour& near : fit.neighbours) {
      if (near.scouts.empty()) break;
      const Chord& scout = near.scouts[j];
      if (scout.scouting()) pooled.absorb(scout.half, scout.rise, scout.count);
    }
    if (pooled.count == 0) continue;
    const Vector expected = response * pooled.x;
    const double doubt = quadratic(fit.spread, pooled.x);
    const double weight = 1 / (doubt + 1 / pooled.count);
    const double squares = dot(expected, expected) - d * doubt;
    signal += weight * squares;
    missing += weight * (squares - dot(expected, fit.whiten * pooled.y));
    variance += weight * dot(expected, expected) + d * square(weight * doubt);
  }
  if (!(signal > 0)) return {};
  return {missing / signal, std::sqrt(variance) / signal};
}

/// The scouts moved each unknown by a known amount, which the probes' slopes misjudge by a term
/// that grows with the square of the length.
struct Secants {
  Vector ratios;       // the move that the slopes infer over the true one
  Vector corrections;  // the unknown's true error over what the slopes imply
};

[[nodiscard]] inline Secants compare_secants(const Fit& fit) {
  const Matrix to_root = fit.frame * fit.newton.undo;
  const std::size_t size = fit.size();
  struct Moments {
    double second = 0;
    double fourth = 0;
    void take(double weight, double move) {
      second += weight * square(move);
      fourth += weight * square(square(move));
    }
  };
  std::vector<Moments> probed(size);
  std::vector<Moments> scouted(size);
  Vector inferred(size);
  for (const Neighbour& near : fit.neighbours) {
    for (const Chord& probe : near.probes) {
      const double weight = near.closeness * probe.relevance() * probe.count;
      for (std::size_t i = 0; i < size && weight > 0; ++i) {
        probed[i].take(weight, probe.reach[i] / fit.extents[i]);
      }
    }
    for (const Chord& scout : near.scouts) {
      if (!scout.scouting()) continue;
      const Vector move = to_root * scout.rise;
      for (std::size_t i = 0; i < size; ++i) {
        const double weight = near.closeness * scout.count;
        scouted[i].take(weight, scout.reach[i] / fit.extents[i]);
        inferred[i] += weight * (scout.reach[i] / fit.extents[i]) * (move[i] / fit.extents[i]);
      }
    }
  }
  Secants found{Vector(size, 1), Vector(size, 1)};
  for (std::size_t i = 0; i < size; ++i) {
    if (!(inferred[i] > 0)) continue;
    const double farther =
        scouted[i].fourth / scouted[i].second * probed[i].second / probed[i].fourth;
    const double ratio = inferred[i] / scouted[i].second;
    const double miss = ratio > 1 ? std::log(ratio) : 1 - 1 / ratio;
    found.ratios[i] = ratio;
    found.corrections[i] = std::clamp(1 + miss / std::max(farther - 1, 1.5), 0.9, 1.4);
  }
  return found;
}

}  // namespace rmcore::detail::system
