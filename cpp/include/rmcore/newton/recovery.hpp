// Takes over a problem on which textbook steps have stopped working, and routes each evaluation:
//
//   Descent -- change of sign --> Bracket --> root, or CrossingCheck
//      |  \--- exact zero ------> ZeroCheck
//      |   \-- least |f| -------> TouchCheck
//   Survey: resumes after every dead end, and starts a Bracket or a Descent at each lead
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
#include "rmcore/newton/model.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/point.hpp"
#include "rmcore/newton/survey.hpp"
#include "rmcore/status.hpp"

namespace rmcore::newton_detail {

/// What the textbook steps saw, oldest first. Any but `newest` may not exist.
template <class T>
struct History {
  Point<T> across;  // the latest point with the other sign than `previous`
  Point<T> older;
  Point<T> previous;
  T previous_slope;
  Point<T> newest;
  T newest_slope;
};

template <class T>
class Recovery {
 public:
  Recovery(T start, const NewtonOptions<T>& options, const History<T>& seen)
      : scope_{start, std::max(options.bounds.low, -largest<T>),
               std::min(options.bounds.high, largest<T>), options.atol, options.rtol},
        ftol_(options.ftol) {
    const auto [across, older, previous, previous_slope, newest, newest_slope] = seen;
    for (const Point<T> point : {older, previous, newest}) {
      note_size(point);

      if (point.x == start && !survey_.has_begun()) survey_.add(point);
    }

    model_.add(older);
    model_.add(previous, previous_slope);
    x_ = newest.x;
    if (previous.f == 0) {
      follow(check_zero(previous.x, older));
    } else if (previous.has_sign() || newest.has_sign()) {
      if (previous.opposes(across) && strictly_between(newest.x, previous.x, across.x)) {
        stage_ = Bracket<T>(previous, across);
      } else {
        auto& descent =
            stage_.template emplace<Descent<T>>(previous.has_sign() ? previous : newest);
        if (older.size() > previous.size()) descent.add(older);
      }
      tell(newest.f, newest_slope);
    } else {
      follow(newest.f == 0 ? check_zero(newest.x, {}) : resume_survey());
    }
  }

  /// Where f is needed next; once the run has ended, its last iterate.
  [[nodiscard]] T x() const { return x_; }
  [[nodiscard]] Status status() const { return status_; }

  /// Takes f at `x()`, and its derivative or NaN.
  void tell(T f, T slope) {
    const Point<T> point{x_, f};
    if (point.size() < ftol_) return follow({Finding::root, x_});
    note_size(point);
    model_.add(point, slope);
    follow(std::visit([&](auto& stage) { return advance(stage, point); }, stage_));
  }

  /// Without iterations left the run ends; a pole or a jump already met is the better reason.
  [[nodiscard]] bool is_running(bool has_iterations_left) {
    if (status_ == Status::running && !has_iterations_left) {
      status_ = Status::max_iterations;
      if (break_count_ > 0) x_ = give_verdict().x;
    }
    return status_ == Status::running;
  }

 private:
  struct Surveying {};
  using Ends = std::array<Point<T>, 2>;

  void follow(Move<T> move) {
    x_ = move.x;
    if (move.finding == Finding::root) status_ = Status::converged;
  }

  void note_size(Point<T> point) {
    if (!std::isfinite(point.f)) return;
    if (!(point.size() >= closest_.size())) closest_ = point;
    highest_ = std::max(highest_, point.size());
  }

  /// Whether |f| is far above its least and not far below its most. Noise there is a pole's.
  [[nodiscard]] bool is_high(Point<T> point) const {
    return point.size() * keeping_digits<T, 3> > closest_.size() &&
           point.size() > highest_ * keeping_digits<T, 2>;
  }

  // Each `advance` may replace the stage that it was given, and so must be done with it first.

  Move<T> advance(Bracket<T>& bracket, Point<T> point) {
    if (point.f == 0) return {Finding::root, point.x};
    bracket.add(point);
    const auto [low, high] = bracket.ends();
    if (const T root = model_.settled_root(scope_); !std::isnan(root)) {
      return {Finding::root, std::clamp(root, low.x, high.x)};
    }
    return narrow(bracket);
  }

  Move<T> advance(Descent<T>& descent, Point<T> point) {
    if (point.f == 0) return check_zero(point.x, descent.best());
    if (const T root = model_.settled_root(scope_); !std::isnan(root)) return {Finding::root, root};
    if (point.opposes(descent.best())) return begin_bracket(descent.best(), point);
    descent.add(point);
    return descend(descent);
  }

  Move<T> advance(ZeroCheck<T>& check, Point<T> point) {
    return after_zero_check(check.add(point, scope_));
  }

  Move<T> advance(CrossingCheck<T>& check, Point<T> point) {
    return after_crossing_check(check, check.add(point, scope_));
  }

  Move<T> advance(TouchCheck<T>& check, Point<T> point) {
    if (point.f == 0) return check_zero(point.x, check.best());
    if (point.opposes(check.best())) return begin_bracket(check.best(), point);
    const Move<T> move = check.add(point, scope_);
    return move.finding == Finding::nothing ? resume_survey() : move;
  }

  Move<T> advance(Surveying& /*unused*/, Point<T> point) {
    survey_.add(point);
    const auto& [points, before] = survey_.sweep();
    if (point.f == 0 && points[1].f != 0 && points[1].exists() && !is_in_tail(point.x, before)) {
      return check_zero(point.x, before);
    }
    if (const Ends ends = unexplained_crossing(before, point); ends[0].exists()) {
      model_.restart();
      if (points[1].x == before.x) model_.add(points[2]);
      for (const Point<T> end : ends) model_.add(end);
      return begin_bracket(ends[0], ends[1]);
    }
    if (survey_.sweep().has_dip() && is_new_ground(points[1], points[0].x, points[2].x)) {
      return begin_descent(points[1], points[0], points[2]);
    }
    if (survey_.sweep().has_entered_domain() &&
        is_new_ground(points[0], points[0].x, points[1].x)) {
      return begin_descent(points[0], points[1], {});
    }
    return resume_survey();
  }

  Move<T> begin_descent(Point<T> best, Point<T> wall, Point<T> other_wall) {
    model_.restart();
    for (const Point<T> point : {other_wall, wall, best}) model_.add(point);
    auto& descent = stage_.template emplace<Descent<T>>(best);
    descent.add(wall);
    if (other_wall.exists()) descent.add(other_wall);
    return descend(descent);
  }

  Move<T> begin_bracket(Point<T> a, Point<T> b) {
    if (const Ends ends = unexplained_crossing(a, b); ends[0].exists()) {
      return narrow(stage_.template emplace<Bracket<T>>(ends[0], ends[1]));
    }
    return resume_survey();
  }

  Move<T> narrow(Bracket<T>& bracket) {
    const bool may_be_root = !is_high(bracket.best());
    const Move<T> move = bracket.next(model_, scope_, may_be_root);
    if (move.finding != Finding::crossing) return move;
    const CrossingCheck<T> fresh(bracket.ends(), bracket.obstacle());
    if (!may_be_root) return after_crossing_check(fresh, {Finding::nothing, move.x});
    auto& check = stage_.template emplace<CrossingCheck<T>>(fresh);
    return after_crossing_check(check, check.begin(scope_));
  }

  Move<T> descend(Descent<T>& descent) {
    const Move<T> move = descent.next(model_, scope_);
    if (move.finding == Finding::evaluate) return move;
    if (descent.has_explored() || survey_.has_begun()) {
      if (dead_end_count_ < dead_ends_.size()) dead_ends_[dead_end_count_++] = descent.best();
    }
    if (move.finding == Finding::low_point && !is_high(descent.best())) {
      const Point<T> best = descent.best();
      const Move<T> probe = stage_.template emplace<TouchCheck<T>>(best).begin(scope_);
      if (probe.finding == Finding::evaluate) return probe;
    }
    return resume_survey();
  }

  Move<T> check_zero(T x, Point<T> neighbour) {
    auto& check = stage_.template emplace<ZeroCheck<T>>(x, neighbour, scope_);
    return after_zero_check(check.begin(scope_));
  }

  Move<T> after_zero_check(Move<T> move) {
    if (move.finding != Finding::nothing) return move;
    tails_[move.x > scope_.start] = move.x;
    return resume_survey();
  }

  Move<T> after_crossing_check(const CrossingCheck<T>& check, Move<T> move) {
    if (move.finding != Finding::nothing) return move;
    if (break_count_ == 0) first_obstacle_ = check.obstacle();
    breaks_[break_count_++] = check.ends();
    return break_count_ == breaks_.size() ? give_verdict() : resume_survey();
  }

  Move<T> resume_survey() {
    stage_ = Surveying{};
    const T x = survey_.next(scope_);
    return std::isnan(x) ? give_verdict() : Move<T>{Finding::evaluate, x};
  }

  /// Whether a zero at x lies beyond one already found to be underflow.
  [[nodiscard]] bool is_in_tail(T x, Point<T> from) const {
    const bool side = x > scope_.start;
    return tails_[side] == x || strictly_between(tails_[side], from.x, x);
  }

  /// A change of sign between a and b that no known pole or jump accounts for, or no points.
  [[nodiscard]] Ends unexplained_crossing(Point<T> a, Point<T> b) const {
    if (b.x < a.x) std::swap(a, b);
    Point<T> after_a = b;
    Point<T> before_b = a;
    for (std::size_t i = 0; i < break_count_; ++i) {
      const auto [left, right] = breaks_[i];
      if (right.x <= a.x || left.x >= b.x) continue;
      if (left.x < after_a.x) after_a = left;
      if (right.x > before_b.x) before_b = right;
    }
    if (a.x < after_a.x && a.opposes(after_a)) return {a, after_a};
    if (before_b.x < b.x && b.opposes(before_b)) return {before_b, b};
    return {};
  }

  /// Whether no pole, jump or earlier descent between a and b accounts for this low point.
  [[nodiscard]] bool is_new_ground(Point<T> low, T a, T b) const {
    const auto is_break = [&](const Ends& ends) { return strictly_between(ends[0].x, a, b); };
    const auto is_as_low = [&](Point<T> end) {
      return strictly_between(end.x, a, b) && end.size() <= low.size();
    };
    return dead_end_count_ < dead_ends_.size() && std::ranges::none_of(breaks_, is_break) &&
           std::ranges::none_of(dead_ends_, is_as_low);
  }

  Move<T> give_verdict() {
    T where = closest_.x;
    if (break_count_ > 0) {
      status_ = first_obstacle_;
      where = part_way(breaks_[0][0].x, breaks_[0][1].x, T(0.5));
    } else if (!closest_.exists()) {
      status_ = Status::non_finite;
      where = scope_.start;
    } else if (closest_.f == 0) {
      status_ = Status::underflow;
    } else {
      const bool bounded = scope_.is_bounded(false) || scope_.is_bounded(true);
      status_ = bounded ? Status::no_root_in_bounds : Status::no_root;
    }
    return {Finding::nothing, where};
  }

  Scope<T> scope_;
  T ftol_;
  T x_ = not_a_number<T>;

  Point<T> closest_;
  T highest_ = 0;
  Model<T> model_;
  Survey<T> survey_;
  std::variant<Surveying, Descent<T>, Bracket<T>, ZeroCheck<T>, CrossingCheck<T>, TouchCheck<T>>
      stage_;
  std::array<Ends, 4> breaks_{};         // the two sides of each pole or jump found
  std::array<Point<T>, 8> dead_ends_{};  // where descents ended
  std::array<T, 2> tails_{not_a_number<T>, not_a_number<T>};  // zeros found to be underflow
  std::uint8_t break_count_ = 0;
  std::uint8_t dead_end_count_ = 0;
  Status first_obstacle_ = Status::jump;
  Status status_ = Status::running;
};

}  // namespace rmcore::newton_detail
