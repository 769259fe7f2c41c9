// Tells apart the reasons why the observations of one unknown show no root.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "rmcore/solve/analysis.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/status.hpp"

namespace rmcore::detail {

/// The lowest, the middle and the highest third of the observations, by x.
struct Thirds {
  Thirds(const Cells& sites, double total) {
    const double sign_of_zero = sites.front().mean + sites.back().mean < 0 ? -1 : 1;
    double before = 0;
    for (const Cell& site : sites) {
      const double place = (before + site.count / 2) / total;
      const bool first = &site == &sites.front(), last = &site == &sites.back();
      const std::size_t third = first ? 0 : last || place > 2. / 3 ? 2 : place > 1. / 3 ? 1 : 0;
      if (cells[third].count == 0) {
        cells[third] = site;
      } else {
        cells[third].merge(site);
      }
      signs[third] += site.squares() > 0 ? site.sum() / site.rms() : sign_of_zero * site.count;
      before += site.count;
    }
  }

  /// The z-score that g has one sign at both ends.
  [[nodiscard]] double agreement() const {
    if (!(signs[0] * signs[2] > 0)) return 0;
    return std::min(std::abs(signs[0]) / std::sqrt(cells[0].count),
                    std::abs(signs[2]) / std::sqrt(cells[2].count));
  }

  [[nodiscard]] bool differ() const {
    for (const Cell& one : cells) {
      for (const Cell& other : cells) {
        if (one.count > 0 && other.count > 0 && farther(one, other)) return true;
      }
    }
    return false;
  }

  std::array<Cell, 3> cells{};
  std::array<double, 3> signs{};  // sums in which each site's observations have unit size
};

inline void explain_no_root(const Analysis& analysis, const Domain& domain, Estimate& estimate) {
  // A side is searched once it is within this share of its bound, or this many first steps out.
  constexpr double near_share = 1e-3, far_steps = 1e6;
  // Levels of z: that g keeps one sign, and that it surely does.
  constexpr double agreed = 3, certain = 8;
  constexpr double patience = 2000;  // evaluations, for a rare outcome to show itself

  const Cells& sites = analysis.sites;
  const Thirds thirds(sites, analysis.setting.total);
  bool searched = true, exhausted = true, bounded = false;
  for (const int side : {-1, +1}) {
    const Cell& end = from_end(sites, side);
    if (farther(end, from_end(sites, -side))) continue;
    const double room = std::abs(domain.bound(side) - domain.start());
    const bool at_end = domain.at_end(side, end.x);
    const bool near_bound = std::abs(domain.bound(side) - end.x) < near_share * room;
    exhausted = exhausted && at_end;
    searched = searched && (at_end || near_bound || domain.steps_to(side, end.x) > far_steps);
    bounded = bounded || std::isfinite(room);
  }
  if (!searched) return;

  const double agreement = thirds.agreement();
  const auto clear = [&](int side) { return analysis.crossing.limit(side, analysis.level(5)); };
  if (agreement > analysis.level(agreed)) {
    const Status open = thirds.differ() ? Status::no_root : Status::no_dependence;
    estimate.status = bounded ? Status::no_root_in_bounds : open;
  } else if (!thirds.differ() && !analysis.curve && !clear(-1) && !clear(+1)) {
    estimate.status = Status::no_dependence;
  }
  const bool patient =
      analysis.exact || (analysis.setting.total >= patience && agreement > certain);
  estimate.final = exhausted && patient && agreement > agreed && !analysis.crossing.found();
}

}  // namespace rmcore::detail
