// Newton's method on a block of problems in lockstep, with the loop in the caller's hands: for a
// target that is evaluated on many points at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/recovery.hpp"
#include "rmcore/newton/roster.hpp"
#include "rmcore/newton/table.hpp"
#include "rmcore/status.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore {

/// Which points a NewtonBlock asks for.
enum class NewtonPoints : std::uint8_t {
  unfinished,  // those of the unfinished problems, in no particular order
  all,         // one for each problem in order; a finished one stays at its last x
};

inline namespace RMCORE_ISA {

/// Gives the answers that `newton` gives for each problem alone. They are in the batch once `done`.
template <bool is_secant>
class NewtonBlock {
  using Table = newton_detail::Table;

 public:
  /// The numbers of workspace that a block of this many problems needs.
  [[nodiscard]] static constexpr std::size_t workspace_for(std::size_t problems,
                                                           std::size_t params = 0) {
    return (Table::rows + params) * row_length(problems);
  }

  NewtonBlock(const NewtonBatch& batch, const NewtonOptions<>& options, std::span<double> workspace,
              NewtonPoints wanted = NewtonPoints::unfinished,
              newton_steps::StepTable kernel = newton_steps::step_table<is_secant>)
      : batch_(batch.with_default(options.bounds)),
        options_(options),
        kernel_(kernel),
        is_whole_(wanted == NewtonPoints::all),
        stride_(workspace.size() / (Table::rows + batch.params.size())),
        table_(Table::in(workspace.data(), stride_)),
        roster_(batch.params, workspace.data() + Table::rows * stride_, stride_) {}

  /// Takes on the problems from `first` up to `end`, in place of any others. The workspace must
  /// be large enough for that many.
  void start(std::size_t first, std::size_t end) {
    iterations_ = 0;
    columns_ = end - first;
    recoveries_.clear();
    roster_.begin(first, columns_, is_whole_ ? nullptr : batch_.x0.each);
    roster_.gather(batch_.x0, 0, columns_, table_.x[0]);
    std::fill_n(table_.ended, columns_, 0);
    // Results come in any order, and are quicker to write to memory that is already in cache.
    if (!is_whole_) std::ranges::fill(batch_.last.subspan(first, columns_), 0);
    const std::size_t invalid = refuse_invalid();
    settle({.any_goes_on = invalid < columns_, .any_stands = invalid > 0});
  }

  [[nodiscard]] bool done() const { return roster_.size() == 0; }

  /// Where f is needed.
  [[nodiscard]] std::span<const double> points() const { return {table_.x[0], roster_.size()}; }

  /// The problem that the point at this position belongs to.
  [[nodiscard]] std::size_t problem(std::size_t position) const {
    return roster_.problem(position);
  }

  /// A row for each of the batch's params, `params_stride` apart, with a value for each point.
  [[nodiscard]] const double* params() const { return roster_.rows(); }
  [[nodiscard]] std::size_t params_stride() const { return stride_; }

  /// Whether the point at this position is one at which its problem still needs f.
  [[nodiscard]] bool is_needed(std::size_t position) const {
    if (!is_whole_) return true;
    const double ended = table_.ended[position];
    return ended == Table::vacant ? batch_.status[problem(position)] == Status::running
                                  : ended == 0;
  }

  static constexpr std::size_t most_at_once = 512;

  /// Takes a step. `observe(position, count, f, slope)` writes f and its derivative for up to
  /// `most_at_once` points from that position on. The secant method does not read the derivative.
  template <class Observe>
  void tell(Observe&& observe) {
    newton_detail::PassOutcome outcome{};
    const std::size_t recovering = recoveries_.size();
    for (std::size_t first = 0; first < roster_.size(); first += most_at_once) {
      const std::size_t end = std::min(first + most_at_once, roster_.size());
      observe(first, end - first, table_.f[0] + first, table_.slope[0] + first);
      if (!is_stepping_ || first >= columns_) continue;
      const auto [any_goes_on, any_stands] = step(first, std::min(end, columns_));
      outcome = {outcome.any_goes_on || any_goes_on, outcome.any_stands || any_stands};
    }
    for (auto& [own, position, recovery] : std::span(recoveries_).first(recovering)) {
      recovery.tell(table_.f[0][position], slope_at(position));
    }
    ++iterations_;
    if (is_stepping_) table_ = table_.turned();
    settle(outcome);
  }

 private:
  struct Recovering {
    std::size_t problem;
    std::size_t position;
    newton_detail::Recovery<double> recovery;
  };

  [[nodiscard]] double slope_at(std::size_t position) const {
    return is_secant ? detail::not_a_number<> : table_.slope[0][position];
  }

  /// Returns how many problems had an invalid start or options.
  std::size_t refuse_invalid() const {
    const NewtonBatch batch = batch_;  // a copy, which the stores cannot alias
    const bool are_options_valid = newton_steps::is_valid(options_);
    std::size_t count = 0;
    for (std::size_t column = 0, end = columns_; column < end; ++column) {
      const std::size_t own = problem(column);
      const double x0 = table_.x[0][column];
      if (are_options_valid && newton_steps::is_valid_start(x0, batch.low[own], batch.high[own])) {
        continue;
      }
      batch.record(own, x0, Status::invalid_argument, 0);
      table_.ended[column] = Table::vacant;
      ++count;
    }
    return count;
  }

  newton_detail::PassOutcome step(std::size_t first, std::size_t end) {
    double sides[2][most_at_once];
    const auto gathered = [&](Column side, double* room) -> Column {
      if (side.each == nullptr || iterations_ > int{is_secant}) return side.shared;
      roster_.gather(side, first, end, room);
      return std::span<const double>(room, end - first);
    };
    const auto hand_over = [](void* self, std::size_t column) {
      static_cast<NewtonBlock*>(self)->begin_recovery(column);
    };
    return kernel_(table_,
                   {iterations_, first, end, gathered(batch_.low, sides[0]),
                    gathered(batch_.high, sides[1]), hand_over, this},
                   options_);
  }

  void begin_recovery(std::size_t column) {
    const std::size_t own = problem(column);
    const auto state = newton_steps::state_in<double, is_secant>(table_, column, iterations_);
    const auto seen = newton_steps::history(state, {table_.f[0][column], slope_at(column)});
    recoveries_.push_back({own, column, {batch_.x0[own], batch_.options_of(own, options_), seen}});
    batch_.status[own] = Status::running;
  }

  /// Records what has finished, and lists the next points.
  void settle(newton_detail::PassOutcome outcome) {
    is_stepping_ = outcome.any_goes_on;
    const bool has_iterations_left = iterations_ < options_.max_iter;
    for (std::size_t r = 0; r < recoveries_.size();) {
      auto& [own, position, recovery] = recoveries_[r];
      const bool is_running = recovery.is_running(has_iterations_left);
      if (is_whole_) table_.x[0][position] = recovery.x();
      if (is_running) {
        ++r;
        continue;
      }
      batch_.record(own, recovery.x(), recovery.status(), iterations_);
      recoveries_[r] = recoveries_.back();
      recoveries_.pop_back();
    }
    if (!has_iterations_left || (!is_stepping_ && recoveries_.empty())) {
      for (std::size_t column = 0; column < columns_; ++column) record(column);
      roster_.keep_first(columns_ = 0);
    } else if (!is_whole_) {
      list_unfinished(outcome.any_stands);
    }
  }

  void record(std::size_t column) const {
    const double ended = table_.ended[column];
    if (ended == Table::vacant) return;
    batch_.record(problem(column), table_.x[0][column],
                  ended > 0 ? Status::converged : Status::max_iterations,
                  ended > 0 ? static_cast<int>(ended) : iterations_);
  }

  /// The problems in the table come first, and then those in recovery.
  void list_unfinished(bool any_has_ended) {
    roster_.keep_first(columns_);
    if (any_has_ended) {
      roster_.close_ranks(
          table_.ended, [&](std::size_t column) { record(column); },
          [table = table_](std::size_t from, std::size_t to) { table.copy_column(from, to); });
      columns_ = roster_.size();
    }
    for (auto& [own, position, recovery] : recoveries_) {
      position = roster_.size();
      table_.x[0][position] = recovery.x();
      roster_.append(own);
    }
  }

  NewtonBatch batch_;
  NewtonOptions<> options_;
  newton_steps::StepTable kernel_;
  bool is_whole_;
  std::size_t stride_;
  Table table_;
  newton_detail::Roster roster_;
  std::size_t columns_ = 0;   // in use in the table
  bool is_stepping_ = false;  // whether any of them is
  std::vector<Recovering> recoveries_;
  int iterations_ = 0;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
