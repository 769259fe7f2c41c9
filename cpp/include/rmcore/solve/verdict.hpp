// Turns an analysis into a root with its interval, or into the reason why there is none.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/solve/analysis.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/kink.hpp"
#include "rmcore/solve/no_root.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/quantiles.hpp"
#include "rmcore/status.hpp"

namespace rmcore::detail {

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

inline void set_error(Estimate& estimate, double standard_error) {
  estimate.standard_error[0] = standard_error;
  estimate.covariance[0] = standard_error * standard_error;
}

inline void set_root(Estimate& estimate, double root, Bounds<> interval, double standard_error) {
  estimate.status = Status::converged;
  estimate.root[0] = root;
  estimate.low[0] = std::min(interval.low, root);
  estimate.high[0] = std::max(interval.high, root);
  set_error(estimate, standard_error);
}

/// A g that looks exact may be hiding a rare shock, such as a claim against a premium. This many
/// evaluations show one that comes once in a hundred, nine times in ten.
inline constexpr double quiet_evaluations = 240;

/// Without noise the root lies between the two sites at the crossing.
inline void conclude_exactly(const Analysis& analysis, const Domain& domain, Estimate& estimate) {
  const Crossing& crossing = analysis.crossing;
  const double root = crossing.secant();
  const bool hit = crossing.site(-1).mean == 0 || crossing.site(+1).mean == 0;
  estimate.provisional = analysis.setting.total < quiet_evaluations;
  estimate.final = (analysis.adjacent || hit) && !estimate.provisional;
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

/// Fewer observations than this end no run, however narrow their interval.
inline constexpr double fewest_to_stop = 50;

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
    return rank ? analysis.crossing.site(side, *rank).x : side * infinity<>;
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
    const auto doubt = [&](int side) { return reach(analysis.crossing, chart, side, 1.5); };
    if (const double shift = doubt(+1) - doubt(-1); std::isfinite(shift)) {
      root = chart.point(shift / 2);
    }
  }

  set_root(estimate, root, interval, width / (2 * z));
  if (!analysis.blurred) estimate.slope[0] = chord(analysis.crossing, domain);
  // A jump under noise is pinned down to rounding error, and no further.
  estimate.final = analysis.varied && analysis.adjacent && !domain.integer() &&
                   width <= std::max(1e-13 * std::abs(root), 1e-28 * domain.first_step());
  estimate.provisional = analysis.blurred || analysis.setting.total < fewest_to_stop;
  estimate.caution = caution(analysis.setting.total);
}

inline void report_curve(const LocalCurve& curve, Bounds<> interval, const Domain& domain,
                         Estimate& estimate) {
  set_root(estimate, curve.root(), {domain.clamp(interval.low), domain.clamp(interval.high)},
           curve.standard_error());
  estimate.slope[0] = curve.slope_in_x();
  estimate.provisional = curve.count < fewest_to_stop;
  const double worth = curve.count * curve.balance / std::max(curve.errors.inflation, 1.0);
  estimate.caution = caution(worth);
}

inline void conclude_by_curve(const Analysis& analysis, const LocalCurve& curve,
                              const Domain& domain, double z, Estimate& estimate) {
  const Bounds<> smooth = curve.interval(z);
  Bounds<> interval = smooth;
  const auto include = [&](double x) {
    interval = {std::min(interval.low, x), std::max(interval.high, x)};
  };
  if (has_shape(domain, curve.radius)) {
    Regression regression(analysis.cells, analysis.setting);
    include(kink_reach(regression, domain, curve, z));
  }
  // A sharp bend that nothing accounts for suggests a flat root, where the slope between the wings
  // says little about the slope at the root.
  constexpr double sharp_bend = 1.6;
  if (curve.unexpected_bend > sharp_bend && !domain.integer()) {
    const Bounds<> wide = bracket(analysis, z);
    include(std::max(wide.low, analysis.sites.front().x));
    include(std::min(wide.high, analysis.sites.back().x));
  }
  report_curve(curve, interval, domain, estimate);
  if (interval.low < smooth.low || interval.high > smooth.high) {
    set_error(estimate, (interval.high - interval.low) / (2 * z));
  }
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
  } else if (analysis.blurred && crossing.noise() > least_infinite) {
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
