// Takes over a problem on which Newton steps have stopped working, and routes each evaluation:
//
//   Descent -- change of sign --> Bracket --> root, or ContinuityCheck
//      |  \--- exact zero ------> ZeroCheck
//      |   \-- least |f| -------> TangencyCheck
//   BracketSearch: resumes whenever those find nothing, and starts one at each lead
//   RepeatCheck: has the last word
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "rmcore/newton/bracket.hpp"
#include "rmcore/newton/checks.hpp"
#include "rmcore/newton/descent.hpp"
#include "rmcore/newton/interpolation.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/newton/search.hpp"
#include "rmcore/status.hpp"

namespace rmcore::newton_detail {

template <class T>
class Fallback {
 public:
  /// Goes on from an Iteration, whose latest evaluation is `at`.
  template <class Iteration, class Evaluation>
  Fallback(T start, const NewtonOptions<T>& options, const Iteration& state, Evaluation at)
      : Fallback(start, options) {
    // Any but the newest may not exist. `across` is the latest with the other sign than `previous`.
    const Point<T> across{state.limit_x, state.limit_f}, older{state.older_x, state.older_f};
    const Point<T> previous{state.previous_x, state.previous_f}, newest{state.x, at.value};
    for (const Point<T> point : {older, previous, newest}) {
      note_size(point);
      if (point.x == start && !search_.has_begun()) search_.add(point);
    }

    interpolation_.add(older);
    interpolation_.add(previous,
                       Iteration::has_derivative ? state.previous_slope : not_a_number<T>);
    x_ = newest.x;
    if (previous.f == 0) {
      check_zero(previous.x, older);
    } else if (previous.has_sign() || newest.has_sign()) {
      if (previous.opposes(across) && strictly_between(newest.x, previous.x, across.x)) {
        stage_ = Bracket<T>(previous, across);
      } else {
        auto& descent =
            stage_.template emplace<Descent<T>>(previous.has_sign() ? previous : newest);
        if (older.size() > previous.size()) descent.add(older);
      }
      tell(newest.f, at.slope);
    } else {
      newest.f == 0 ? check_zero(newest.x, {}) : resume_search();
    }
  }

  /// For a problem that had ended at `last`, but whose f may no longer be as it was `seen`.
  Fallback(T start, const NewtonOptions<T>& options, Point<T> seen, T last, Status outcome)
      : Fallback(start, options) {
    confirm(seen, last, outcome);
  }

  /// Where f is needed next; once the run has ended, its last iterate.
  [[nodiscard]] T x() const { return x_; }
  [[nodiscard]] Status status() const { return status_; }

  /// Takes f at `x()`, and its derivative or NaN.
  void tell(T f, T slope) {
    const Point<T> point{x_, f};
    if (point.size() < problem_.ftol && outcome_ == Status::running) return confirm(point, x_);
    note_size(point);
    interpolation_.add(point, slope);
    std::visit([&](auto& stage) { advance(stage, point); }, stage_);
  }

  /// Without iterations left the run ends; a failure already met is the better reason.
  [[nodiscard]] bool is_running(bool has_iterations_left) {
    if (status_ == Status::running && !has_iterations_left) {
      if (outcome_ == Status::running && singularity_count_ > 0) give_up();
      if (outcome_ != Status::running) x_ = last_;
      const bool has_failed = outcome_ != Status::running && outcome_ != Status::converged;
      status_ = has_failed ? outcome_ : Status::max_iterations;
    }
    return status_ == Status::running;
  }

 private:
  struct Searching {};
  using Ends = std::array<Point<T>, 2>;

  Fallback(T start, const NewtonOptions<T>& options)
      : problem_{start,
                 std::max(options.bounds.low, -largest<T>),
                 std::min(options.bounds.high, largest<T>),
                 options.atol,
                 options.rtol,
                 options.ftol} {}

  void note_size(Point<T> point) {
    if (!std::isfinite(point.f)) return;
    if (!(point.size() >= closest_.size())) closest_ = point;
    has_least_recurred_ = has_least_recurred_ || (point.f == least_.f && point.x != least_.x);
    if (point.has_sign() && !(point.size() >= least_.size())) {
      least_ = point;
      has_least_recurred_ = false;
    }
    if (!(point.size() <= highest_.size())) highest_ = point;
  }

  /// Whether |f| is far above its least and not far below its most. Noise there is a pole's.
  [[nodiscard]] bool is_high(Point<T> point) const {
    return point.size() * keeping_digits<T, 3> > closest_.size() &&
           point.size() > highest_.size() * keeping_digits<T, 2>;
  }

  // Each `advance` may replace the stage that it was given, and so must be done with it first.

  void advance(Bracket<T>& bracket, Point<T> point) {
    if (point.f == 0) return confirm(point, point.x);
    bracket.add(point);
    const auto [low, high] = bracket.ends();
    if (const T root = interpolation_.settled_root(problem_); !std::isnan(root)) {
      return settle(point, std::clamp(root, low.x, high.x));
    }
    narrow(bracket);
  }

  void advance(Descent<T>& descent, Point<T> point) {
    if (point.f == 0) return check_zero(point.x, descent.best());
    if (const T root = interpolation_.settled_root(problem_); !std::isnan(root)) {
      return settle(point, root);
    }
    if (point.opposes(descent.best())) return begin_bracket(descent.best(), point);
    descent.add(point);
    descend(descent);
  }

  void advance(ZeroCheck<T>& check, Point<T> point) {
    return after_zero_check(check.add(point, problem_));
  }

  void advance(ContinuityCheck<T>& check, Point<T> point) {
    return after_continuity_check(check, check.add(point, problem_));
  }

  void advance(TangencyCheck<T>& check, Point<T> point) {
    if (point.f == 0) return check_zero(point.x, check.best());
    if (point.opposes(check.best())) return begin_bracket(check.best(), point);
    const Move<T> move = check.add(point, problem_);
    if (move.finding == Finding::root) return confirm(check.best(), move.x);
    move.finding == Finding::nothing ? resume_search() : ask(move.x);
  }

  void advance(RepeatCheck<T>& check, Point<T> point) {
    const Move<T> move = check.add(point, problem_, outcome_ == Status::converged);
    if (move.finding == Finding::evaluate) return ask(move.x);
    finish(last_, move.finding == Finding::root ? outcome_ : Status::not_repeatable);
  }

  void advance(Searching& /*unused*/, Point<T> point) {
    if (!search_.add(point)) return resume_search();
    const auto& [points, before] = search_.sweep();
    if (point.f == 0 && points[1].f != 0 && points[1].exists() && !is_in_tail(point.x, before)) {
      return check_zero(point.x, before);
    }
    if (const Ends ends = unexplained_crossing(before, point); ends[0].exists()) {
      interpolation_.restart();
      if (points[1].x == before.x) interpolation_.add(points[2]);
      for (const Point<T> end : ends) interpolation_.add(end);
      return begin_bracket(ends[0], ends[1]);
    }
    if (search_.sweep().has_dip() && is_unexplored(points[1], points[0].x, points[2].x)) {
      return begin_descent(points[1], points[0], points[2]);
    }
    if (search_.sweep().has_entered_domain() &&
        is_unexplored(points[0], points[0].x, points[1].x)) {
      return begin_descent(points[0], points[1], {});
    }
    resume_search();
  }

  void begin_descent(Point<T> best, Point<T> end, Point<T> other_end) {
    interpolation_.restart();
    for (const Point<T> point : {other_end, end, best}) interpolation_.add(point);
    auto& descent = stage_.template emplace<Descent<T>>(best);
    descent.add(end);
    if (other_end.exists()) descent.add(other_end);
    descend(descent);
  }

  void begin_bracket(Point<T> a, Point<T> b) {
    if (const Ends ends = unexplained_crossing(a, b); ends[0].exists()) {
      return narrow(stage_.template emplace<Bracket<T>>(ends[0], ends[1]));
    }
    resume_search();
  }

  void narrow(Bracket<T>& bracket) {
    const bool may_be_root = !is_high(bracket.best());
    const Move<T> move = bracket.next(interpolation_, problem_, may_be_root);
    if (move.finding == Finding::root) return confirm(bracket.best(), move.x);
    if (move.finding != Finding::crossing) return ask(move.x);
    const ContinuityCheck<T> fresh(bracket.ends(), bracket.obstacle());
    if (!may_be_root) return after_continuity_check(fresh, {Finding::nothing, move.x});
    auto& check = stage_.template emplace<ContinuityCheck<T>>(fresh);
    after_continuity_check(check, check.begin(problem_));
  }

  void descend(Descent<T>& descent) {
    const Move<T> move = descent.next(interpolation_, problem_);
    if (move.finding == Finding::evaluate) return ask(move.x);
    if (descent.has_explored() || search_.has_begun()) {
      if (minimum_count_ < minima_.size()) minima_[minimum_count_++] = descent.best();
    }
    if (move.finding == Finding::minimum && !is_high(descent.best())) {
      const Point<T> best = descent.best();
      const Move<T> probe = stage_.template emplace<TangencyCheck<T>>(best).begin(problem_);
      if (probe.finding == Finding::evaluate) return ask(probe.x);
    }
    resume_search();
  }

  void check_zero(T x, Point<T> neighbour) {
    auto& check = stage_.template emplace<ZeroCheck<T>>(x, neighbour, problem_);
    after_zero_check(check.begin(problem_));
  }

  void after_zero_check(Move<T> move) {
    if (move.finding == Finding::root) return confirm({move.x, 0}, move.x);
    if (move.finding != Finding::nothing) return ask(move.x);
    tails_[move.x > problem_.start] = move.x;
    resume_search();
  }

  void after_continuity_check(const ContinuityCheck<T>& check, Move<T> move) {
    if (move.finding == Finding::root) return confirm(check.end(), move.x);
    if (move.finding != Finding::nothing) return ask(move.x);
    if (singularity_count_ == 0) first_obstacle_ = check.obstacle();
    singularities_[singularity_count_++] = check.ends();
    singularity_count_ == singularities_.size() ? give_up() : resume_search();
  }

  void resume_search() {
    stage_ = Searching{};
    const T x = search_.next(problem_);
    std::isnan(x) ? give_up() : ask(x);
  }

  /// Whether a zero at x lies beyond one already found to be underflow.
  [[nodiscard]] bool is_in_tail(T x, Point<T> from) const {
    const bool side = x > problem_.start;
    return tails_[side] == x || strictly_between(tails_[side], from.x, x);
  }

  /// A change of sign between a and b that no known pole or jump accounts for, or no points.
  [[nodiscard]] Ends unexplained_crossing(Point<T> a, Point<T> b) const {
    if (b.x < a.x) std::swap(a, b);
    Point<T> after_a = b;
    Point<T> before_b = a;
    for (std::size_t i = 0; i < singularity_count_; ++i) {
      const auto [left, right] = singularities_[i];
      if (right.x <= a.x || left.x >= b.x) continue;
      if (left.x < after_a.x) after_a = left;
      if (right.x > before_b.x) before_b = right;
    }
    if (a.x < after_a.x && a.opposes(after_a)) return {a, after_a};
    if (before_b.x < b.x && b.opposes(before_b)) return {before_b, b};
    return {};
  }

  /// Whether no pole, jump or earlier descent between a and b accounts for this low point.
  [[nodiscard]] bool is_unexplored(Point<T> low, T a, T b) const {
    const auto is_singular = [&](const Ends& ends) { return strictly_between(ends[0].x, a, b); };
    const auto is_as_low = [&](Point<T> end) {
      return strictly_between(end.x, a, b) && end.size() <= low.size();
    };
    return minimum_count_ < minima_.size() && std::ranges::none_of(singularities_, is_singular) &&
           std::ranges::none_of(minima_, is_as_low);
  }

  void give_up() {
    if (singularity_count_ > 0) {
      const auto [left, right] = singularities_[0];
      return confirm(closest_, part_way(left.x, right.x, T(0.5)), first_obstacle_);
    }
    if (!closest_.exists()) return finish(problem_.start, Status::non_finite);
    const bool bounded = problem_.is_bounded(false) || problem_.is_bounded(true);
    const Status no_root = bounded ? Status::no_root_in_bounds : Status::no_root;
    confirm(closest_, closest_.x, closest_.f == 0 ? Status::underflow : no_root);
  }

  /// Noise cannot fall along one line through half the digits of f.
  void settle(Point<T> seen, T root) {
    const bool is_sure = seen.size() < highest_.size() * keeping_digits<T, 4>;
    is_sure ? finish(root, Status::converged) : confirm(seen, root);
  }

  void confirm(Point<T> seen, T last, Status outcome = Status::converged) {
    last_ = last;
    outcome_ = outcome;
    const bool may_be_luck = outcome == Status::converged && may_be_lattice(seen);
    const Point<T> least = may_be_luck ? least_ : Point<T>{};
    ask(stage_.template emplace<RepeatCheck<T>>(seen, least).begin(problem_).x);
  }

  /// Whether f never came near zero without being zero, and its least value recurred or is not
  /// beside the root.
  [[nodiscard]] bool may_be_lattice(Point<T> root) const {
    // Where f was seen only close by, it is taken to go on along a line.
    const T extent =
        root.x == problem_.start ? problem_.scale_at(root.x) : std::abs(problem_.start - root.x);
    const T fall = std::max(T(1), extent / distance(highest_, root));
    const bool is_apart = distance(least_, root) > keeping_digits<T, 6> * problem_.scale_at(root.x);
    return least_.size() > keeping_digits<T, 3> * highest_.size() * fall &&
           (has_least_recurred_ || (root.f == 0 && is_apart));
  }

  void ask(T x) { x_ = x; }

  void finish(T last, Status status) {
    status_ = status;
    x_ = last;
  }

  Problem<T> problem_;
  T x_ = not_a_number<T>;

  Point<T> closest_, least_, highest_;  // by |f|; the least is not zero
  Interpolation<T> interpolation_;
  BracketSearch<T> search_;
  std::variant<Searching, Descent<T>, Bracket<T>, ZeroCheck<T>, ContinuityCheck<T>,
               TangencyCheck<T>, RepeatCheck<T>>
      stage_;
  std::array<Ends, 4> singularities_{};  // the two sides of each pole or jump found
  std::array<Point<T>, 8> minima_{};     // where descents ended
  std::array<T, 2> tails_{not_a_number<T>, not_a_number<T>};  // zeros found to be underflow
  std::uint8_t singularity_count_ = 0;
  std::uint8_t minimum_count_ = 0;
  bool has_least_recurred_ = false;
  T last_ = not_a_number<T>;  // these two await the RepeatCheck
  Status outcome_ = Status::running;
  Status first_obstacle_ = Status::jump;
  Status status_ = Status::running;
};

}  // namespace rmcore::newton_detail
