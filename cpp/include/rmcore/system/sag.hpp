// The curvature that pairs of probes show against their centre.
#pragma once

#include <cstddef>
#include <vector>

#include "rmcore/system/evidence.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// How far the midpoint of a pair of probes lies off the linear model, and how many observations
/// that is worth.
struct Sag {
  Vector value;
  double count = 0;
};

/// For each unknown, the sag of probes that move it by its whole extent, fitted as a square of
/// that move.
[[nodiscard]] inline std::vector<Sag> fit_sags(const std::vector<Neighbour>& neighbours,
                                               const Matrix& to_frame, const Matrix& response,
                                               const Matrix& spread, View extents) {
  const std::size_t size = extents.size();
  std::vector<Sag> pooled(size, {Vector(size)});
  for (const Neighbour& near : neighbours) {
    if (near.age >= recent_stages) break;
    Matrix products(size);
    Vector sums(size);
    Vector squares(size);
    for (const Chord& chord : near.probes) {
      if (chord.relevance() == 0) continue;
      const Vector skew = difference(to_frame * chord.middle, near.offset);
      Vector sag = difference(difference(chord.ends[0].y, chord.rise), near.level.y);
      add(sag, -1, response * skew);
      const double count = 1 / (1 / chord.count + quadratic(spread, skew));
      for (std::size_t i = 0; i < size; ++i) {
        const double feature = square(chord.reach[i] / extents[i]);
        add(products[i], count * feature, sag);
        sums[i] += count * feature;
        squares[i] += count * square(feature);
      }
    }
    for (std::size_t i = 0; i < size; ++i) {
      if (!(squares[i] > 1e-9)) continue;
      // The chords of a stage share the noise of its centre.
      const double variance = 1 / squares[i] + square(sums[i] / squares[i]) / near.level.count;
      pooled[i].count += near.closeness / variance;
      add(pooled[i].value, near.closeness / variance / squares[i], products[i]);
    }
  }
  for (Sag& sag : pooled) {
    if (sag.count > 0) scale(sag.value, 1 / sag.count);
  }
  return pooled;
}

}  // namespace rmcore::detail::system
