// The root of one unknown with its interval, or the reason why there is none.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "rmcore/solve/report.hpp"
#include "rmcore/solve/scalar/analysis.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/statistics/distributions.hpp"

namespace rmcore::detail::scalar {

[[nodiscard]] inline Noise best_noise(const Analysis& seen) {
  const bool fitted =
      seen.curve && !seen.curve->fixed_noise() && std::isnan(seen.samples.back().reported);
  return fitted ? Noise{seen.curve->estimate.noise, seen.curve->freedom} : seen.signs.noise;
}

/// Whether g has been seen beyond the target on this side, by `margin` times the usual evidence.
[[nodiscard]] inline bool confirmed(const Analysis& seen, int side, double margin = 1) {
  const Noise noise = best_noise(seen);
  // It grows with the runs, since each stage is one more chance for noise to pass it.
  const double score = student_critical(2.5 + 0.09 * std::log(seen.runs), noise.freedom + 1.0);
  if (seen.dependence.holding) margin *= 0.75;
  return noise.freedom > 0 && seen.signs.sure(side, noise.sd, margin * score).has_value();
}

class Inference {
 public:
  /// The slope of a yes-or-no curve takes time, so it is found only `with_slope`.
  Inference(const Analysis& seen, const Study& study, SolveReport& report, bool with_slope)
      : seen_(seen),
        domain_(seen.domain),
        signs_(seen.signs),
        report_(report),
        stopping_(study.stopping),
        with_slope_(with_slope) {
    // A tolerance favours the moments at which the interval is narrow by chance.
    tail_ = (1 - study.confidence) / 2 * (stopping_ ? 0.85 : 1);
    report.last[0] = signs_.crossing();
    report.noiseless = seen.exact;
    if (seen.binary) {
      from_posterior(*seen.binary);
    } else if (seen.bracketed() && (seen.exact || seen.pinned())) {
      from_bracket();
    } else if (const Sample* whole = zero_on_a_bound()) {
      set_root(whole->x, whole->x, whole->x, 0);
      report.final = true;
    } else if (infinite_at_crossing()) {
      report.status = Status::non_finite;
    } else if (!seen.curve || !from_curve(*seen.curve)) {
      from_signs();
    }
    // A side that the ladder has climbed to its end without finding a sign has none.
    if (report.status == Status::unconfirmed && seen.runs > 300.0) {
      for (const int side : {-1, +1}) {
        const double end = (side < 0 ? report.low : report.high)[0];
        if (std::isinf(end) && exhausted(side) && !signs_.sure(side, signs_.noise.sd, 2.5) &&
            has_root(report.status)) {
          report.fail(Status::no_root);
          fail(side);
        }
      }
    }
    if (has_root(report.status)) {
      report.last = report.root;
      report.covariance[0] = square(report.standard_error[0]);
    } else if (!signs_.crossed() || report.status == Status::no_root ||
               report.status == Status::no_root_in_bounds) {
      const int side = report.last[0] == signs_.end(-1).x ? -1 : +1;
      report.mean_at_last =
          study.problem.target[0] + signs_.direction * signs_.end_block(side).mean;
    }
    report.final = report.final && seen.exact;
  }

 private:
  // An end that is infinite is in doubt, and reaches the bound.
  void set_root(double root, double low, double high, double error) {
    report_.status = std::isfinite(high - low) ? Status::converged : Status::unconfirmed;
    report_.root[0] = domain_.clamp(root);
    report_.low[0] = std::min(std::max(low, domain_.limit(-1)), report_.root[0]);
    report_.high[0] = std::max(std::min(high, domain_.limit(+1)), report_.root[0]);
    report_.standard_error[0] = error;
  }

  // There is no room for a sign beyond it.
  [[nodiscard]] const Sample* zero_on_a_bound() const {
    for (const int side : {-1, +1}) {
      const Sample& end = signs_.end(side);
      const bool alone = std::ranges::count(signs_.levels, 0.0, &Sample::mean) == 1;
      if (seen_.exact && domain_.integer() && end.mean == 0 && alone && domain_.at_end(side, end.x))
        return &end;
    }
    return nullptr;
  }

  [[nodiscard]] bool infinite_at_crossing() const {
    const auto infinite = [&](int side) {
      const Block* next = signs_.block(side);
      if (next == nullptr || next->scatter == 0) return false;
      return std::ranges::any_of(
          std::span(signs_.levels).subspan(next->first, next->last - next->first + 1),
          [](const Sample& level) {
            return level.infinite() || level.scatter > square(largest_value) / 1e9;
          });
    };
    const bool all = std::ranges::all_of(signs_.levels, &Sample::infinite);
    return infinite(-1) || infinite(+1) || (all && seen_.runs > 10);
  }

  // Without noise the bracket is the interval. Once closed, it may hold a pole instead.
  void from_bracket() {
    const Sample &left = *signs_.level(-1), &right = *signs_.level(+1);
    const bool zero = seen_.closed() && !domain_.integer() && left.x <= 0 && right.x >= 0;
    const double root = zero ? 0 : std::lerp(left.x, right.x, left.mean / (left.mean - right.mean));
    const auto outer = [&](int side) {
      const double margin = 1e-6 * std::max(std::abs(root), std::min(domain_.first_step(), 1.0));
      std::size_t out = 0;
      while (signs_.level(side, out + 1) != nullptr &&
             std::abs(signs_.level(side, out)->x - root) < margin)
        ++out;
      return signs_.level(side, out);
    };
    const Sample &below = *outer(-1), &above = *outer(+1);
    const double kept = (right.mean - left.mean) / (above.mean - below.mean);
    report_.final = seen_.closed();
    if (seen_.closed() && (left.infinite() || right.infinite())) {
      report_.status = kept > 2 ? Status::pole : Status::non_finite;
    } else if (seen_.closed() && seen_.exact && !domain_.integer() && kept > 100 &&
               left.mean * right.mean != 0) {
      report_.status = Status::pole;
    } else {
      const bool chord = seen_.closed() && domain_.integer();
      set_root(root, chord ? root : left.x, chord ? root : right.x,
               chord ? 0 : (right.x - left.x) / 4);
      report_.slope[0] = (above.mean - below.mean) / (above.x - below.x);
    }
  }

  void from_posterior(const BinaryPosterior& posterior) {
    const double rootless = posterior.flat + posterior.beyond[0] + posterior.beyond[1];
    const double root = posterior.root_quantile(0.5);
    const bool inside = domain_.limit(-1) <= root && root <= domain_.limit(+1);
    if (rootless > 0.6 || !inside) {
      if (!signs_.crossed() && signs_.trend() > Analysis::likely)
        return fail(signs_.seen(-1) ? +1 : -1);
      return fail(posterior.flat > 0.3                                                    ? 0
                  : posterior.beyond[0] > posterior.beyond[1] || root < domain_.limit(-1) ? -1
                                                                                          : +1);
    }
    const double low = posterior.root_quantile(0.16), high = posterior.root_quantile(0.84);
    const auto end = [&](int side) {
      const double x = posterior.quantile(side < 0 ? tail_ : 1 - tail_);
      // A long run could tell any curve from the ones that the posterior knows.
      const bool doubted =
          seen_.rare_outcomes() > 60.0 && seen_.runs > 300 && !confirmed(seen_, side, 0.85);
      if (doubted || side * x > side * domain_.limit(side)) return side * infinity<>;
      // The prior has room for many shapes, so its tails are heavier than coverage needs.
      return posterior.quantile(side < 0 ? 1.3 * tail_ : 1 - 1.3 * tail_);
    };
    set_root(root, end(-1), end(+1), (high - low) / 2);
    if (!with_slope_) return;
    const auto mean = [&](double x) { return posterior.mean_at(x, 0.5)[0]; };
    report_.slope[0] = (mean(high) - mean(low)) / (high - low);
  }

  // The x nearest `from` on this side at which the mean has that side's sign with this chance.
  [[nodiscard]] std::optional<double> invert(const Curve& curve, double from, int side,
                                             double chance) const {
    const auto reached = [&](double offset) {
      const double above = curve.chance_above(domain_.clamp(curve.transform.point(offset)),
                                              chance == 0.5 ? 0.05 : 1);
      return (side < 0 ? 1 - above : above) >= chance;
    };
    const double error = curve.level_error / std::abs(curve.estimate.slope);
    double inner = curve.transform.offset(from), outer = inner, step = error;
    constexpr int most_steps = 14, halvings = 7;
    for (int k = 0; !reached(outer); ++k, step *= 1.25) {
      if (k == most_steps) return std::nullopt;
      inner = std::exchange(outer, outer + side * step);
    }
    for (int k = 0; k < halvings && inner != outer; ++k) {
      const double middle = inner / 2 + outer / 2;
      (reached(middle) ? outer : inner) = middle;
    }
    return curve.transform.point(outer);
  }

  // The interval holds every x at which the mean may be the target, as Fieller's does.
  bool from_curve(const Curve& curve) {
    const int towards = curve.chance_above(curve.estimate.root, 0.05) < 0.5 ? +1 : -1;
    const auto root = invert(curve, curve.estimate.root, towards, 0.5);
    if (!root || *root != domain_.clamp(*root)) return false;
    const Transform& around = curve.transform;
    const double error = curve.level_error / std::abs(curve.estimate.slope);
    // A root that is extrapolated far beyond the data is none in particular.
    const double first = around.offset(signs_.end(-1).x), last = around.offset(signs_.end(+1).x);
    const double past = std::max(first - around.offset(*root), around.offset(*root) - last);
    if (past > 0 && (!seen_.at_target() && past > (last - first) / 4)) return false;

    const Noise noise = best_noise(seen_);
    double critical = normal_critical(1 - 2 * tail_);
    const double freedom =
        std::min(curve.fixed_noise() ? std::max(curve.freedom, 3.0) : noise.freedom,
                 seen_.inflation.freedom);
    if (curve.fixed_noise()) critical = student_critical(critical, freedom);
    // Short batches miss the slow part of a correlation.
    if (seen_.dependence.correlated) critical *= 1 + std::min(100 / seen_.runs, 0.1);
    if (stopping_) critical *= 1 + 1 / freedom;
    // A root on a flat stretch falls short on both sides, which shows sooner than on either.
    std::array<double, 2> shortfalls{};
    if (seen_.runs > 300)
      shortfalls = {curve.shortfall(seen_.samples, -1, *root),
                    curve.shortfall(seen_.samples, +1, *root)};
    const bool curved = curve.estimate.reach < 55.0 * error;
    const bool flat = shortfalls[0] + shortfalls[1] > (curved && !stopping_ ? 1.5 : 3.0);
    const auto end = [&](int side) {
      if (!confirmed(seen_, side)) return side * infinity<>;
      const auto fitted = invert(curve, *root, side, normal_cdf(critical));
      if (!fitted) return sure_end(side);
      const double own = shortfalls[side < 0 ? 0 : 1];
      const bool rough = own > (stopping_ ? 2.1 : 1.6) || flat;
      if (!rough && !seen_.hides_steps()) return *fitted;
      const double most = rough ? infinity<> : side * std::lerp(*root, *fitted, 1.8);
      return side * std::max(side * *fitted, std::min(side * sure_end(side), most));
    };
    set_root(*root, end(-1), end(+1), error * around.stretch(*root));
    report_.slope[0] = curve.estimate.slope / around.stretch(*root);
    return true;
  }

  // As near as monotonicity alone can bound the root.
  [[nodiscard]] double sure_end(int side) const {
    const Noise noise = best_noise(seen_);
    const double score = student_critical(normal_critical(1 - 2 * tail_) + 0.4, noise.freedom + 1);
    const auto place = signs_.sure(side, noise.sd, score);
    return place && confirmed(seen_, side, seen_.runs > 300 && !seen_.curve ? 1.15 : 1)
               ? place->x
               : side * infinity<>;
  }

  void from_signs() {
    const auto left = seen_.likely_sign(-1), right = seen_.likely_sign(+1);
    const auto hint = [&](int side) { return signs_.sure(side, signs_.noise.sd, 1.5).has_value(); };
    const bool directed = signs_.trend() > Analysis::likely;
    if (!(directed && hint(-1) && hint(+1) && (left || right)) || seen_.runs < 4) {
      return fail(!directed && (!left && !right) ? 0 : left ? +1 : -1);
    }
    const double low = sure_end(-1), high = sure_end(+1);
    if (seen_.runs > 100 && !std::isfinite(high - low)) return;
    double root = signs_.crossing();
    if (left && right && seen_.bracketed())
      root = domain_.between(left->x, right->x, left->mean / (left->mean - right->mean));
    set_root(root, low, high, (high - low) / 4);
    // An infinity is a sign, but the mean need not meet the target on its way there.
    if (!signs_.crossed() || !(signs_.level(-1)->infinite() || signs_.level(+1)->infinite()))
      return;
    report_.status = Status::unconfirmed;
    if (signs_.level(+1)->x - signs_.level(-1)->x < 1e-3 * domain_.first_step() || seen_.closed())
      report_.fail(Status::non_finite);
  }

  [[nodiscard]] bool exhausted(int side) const {
    const double end = signs_.end(side).x;
    return domain_.at_end(side, end) ||
           domain_.steps_to(side, end) > (std::isfinite(domain_.bound(side)) ? 200 : 3e4);
  }

  // `side` is where the root would have to be, or 0 if the mean is not seen to be off the target.
  void fail(int side) {
    constexpr double enough = 12;  // runs to speak of more than the budget
    const bool directed = signs_.trend() > Analysis::likely;
    if (side != 0) report_.side = static_cast<int>(-side * signs_.direction);
    report_.status = Status::budget_too_small;
    if (side == 0 || !directed) {
      if (seen_.runs < enough || !exhausted(-1) || !exhausted(+1)) return;
      report_.status = !signs_.varies() ? Status::no_dependence
                       : std::isfinite(domain_.bound(-1)) || std::isfinite(domain_.bound(+1))
                           ? Status::no_root_in_bounds
                           : Status::no_root;
      report_.final = domain_.at_end(-1, signs_.end(-1).x) && domain_.at_end(+1, signs_.end(+1).x);
      return;
    }
    report_.last[0] = signs_.end(side).x;
    if (!exhausted(side) && seen_.runs < 1000) return;
    report_.status =
        std::isfinite(domain_.bound(side)) ? Status::no_root_in_bounds : Status::no_root;
    report_.final = domain_.at_end(side, signs_.end(side).x);
  }

  const Analysis& seen_;
  const Domain& domain_;
  const Signs& signs_;
  SolveReport& report_;
  bool stopping_, with_slope_;
  double tail_;
};

}  // namespace rmcore::detail::scalar
