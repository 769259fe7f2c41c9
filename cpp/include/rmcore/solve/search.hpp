// The stages that come before a curve can be fitted: outward to a change of sign, then inward.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/crossing.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/round.hpp"

namespace rmcore::detail {

/// A chart about the middle of the gap at the crossing.
[[nodiscard]] inline Chart chart_at(const Domain& domain, const Crossing& crossing) {
  const double left = crossing.site(-1).x, right = crossing.site(+1).x;
  const Chart edge = domain.chart(left);
  return domain.chart(std::clamp(edge.point(edge.offset(right) / 2), left, right));
}

/// How far out the sign of one side is clear at level z. Infinite if it never is.
[[nodiscard]] inline double reach(const Crossing& crossing, const Chart& chart, int side,
                                  double z) {
  const auto rank = crossing.limit(side, z);
  return rank ? side * chart.offset(crossing.site(side, *rank).x) : infinity<>;
}

/// Cuts a gap in four. Roots are often near zero on the scale of a poor start, so zero is tried;
/// and while the root keeps to one end, the cut beside that end closes in ever faster.
[[nodiscard]] inline Round quarter(const Cell& left, const Cell& right) {
  const auto cut = [](const Cell& from, const Cell& to) {
    const double lag = std::max(to.stage - from.stage, 1.0);
    const double x = from.x + (to.x - from.x) * std::exp2(-2 * lag);
    return x == from.x ? std::nextafter(from.x, to.x) : x;
  };
  const double centre = left.x < 0 && right.x > 0 ? 0 : left.x / 2 + right.x / 2;
  return {cut(left, right), centre, cut(right, left)};
}

/// While signs are clear, quarters the gap at the crossing. If the next sites out show that g is
/// nearly straight, cuts closely around the secant's zero instead.
[[nodiscard]] inline Round subdivide(const Crossing& crossing, const Domain& domain) {
  const Cell &left = crossing.site(-1), &right = crossing.site(+1);
  const double width = right.x - left.x;
  const double slope = (right.mean - left.mean) / width;
  const double zero = crossing.secant();
  double doubt = crossing.count(-1) + crossing.count(+1) > 2 ? 0 : width;
  for (const int side : {-1, +1}) {
    if (crossing.count(side) < 2) continue;
    const Cell &inner = crossing.site(side), &outer = crossing.site(side, 1);
    const double ratio = (outer.mean - inner.mean) / (outer.x - inner.x) / slope;
    const double span = std::abs(outer.x - crossing.site(-side).x);
    const double error = std::abs(ratio - 1) * (zero - left.x) * ((right.x - zero) / span);
    doubt = std::max(doubt, ratio > 0.5 && ratio < 2 ? 2 * error : width);
  }
  const double noise = std::sqrt((left.scatter + right.scatter) / (left.count + right.count));
  const double grain = domain.integer() ? 1 : epsilon<> * std::abs(zero);
  const double closest = 1e-4 * width;  // lest a lucky straight stretch be trusted too far
  const double spread = std::max({doubt + 3 * noise / std::abs(slope), closest, grain});
  if (!(spread < width / 4)) return quarter(left, right);
  // A zero right beside a site adds little, so the rest of the gap is halved as well.
  const auto wing = [&](const Cell& near_end, const Cell& far_end, double x) {
    return std::abs(near_end.x - zero) > spread ? x : zero / 2 + far_end.x / 2;
  };
  return {wing(left, right, zero - spread), zero, wing(right, left, zero + spread)};
}

/// The sign that an overflow of g at x would have, or 0 if the sites do not say. Beyond them all,
/// it is that of an end which leads away from the target; past any other end lay the root.
[[nodiscard]] inline double overflow_sign(const Cells& sites, double x) {
  if (sites.empty()) return 0;
  const auto sign = [](const Cell& site) { return site.mean < 0 ? -1.0 : 1.0; };
  const auto next = std::ranges::lower_bound(sites, x, {}, &Cell::x);
  if (next != sites.end() && next->infinite()) return sign(*next);
  if (next != sites.begin() && (next - 1)->infinite()) return sign(*(next - 1));
  if (sites.front().x <= x && x <= sites.back().x) return 0;
  const int side = x < sites.front().x ? -1 : +1;
  const Cell &end = from_end(sites, side), &other = from_end(sites, -side);
  return sign(end) != sign(other) || farther(end, other) ? sign(end) : -sign(end);
}

/// Chooses points along the domain's ladder. It keeps references to its arguments.
class Search {
 public:
  /// `calm` is the variance of the noise around the start.
  Search(const Domain& domain, const Cells& sites, double calm, std::uint64_t stage)
      : domain_(&domain), sites_(&sites), calm_(calm), stage_(stage) {}

  /// While the sums all have one sign, climbs both ways. An end that leads away from the target is
  /// only sampled again, in case it looked so by chance. So is the most hopeful site that gave a
  /// stray sign, and then the climb goes at half speed: heavy tails can hide a root just passed.
  [[nodiscard]] Round explore(double sign) const {
    const auto next = [&](int side) {
      return farther(end(side), end(-side)) ? end(side).x : next_rung(side);
    };
    Round round{next(-1), 0, next(+1), 0};
    round.centre = std::abs(end(-1).mean) < std::abs(end(+1).mean) ? round.left : round.right;
    double best = 0;
    for (const Cell& site : *sites_) {
      const double hope = 1 / std::sqrt(site.count) - sign * site.mean / site.rms();
      if (site.with_sign(-sign) == 0 || !(hope > best)) continue;
      best = hope;
      round.centre = site.x;
      round.centres = 1;
    }
    if (best > 0 && stage_ % 2 > 0) return {end(-1).x, round.centre, end(+1).x};
    return round;
  }

  /// Once noise blurs the crossing, samples just inside the points where each sign is clear at
  /// level z. It never bisects the gap itself, which would sort pure noise into a false slope.
  [[nodiscard]] Round straddle(const Crossing& crossing, double z) const {
    if (at_cliff(crossing)) return quarter(crossing.site(-1), crossing.site(+1));
    const Chart chart = chart_at(*domain_, crossing);
    const double to_left = reach(crossing, chart, -1, z), to_right = reach(crossing, chart, +1, z);
    const double nearest = std::min(to_left, to_right);
    const bool lost = !crossing.limit(-1, z + 1) && !crossing.limit(+1, z + 1);
    constexpr double just_inside = 0.8;

    // With no clear sign to go by, the ladder is climbed in some stages and sampled in the rest.
    const auto next = [&](int side, double clear) {
      const bool loud = end(side).louder_than(crossing.noise());
      if (std::isinf(nearest) || (lost && stage_ % 2 == 0) ||
          (std::isinf(clear) && stage_ % 4 == 0)) {
        const bool promising = side * crossing.direction() * end(side).mean > end(side).rms() / 2;
        return promising || loud ? end(side).x : next_rung(side);
      }
      const double stop = std::isinf(clear) && !loud ? next_rung(side) : end(side).x;
      // A flat side takes its scale from the other, in turn once, twice and three times as far.
      const double mirrored = nearest * static_cast<double>(1 + stage_ % 3);
      const double own = std::isinf(clear) ? clear : just_inside * inner(crossing, chart, side, z);
      const double x = chart.wing(side * std::min(own, mirrored));
      return side * (x - stop) > 0 ? stop : x;
    };
    const double left = next(-1, to_left), right = next(+1, to_right);

    // The third point tries the inside of each wing, most often on a side that is not yet clear.
    const bool lopsided = std::isinf(to_left) != std::isinf(to_right) && stage_ % 4 > 0;
    const bool rightward = lopsided ? std::isinf(to_right) : stage_ % 4 < 2;
    const double wing = rightward ? right : left, inside = 0.1 + 0.8 * golden_share(stage_);
    const double straight = chart.centre() + inside * (wing - chart.centre());
    return {left, stage_ % 2 == 0 ? straight : chart.point(inside * inside * chart.offset(wing)),
            right};
  }

 private:
  [[nodiscard]] const Cell& end(int side) const { return from_end(*sites_, side); }

  // Whether one site at the crossing is so far from the target that noise plays no part there.
  [[nodiscard]] bool at_cliff(const Crossing& crossing) const {
    const Cell &left = crossing.site(-1), &right = crossing.site(+1);
    const auto towers = [](const Cell& site, const Cell& other) {
      return site.count > 1 && !site.mixed() && site.rms() > cliff * other.rms();
    };
    return (towers(left, right) || towers(right, left)) && !domain_->adjacent(left.x, right.x);
  }

  // Whether signs are mixed near this end, by noise that was not there at the start.
  [[nodiscard]] bool stirred(int side) const {
    for (std::size_t rank = 0; rank < std::min<std::size_t>(3, sites_->size()); ++rank) {
      const Cell& site = from_end(*sites_, side, rank);
      if (site.mixed() && site.scatter > loud_variance * calm_ * (site.count - 1)) return true;
    }
    return false;
  }

  // Rungs spread ever faster, so that a start many orders of magnitude off costs few stages. They
  // slow down once g stirs or is seen to gain on the target: past the root, a simulator's cost and
  // its noise may both grow exponentially.
  [[nodiscard]] double next_rung(int side) const {
    const Cell& last = end(side);
    const bool wary = stirred(side);
    if (wary && stage_ % 2 > 0) return last.x;
    const double steps = domain_->steps_to(side, last.x);
    constexpr double slowest = 1.5;
    double growth = wary ? slowest : std::max(2.0, std::pow(std::max(steps, 1.0), 1.0 / 6));
    if (sites_->size() > 2) {
      const Cell& before = from_end(*sites_, side, 1);
      const double gain = 1 - last.mean / before.mean;
      const double earlier_gain = from_end(*sites_, side, 2).mean / before.mean - 1;
      const double noise = std::sqrt(before.scatter / before.count) / std::abs(before.mean);
      if (gain > std::max(2 * noise, earlier_gain)) {
        growth = std::clamp(std::pow(gain, -0.25), slowest, growth);
      }
    }
    const double rung = domain_->rung(side, std::max(steps * growth, 1.0));
    if (side * (rung - last.x) > 0) return rung;
    return domain_->integer() ? domain_->admit(last.x + side) : last.x;
  }

  // The reach, except that a ladder spanning decades is mostly descended by rank.
  [[nodiscard]] double inner(const Crossing& crossing, const Chart& chart, int side,
                             double z) const {
    const std::size_t rank = crossing.limit(side, z).value_or(0);
    const double clear = side * chart.offset(crossing.site(side, rank).x);
    const double lower = side * chart.offset(crossing.site(side, rank * 2 / 3).x);
    return lower < clear / 8 && stage_ % 3 > 0 ? lower : clear;
  }

  const Domain* domain_;
  const Cells* sites_;
  double calm_;
  std::uint64_t stage_;
};

}  // namespace rmcore::detail
