// The driver behind `solve` and `calibrate`: ask, tell and when to stop.
//
// A run is a series of stages. The points of a stage are fixed when it opens, and it closes once
// enough observations have been told, whichever points they belong to. So a lost or late answer
// holds nothing up.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cache.hpp"
#include "rmcore/solve/observations.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/report.hpp"
#include "rmcore/solve/scalar/method.hpp"
#include "rmcore/solve/shared_draw.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/system/method.hpp"
#include "rmcore/solve/text_format.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// Whether `tell` took its observations. It takes all of them or none.
struct [[nodiscard]] Told {
  enum class Fault : std::uint8_t { none, wrong_size, bad_point, nan_observation, bad_error };
  Fault fault = Fault::none;
  std::size_t row = 0;  // the first one at fault

  explicit operator bool() const { return fault == Fault::none; }
};

/// Points are flat arrays of rows with `unknowns()` entries, and observations with `equations()`.
class BasicSolver {
  using Values = detail::Values;

 public:
  /// An empty solver, for `visit` or `load` to fill.
  BasicSolver() = default;

  /// With a faulty problem or goal the solver is done at once, as `invalid_argument`.
  explicit BasicSolver(SolveProblem problem, SolveGoal goal = {}, bool trace = false)
      : problem_(std::move(problem)), goal_(std::move(goal)), tracing_(trace) {
    if (prepare()) open_stage();
  }

  /// What is wrong with the problem or the goal, or null.
  [[nodiscard]] const char* fault() const {
    const char* found = problem_.fault();
    return found != nullptr ? found : goal_.fault(unknowns());
  }

  [[nodiscard]] std::size_t unknowns() const { return problem_.start.size(); }
  [[nodiscard]] std::size_t equations() const { return problem_.target.size(); }
  [[nodiscard]] const SolveProblem& problem() const { return problem_; }
  [[nodiscard]] const SolveGoal& goal() const { return goal_; }
  [[nodiscard]] std::uint64_t budget() const { return goal_.budget(); }
  [[nodiscard]] bool tracing() const { return tracing_; }
  [[nodiscard]] const SolveTrace& trace() const { return trace_; }
  [[nodiscard]] std::uint64_t evaluations() const { return evaluations_; }  // failures included
  [[nodiscard]] std::uint64_t failures() const { return failures_; }
  [[nodiscard]] std::uint64_t stages() const { return stages_; }

  [[nodiscard]] bool done() const {
    return !ready_ || expired_ || evaluations_ >= budget() || shared_draw_.caught() ||
           (satisfied_ && evaluations_ >= floor());
  }

  /// How many more points can be evaluated at once with no loss: the rest of the stage, within
  /// the budget and a cap on memory. Zero when done or while the rest is outstanding.
  [[nodiscard]] std::size_t wanted() const {
    if (done()) return 0;
    const std::uint64_t left = (satisfied_ ? floor() : budget()) - evaluations_;
    const std::uint64_t end = told_ + std::min(stage_.size - told_, left);
    std::uint64_t count = end - std::min(end, asked_);
    // A shared draw only shows when two calls hold the same point, so an odd cut parts a pair.
    if (shared_draw_.watching() && stage_.size > 2 * batch()) {
      count = std::min(count, (stage_.size + 1) / 2 | 1U);
    }
    return static_cast<std::size_t>(std::min<std::uint64_t>(count, batch_values / equations()));
  }

  /// Fills `points` with the next rows. Any number may be asked for, at any time.
  void ask(std::span<double> points) {
    if (!ready_) return std::fill(points.begin(), points.end(), detail::not_a_number<>);
    stage_.points(asked_, points, unknowns());
    asked_ += points.size() / unknowns();
  }

  /// Gives up on the points asked for and not yet told, so that they are asked for again.
  void forget_outstanding() { asked_ = told_; }

  /// Takes observations at any points within the bounds. An infinite one counts as a sign.
  /// `errors`, for one unknown, are their standard errors as the simulator reports them.
  Told tell(Values x, Values y, Values errors = {}) {
    const Told told = check(x, y, errors);
    if (told) record(x, y, errors);
    return told;
  }

  /// The same, for rows that came from one call of a vectorized target.
  Told tell_call(Values x, Values y, Values errors = {}) {
    const Told told = check(x, y, errors);
    if (!told) return told;
    shared_draw_.observe_call(x, y, unknowns(), equations());
    record(x, y, errors);
    return told;
  }

  /// Counts a run that gave no observation against the budget.
  void tell_failure() {
    if (!ready_) return;
    ++failures_;
    ++failures_in_a_row_;
    advance(1);
  }

  /// Takes an overflow at x as an infinite observation, if the search can tell its sign there.
  [[nodiscard]] bool tell_overflow(Values x) {
    const Scalar* method = scalar();
    if (method == nullptr || x.size() != 1) return false;
    const double y = method->overflow_sign(study(), x[0]) * detail::infinity<>;
    return static_cast<bool>(tell(x, Values(&y, 1)));
  }

  /// Says that many points are evaluated at once, so that stages should be batches.
  void set_batched(bool batched) {
    if (std::exchange(batched_, batched) != batched) resize_unstarted_stage();
  }

  /// Says that g draws random numbers. It is then never taken for an exact function.
  void set_random(bool random) {
    if (std::exchange(random_, random) != random && satisfied_) satisfied_ = satisfies(estimate());
  }

  /// Ends the run as its budget would, until the goal is set again.
  void expire() { expired_ = true; }

  /// Changes the goal, so that a finished run may go on. Returns the fault of a goal it refuses.
  [[nodiscard]] const char* set_goal(SolveGoal goal) {
    if (const char* found = goal.fault(unknowns())) return found;
    const SolveGoal before = std::exchange(goal_, std::move(goal));
    expired_ = false;
    const bool same_test = before.atol == goal_.atol && before.rtol == goal_.rtol &&
                           before.confidence == goal_.confidence;
    if (!same_test) satisfied_ = satisfies(estimate());
    resize_unstarted_stage();
    return nullptr;
  }

  /// What is known now. Until `done()` the status is `running`, with a root if there is one.
  [[nodiscard]] SolveReport report() const {
    SolveReport report = estimate();
    report.evaluations = evaluations_;
    report.stages = stages_;
    const bool echo = shared_draw_.echoing() && !report.noiseless && has_root(report.status);
    if (echo || shared_draw_.caught()) report.fail(Status::shared_noise);
    if (data_.underflows()) report.fail(Status::underflow);
    report.evaluations_needed = evaluations_needed(report);
    const bool missed = goal_.has_tolerance() && report.evaluations_needed > 0;
    if (report.converged() && missed) report.status = Status::tolerance_not_met;
    report.only_floor = satisfied_ && !done();
    if (!done()) report.status = Status::running;
    return report;
  }

  /// NaN where the fit does not reach.
  [[nodiscard]] MeanAt mean_at(Values x) const {
    if (!ready_ || x.size() != unknowns() || !inside(x)) return MeanAt(equations());
    return std::visit([&](const auto& method) { return method.mean_at(study(), x); }, method_);
  }

  /// The fit behind the estimate of one unknown, for a plot.
  [[nodiscard]] ResponseCurve curve() const {
    return scalar() != nullptr ? scalar()->curve(study()) : ResponseCurve{};
  }

  /// Hands every field of the state to `field(name, value)`, to read or to overwrite. A value is
  /// a bool, a std::uint64_t, a double or a std::vector<double>; doubles need not be finite.
  /// Returns whether the state is sound. If not, the solver is left empty.
  ///
  /// The fields are what was observed. The method's own state rides along as a cache, with which
  /// the same revision goes on to the same bits. Any other starts from the observations.
  template <class Visitor>
  [[nodiscard]] bool visit(Visitor&& field) {
    std::uint64_t revision = detail::cache_revision;
    detail::CacheWriter cache;
    archive(cache);
    problem_.visit(field);
    goal_.visit(field);
    field("evaluations", evaluations_);
    field("failures", failures_);
    field("tracing", tracing_);
    trace_.visit(field);
    data_.visit(field);
    field("revision", revision);
    field("cache", cache.numbers);
    if (prepare() && observations_valid() &&
        (revision == detail::cache_revision ? restore(cache.numbers) : rebuild())) {
      return true;
    }
    *this = BasicSolver();
    return false;
  }

  /// The whole state, as text that `load` reads in this release and in later ones.
  [[nodiscard]] std::string save() const {
    detail::TextWriter writer;
    return BasicSolver(*this).visit(writer) ? writer.finish() : std::string();
  }

  /// Returns false, and changes nothing, if the text is damaged or from a later format.
  [[nodiscard]] bool load(std::string_view text) {
    detail::TextReader reader(text);
    BasicSolver loaded;
    if (!loaded.visit(reader) || !reader.sound()) return false;
    *this = std::move(loaded);
    return true;
  }

 private:
  using Scalar = detail::scalar::Method;
  static constexpr std::size_t batch_values = std::size_t{1} << 16U;

  [[nodiscard]] const Scalar* scalar() const {
    return ready_ ? std::get_if<Scalar>(&method_) : nullptr;
  }

  bool prepare() {
    ready_ = fault() == nullptr;
    if (!ready_) return false;
    const bool one = unknowns() == 1 && !problem_.fit;
    method_ = one ? decltype(method_)(Scalar()) : detail::system::Method(problem_);
    const auto reach = [&](const auto& method) { return method.cells_open(problem_); };
    data_.configure(unknowns(), equations(), std::visit(reach, method_));
    return true;
  }

  // Batches leave about a dozen rounds in a small budget. They come in eights, to fill a pool.
  [[nodiscard]] std::uint64_t batch() const {
    if (!batched_) return 1;
    if (budget() <= 96) return (budget() + 11) / 12;
    return 8 * std::min<std::uint64_t>(1 + budget() / 4000, 4);
  }

  // Errors that g reports already allow for what a few runs cannot show.
  [[nodiscard]] std::uint64_t floor() const { return data_.has_errors() ? 0 : goal_.floor(); }

  [[nodiscard]] detail::Study study() const {
    return {problem_,
            data_,
            goal_.confidence,
            static_cast<double>(budget()),
            static_cast<double>(batch()),
            random_,
            !random_ && data_.exact(),
            goal_.has_tolerance()};
  }

  [[nodiscard]] SolveReport estimate() const {
    if (ready_) return std::visit([&](const auto& one) { return one.estimate(study()); }, method_);
    SolveReport report(unknowns(), equations());
    report.status = Status::invalid_argument;
    return report;
  }

  [[nodiscard]] bool inside(Values x) const {
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!(problem_.low[i] <= x[i] && x[i] <= problem_.high[i]) || std::isinf(x[i])) return false;
    }
    return true;
  }

  Told check(Values x, Values y, Values errors) const {
    if (!ready_) return {Told::Fault::wrong_size};
    const std::size_t d = unknowns(), m = equations(), rows = d == 1 ? x.size() : x.size() / d;
    const bool errors_fit = errors.empty() || (errors.size() == rows && scalar() != nullptr);
    if (x.size() != rows * d || y.size() != rows * m || !errors_fit) {
      return {Told::Fault::wrong_size};
    }
    for (std::size_t row = 0; row < rows; ++row) {
      if (!inside(x.subspan(row * d, d)) || (problem_.integer && x[row] != std::floor(x[row]))) {
        return {Told::Fault::bad_point, row};
      }
      if (std::ranges::any_of(y.subspan(row * m, m), [](double v) { return std::isnan(v); })) {
        return {Told::Fault::nan_observation, row};
      }
      if (!errors.empty() && !(errors[row] >= 0)) return {Told::Fault::bad_error, row};
    }
    return {};
  }

  void record(Values x, Values y, Values errors) {
    if (x.empty()) return;
    if (tracing_) {
      append(trace_.x, x);
      append(trace_.y, y);
    }
    const std::size_t d = unknowns(), m = equations(), rows = x.size() / d;
    const auto stage = static_cast<double>(stages_);
    auto* const one = std::get_if<Scalar>(&method_);
    for (std::size_t row = 0; row < rows; ++row) {
      const double error = errors.empty() ? detail::not_a_number<> : errors[row];
      if (one == nullptr) {
        data_.add(x.subspan(row * d, d), y.subspan(row * m, m), error, stage);
      } else {
        data_.add(x.subspan(row).first<1>(), y.subspan(row).first<1>(), error, stage);
        one->observe(x[row], y[row] - problem_.target[0]);
      }
    }
    failures_in_a_row_ = 0;
    advance(rows);
  }

  void advance(std::size_t rows) {
    evaluations_ += rows;
    told_ += rows;
    if (told_ >= stage_.size) {
      ++stages_;
      open_stage();
    } else if (satisfied_ && evaluations_ >= floor()) {
      satisfied_ = satisfies(estimate());  // a late answer can widen an interval
    }
  }

  void resize_unstarted_stage() {
    if (ready_ && evaluations_ == 0 && asked_ == 0 && prepare()) open_stage();
  }

  void open_stage() {
    asked_ = told_ = 0;
    // An interval takes time, so it is found only where something depends on it.
    const bool watched = tracing_ || goal_.has_tolerance() || problem_.fit;
    SolveReport now(unknowns(), equations());
    std::visit([&](auto& method) { stage_ = method.next_stage(study(), now, watched); }, method_);
    // A system's report is of a surface that is centred anew, so that has the last word.
    satisfied_ = satisfies(now);
    if (satisfied_ && !now.final && scalar() == nullptr) satisfied_ = satisfies(estimate());

    // Near the tolerance a whole stage would overshoot it.
    const double needed = evaluations_needed(now);
    if (needed > 0 && needed < static_cast<double>(stage_.size) && scalar() != nullptr) {
      stage_.size = std::max(static_cast<std::uint64_t>(needed),
                             (stage_.size + 1) / (evaluations_ > 1000 ? 4 : 2));
    }
    // Any stretch of a stage of one unknown is balanced, but a system needs each of its points.
    const std::uint64_t spare = scalar() != nullptr ? 0 : batch() - 1;
    stage_.size = std::max((stage_.size + spare) / batch(), std::uint64_t{1}) * batch();
    // Where g fails time and again it is likely not defined.
    if (failures_in_a_row_ > 1 && data_.size() > 0) {
      const std::uint64_t rounds = failures_in_a_row_ / batch();
      const double share = 1 - std::pow(0.5, static_cast<double>(rounds) - 1);
      stage_.retreat(data_.x(data_.size() - 1), std::max(share, 0.5), problem_.integer);
    }
    if (tracing_ && stages_ > trace_.stage_evaluations.size()) {
      trace_.stage_evaluations.push_back(static_cast<double>(evaluations_));
      append(trace_.stage_last, now.last);
      append(trace_.stage_low, now.low);
      append(trace_.stage_high, now.high);
    }
  }

  [[nodiscard]] bool satisfies(const SolveReport& now) const {
    if (now.final) return true;
    return (goal_.has_tolerance() || problem_.fit) && now.converged() &&
           evaluations_needed(now) == 0;
  }

  // A fit with no tolerance has its own measure, which its method reports.
  [[nodiscard]] double evaluations_needed(const SolveReport& now) const {
    if (!goal_.has_tolerance()) return now.evaluations_needed;
    if (!has_root(now.status)) return detail::not_a_number<>;
    if (now.final) return 0;
    double excess = 1;
    for (std::size_t i = 0; i < unknowns(); ++i) {
      const double half_width = (now.high[i] - now.low[i]) / 2;
      const double atol = goal_.atol.empty() ? 0 : goal_.atol[i];
      const double tolerance = std::max(atol, goal_.rtol * std::abs(now.root[i]));
      if (half_width > tolerance) excess = std::max(excess, half_width / tolerance);
    }
    return std::ceil(static_cast<double>(evaluations_) * (excess * excess - 1));
  }

  void archive(auto& field) {
    field(stage_, stages_, asked_, told_, failures_in_a_row_, satisfied_, batched_, random_,
          shared_draw_, data_);
    std::visit([&](auto& method) { field(method); }, method_);
  }

  bool restore(Values cache) {
    detail::CacheReader reader{cache};
    archive(reader);
    const auto valid = [&](const auto& method) { return method.valid(problem_); };
    return reader.sound && reader.numbers.empty() && stage_.valid(problem_) &&
           told_ < stage_.size && std::visit(valid, method_) &&
           (data_.size() == 0 || data_.stage(data_.size() - 1) <= static_cast<double>(stages_));
  }

  bool rebuild() {
    data_.rebuild();
    stages_ = data_.size() == 0 ? 0 : static_cast<std::uint64_t>(data_.stage(data_.size() - 1)) + 1;
    const bool tracing = std::exchange(tracing_, false);
    open_stage();
    tracing_ = tracing;
    return true;
  }

  [[nodiscard]] bool observations_valid() const {
    if (!data_.valid() || failures_ > evaluations_) return false;
    for (std::size_t cell = 0; cell < data_.size(); ++cell) {
      if (!inside(data_.x(cell))) return false;
    }
    const std::uint64_t rows = tracing_ ? evaluations_ - failures_ : 0;
    const std::size_t path = trace_.stage_evaluations.size() * unknowns();
    return trace_.x.size() == rows * unknowns() && trace_.y.size() == rows * equations() &&
           trace_.stage_last.size() == path && trace_.stage_low.size() == path &&
           trace_.stage_high.size() == path;
  }

  static void append(std::vector<double>& to, Values values) {
    to.insert(to.end(), values.begin(), values.end());
  }

  SolveProblem problem_;
  SolveGoal goal_;
  detail::Observations data_;
  std::variant<Scalar, detail::system::Method> method_;
  detail::Stage stage_;
  std::uint64_t evaluations_ = 0, failures_ = 0, failures_in_a_row_ = 0, stages_ = 0;
  std::uint64_t asked_ = 0, told_ = 0;  // in this stage
  bool ready_ = false;
  bool satisfied_ = false;  // the goal is met, or no evaluation could help
  bool expired_ = false, batched_ = false, random_ = false, tracing_ = false;
  SolveTrace trace_;
  detail::SharedDrawCheck shared_draw_;
};

}  // namespace rmcore
