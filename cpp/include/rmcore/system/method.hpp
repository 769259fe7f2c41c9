// The method of `solve` for a system: Newton steps on a linear model that is learned in stages.
//
// A stage evaluates one centre and pairs of probes around it. The slopes come from the probes and
// the root from the centres alone, so the probes' curvature cannot bias it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/bounds.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/status.hpp"
#include "rmcore/system/design.hpp"
#include "rmcore/system/exact.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/plan.hpp"
#include "rmcore/system/probing.hpp"
#include "rmcore/system/stage.hpp"
#include "rmcore/system/step.hpp"
#include "rmcore/system/survey.hpp"
#include "rmcore/system/tape.hpp"
#include "rmcore/system/verdict.hpp"

namespace rmcore::detail::system {

class Method {
 public:
  static constexpr std::size_t most_unknowns = 50;

  Method() = default;

  explicit Method(const SolveProblem& problem) {
    adopt(problem);
    Vector start;
    for (std::size_t i = 0; i < size(); ++i) start.push_back(inside(problem.start[i], box_[i]));
    probing_ = Probing(start, box_);
    earlier_frame_ = probing_.frame();
    stage_size_ = smallest_stage(size());
    open(start);
  }

  [[nodiscard]] static const char* fault(const SolveProblem& problem) {
    if (problem.start.size() > most_unknowns) return "x0 has more than 50 unknowns, the limit";
    if (largest(problem.start) > largest_value) return "the entries of x0 must be below 1e140";
    return problem.integer ? "integer=True needs a scalar x0: a system's unknowns are real"
                           : nullptr;
  }

  [[nodiscard]] std::uint64_t stage_size() const {
    return static_cast<std::uint64_t>(plan_.size());
  }

  void point(std::uint64_t index, std::span<double> x) const {
    if (index >= stage_size()) index %= stage_size();
    const Vector& point = plan_.point(static_cast<double>(index));
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = point[i];
  }

  /// An answer goes to its own cell, in the open stage or an earlier one. One at the caller's own
  /// point joins the nearest cell, unless it is too far away for the linear model.
  void observe(View x, View y) {
    ++spent_;
    std::vector<Cell>& cells = stages_.back().cells;
    if (const auto cell = plan_.claim(x)) return cells[*cell].observe(x, y);
    for (auto stage = stages_.rbegin() + 1; stage != stages_.rend(); ++stage) {
      if (Cell* cell = stage->cell_at(x)) return cell->observe(x, y);
    }
    const auto [point, distance] = plan_.nearest(x, to_frame_);
    // An infinity spoils its cell, so it must come from almost that very point.
    if (!(distance <= (largest(y) > largest_value ? same_place : farthest_answer))) return;
    if (const auto cell = plan_.claim(point)) cells[*cell].observe(x, y);
  }

  bool next_stage() {
    const Cell level = stages_.back().level();
    // Otherwise the answers were late ones or far away, and the stage stays open.
    const bool answered =
        plan_.told() >= plan_.size() / 2 && (level.count > 1 || level.infinite > 0);
    if (answered && !solved_) decide(level);
    return !solved_;
  }

  [[nodiscard]] Estimate estimate(double confidence) const {
    Estimate result = estimate(probing_.frame(), confidence);
    // A frame that has just shrunk has few probes of its own yet.
    if (has_root(result.status) || !placed_) return result;
    Estimate earlier = estimate(earlier_frame_, confidence);
    return has_root(earlier.status) ? std::move(earlier) : std::move(result);
  }

  template <class Visitor>
  void visit(Visitor& field) {
    Tape out(size());
    if (size() > 0) record(out);
    stored_ = std::move(out.values());
    field("system_state", stored_);
  }

  /// Reads what `visit` has left, now that the number of unknowns is known.
  void derive(const SolveProblem& problem) {
    adopt(problem);
    Tape in(size(), std::exchange(stored_, {}));
    record(in);
    to_frame_ = inverse(probing_.frame());
    sound_ = in.sound();
  }

  [[nodiscard]] bool valid(const SolveProblem& /*problem*/) const { return sound_; }

 private:
  /// Stages grow by a quarter, so these hold all but a hundredth of a long run.
  static constexpr std::size_t remembered_stages = 20;
  static constexpr std::size_t most_setbacks = 3;
  /// In frames, as are the radii: how far from its cell an answer may have been observed.
  static constexpr double farthest_answer = 1.5;
  static constexpr double narrowest_radius = 0.25;
  static constexpr double widest_radius = 4;
  /// Evaluations for each unknown before a search can be said to have found nothing, and before
  /// one that is still advancing can.
  static constexpr double patience = 500;
  static constexpr double patience_with_progress = 2500;
  /// Times that a direction has grown without showing a response: enough that a step along it
  /// would be huge, and enough to call it free.
  static constexpr double suspect_growth = 100;
  static constexpr double hopeless_growth = 1e6;

  [[nodiscard]] std::size_t size() const { return target_.size(); }

  void adopt(const SolveProblem& problem) {
    target_ = problem.target;
    box_.resize(size());
    units_.resize(size());
    for (std::size_t i = 0; i < size(); ++i) {
      box_[i] = {problem.low[i], problem.high[i]};
      const double start = std::abs(inside(problem.start[i], box_[i]));
      units_[i] = start == 0 ? 1 : std::min(start, 1.0);
    }
  }

  [[nodiscard]] Estimate estimate(const Matrix& frame, double confidence) const {
    const Fit fit(stages_, frame, stages_.back().centre, target_, box_);
    const double each = spent_ / static_cast<double>(size());
    const bool settled = each >= (advances_ < 2 ? patience : patience_with_progress);
    // Only infinities can turn down the start, or a step of no length.
    const bool infinite = setbacks_ > (placed_ ? most_setbacks : 0);
    const Course course{spent_, settled, probing_.blind_growth() > hopeless_growth, infinite,
                        is_cornered(fit, units_)};
    Estimate result = conclude(fit, box_, course, confidence);
    if (!has_root(result.status) && placed_) result.last = step_.from();
    result.final = solved_ && has_root(result.status);
    return result;
  }

  void decide(const Cell& level) {
    if (!placed_ && !level.usable()) return seek_finite(level);
    const Step::Outcome outcome = placed_ ? step_.judge(level) : Step::Outcome{};
    if (!outcome.accepted) return retreat();
    constexpr double tolerable = 0.5;  // surprise, which grows about as the length does
    if (outcome.surprise > tolerable && step_.is_stride()) {
      radius_ = std::min(radius_, step_.length() * std::max(tolerable / outcome.surprise, 0.5));
    } else if (outcome.surprise < tolerable / 2) {
      radius_ *= 2;
    }
    radius_ = std::clamp(radius_, narrowest_radius, widest_radius);
    setbacks_ = 0;
    advances_ = outcome.progress ? std::min<std::size_t>(advances_ + 1, 2) : 0;
    proceed(level);
  }

  /// Steps toward the root of the model at the centre just measured.
  void proceed(const Cell& level) {
    const Fit fit(stages_, probing_.frame(), level.x, target_, box_);
    if (fit.neighbours.empty()) return open(level.x);  // the frame is beyond the range of a double
    const Survey survey(fit);
    step_ = Step(fit, way_ahead(fit), survey.bend, radius_);
    if (should_stay(fit, survey)) step_.shorten(0);
    placed_ = true;
    solved_ = is_finished(fit, units_);
    if (solved_) return;

    const Vector next = step_.to(box_);
    const Vector move = fit.to_frame * fit.atlas.offset(next);
    double pooled = stage_size_;
    for (const Neighbour& near : fit.neighbours) {
      if (norm(difference(near.offset, move)) > 1.5 * neighbourhood) continue;
      for (const Cell& cell : near.stage->cells) pooled += cell.count;
    }
    earlier_frame_ = fit.frame;
    probing_.adapt(fit, survey, next, box_, pooled);
    resize((survey.far && step_.is_stride()) || advances_ > 0 || probing_.rescaling());
    const double noticing = std::min(spent_, probing_.noticing_size());
    if (!fit.full_rank()) stage_size_ = std::max(stage_size_, noticing);
    open(next);
  }

  [[nodiscard]] bool should_stay(const Fit& fit, const Survey& survey) const {
    // Early probes that overshoot a steep stretch give a slope that would overshoot it again.
    const bool overshot =
        survey.saturated() && !survey.far && stages_.size() < remembered_stages / 2;
    // Of many directions, the first few to stand out are mostly noise, and a step along them would
    // leave behind the evidence on the rest.
    const bool dim = 2 * (fit.newton.rank + 2) < size() && !probing_.growing();
    return !placed_ || overshot || dim;
  }

  /// How much evidence a direction needs before a step uses it. More if it has been growing
  /// blindly, as the step would be huge. Less if it is the only faint one and the root surely lies
  /// along it: a step then teaches more than further probes would.
  [[nodiscard]] Newton way_ahead(const Fit& fit) const {
    if (probing_.blind_growth() > suspect_growth) return fit.solve(proving_excess);
    const bool worthwhile = fit.newton.rank + 1 == size() && size() > 1 &&
                            largest(fit.newton.move) < 1 &&
                            norm(fit.whiten * fit.unreachable()) * std::sqrt(fit.level.count) > 3;
    return worthwhile ? fit.solve(guessing_excess) : fit.newton;
  }

  /// Tries a shorter step. After a few, it measures the step's origin again, which may have misled.
  void retreat() {
    constexpr double part = 0.43;
    stages_.pop_back();
    radius_ = std::min(radius_, part * step_.length());
    setbacks_ = std::min(setbacks_, most_setbacks) + 1;
    advances_ = 0;
    step_.shorten(setbacks_ < most_setbacks ? part : 0);
    resize(false);
    open(step_.to(box_));
  }

  /// The start gave infinities: moves to the point with the fewest, or else looks farther.
  void seek_finite(const Cell& level) {
    const auto around = std::span(stages_.back().cells).last(4 * size());
    const Cell best = std::ranges::min(around, {}, &Cell::infinite);
    const bool better = best.infinite < level.infinite;
    const Vector centre = better ? best.x : stages_.back().centre;
    stages_.pop_back();
    setbacks_ = 1;
    if (!better) probing_.widen();
    resize(true);
    open(centre);
  }

  /// Stages stay small while they make progress. Otherwise they grow, to a fifth of the whole run.
  void resize(bool progress) {
    constexpr double growth = 0.25;
    constexpr double least_share = 1.0 / 24;  // so that the stages of a long search stay few
    const double wanted = std::max((progress ? 1 : 1 + growth) * stage_size_, least_share * spent_);
    stage_size_ = std::min(wanted, std::max(smallest_stage(size()), growth * spent_));
  }

  void open(const Vector& centre) {
    if (stages_.size() == remembered_stages) stages_.erase(stages_.begin());
    Layout layout = lay_out(centre, probing_.frame(), box_, stage_size_, probing_.share());
    plan_ = Plan(layout.stage, layout.counts);
    stages_.push_back(std::move(layout.stage));
    to_frame_ = inverse(probing_.frame());
  }

  void record(Tape& tape) {
    tape.bounded(stage_size_, smallest_stage(size()), 0x1p53);
    tape.number(radius_);
    tape.count(spent_, 0);
    tape.index(setbacks_, most_setbacks + 2);
    tape.index(advances_, 3);
    for (bool* flag : {&placed_, &solved_}) tape.index(*flag, 2);
    probing_.record(tape);
    tape.matrix(earlier_frame_);
    step_.record(tape);
    tape.length(stages_, 1, remembered_stages);
    for (Stage& stage : stages_) stage.record(tape);
    plan_.record(tape, stages_.back().cells.size());
  }

  Vector target_;
  std::vector<Bounds<>> box_;
  Vector units_;  // the size of each unknown, should its root be 0
  Probing probing_;
  Matrix to_frame_;
  Matrix earlier_frame_;
  std::vector<Stage> stages_;  // the last is open
  Plan plan_;
  Step step_;  // that led to the open stage
  double stage_size_ = 0;
  double radius_ = 1;  // of the trust region, in frames
  double spent_ = 0;
  std::size_t setbacks_ = 0;  // steps in a row that were taken back
  std::size_t advances_ = 0;  // steps in a row that made clear progress, up to 2
  bool placed_ = false;       // some centre has given finite observations
  bool solved_ = false;       // there is no noise, and no digit left to gain
  bool sound_ = true;
  Vector stored_;  // between `visit` and `derive`
};

}  // namespace rmcore::detail::system
