// Whether the equations were seen to pass their targets. A slope alone does not show it: probes
// that straddle the foot of a slope, or an equation that only tends to its target, have one too.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/system/curvature.hpp"
#include "rmcore/system/evidence.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// What some chords say about one quantity on one side of the root.
struct Side {
  double products = 0;
  double squares = 0;

  /// How many standard errors it is off zero, in the direction that the model foresees.
  [[nodiscard]] double score(double sd) const {
    return squares > 0 ? products / std::sqrt(squares) / sd : 0;
  }
};

/// Two for each entry of `map` times the equations: where the model puts it below zero, and above.
[[nodiscard]] inline std::vector<Side> gather_sides(const Fit& fit, const Matrix& map,
                                                    std::vector<Chord> Neighbour::* chords) {
  const Matrix response = map * fit.response;
  const Vector responses = row_extents(response);
  std::vector<Side> sides(2 * fit.size());
  for (const Neighbour& near : fit.neighbours) {
    const Vector at_centre = response * difference(near.offset, fit.newton.move);
    for (const Chord& chord : near.*chords) {
      if (chord.count == 0) continue;
      const Vector skew = response * (fit.to_frame * chord.skew(near.middle, fit.extents));
      const Vector rise = response * chord.half;
      for (const std::size_t end : {0U, 1U}) {
        const Vector observed = map * chord.ends[end].y;
        for (std::size_t i = 0; i < fit.size(); ++i) {
          const double foreseen = at_centre[i] + skew[i] + (end == 0 ? rise[i] : -rise[i]);
          // Beyond the frame the model gives the sign, but no longer the size.
          const double weight = std::clamp(foreseen / responses[i], -1.0, 1.0);
          Side& side = sides[2 * i + (weight > 0 ? 1 : 0)];
          side.products += chord.count / 2 * weight * observed[i];
          side.squares += chord.count / 2 * square(weight);
        }
      }
    }
  }
  return sides;
}

/// Whether no entry of `map` times the equations stays flat at zero on one side, by a margin of
/// so many standard errors.
[[nodiscard]] inline bool leaves_zero(const Fit& fit, const Matrix& map, double margin) {
  const std::vector<Side> probes = gather_sides(fit, map, &Neighbour::probes);
  const std::vector<Side> scouts = gather_sides(fit, map, &Neighbour::scouts);
  const Matrix rows = transpose(map);
  Matrix noise = fit.noise;
  for (std::size_t i = 0; i < fit.size(); ++i) noise(i, i) += square(fit.floor[i]);
  for (std::size_t k = 0; k < probes.size(); ++k) {
    // A bound can leave little room to look on one side.
    if (fit.atlas.hemmed_in() && probes[k].squares < probes[k ^ 1U].squares / 3) continue;
    const double sd = std::sqrt(quadratic(noise, rows[k / 2]));
    const Side both{probes[k].products + scouts[k].products, probes[k].squares + scouts[k].squares};
    const double passed = std::max(probes[k].score(sd), both.score(sd));
    // Curvature from another unknown can outweigh the slope, and that is not flat either. It needs
    // more proof, since an equation that tends to its target is also a little on the wrong side.
    const double bent_back = -std::min(probes[k].score(sd), scouts[k].score(sd)) - 1;
    if (!(std::max(passed, bent_back) > margin)) return false;
  }
  return true;
}

/// The equations as they are written give the better test, but a mixture of them may still only
/// tend to its target. Scouts then go far beyond what the slope foretells, and only the Newton
/// moves can show a root. They also serve where curvature happens to cancel an equation's slope.
[[nodiscard]] inline bool passes_target(const Fit& fit) {
  constexpr double margin = 2.5;
  constexpr double margin_of_moves = 4;  // since the Jacobian's error leaks other slopes into them
  const bool steep = largest(compare_secants(fit).ratios) > fit.basis.ratio(fit.size() - 1) + 2;
  if (fit.exact()) return !steep;
  return (!steep && leaves_zero(fit, Matrix(fit.size(), 1), margin)) ||
         leaves_zero(fit, fit.frame * fit.newton.undo, margin_of_moves);
}

}  // namespace rmcore::detail::system
