// Newton's method on a block of problems, with the loop in the caller's hands: for a target that is
// evaluated on many points at once.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/lockstep.hpp"
#include "rmcore/newton/order.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore {

/// Which points a NewtonBlock asks for.
enum class NewtonPoints : std::uint8_t {
  unfinished,  // those of the unfinished problems, in no particular order
  all,         // one for each problem in order; a finished one stays where it was last evaluated
};

inline namespace RMCORE_ISA {

/// Gives the answers that `newton` gives for each problem alone. They are in the batch once `done`.
template <bool is_secant>
class NewtonBlock {
  using States = newton_detail::States;
  // After the states come each finished problem's last evaluation, and then the params.
  static constexpr std::size_t first_param = States::rows + 2;
  // What `steps` says of a column that the kernel is to leave standing.
  static constexpr double judged = -1, fallen_back = -2, finished = detail::not_a_number<>;

 public:
  static constexpr std::size_t most_at_once = 256;

  /// The numbers of workspace that a block of this many problems needs.
  [[nodiscard]] static constexpr std::size_t workspace_for(std::size_t problems,
                                                           std::size_t params = 0) {
    return (first_param + params) * row_length(problems);
  }

  NewtonBlock(const NewtonBatch& batch, const NewtonOptions<>& options, std::span<double> workspace,
              NewtonPoints wanted = NewtonPoints::unfinished,
              newton_steps::StepAll kernel = newton_steps::step_all<is_secant>)
      : batch_(batch.with_default(options.bounds)),
        options_(options),
        kernel_(kernel),
        states_{workspace.data(), workspace.size() / (first_param + batch.params.size())},
        is_whole_(wanted == NewtonPoints::all),
        last_x_(states_[is_whole_ ? States::x : States::rows]),
        last_f_(is_whole_ ? states_[States::previous_f] : last_x_ + states_.stride) {}

  /// Takes on the problems from `first` up to `end`, in place of any others. The workspace must
  /// be large enough for that many.
  void start(std::size_t first, std::size_t end) {
    first_ = first;
    size_ = columns_ = unfinished_ = end - first;
    iterations_ = 0;
    fallbacks_.clear();
    if (!is_whole_) newton_detail::order_by_start(batch_.x0, first, end, problems_);
    gather(batch_.x0, 0, size_, states_[States::x]);
    gather_params(0, size_);
    std::fill_n(states_[States::steps], size_, 0);
    const Column low = batch_.low, high = batch_.high;
    const bool are_options_valid = newton_steps::is_valid(options_);
    for (std::size_t column = 0; column < size_; ++column) {
      const double x0 = states_[States::x][column];
      const std::size_t own = problem(column);
      if (are_options_valid && newton_steps::is_valid_start(x0, low[own], high[own])) [[likely]]
        continue;
      finish(column, x0, Status::invalid_argument, detail::not_a_number<>);
    }
    close_up();
  }

  [[nodiscard]] bool done() const { return unfinished_ == 0; }
  [[nodiscard]] int iterations() const { return iterations_; }

  /// Where f is needed.
  [[nodiscard]] std::span<const double> points() const { return {states_[States::x], columns_}; }

  /// The problem that the point at this position belongs to.
  [[nodiscard]] std::size_t problem(std::size_t position) const {
    return is_whole_ ? first_ + position : problems_[position];
  }

  /// A row for each of the batch's params, `params_stride` apart, with a value for each point.
  [[nodiscard]] const double* params() const { return states_[first_param]; }
  [[nodiscard]] std::size_t params_stride() const { return states_.stride; }

  /// Whether the point at this position is one at which its problem still needs f.
  [[nodiscard]] bool is_needed(std::size_t position) const {
    return !std::isnan(states_[States::steps][position]);
  }

  /// Takes a step. `observe(position, count, f, slope)` writes f and its derivative for up to
  /// `most_at_once` points from that position on. The secant method does not read the derivative.
  template <class Observe>
  void tell(Observe&& observe) {
    alignas(64) double f[most_at_once]{}, slope[most_at_once]{};
    ++iterations_;
    for (std::size_t first = 0; first < columns_; first += most_at_once) {
      const std::size_t end = std::min(first + most_at_once, columns_);
      observe(first, end - first, f, slope);
      step(first, end, f, slope);
    }
    for (std::size_t i = 0; iterations_ == options_.max_iter && i < columns_; ++i) {
      if (is_needed(i))
        finish(i, states_[States::x][i], Status::max_iterations, detail::not_a_number<>);
    }
    close_up();
  }

  /// Once done: where each problem was last evaluated, in their order.
  [[nodiscard]] std::span<const double> last_points() const { return {last_x_, size_}; }

  /// Takes f at all of `last_points` at once. Where it is not what it was, the problems may not be
  /// independent, and that one is taken on again. Returns whether there was any such.
  bool recheck(const double* values) {
    bool has_changed = false;
    for (std::size_t i = 0, own = first_; i < size_; ++i, ++own) {
      const newton_detail::Point<double> seen{last_x_[i], last_f_[i]};
      if (values[i] == seen.f || std::isnan(seen.f)) continue;
      has_changed = true;
      if (iterations_ == options_.max_iter) {
        batch_.status[own] = Status::not_repeatable;
        continue;
      }
      const std::size_t column = is_whole_ ? i : columns_++;
      if (!is_whole_) problems_[column] = own;
      gather_params(column, column + 1);
      ++unfinished_;
      fall_back(column, seen, batch_.last[own], batch_.status[own]);
      states_[States::x][column] = fallbacks_.back().x();
    }
    return has_changed;
  }

 private:
  /// Writes the values that belong to the positions from `first` up to `end`.
  void gather(Column values, std::size_t first, std::size_t end, double* to) const {
    if (values.each == nullptr) return void(std::fill_n(to, end - first, values.shared));
    for (std::size_t i = first; i < end; ++i) *to++ = values.each[problem(i)];
  }

  void gather_params(std::size_t first, std::size_t end) const {
    for (std::size_t i = 0; i < batch_.params.size(); ++i) {
      gather(batch_.params[i], first, end, states_[first_param + i] + first);
    }
  }

  void step(std::size_t first, std::size_t end, const double* f, const double* slope) {
    const int k = iterations_ - 1;
    double sides[2][most_at_once], roots[most_at_once];
    std::uint64_t stood[most_at_once / 64]{};
    const auto gathered = [&](Column side, double* room) -> Column {
      if (side.each == nullptr || k > int{is_secant}) return side.shared;
      gather(side, first, end, room);
      return std::span<const double>(room, end - first);
    };
    const Column low = gathered(batch_.low, sides[0]), high = gathered(batch_.high, sides[1]);
    kernel_(states_, {k, first, end, low, high, f, slope, stood, roots}, options_);
    for (std::size_t word = 0; word < std::size(stood); ++word) {
      for (std::uint64_t bits = stood[word]; bits != 0; bits &= bits - 1) {
        const std::size_t i = 64 * word + static_cast<std::size_t>(std::countr_zero(bits));
        if (first + i >= end) break;  // it only fills the last vector
        if (k >= 2 && !std::isnan(roots[i]) && states_[States::steps][first + i] != fallen_back)
            [[likely]] {
          finish(first + i, roots[i], Status::converged, f[i]);
        } else {
          judge(k, first + i, {f[i], is_secant ? detail::not_a_number<> : slope[i]});
        }
      }
    }
  }

  /// One step of one problem, as `newton` takes it.
  void judge(int k, std::size_t column, ValueAndSlope<double> at) {
    if (states_[States::steps][column] == fallen_back) {
      fallback_of(column).tell(at.value, at.slope);
    } else {
      auto state = newton_steps::load_state<double, is_secant>(states_, column, k);
      const std::size_t own = problem(column);
      const auto step = state.propose(k, at, batch_.low[own], batch_.high[own], options_);
      const auto decision = state.judge(k, step, options_);
      if (decision.converged) return finish(column, decision.next, Status::converged, at.value);
      if (decision.goes_on) {
        state.advance(step, decision.next);
        for (std::size_t row = 0; row < States::steps; ++row)
          states_[row][column] = *newton_steps::fields(state)[row];
        states_[States::steps][column] = judged;
        return;
      }
      fall_back(column, state, at);
    }
    auto& fallback = fallback_of(column);
    if (!fallback.is_running(iterations_ < options_.max_iter))
      return finish(column, fallback.x(), fallback.status(), at.value);
    states_[States::x][column] = fallback.x();
  }

  /// The column has no further use for its history, and keeps the fallback's index there.
  template <class... Seen>
  void fall_back(std::size_t column, Seen... seen) {
    states_[States::steps][column] = fallen_back;
    states_[States::older_x][column] = static_cast<double>(fallbacks_.size());
    const std::size_t own = problem(column);
    fallbacks_.emplace_back(batch_.x0[own], batch_.options_of(own, options_), seen...);
  }

  [[nodiscard]] newton_detail::Fallback<double>& fallback_of(std::size_t column) {
    return fallbacks_[static_cast<std::size_t>(states_[States::older_x][column])];
  }

  /// `f` is the value at the column's point.
  RMCORE_INLINE void finish(std::size_t column, double last, Status status, double f) {
    const std::size_t own = problem(column);
    batch_.record(own, last, status, iterations_);
    last_x_[own - first_] = states_[States::x][column];
    last_f_[own - first_] = f;
    states_[States::steps][column] = finished;
    --unfinished_;
  }

  /// Unless all points are wanted, fills the places of finished problems from the far end.
  void close_up() {
    if (is_whole_ || unfinished_ == columns_) return;
    listed_.resize(columns_ + 1);
    const auto list = [&](std::size_t* to, std::size_t first, std::size_t end, bool wanted) {
      std::size_t count = 0;
      for (std::size_t column = first; column < end; ++column) {
        to[count] = column;
        count += static_cast<std::size_t>(is_needed(column) == wanted);
      }
      return std::span<const std::size_t>(to, count);
    };
    const auto gaps = list(listed_.data(), 0, unfinished_, false);
    const auto movers = list(listed_.data() + gaps.size(), unfinished_, columns_, true);
    const auto fill_gaps = [&](auto* row) {
      for (std::size_t i = 0; i < gaps.size(); ++i) row[gaps[i]] = row[movers[i]];
    };
    fill_gaps(problems_.data());
    for (std::size_t row = 0; row < States::rows; ++row) fill_gaps(states_[row]);
    for (std::size_t i = 0; i < batch_.params.size(); ++i) fill_gaps(states_[first_param + i]);
    columns_ = unfinished_;
  }

  NewtonBatch batch_;
  NewtonOptions<> options_;
  newton_steps::StepAll kernel_;
  States states_;
  bool is_whole_;
  double *last_x_, *last_f_;  // where all points are wanted, finished columns hold these themselves
  std::size_t first_ = 0, size_ = 0, columns_ = 0, unfinished_ = 0;
  std::vector<std::size_t> problems_, listed_;
  std::vector<newton_detail::Fallback<double>> fallbacks_;
  int iterations_ = 0;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
