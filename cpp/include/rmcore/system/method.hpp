// The method of `solve` for a system: Newton steps on a linear model that is learned in stages.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "../bounds.hpp"
#include "../solve/problem.hpp"
#include "design.hpp"
#include "estimate.hpp"
#include "fit.hpp"
#include "frame.hpp"
#include "matrix.hpp"
#include "plan.hpp"
#include "stage.hpp"
#include "step.hpp"
#include "tape.hpp"

namespace rmcore::detail::system {

inline constexpr std::size_t most_unknowns = 50;

class Method {
 public:
  Method() = default;

  explicit Method(const SolveProblem& problem) : start_(problem.start), target_(problem.target) {
    for (std::size_t i = 0; i < size(); ++i) {
      box_.push_back({problem.low[i], problem.high[i]});
      start_[i] = inside(start_[i], box_[i]);
    }
    frame_ = first_frame(start_, box_);
    shares_.assign(size(), most_probe_share / static_cast<double>(size()));
    stage_size_ = smallest_stage(size());
    open(start_);
  }

  [[nodiscard]] static const char* fault(const SolveProblem& problem) {
    if (problem.start.size() > most_unknowns) return "x0 has more than 50 unknowns, the limit";
    return problem.integer ? "integer=True needs a scalar x0: a system's unknowns are real"
                           : nullptr;
  }

  [[nodiscard]] std::uint64_t stage_size() const {
    return static_cast<std::uint64_t>(plan_.size());
  }

  void point(std::uint64_t index, std::span<double> x) const {
    std::ranges::copy(plan_.point(static_cast<double>(index % stage_size())), x.begin());
  }

  /// An answer goes to its own cell, in the open stage or an earlier one. One at the caller's own
  /// point joins the nearest cell, unless it is too far away for the linear model.
  void observe(View x, View y) {
    ++spent_;
    if (const auto cell = plan_.match(x)) return stages_.back().observe(*cell, x, y);
    for (auto stage = stages_.rbegin() + 1; stage != stages_.rend(); ++stage) {
      if (const auto cell = stage->emptiest_at(x)) return stage->observe(*cell, x, y);
    }
    const auto [point, distance] = plan_.nearest(x, to_frame_);
    if (!(distance <= (std::isinf(largest(y)) ? 0.25 : 1.5))) return;
    if (const auto cell = plan_.match(point)) stages_.back().observe(*cell, x, y);
  }

  bool next_stage() {
    const Cell level = stages_.back().level();
    // The answers were late ones or far away, so the stage's own question is still open.
    const bool answered =
        plan_.told() >= plan_.size() / 2 && (level.count > 1 || level.infinite > 0);
    if (answered && !solved_) decide(level);
    return !solved_;
  }

  [[nodiscard]] Estimate estimate(double confidence) const {
    const Vector& centre = stages_.back().centre;
    const Fit fit = fit_model(stages_, frame_, centre, target_);
    Estimate result = conclude(fit, frame_, centre, box_, travelling_, confidence);
    if (!has_root(result.status) && placed_) result.last = step_.from;
    if (!placed_ && setbacks_ > 0) result.status = Status::non_finite;
    result.final = solved_ && has_root(result.status);
    return result;
  }

  template <class Visitor>
  void visit(Visitor& field) {
    Tape out(size());
    if (size() > 0) record(out);
    field("system_start", start_);
    field("system_state", out.values());
    sound_ = size() > 0 && size() <= most_unknowns;
    if (!sound_) return;
    Tape in(size(), std::move(out.values()));
    record(in);
    to_frame_ = inverse(frame_);
    sound_ = in.sound();
  }

  [[nodiscard]] bool valid(const SolveProblem& problem) const {
    if (!sound_ || problem.start.size() != size() || problem.target != target_) return false;
    for (std::size_t i = 0; i < size(); ++i) {
      if (box_[i].low != problem.low[i] || box_[i].high != problem.high[i]) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t remembered_stages = 20;

  [[nodiscard]] std::size_t size() const { return start_.size(); }

  void decide(const Cell& level) {
    if (!placed_ && !level.usable()) return seek_finite(level);
    const Step::Outcome outcome = placed_ ? step_.judge(level) : Step::Outcome{true, false, 0};
    if (!outcome.accepted) return retreat();
    if (outcome.surprise > 0.5) {
      radius_ = std::min(radius_, largest(step_.move) * std::max(0.5 / outcome.surprise, 0.5));
    } else if (placed_ && outcome.surprise < 0.25) {
      radius_ *= 2;
    }
    radius_ = std::clamp(radius_, 0.25, widest_radius);
    placed_ = true;
    setbacks_ = 0;
    travelling_ = outcome.progress;
    proceed();
  }

  /// Steps toward the root of the model at the present centre.
  void proceed() {
    const Vector centre = stages_.back().centre;
    const Fit fit = fit_model(stages_, frame_, centre, target_);
    if (fit.neighbours.empty()) return retreat();
    step_ = Step(fit, frame_, centre, box_, radius_);
    const Vector to = advance(centre, 1, step_.shift, box_);
    solved_ = is_solved(fit, frame_, centre);
    if (solved_) return;

    double pooled = stage_size_;
    for (const Neighbour& near : fit.neighbours) {
      if (norm(difference(near.offset, step_.move)) > 0.7) continue;
      for (const Cell& cell : near.stage->cells) pooled += cell.count;
    }
    Vector reach(size());
    for (std::size_t i = 0; i < size(); ++i) {
      const double magnitude = std::max({std::abs(start_[i]), std::abs(centre[i]), 1.0});
      reach[i] = std::min(0.35 * (box_[i].high - box_[i].low), 1e15 * magnitude);
    }
    Reshaped next = reshape(fit, frame_, reach, to, box_, Ambition(size(), pooled), radius_);
    stages_.back().too_wide = std::move(next.too_wide);
    frame_ = std::move(next.frame);
    shares_ = std::move(next.shares);
    resize(travelling_ || next.rescaling);
    if (fit.basis.rank < size()) {
      stage_size_ =
          std::max(stage_size_, std::min(spent_, 100 + 4.0 * static_cast<double>(size())));
    }
    open(to);
  }

  /// Tries a shorter step. After a few, it measures the step's origin again, which may have misled.
  void retreat() {
    stages_.pop_back();
    const double length = largest(step_.move);
    setbacks_ = std::min<std::size_t>(setbacks_ + 1, 3);
    step_.shorten(setbacks_ < 3 ? 0.25 : 0);
    radius_ = std::min(radius_, length / 4);
    for (std::size_t j = 0; j < size(); ++j) {
      if (length < 1.5 && std::abs(step_.move[j]) > length / 8) scale(frame_[j], 0.5);
    }
    resize(false);
    open(advance(step_.from, 1, step_.shift, box_));
  }

  /// The start gave infinities: moves to the probe with the fewest, or else probes farther.
  void seek_finite(const Cell& level) {
    const Cell best = *std::ranges::min_element(stages_.back().probes(), {}, &Cell::infinite);
    const Vector centre = best.infinite < level.infinite ? best.x : stages_.back().centre;
    stages_.pop_back();
    setbacks_ = 1;
    if (best.infinite >= level.infinite && largest(frame_.values) < 1e15) scale(frame_.values, 2);
    resize(true);
    open(centre);
  }

  /// Stages stay small while they make progress. Otherwise they grow, to a fifth of the whole run.
  void resize(bool progress) {
    const double most = std::max(smallest_stage(size()), spent_ / 4);
    stage_size_ = std::min(std::max((progress ? 1 : 1.5) * stage_size_, spent_ / 25), most);
  }

  void open(const Vector& centre) {
    if (stages_.size() == remembered_stages) stages_.erase(stages_.begin());
    Vector counts;
    stages_.push_back(lay_out(centre, frame_, box_, stage_size_, shares_, counts));
    plan_ = Plan(stages_.back(), counts);
    to_frame_ = inverse(frame_);
  }

  void record(Tape& tape) {
    tape.vector(target_);
    box_.resize(size());
    for (Bounds<double>& bounds : box_) {
      tape.number(bounds.low);
      tape.number(bounds.high);
    }
    tape.matrix(frame_);
    tape.vector(shares_);
    tape.number(stage_size_);
    tape.number(radius_);
    tape.count(spent_, 0);
    tape.index(setbacks_, 4);
    for (bool* flag : {&placed_, &travelling_, &solved_}) tape.index(*flag, 2);
    step_.record(tape);
    tape.length(stages_, 1, remembered_stages);
    for (Stage& stage : stages_) stage.record(tape);
    plan_.record(tape, stages_.back().cells.size());
  }

  Vector start_;
  Vector target_;
  std::vector<Bounds<double>> box_;
  Matrix frame_;  // its columns are the directions of the probes
  Matrix to_frame_;
  Vector shares_;
  std::vector<Stage> stages_;  // the last is open
  Plan plan_;
  Step step_;  // that led to the open stage
  double stage_size_ = 0;
  double radius_ = 2;
  double spent_ = 0;
  std::size_t setbacks_ = 0;  // in a row
  bool placed_ = false;       // some centre has given finite observations
  bool travelling_ = false;   // the last step made clear progress
  bool solved_ = false;       // there is no noise, and no digit left to gain
  bool sound_ = true;
};

}  // namespace rmcore::detail::system
