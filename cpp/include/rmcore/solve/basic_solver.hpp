// The ask/tell state machine behind `solve`: stages, budget, tolerance and trace.
//
// A run is a series of stages. The points of a stage are fixed when it opens, and it closes once
// enough observations have been told, whichever points they belong to. So the design does not
// depend on how the asks are grouped, and a lost or late answer holds nothing up.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/shared_draw.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// Chooses points and draws conclusions. It also has `visit`, like BasicSolver.
template <class M>
concept SolveMethod = requires(M method, const M& fixed, const SolveProblem& problem,
                               std::span<double> out, std::span<const double> row) {
  M();
  M(problem);
  { M::fault(problem) } -> std::convertible_to<const char*>;
  { fixed.stage_size() } -> std::convertible_to<std::uint64_t>;
  fixed.point(std::uint64_t{}, out);  // any index, also past the stage's size
  method.observe(row, row);           // x, and y with the target already subtracted
  { method.next_stage() } -> std::convertible_to<bool>;  // false if the estimate may be final
  { fixed.estimate(0.95) } -> std::convertible_to<Estimate>;
  { fixed.valid(problem) } -> std::convertible_to<bool>;
};

/// Whether `tell` took its observations. It takes all of them or none.
struct [[nodiscard]] Told {
  enum class Fault : std::uint8_t { none, wrong_size, bad_point, nan_observation };
  Fault fault = Fault::none;
  std::size_t row = 0;  // the first one at fault

  explicit operator bool() const { return fault == Fault::none; }
};

/// Points and observations are flat arrays of n rows with `dimension()` entries each.
template <SolveMethod Method>
class BasicSolver {
 public:
  /// An empty solver, for `visit` to fill.
  BasicSolver() = default;

  /// With a faulty problem or goal the solver is done at once, as `invalid_argument`.
  explicit BasicSolver(SolveProblem problem, SolveGoal goal = {}, bool trace = false)
      : problem_(std::move(problem)), goal_(std::move(goal)), tracing_(trace) {
    if (fault()) return;
    method_ = Method(problem_);
    stage_size_ = method_.stage_size();
    residual_.resize(dimension());
  }

  /// What is wrong with the problem or the goal, or null.
  [[nodiscard]] const char* fault() const {
    if (const char* found = problem_.fault()) return found;
    if (const char* found = Method::fault(problem_)) return found;
    return goal_.fault(dimension());
  }

  [[nodiscard]] std::size_t dimension() const { return problem_.start.size(); }
  [[nodiscard]] const SolveProblem& problem() const { return problem_; }
  [[nodiscard]] const SolveGoal& goal() const { return goal_; }
  [[nodiscard]] const Method& method() const { return method_; }
  [[nodiscard]] bool tracing() const { return tracing_; }
  [[nodiscard]] const SolveTrace& trace() const { return trace_; }
  [[nodiscard]] std::uint64_t evaluations() const { return evaluations_; }
  [[nodiscard]] std::uint64_t stages() const { return stages_; }

  [[nodiscard]] bool done() const {
    return !ready() || finished_ || evaluations_ >= goal_.budget() || shared_draw_.caught();
  }

  /// How many more points can be evaluated at once with no loss: the rest of the stage, within
  /// the budget and a cap on memory. Zero when done or while the rest is outstanding.
  [[nodiscard]] std::size_t wanted() const {
    if (done()) return 0;
    const std::uint64_t end = told_ + std::min(stage_size_ - told_, goal_.budget() - evaluations_);
    std::uint64_t count = end - std::min(end, asked_);
    // A shared draw only shows when two calls hold the same point, so an odd cut parts a pair.
    if (shared_draw_.watching()) count = std::min(count, (stage_size_ + 1) / 2 | 1);
    return static_cast<std::size_t>(std::min<std::uint64_t>(count, batch_values / dimension()));
  }

  /// Fills `points` with the next rows. Any number may be asked for, at any time.
  void ask(std::span<double> points) {
    if (!ready()) return std::fill(points.begin(), points.end(), detail::not_a_number<>);
    const std::size_t d = row_size();
    for (std::size_t at = 0; at + d <= points.size(); at += d) {
      method_.point(asked_++, points.subspan(at, d));
    }
  }

  /// Gives up on the points asked for and not yet told, so that they are asked for again.
  void forget_outstanding() { asked_ = told_; }

  /// Takes observations at any points within the bounds. An infinite one counts as a sign.
  Told tell(std::span<const double> x, std::span<const double> y) {
    const Told told = check(x, y);
    if (told) record(x, y);
    return told;
  }

  /// The same, for rows that came from one call of a vectorized target.
  Told tell_call(std::span<const double> x, std::span<const double> y) {
    const Told told = check(x, y);
    if (!told) return told;
    shared_draw_.observe_call(x, y, dimension());
    record(x, y);
    return told;
  }

  /// Changes the goal, so that a finished run may go on. Returns the fault of a goal it refuses.
  [[nodiscard]] const char* set_goal(SolveGoal goal) {
    if (const char* found = goal.fault(dimension())) return found;
    const bool same_test =
        goal.atol == goal_.atol && goal.rtol == goal_.rtol && goal.confidence == goal_.confidence;
    goal_ = std::move(goal);
    if (ready() && !same_test) review();
    return nullptr;
  }

  /// What is known now. Until `done()` the status is `running`, with a root if there is one.
  [[nodiscard]] SolveReport report() const {
    SolveReport report{ready() ? estimate() : Estimate(dimension())};
    report.evaluations = evaluations_;
    report.stages = stages_;
    if (!ready()) report.status = Status::invalid_argument;
    const bool suspect = shared_draw_.echoing() && report.varied && has_root(report.status);
    if (suspect || shared_draw_.caught()) report.status = Status::shared_noise;
    if (!has_root(report.status)) {
      for (auto* values :
           {&report.root, &report.low, &report.high, &report.standard_error, &report.covariance}) {
        std::ranges::fill(*values, detail::not_a_number<>);
      }
    }
    report.evaluations_needed = evaluations_needed(report);
    if (report.evaluations_needed > 0) report.status = Status::tolerance_not_met;
    if (!done()) report.status = Status::running;
    return report;
  }

  /// Hands every field of the state to `field(name, value)`, to read or to overwrite. A value is
  /// a bool, a std::uint64_t, a double or a std::vector<double>; doubles need not be finite.
  /// Returns whether the state is sound. If not, the solver is left empty.
  template <class Visitor>
  [[nodiscard]] bool visit(Visitor&& field) {
    problem_.visit(field);
    goal_.visit(field);
    field("evaluations", evaluations_);
    field("stages", stages_);
    field("stage_size", stage_size_);
    field("stage_asked", asked_);
    field("stage_told", told_);
    field("finished", finished_);
    field("tracing", tracing_);
    trace_.visit(field);
    shared_draw_.visit(field);
    method_.visit(field);
    residual_.resize(dimension());
    if constexpr (requires { method_.derive(problem_); }) {
      if (!fault()) method_.derive(problem_);
    }
    if (valid()) return true;
    *this = BasicSolver();
    return false;
  }

 private:
  static constexpr std::size_t batch_values = std::size_t{1} << 16;

  [[nodiscard]] bool ready() const { return stage_size_ > 0; }

  // The dimension of a ready solver, as a constant where the method has one: it is the length of
  // the loops that run for every evaluation.
  [[nodiscard]] std::size_t row_size() const {
    if constexpr (requires { Method::unknowns; }) return Method::unknowns;
    return dimension();
  }

  [[nodiscard]] bool valid() const {
    if (fault() || told_ >= stage_size_ || told_ > evaluations_) return false;
    const std::size_t d = dimension();
    const std::size_t path = trace_.stage_evaluations.size() * d;
    return trace_.x.size() == (tracing_ ? evaluations_ * d : 0) &&
           trace_.y.size() == trace_.x.size() && trace_.stage_last.size() == path &&
           trace_.stage_low.size() == path && trace_.stage_high.size() == path &&
           method_.valid(problem_);
  }

  Told check(std::span<const double> x, std::span<const double> y) const {
    const std::size_t d = row_size();
    if (!ready() || x.size() != y.size()) return {Told::Fault::wrong_size};
    for (std::size_t at = 0, row = 0; at < x.size(); ++row) {
      if (at + d > x.size()) return {Told::Fault::wrong_size};
      for (std::size_t i = 0; i < d; ++i, ++at) {
        const bool inside = problem_.low[i] <= x[at] && x[at] <= problem_.high[i];
        if (!inside || std::isinf(x[at]) || (problem_.integer && x[at] != std::floor(x[at]))) {
          return {Told::Fault::bad_point, row};
        }
        if (std::isnan(y[at])) return {Told::Fault::nan_observation, row};
      }
    }
    return {};
  }

  void record(std::span<const double> x, std::span<const double> y) {
    if (tracing_) {
      append(trace_.x, x);
      append(trace_.y, y);
    }
    const std::size_t d = row_size();
    for (std::size_t at = 0; at < x.size(); at += d) {
      for (std::size_t i = 0; i < d; ++i) residual_[i] = y[at + i] - problem_.target[i];
      method_.observe(x.subspan(at, d), residual_);
      ++evaluations_;
      if (++told_ == stage_size_) next_stage();
    }
    // A late answer can widen an interval that had met the tolerance.
    if (finished_ && told_ > 0) review();
  }

  // A tolerance favours the moments at which the interval is narrow by chance. A method may make
  // up for that by allowing itself only a share of the misses.
  [[nodiscard]] Estimate estimate() const {
    if constexpr (requires { Method::stopping_share; }) {
      const double misses = Method::stopping_share * (1 - goal_.confidence);
      if (goal_.has_tolerance() && 1 - misses < 1) return method_.estimate(1 - misses);
    }
    return method_.estimate(goal_.confidence);
  }

  void review() { finished_ = ends_run(estimate()); }

  void next_stage() {
    const bool open_ended = method_.next_stage();
    ++stages_;
    asked_ = told_ = 0;
    stage_size_ = method_.stage_size();
    finished_ = false;
    if (open_ended && !tracing_ && !goal_.has_tolerance()) return;

    const Estimate now = estimate();
    finished_ = ends_run(now);
    // Near the tolerance a whole stage would overshoot it. Eighths keep a design's balance.
    const double needed = evaluations_needed(now);
    if (needed > 0 && needed < static_cast<double>(stage_size_)) {
      const auto size = std::max(static_cast<std::uint64_t>(needed), stage_size_ / 2);
      stage_size_ = std::min(stage_size_, (size / 8 + 1) * 8);
    }
    if (tracing_) {
      trace_.stage_evaluations.push_back(static_cast<double>(evaluations_));
      append(trace_.stage_last, now.last);
      append(trace_.stage_low, now.low);
      append(trace_.stage_high, now.high);
    }
  }

  [[nodiscard]] bool ends_run(const Estimate& estimate) const {
    if (shared_draw_.echoing() && (estimate.varied || !shared_draw_.reproduced())) return false;
    if (estimate.final) return true;
    return goal_.has_tolerance() && !estimate.provisional &&
           evaluations_needed(estimate, estimate.caution) == 0;
  }

  [[nodiscard]] double evaluations_needed(const Estimate& estimate, double caution = 1) const {
    if (!goal_.has_tolerance()) return 0;
    if (!has_root(estimate.status)) return detail::not_a_number<>;
    if (estimate.final) return 0;
    double excess = 1;
    for (std::size_t i = 0; i < dimension(); ++i) {
      const double half_width = caution * (estimate.high[i] - estimate.low[i]) / 2;
      const double tolerance =
          std::max(goal_.atol.empty() ? 0 : goal_.atol[i], goal_.rtol * std::abs(estimate.root[i]));
      if (half_width > tolerance) excess = std::max(excess, half_width / tolerance);
    }
    return std::ceil(static_cast<double>(evaluations_) * (excess * excess - 1));
  }

  static void append(std::vector<double>& to, std::span<const double> values) {
    to.insert(to.end(), values.begin(), values.end());
  }

  SolveProblem problem_;
  SolveGoal goal_;
  Method method_;
  std::uint64_t evaluations_ = 0;
  std::uint64_t stages_ = 0;
  std::uint64_t stage_size_ = 0;
  std::uint64_t asked_ = 0;  // in this stage, as is told_
  std::uint64_t told_ = 0;
  bool finished_ = false;
  bool tracing_ = false;
  SolveTrace trace_;
  detail::SharedDrawCheck shared_draw_;
  std::vector<double> residual_;  // scratch
};

}  // namespace rmcore
