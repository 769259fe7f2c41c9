// Where to look next for the root of one unknown.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "rmcore/solve/scalar/analysis.hpp"
#include "rmcore/solve/scalar/inference.hpp"
#include "rmcore/solve/stage.hpp"

namespace rmcore::detail::scalar {

class Design {
 public:
  Design(const Analysis& analysis, const Study& study)
      : seen_(analysis),
        domain_(analysis.domain),
        signs_(analysis.signs),
        batch_(study.batch),
        holding_(analysis.dependence.holding),
        scarce_(analysis.runs < 100 && study.budget < 500) {
    // Equal values may hide rare ones. A large budget lets the evidence keep up with the steps.
    const bool tied = std::ranges::count(signs_.levels, signs_.end(-1).mean, &Sample::mean) > 2 ||
                      std::ranges::count(signs_.levels, signs_.end(+1).mean, &Sample::mean) > 2;
    wary_ = study.budget > 300 && study.batch > 1 && (tied || signs_.crossed());
    const bool unrepeated =
        !holding_ && !study.random && study.data.repeats() == Observations::Repeats::none;
    if (unrepeated && (signs_.noise.sd > 0 || seen_.closed()) && !study.data.has_errors() &&
        !seen_.binary) {
      // Only a repeat tells noise from a g that is exact but not monotone.
      add(seen_.samples.back().x, 1);
      repeats_first_ = true;
    }
    if (seen_.binary) {
      sample_posterior(*seen_.binary);
    } else if (seen_.bracketed()) {
      narrow_bracket();
    } else if (seen_.curve && seen_.at_target()) {
      refine(*seen_.curve);
    } else {
      search();
    }
  }

  /// Each stage adds a share of the runs so far.
  [[nodiscard]] double growth() const { return growth_; }

  /// A search takes its points in order. Otherwise they come in the sequence of the golden ratio,
  /// any stretch of which gives each point its share. `turn` counts the legs of earlier stages.
  [[nodiscard]] Stage stage(double size, double repeats, double turn) const {
    Stage stage;
    stage.size = static_cast<std::uint64_t>(size);
    const auto add_leg = [&](double x) { stage.add_leg(Values(&x, 1), repeats); };
    if (in_order_) {
      for (const Point& point : points_) add_leg(point.x);
      return stage;
    }
    if (repeats_first_) add_leg(points_[0].x);
    double total = 0;
    for (const Point& point : std::span(points_).subspan(repeats_first_ ? 1 : 0))
      total += point.share;
    constexpr int legs = 55;
    double place = std::fmod(turn * std::numbers::phi, 1.0);
    for (int leg = 0; leg < legs; ++leg) {
      auto point = points_.begin() + (repeats_first_ ? 1 : 0);
      for (double left = place * total; point + 1 != points_.end() && (left -= point->share) > 0;)
        ++point;
      add_leg(point->x);
      place += std::numbers::phi - (place < 2 - std::numbers::phi ? 1 : 2);
    }
    return stage;
  }

  /// The point at which the mean should be the target, or NaN in a search.
  [[nodiscard]] double centre() const {
    const bool coarse = domain_.integer() && seen_.curve &&
                        seen_.curve->level_error < std::abs(seen_.curve->estimate.slope);
    return in_order_ || repeats_first_ || coarse || !(seen_.curve || seen_.binary) ? not_a_number<>
                                                                                   : points_[0].x;
  }

  [[nodiscard]] bool in_order() const { return in_order_; }

 private:
  struct Point {
    double x, share;
  };

  // No point lies beyond the ladder's next rungs, whatever a poor fit suggests.
  void add(double x, double share) {
    if (holding_ && seen_.at_target()) {
      const Transform around =
          domain_.transform(seen_.curve ? seen_.curve->estimate.root : crossing_quantile(0.5));
      const double most = (seen_.dependence.memory > 4.0 ? 0.24 : 0.6) * around.unit();
      if (!around.linear()) x = std::clamp(x, around.point(-most), around.point(most));
    }
    points_.push_back({domain_.admit(x), share});
  }

  // A whole number's share goes to its neighbours, each by its nearness.
  void add_centre(double x, double share) {
    if (!domain_.integer()) return add(x, share);
    const double above = std::clamp(x - std::floor(x), 0.1, 0.9);
    add(std::floor(x), share * (1 - above));
    add(std::floor(x) + 1, share * above);
  }

  // The next rung of the ladder beyond `from`. Steps grow fourfold, and faster once they are long.
  [[nodiscard]] double outward(int side, double from, double pace = 1) const {
    if (holding_ || seen_.dependence.may_lag)
      pace *= holding_ ? 0.5 : 0.25;  // a state remembers an overshoot
    if (wary_) pace *= 0.5;
    const double steps = domain_.steps_to(side, from);
    const double growth = std::pow(std::max(4.0, std::pow(steps, 0.25)), pace);
    double x = domain_.rung(side, std::max(steps * growth, 1.0));
    if (domain_.integer()) {
      x = side * std::max(side * x, side * from + 1);
      // A count is often a size, which costs memory. It grows only while the mean gains from it.
      const bool gaining = !signs_.seen(side) && signs_.trend() > Analysis::likely &&
                           signs_.end_block(side).first == signs_.end_block(side).last;
      const double most = 1e4 * std::max(std::abs(domain_.start()), 1.0);
      if (!gaining) x = side * std::min(side * x, std::max(most, side * from));
    }
    return side * std::max(side * x, side * from);
  }

  // The same, but not past the middle of a plateau that has its sign: nothing there says more.
  [[nodiscard]] double useful(int side, double x) const {
    const Block& last = signs_.end_block(side);
    // Nor into noise that has outgrown the mean.
    const double variance = signs_.variance(last, signs_.noise.sd);
    if (signs_.crossed() && variance > square(4 * signs_.noise.sd) &&
        variance > square(last.mean) / 4) {
      return side * std::min(side * x, side * most_telling(side));
    }
    const bool plateau = signs_.crossed() && last.scatter == 0 && last.last > last.first + 1;
    const double most = plateau ? signs_.levels[(last.first + last.last + (side < 0 ? 0 : 1)) / 2].x
                                : outward(side, signs_.end(side).x);
    return side * std::min(side * x, side * most);
  }

  // The next point on a side whose sign is still to be found.
  [[nodiscard]] double explore(int side) const {
    const Sample& end = signs_.end(side);
    const Block& last = signs_.end_block(side);
    const double variance = signs_.variance(last, signs_.noise.sd);
    const double gain = side * last.mean;
    const double rung = outward(side, end.x);
    if (const auto other = seen_.likely_sign(-side);
        other && seen_.at_target() && signs_.trend() > Analysis::likely) {
      // The other side tells how far a sign takes to show.
      const Transform around = domain_.transform(signs_.crossing());
      const double needed = 3.0 * signs_.noise.sd * std::abs(around.offset(other->x) / other->mean);
      const double x = around.point(side * std::max(needed, 2.5 * std::abs(around.offset(end.x))));
      if (side * x > side * end.x + (domain_.integer() ? 0.5 : 0))
        return side * std::min(side * x, side * rung);
    }
    if (signs_.seen(side) || signs_.blocks.size() < 2 || faint_trend()) return rung;
    // While the mean nears the target, aim a little past the secant's zero.
    const Block& before = *(&last - side);
    const double rise = side * (last.mean - before.mean);
    if (!(square(rise) > square(Analysis::likely) * variance * (1 / last.count + 1 / before.count)))
      return rung;
    const Transform around = domain_.transform(end.x);
    const double run = -around.offset(signs_.levels[side < 0 ? before.first : before.last].x);
    const double aim = around.point(run * std::max(1.2 * -gain / rise, 0.3));
    const double farthest = outward(side, end.x, 1.5);
    return side * std::clamp(side * aim,
                             std::min(side * end.x + (domain_.integer() ? 1 : 0), side * farthest),
                             side * farthest);
  }

  // Probabilistic bisection: the crossing lies in each gap with a chance that is its width on the
  // ladder times the isotonic likelihood.
  [[nodiscard]] double crossing_quantile(double chance) const {
    const auto height = [&](double x) { return std::atan(domain_.height(x) / 4.0); };
    std::vector<std::pair<double, double>> edges;  // and the likelihood of the gap to the right
    for (const int side : {-1, +1}) {
      double before = 1;
      signs_.accumulate(side, signs_.noise.sd, Signs::Stance::hopeful,
                        [&](Signs::Place place, double ratio) {
                          const double after = std::exp(-ratio / 2);
                          edges.emplace_back(place.x, side < 0 ? before : after);
                          before = after;
                          return after < 1e-12;
                        });
      if (side < 0) std::ranges::reverse(edges);
    }
    Vector masses{0};
    for (std::size_t i = 0; i + 1 < edges.size(); ++i) {
      masses.push_back(masses.back() +
                       edges[i].second * (height(edges[i + 1].first) - height(edges[i].first)));
    }
    if (!(masses.back() > 0)) return signs_.crossing();
    const auto i = static_cast<std::size_t>(
        std::ranges::lower_bound(masses, chance * masses.back()) - masses.begin());
    return domain_.between(edges[i - 1].first, edges[i].first,
                           (chance * masses.back() - masses[i - 1]) / (masses[i] - masses[i - 1]));
  }

  // Where one run says most of this side's sign.
  [[nodiscard]] double most_telling(int side) const {
    std::pair<double, double> best{-1, 0};
    for (std::ptrdiff_t out = 0; const Block* next = signs_.block(side, out); ++out) {
      const double score = square(next->mean) / signs_.variance(*next, signs_.noise.sd) *
                           next->count / (next->freedom + 2);
      best = std::max(best, {score, signs_.levels[(next->first + next->last) / 2].x});
    }
    return best.second;
  }

  // Without a curve: out on a side whose sign is not yet likely, and in on one where it is.
  void search() {
    const bool directed = signs_.trend() > Analysis::likely && !faint_trend();
    const auto open = [&](int side) {
      return !(directed || signs_.crossed()) || !seen_.likely_sign(side);
    };
    if (!seen_.at_target()) {
      // The less explored side goes first.
      const int first =
          domain_.steps_to(-1, signs_.end(-1).x) * 1.01 < domain_.steps_to(+1, signs_.end(+1).x)
              ? -1
              : +1;
      std::array next{explore(first), explore(-first)};
      for (int round = 0; round < 4; ++round) {
        for (const int side : {first, -first}) {
          double& x = next[side == first ? 0 : 1];
          if (open(side) || (!holding_ && seen_.runs > 20 && std::fmod(seen_.runs, 4) == round))
            add(x, 1);
          if (open(side) && directed)
            add(domain_.between(signs_.end(side).x, x, 0.5 + 0.1 * round), 1);
          // Near a bound the ladder has little left to show, so a rare value is sought on the way.
          const double room = std::abs(domain_.bound(side) - domain_.start());
          if (wary_ && std::abs(x - domain_.start()) > 0.6 * room && !directed)
            add(domain_.start() + side * room * (0.1 + 0.2 * round), 1);
          x = outward(side, x, 0.4);
        }
      }
      in_order_ = true;
      growth_ = 0.06;
      return;
    }
    const double centre = crossing_quantile(0.5), inside = open(-1) && open(+1) ? 0.3 : 1;
    add_centre(centre, inside);
    for (const int side : {-1, +1}) {
      add(crossing_quantile(0.5 + side * 0.38), inside / 2);
      const auto known = seen_.likely_sign(side);
      const double out = open(side) || !known ? useful(side, explore(side))
                                              : domain_.between(centre, known->x, 0.8);
      // Overshoot can be costly, so a side that nearly has its sign is pressed less.
      const bool promising =
          signs_.sure(side, signs_.noise.sd, 1.7, Signs::Stance::hopeful).has_value();
      if (open(side) && signs_.seen(side)) add(most_telling(side), promising ? 1 : 0.5);
      add(out, !open(side) ? 0.6 : promising ? 0.4 : 1.5);
    }
    growth_ = 0.1;
  }

  // A difference that is slight beside the distance to the target may be noise not yet seen.
  [[nodiscard]] bool faint_trend() const {
    const double low = signs_.blocks.front().mean, high = signs_.blocks.back().mean;
    return !signs_.crossed() && high - low < 0.03 * std::min(std::abs(low), std::abs(high));
  }

  // Inverse quadratic interpolation where three points lie on a monotone curve of that kind; the
  // secant from an end that is closing in fast; or nothing. Returns a share of the bracket.
  [[nodiscard]] std::optional<double> interpolate(const Transform& around) const {
    const auto size = [&](int side) { return std::abs(signs_.level(side)->mean); };
    const int best = size(-1) < size(+1) ? -1 : +1;
    const auto from_left = [](int side, double t) { return side < 0 ? t : 1 - t; };
    for (const int side : {best, -best}) {
      const Sample &a = *signs_.level(side), &b = *signs_.level(-side), *c = signs_.level(side, 1);
      if (c == nullptr) continue;
      const double back =
          (around.offset(c->x) - around.offset(a.x)) / (around.offset(b.x) - around.offset(a.x));
      const double xi = 1 / (1 - back), phi = (a.mean - b.mean) / (c->mean - b.mean);
      if (phi * phi < xi && square(1 - phi) < 1 - xi) {
        return from_left(side,
                         a.mean / (b.mean - a.mean) * c->mean / (b.mean - c->mean) +
                             back * a.mean / (c->mean - a.mean) * b.mean / (c->mean - b.mean));
      }
      const double secant = back * a.mean / (a.mean - c->mean);
      if (side == best && 2 * size(side) < std::abs(c->mean) && secant >= 0 && secant < 0.5)
        return from_left(side, secant);
      return std::nullopt;
    }
    return std::clamp(size(-1) / (size(-1) + size(+1)), 0.05, 0.95);
  }

  void narrow_bracket() {
    const double left = signs_.level(-1)->x, right = signs_.level(+1)->x;
    in_order_ = true;
    if (seen_.closed()) {
      add(left, 1);
      add(right, 1);
      growth_ = 0.25;
      in_order_ = !holding_;
      return;
    }
    growth_ = 0.03;
    const auto add_inside = [&](double share) {
      const double gap = domain_.integer() ? 1 : 0;
      const double x = domain_.between(left, right, share);
      add(std::clamp(
              x, std::nextafter(left + gap, right),
              std::max(std::nextafter(right - gap, left), std::nextafter(left + gap, right))),
          1);
    };
    const auto aim = interpolate(domain_.transform(signs_.crossing()));
    // An end may owe its sign to a rare value, which bisection alone would never question. It is
    // tried again if the other end gains nothing: at once where values tie, as discrete noise does.
    for (const int side : {-1, +1}) {
      const Sample *stale = signs_.level(side), *third = signs_.level(-side, 2);
      if (third == nullptr || stale->stage >= third->stage || stale->freedom >= seen_.runs / 32)
        continue;
      const double kept = signs_.level(-side)->mean / third->mean;
      if (kept == 1 || (kept > 0.7 && (seen_.runs > 20 || holding_))) {
        add(stale->x, 1);
      }
    }
    add_inside(aim.value_or(0.5));
    const int parts = static_cast<int>(std::clamp(batch_, 4.0, 32.0));
    for (int k = 1; k < parts; ++k) {
      // Around an aim they spread geometrically, since its error is not known.
      const int pair = (k + 1) / 2;
      const double towards = aim ? std::pow(3, -pair) : 1 - 2 * pair / (parts + 2.0);
      add_inside(std::lerp(aim.value_or(0.5), k % 2, towards));
    }
  }

  // Most runs go to the root, whose level then owes nothing to the curve's shape. The outer axial
  // points measure the slope. The inner ones show a step or a flat stretch.
  void refine(const Curve& curve) {
    const double root = curve.estimate.root;
    const double error = curve.level_error / std::abs(curve.estimate.slope);
    const double runs = seen_.runs;
    const double share =
        std::max((holding_ ? 0.6 : 0.42) * std::pow(std::max(runs / 20, 1.0), -0.2), 0.04);
    const double wanted = 4.0 * std::pow(runs, 0.18) * error / std::sqrt(seen_.inflation.factor);
    const double reach = std::min(wanted, 0.7 * curve.estimate.reach);
    const double inner = std::min(5.5 * error, reach / 2.5);
    const double inner_share = inner > 3 * error ? 0.25 : 0;
    // A faint slope needs more of the runs.
    const double outer_share =
        std::min(share * std::max(square(5.0 / curve.slope_score), 1.0), 0.7);
    add_centre(root, 1 - outer_share - inner_share * (1 - outer_share));
    const Transform around = curve.transform.linear() ? Transform(root) : domain_.transform(root);
    const auto add_axial = [&](int side, double offset, double part) {
      // Where the noise grows, a run says less the farther out it is.
      offset = std::min(offset, (side * curve.growth > 0 ? 1.2 : 2.5) / std::abs(curve.growth));
      const double room = std::abs(domain_.bound(side) - root);
      double x = around.point(side * (around.linear() ? std::min(offset, 0.98 * room) : offset));
      if (domain_.integer())
        x = side < 0 ? std::min(x, std::floor(root)) : std::max(x, std::floor(root) + 1);
      if (part > 0) add(useful(side, x), part);
    };
    for (const int side : {-1, +1}) {
      add_axial(side, inner, inner_share * (1 - outer_share) / 2);
      if (confirmed(seen_, side, runs > 200 ? 1.2 : 1)) {
        add_axial(side, reach, outer_share / 2);
        continue;
      }
      // A sign in doubt is sought farther out, and with more runs.
      const double tried = std::abs(around.offset(signs_.end(side).x));
      add_axial(side, 1.5 * wanted, std::max(outer_share, 0.25) * 0.7);
      add_axial(side, std::clamp(1.5 * tried, 2 * wanted, 4 * wanted),
                std::max(outer_share, 0.25) * 0.3);
    }
    growth_ = scarce_ ? 0.12 : 0.2;
  }

  // At the posterior's median and in its tails, but no farther out than the ladder's next rung.
  void sample_posterior(const BinaryPosterior& posterior) {
    const double low = outward(-1, signs_.end(-1).x), high = outward(+1, signs_.end(+1).x);
    // The first few runs bisect, since two values may also be the plateaus of a smooth g.
    if (signs_.noise.sd == 0 && seen_.runs < 9.0 && seen_.bracketed()) return narrow_bracket();
    const auto add_within = [&](double x, double share) { add(std::clamp(x, low, high), share); };
    if (seen_.runs < 70.0) {
      for (const double chance : {0.5, 0.03, 0.12, 0.3, 0.7, 0.88, 0.97})
        add_within(posterior.root_quantile(chance), 0);
      for (const double widths : {-3.0, -1.6, -0.8, 0.8, 1.6, 3.0})
        add_within(posterior.widths_out(widths), 0);
      double best = 0;
      for (Point& point : points_)
        best = std::max(best, point.share = posterior.information(point.x));
      for (Point& point : points_)
        point.share = best > 0 ? std::pow(std::max(point.share / best, 0.0), 30.0) : 1;
    } else {
      // A long run looks further ahead than the next answer, and must learn the slope.
      add_within(posterior.root_quantile(0.5), 1.0);
      for (const int side : {-1, +1}) {
        add_within(posterior.root_quantile(0.5 + side * 0.4), 0.4);
        const bool unproven =
            seen_.rare_outcomes() > 25 && signs_.crossed() && !confirmed(seen_, side);
        const double doubt =
            posterior.beyond[side < 0 ? 0 : 1] + posterior.flat / 2 + (unproven ? 0.12 : 0);
        add_within(posterior.widths_out(side * (doubt > 0.01 ? 2 : 1.0)),
                   doubt > 0.01 ? std::max(4 * doubt, 0.3) : 0.06);
        // If the root is beyond a bound all of those lie on it, which shows no direction.
        if (signs_.trend() < Analysis::likely + 1) add_within(domain_.rung(side, 12), 0.3);
      }
    }
    growth_ = scarce_ ? 0.06 : 0.2;
  }

  const Analysis& seen_;
  const Domain& domain_;
  const Signs& signs_;
  double batch_;
  bool holding_;
  bool scarce_;  // runs are dear, so each should have a say in the next
  bool wary_ = false;
  std::vector<Point> points_;
  double growth_ = 0;
  bool in_order_ = false, repeats_first_ = false;
};

}  // namespace rmcore::detail::scalar
