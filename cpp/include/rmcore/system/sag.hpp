// The curvature that pairs of probes show against their centre.
#pragma once

#include <algorithm>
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
    Matrix sags(size);      // a column for each chord
    Matrix features(size);  // a row for each chord, times its count
    Vector sums(size);
    Vector squares(size);
    for (std::size_t j = 0; j < size; ++j) {
      const Chord& chord = near.probes[j];
      if (chord.relevance() == 0) continue;
      Vector sag = difference(difference(chord.ends[0].y, chord.rise), near.level.y);
      double count = chord.count;
      if (const Vector skew = chord.skew(near.middle, extents); largest(skew) > 0) {
        const Vector move = to_frame * skew;
        add(sag, -1, response * move);
        count = 1 / (1 / count + quadratic(spread, move));
      }
      std::ranges::copy(sag, sags[j].begin());
      for (std::size_t i = 0; i < size; ++i) {
        const double feature = square(chord.reach[i] / extents[i]);
        features(j, i) = count * feature;
        sums[i] += count * feature;
        squares[i] += count * square(feature);
      }
    }
    const Matrix products = sags * features;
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
