// The method for one unknown. Each stage is analysed afresh, so its only state is what the cells
// cannot hold: the order of the runs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/solve/report.hpp"
#include "rmcore/solve/scalar/analysis.hpp"
#include "rmcore/solve/scalar/dependence.hpp"
#include "rmcore/solve/scalar/design.hpp"
#include "rmcore/solve/scalar/inference.hpp"
#include "rmcore/solve/stage.hpp"

namespace rmcore::detail::scalar {

class Method {
 public:
  /// A stage's points come interleaved, so that a drift falls on all of them alike.
  [[nodiscard]] static std::size_t cells_open(const SolveProblem& /*problem*/) { return 12; }

  /// `y` is less the target.
  void observe(double x, double y) {
    if (holding_) return holds_.observe(x, y);
    tests_.observe(x, y);
    last_ = y;
  }

  /// `now` gets the estimate if it is `watched`, or if it may be final.
  [[nodiscard]] Stage next_stage(Study study, SolveReport& now, bool watched) {
    if (study.data.size() == 0) return first_stage(study, now);
    const double runs = study.data.total();
    if (!holding_) tests_.close_stage();
    holds_.close_stage(runs);
    if (!holding_ && runs < std::max(study.budget / 2, 200.0) &&
        tests_.lags(runs, runs < 0.3 * study.budget)) {
      holding_ = true;
      unheld_ = runs;
      holds_.start(last_);
    }
    if (holding_) study.restart = restart_;
    holds_.set_length(hold_length(runs));
    Samples observed = samples(study);
    if (const auto stay = holds_.draining(Domain(study)); stay || observed.empty()) {
      now.last[0] = stay.value_or(Domain(study).start());
      Stage stage;
      stage.add_leg(now.last, 1);
      stage.size = static_cast<std::uint64_t>(hold_length(runs));
      return stage;
    }
    const Analysis analysis = analyse(study, std::move(observed), watched);
    if (watched || analysis.exact) Inference(analysis, study, now, false);

    const Design design(analysis, study);
    tests_.set_centre(design.centre());
    if (!holding_ && runs > 900.0 && std::isfinite(design.centre())) restart_ = design.centre();
    if (holding_) return design.stage(hold_length(runs), hold_length(runs), turn_++);
    const double size = std::max(std::floor(design.growth() * runs), study.batch);
    // Pairs show lag, and a draw that is shared by a whole call.
    const double repeats = size >= 4 && runs > 16 && !design.in_order() ? 2 : 1;
    const double legs = std::ceil(size / repeats);
    return design.stage(legs * repeats, repeats,
                        std::exchange(turn_, std::fmod(turn_ + legs, 1e6)));
  }

  [[nodiscard]] SolveReport estimate(Study study) const {
    if (holding_) study.restart = restart_;
    SolveReport report(1, 1);
    report.last[0] = Domain(study).start();
    Samples observed = samples(study);
    if (observed.empty()) return report;
    const Analysis analysis = analyse(study, std::move(observed), true);
    Inference(analysis, study, report, true);
    return report;
  }

  [[nodiscard]] MeanAt mean_at(Study study, Values x) const {
    if (holding_) study.restart = restart_;
    Samples observed = samples(study);
    if (observed.empty()) return MeanAt(1);
    return mean_at(analyse(study, std::move(observed), true), study, x[0]);
  }

  [[nodiscard]] ResponseCurve curve(Study study) const {
    if (holding_) study.restart = restart_;
    ResponseCurve curve;
    Samples observed = samples(study);
    if (observed.empty()) return curve;
    const Analysis analysis = analyse(study, std::move(observed), true);
    if (!analysis.curve && !analysis.binary) return curve;
    Vector places;
    for (const Sample& sample : std::span(analysis.samples).subspan(analysis.samples.size() / 2))
      places.push_back(sample.x);
    const auto [low, high] = std::ranges::minmax(places);
    const int points = analysis.binary ? 16 : 64;
    for (int k = 0; k <= points; ++k) {
      const double x = analysis.domain.between(low, high, k / static_cast<double>(points));
      const double y = mean_at(analysis, study, x).mean[0];
      if (std::isnan(y)) continue;
      curve.x.push_back(x);
      curve.y.push_back(y);
    }
    return curve;
  }

  /// The sign that g must have at x if it is beyond every point so far and overflows, or else NaN.
  [[nodiscard]] double overflow_sign(const Study& study, double x) const {
    if (study.data.size() == 0) return not_a_number<>;
    const Signs signs(samples_of(study), Domain(study), false);
    for (const int side : {-1, +1}) {
      if (signs.end(side).infinite() && side * x >= side * signs.crossing()) {
        return std::copysign(1.0, signs.end(side).mean);
      }
      if (side * x <= side * signs.end(side).x) continue;
      const bool directed = signs.trend() > Analysis::likely;
      return directed ? side * signs.direction : -std::copysign(1.0, signs.end(side).mean);
    }
    return not_a_number<>;
  }

  void archive(auto& field) { field(tests_, holds_, holding_, unheld_, restart_, turn_, last_); }
  [[nodiscard]] bool valid(const SolveProblem& /*problem*/) const {
    return holds_.valid() && tests_.valid() && turn_ >= 0;
  }

 private:
  // Holds grow with the run, so they outlast any lag in the end.
  [[nodiscard]] double hold_length(double runs) const {
    return std::max(std::ceil((runs - 0.7 * unheld_) / 16.0), 24.0);
  }

  [[nodiscard]] Samples samples(const Study& study) const {
    return holding_ ? holds_.samples(Domain(study)) : samples_of(study);
  }

  [[nodiscard]] Analysis analyse(const Study& study, Samples observed, bool interval) const {
    return {study,
            std::move(observed),
            {!holding_ && tests_.correlated(), tests_.may_lag(), holding_,
             holding_ ? holds_.memory(Domain(study)) : 0},
            interval};
  }

  [[nodiscard]] static Stage first_stage(const Study& study, SolveReport& now) {
    const Domain domain(study);
    now.last[0] = domain.start();
    Stage stage;
    stage.add_leg(now.last, 1);
    for (const double steps : {1.0, 3.0, 0.4, 6.0}) {
      for (const int side : {+1, -1}) stage.add_leg(Vector{domain.rung(side, steps)}, 1);
    }
    return stage;
  }

  [[nodiscard]] static MeanAt mean_at(const Analysis& seen, const Study& study, double x) {
    MeanAt result(1);
    std::array<double, 3> found{};
    const Signs& signs = seen.signs;
    const double slack = seen.domain.integer() ? 1 : 0;
    if (x < signs.end(-1).x - slack || x > signs.end(+1).x + slack) return result;
    if (seen.binary) {
      found = seen.binary->mean_at(x, (1 - study.confidence) / 2);
    } else if (seen.curve &&
               std::abs(seen.curve->transform.offset(x)) <= seen.curve->estimate.reach) {
      const auto [mean, error] = seen.curve->mean_at(x);
      const double freedom = std::min(best_noise(seen).freedom, seen.inflation.freedom);
      const double half = error * student_critical(normal_critical(study.confidence), freedom);
      found = {mean, mean - half, mean + half};
    } else {
      const auto level = std::ranges::find(signs.levels, x, &Sample::x);
      if (!seen.noiseless() && !seen.exact) return result;
      if (level == signs.levels.end()) return result;
      found.fill(level->mean);
    }
    for (double& value : found) value += study.problem.target[0];
    result.mean = {found[0]};
    result.low = {found[1]};
    result.high = {found[2]};
    return result;
  }

  SerialTests tests_;
  Holds holds_;
  bool holding_ = false;
  double unheld_ = 0;                // the runs before holds began
  double restart_ = not_a_number<>;  // the estimate by then, if it had many runs behind it
  double turn_ = 0, last_ = 0;
};

}  // namespace rmcore::detail::scalar
