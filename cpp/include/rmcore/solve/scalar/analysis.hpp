// Fits the models that the observations can bear. It keeps nothing from one stage to the next.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "rmcore/solve/scalar/binary.hpp"
#include "rmcore/solve/scalar/curve.hpp"
#include "rmcore/solve/scalar/dependence.hpp"
#include "rmcore/solve/scalar/domain.hpp"
#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/solve/scalar/signs.hpp"

namespace rmcore::detail::scalar {

struct Analysis {
  /// A sign this many standard errors from zero steers the search.
  static constexpr double likely = 3;

  Domain domain;
  Dependence dependence;
  Samples samples;
  bool exact;       // g draws nothing, and has repeated itself
  double runs = 0;  // independent ones: a hold counts as one
  Inflation inflation;
  Signs signs;
  std::optional<Outcomes> outcomes;
  std::optional<BinaryPosterior> binary;
  std::optional<Curve> curve;  // only if its slope is clear, and the signs allow its root

  /// There must be a sample. `interval` asks for a curve even where the search needs none.
  Analysis(const Study& study, Samples observed, Dependence order, bool interval)
      : domain(study),
        dependence(order),
        samples(std::move(observed)),
        exact(study.exact),
        inflation(allow_for_drift(samples, domain, order.correlated)),
        signs(samples, domain, exact),
        outcomes(Outcomes::of(samples)) {
    for (Sample& sample : samples) {
      runs += sample.freedom + 1;
      if (signs.noise.freedom > 15.0) sample.wild = signs.wild_variance(sample.x);
    }
    if (exact || pinned()) return;
    // Many yes-or-no outcomes are as good as Gaussian, once they show a slope.
    const bool answers = outcomes && !order.correlated && inflation.factor == 1;
    const bool few = answers && rare_outcomes() < 100.0;
    if (!few && (interval || answers || (at_target() && !bracketed()))) regress();
    if (outcomes && (few || (answers && !bracketed() && !(curve && curve->slope_score > 5.0) &&
                             rare_outcomes() < 1000))) {
      curve.reset();
      binary.emplace(signs, *outcomes, domain);
    }
  }

  /// How often the rarer of two values was seen; infinite if g has more.
  [[nodiscard]] double rare_outcomes() const { return outcomes ? outcomes->rarer : infinity<>; }

  /// Rare outcomes can hardly show a step, so a smooth curve is trusted less.
  [[nodiscard]] bool hides_steps() const {
    return !domain.integer() && rare_outcomes() < 0.04 * runs;
  }

  /// Whether the observations are monotone, repeats included.
  [[nodiscard]] bool noiseless() const { return signs.noise.sd == 0 && signs.noise.freedom > 0; }

  [[nodiscard]] std::optional<Signs::Place> likely_sign(int side) const {
    return signs.sure(side, signs.noise.sd, likely, Signs::Stance::hopeful);
  }

  /// Whether the points on both sides of the crossing show their signs by themselves.
  [[nodiscard]] bool bracketed() const {
    if (exact && signs.crossed() && signs.end_block(+1).mean > 0) return true;
    const auto shows = [&](int side) {
      const auto place = likely_sign(side);
      return place && (signs.noise.sd == 0 || place->x == signs.level(side)->x);
    };
    return shows(-1) && shows(+1);
  }

  /// Whether no point is left between them.
  [[nodiscard]] bool closed() const {
    return signs.crossed() && domain.adjacent(signs.level(-1)->x, signs.level(+1)->x);
  }

  /// Neighbouring whole numbers may show no noise by chance, so they need many repeats.
  [[nodiscard]] bool pinned() const {
    return closed() && noiseless() &&
           (!domain.integer() || signs.noise.freedom >= Observations::many_repeats);
  }

  /// Whether the search has come within the noise of the target, or past it.
  [[nodiscard]] bool at_target() const {
    const Block& nearest = *signs.block(signs.seen(-1) ? -1 : +1);
    if (square(nearest.mean) < 1.5 * signs.variance(nearest, signs.noise.sd) &&
        nearest.count < 50.0)
      return true;
    return signs.crossed() || square(nearest.mean) * nearest.count <
                                  square(likely) * signs.variance(nearest, signs.noise.sd);
  }

 private:
  // The secant between the places where the signs are likely, or else the ends.
  [[nodiscard]] std::optional<Pilot> first_pilot() const {
    const auto place = [&](int side) {
      return likely_sign(side).value_or(
          Signs::Place{signs.end(side).x, signs.end_block(side).mean});
    };
    const auto left = place(-1), right = place(+1);
    const Transform around = domain.transform(signs.crossing());
    const double slope =
        (right.mean - left.mean) / (around.offset(right.x) - around.offset(left.x));
    // Until the noise shows, it may be as large as the smallest observation.
    double noise = signs.noise.sd;
    for (const int side : {-1, +1}) {
      const Block* next = signs.block(side);
      if (next != nullptr && next->freedom == 0 && signs.noise.freedom < 3)
        noise = std::max(
            noise, std::min(std::abs(next->mean),
                            signs.block(-side) ? std::abs(signs.block(-side)->mean) : infinity<>));
    }
    if (!(slope > 0 && noise / slope > 0 && std::isfinite(noise / slope))) return std::nullopt;
    double root = around.centre();
    if (bracketed()) root = domain.between(left.x, right.x, left.mean / (left.mean - right.mean));
    return Pilot{root, signs.direction * slope, noise,
                 std::max(-around.offset(left.x), around.offset(right.x))};
  }

  // Each pass starts from the line that the last one found.
  void regress() {
    std::optional<Pilot> pilot = first_pilot();
    constexpr int most_passes = 4;
    for (int pass = 0; pilot && pass < most_passes; ++pass) {
      const Pilot line = *pilot;
      pilot.reset();
      const auto residuals = curve ? curve->residuals(samples) : std::vector<Residual>();
      curve.emplace(samples, domain, line, residuals, outcomes.has_value());
      if (!curve->found() || !(curve->slope_score > 1)) break;
      Pilot next = curve->estimate;
      const double moved = std::abs((next.root - line.root) * next.slope) / curve->level_error;
      const double turned = std::abs(std::log(next.slope / line.slope));
      const double scaled = std::abs(std::log(next.noise / line.noise));
      if (!std::isnan(samples.back().reported)) next.noise = line.noise;
      if (moved > 1.5 || turned > 0.35 || (scaled > 1 && next.noise != line.noise) ||
          (pass == 0 && runs > 12.0))
        pilot = next;
    }
    const auto bound = [&](int side) {
      const auto place = signs.sure(side, signs.noise.sd, likely);
      return place && signs.noise.sd > 0 ? place->x : side * infinity<>;
    };
    const double low = bound(-1), high = bound(+1);
    const auto usable = [&](const Curve& fit) {
      const double slack = 2.0 * fit.level_error / std::abs(fit.estimate.slope);
      return fit.found() && fit.slope_score > 2.5 && low - slack <= fit.estimate.root &&
             fit.estimate.root <= high + slack;
    };
    if (curve && !usable(*curve)) curve.reset();
  }
};

}  // namespace rmcore::detail::scalar
