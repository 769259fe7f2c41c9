// Turns an analysis into a root with its interval, or into the reason why there is none.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "rmcore/bounds.hpp"
#include "rmcore/solve/analysis.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/quantiles.hpp"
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
  const Cells& sites = analysis.sites;
  const Thirds thirds(sites, analysis.setting.total);
  bool searched = true, exhausted = true, bounded = false;
  for (const int side : {-1, +1}) {
    const Cell& end = from_end(sites, side);
    if (farther(end, from_end(sites, -side))) continue;
    const double room = std::abs(domain.bound(side) - domain.start());
    const bool at_end = domain.at_end(side, end.x);
    const bool near_bound = std::abs(domain.bound(side) - end.x) < 1e-3 * room;
    exhausted = exhausted && at_end;
    searched = searched && (at_end || near_bound || domain.steps_to(side, end.x) > 1e6);
    bounded = bounded || std::isfinite(room);
  }
  if (!searched) return;

  const double agreement = thirds.agreement();
  const auto clear = [&](int side) { return analysis.crossing.limit(side, analysis.level(5)); };
  if (agreement > analysis.level(3)) {
    const Status open = thirds.differ() ? Status::no_root : Status::no_dependence;
    estimate.status = bounded ? Status::no_root_in_bounds : open;
  } else if (!thirds.differ() && !analysis.curve && !clear(-1) && !clear(+1)) {
    estimate.status = Status::no_dependence;
  }
  // Unless g is exact, leave time for a rare outcome to show itself.
  const bool patient = analysis.exact || (analysis.setting.total >= 2000 && agreement > 8);
  estimate.final = exhausted && patient && agreement > 3 && !analysis.crossing.found();
}

/// The slope between the nearest sites that rounding does not blur.
[[nodiscard]] inline double chord(const Crossing& crossing, const Domain& domain) {
  const std::size_t ranks = std::max(crossing.count(-1), crossing.count(+1));
  for (std::size_t rank = 0;; ++rank) {
    const Cell& left = crossing.site(-1, std::min(rank, crossing.count(-1) - 1));
    const Cell& right = crossing.site(+1, std::min(rank, crossing.count(+1) - 1));
    const double width = right.x - left.x;
    if (rank + 1 == ranks || domain.integer() || width > 1e-9 * std::abs(right.x)) {
      return (right.mean - left.mean) / width;
    }
  }
}

/// Whether g is far larger beside the crossing than at the ends of the search.
[[nodiscard]] inline bool is_pole(const Analysis& analysis) {
  const double beside =
      std::min(analysis.crossing.site(-1).rms(), analysis.crossing.site(+1).rms());
  const double ends = std::max(analysis.sites.front().rms(), analysis.sites.back().rms());
  return ends > 0 && beside > 1e6 * ends;
}

inline void set_root(Estimate& estimate, double root, Bounds<> interval, double standard_error) {
  estimate.status = Status::converged;
  estimate.root[0] = root;
  estimate.low[0] = std::min(interval.low, root);
  estimate.high[0] = std::max(interval.high, root);
  estimate.standard_error[0] = standard_error;
  estimate.covariance[0] = standard_error * standard_error;
}

/// Without noise the root lies between the two sites at the crossing.
inline void conclude_exactly(const Analysis& analysis, const Domain& domain, Estimate& estimate) {
  const Crossing& crossing = analysis.crossing;
  const double root = crossing.secant();
  const bool hit = crossing.site(-1).mean == 0 || crossing.site(+1).mean == 0;
  estimate.final = analysis.adjacent || hit;
  Bounds<> interval{crossing.site(-1).x, crossing.site(+1).x};
  if (hit || (analysis.adjacent && domain.integer())) interval = {root, root};
  set_root(estimate, root, interval, 0);
  estimate.slope[0] = chord(crossing, domain);
}

/// Integer bounds are inclusive, so an exact zero on one is a root with no change of sign.
inline void accept_zero_at_bound(const Cells& sites, const Domain& domain, Estimate& estimate) {
  for (const int side : {-1, +1}) {
    const Cell &end = from_end(sites, side), &next = from_end(sites, side, 1);
    if (end.mean != 0 || next.mean == 0 || !domain.at_end(side, end.x)) continue;
    set_root(estimate, end.x, {end.x, end.x}, 0);
    estimate.slope[0] = next.mean / (next.x - end.x);
    estimate.final = true;
  }
}

/// A short run cannot show that its noise has a long memory, nor meet a rare outcome. So it stops
/// only with a margin, which is gone by the time it is worth this many independent observations.
[[nodiscard]] inline double caution(double independent) {
  return std::max(1.0, std::pow(700 / independent, 2));
}

/// The interval that monotonicity alone gives. A side is infinite if its sign is not clear.
[[nodiscard]] inline Bounds<> bracket(const Analysis& analysis, double z) {
  const auto end = [&](int side) {
    // The test is repeated at every site, and where noise made the crossing it favours the test.
    const double level = analysis.level(z + (analysis.blurred ? 1.1 : 0.5));
    const auto rank = analysis.crossing.limit(side, level);
    return rank ? analysis.crossing.site(side, *rank).x : side * unbounded;
  };
  return {end(-1), end(+1)};
}

inline void conclude_by_signs(const Analysis& analysis, const Domain& domain, double z,
                              Estimate& estimate) {
  // Without a curve the noise's memory is not measured, only known to be there.
  const bool drifting = analysis.blurred && analysis.setting.correlated;
  const Bounds<> interval = bracket(analysis, drifting ? 3 * z : z);
  const double width = interval.high - interval.low;
  if (std::isinf(width)) return;
  double root = analysis.crossing.secant();
  if (analysis.blurred) {
    // The gap at a blurred crossing is mostly chance. The middle of the doubt is steadier.
    const Chart chart = chart_at(domain, analysis.crossing);
    const double shift =
        reach(analysis.crossing, chart, +1, 1.5) - reach(analysis.crossing, chart, -1, 1.5);
    if (std::isfinite(shift)) root = chart.point(shift / 2);
  }

  set_root(estimate, root, interval, width / (2 * z));
  if (!analysis.blurred) estimate.slope[0] = chord(analysis.crossing, domain);
  estimate.final = analysis.varied && analysis.adjacent && !domain.integer() &&
                   width <= std::max(1e-13 * std::abs(root), 1e-28 * domain.first_step());
  estimate.provisional = analysis.blurred || analysis.setting.total < 32;
  estimate.caution = caution(analysis.setting.total);
}

inline void conclude_by_curve(const Analysis& analysis, const LocalCurve& curve,
                              const Domain& domain, double z, Estimate& estimate) {
  Bounds<> interval = curve.interval(z);
  double standard_error = curve.standard_error();
  // A sharp bend that nothing accounts for suggests a kink or a flat root, where the slope between
  // the wings says little about the slope at the root.
  if (curve.unexpected_bend > 1.5 && !domain.integer()) {
    const Bounds<> wide = bracket(analysis, z);
    interval.low = std::min(interval.low, std::max(wide.low, analysis.sites.front().x));
    interval.high = std::max(interval.high, std::min(wide.high, analysis.sites.back().x));
    standard_error = (interval.high - interval.low) / (2 * z);
  }
  set_root(estimate, curve.root(), {domain.clamp(interval.low), domain.clamp(interval.high)},
           standard_error);
  estimate.slope[0] = curve.slope_in_x();
  estimate.provisional = curve.count < 50;
  estimate.caution = caution(curve.count / curve.inflation);
}

[[nodiscard]] inline Estimate conclude(const Analysis& analysis, const Domain& domain,
                                       double confidence) {
  const Crossing& crossing = analysis.crossing;
  Estimate estimate(1);
  estimate.varied = analysis.varied;
  if (!crossing.found()) {
    const Cell &low = analysis.sites.front(), &high = analysis.sites.back();
    estimate.last[0] = std::abs(low.mean) < std::abs(high.mean) ? low.x : high.x;
    estimate.noiseless = analysis.exact;
    explain_no_root(analysis, domain, estimate);
    if (analysis.exact && domain.integer()) accept_zero_at_bound(analysis.sites, domain, estimate);
    return estimate;
  }
  estimate.last[0] = analysis.curve ? analysis.curve->root() : crossing.secant();

  // A step between two values looks like a binary target until both have been repeated often.
  // Neighbouring integers may differ by any amount, so they take more repeats to be sure of.
  const double repeats = std::min(crossing.site(-1).count, crossing.site(+1).count);
  const bool step =
      analysis.steady && analysis.adjacent && repeats >= (domain.integer() ? 100 : 24);
  estimate.noiseless = analysis.exact || step;
  const double z = normal_critical(confidence);
  if (analysis.adjacent && !analysis.curve && is_pole(analysis)) {
    estimate.status = Status::pole;
    estimate.final = true;
  } else if (analysis.adjacent && (crossing.site(-1).infinite() || crossing.site(+1).infinite())) {
    estimate.status = Status::non_finite;
    estimate.final = true;
  } else if (analysis.blurred && crossing.noise() > huge_observation * 1e-20) {
    estimate.status = Status::non_finite;
  } else if (estimate.noiseless) {
    conclude_exactly(analysis, domain, estimate);
  } else if (!analysis.sure()) {
    explain_no_root(analysis, domain, estimate);
  } else if (analysis.curve) {
    conclude_by_curve(analysis, *analysis.curve, domain, z, estimate);
  } else {
    conclude_by_signs(analysis, domain, z, estimate);
  }
  return estimate;
}

}  // namespace rmcore::detail
