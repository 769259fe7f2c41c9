// Newton's method on a block of problems in lockstep, with the loop in the caller's hands: for a
// target that is evaluated on many points at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/order.hpp"
#include "rmcore/newton/recovery.hpp"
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
        params_(workspace.data() + Table::rows * stride_) {}

  /// Takes on the problems from `first` up to `end`, in place of any others. The workspace must
  /// be large enough for that many.
  void start(std::size_t first, std::size_t end) {
    iterations_ = 0;
    first_ = first;
    columns_ = points_ = end - first;
    problems_.clear();
    recoveries_.clear();
    if (!is_whole_ && batch_.x0.each != nullptr) {
      newton_detail::order_by_start({batch_.x0.each + first, columns_}, first, problems_);
    }
    gather(batch_.x0, 0, columns_, table_.x[0]);
    gather_params(0);
    std::fill_n(table_.ended, columns_, 0);
    // Results come in any order, and are quicker to write to memory that is already in cache.
    if (!is_whole_) std::ranges::fill(batch_.last.subspan(first, columns_), 0);
    const std::size_t invalid = refuse_invalid();
    settle({.any_goes_on = invalid < columns_, .any_stands = invalid > 0});
  }

  [[nodiscard]] bool done() const { return points_ == 0; }

  /// Where f is needed.
  [[nodiscard]] std::span<const double> points() const { return {table_.x[0], points_}; }

  /// The problem that the point at this position belongs to.
  [[nodiscard]] std::size_t problem(std::size_t position) const {
    return problems_.empty() ? first_ + position : problems_[position];
  }

  /// A row for each of the batch's params, `params_stride` apart, with a value for each point.
  [[nodiscard]] const double* params() const { return params_; }
  [[nodiscard]] std::size_t params_stride() const { return stride_; }

  /// Whether the point at this position is one at which its problem still needs f.
  [[nodiscard]] bool is_needed(std::size_t position) const {
    if (!is_whole_) return true;
    const double ended = table_.ended[position];
    return ended == Table::vacant ? batch_.status[first_ + position] == Status::running
                                  : ended == 0;
  }

  static constexpr std::size_t most_at_once = 512;

  /// Takes a step. `observe(position, count, f, slope)` writes f and its derivative for up to
  /// `most_at_once` points from that position on. The secant method does not read the derivative.
  template <class Observe>
  void tell(Observe&& observe) {
    newton_detail::PassOutcome outcome{};
    const std::size_t recovering = recoveries_.size();
    for (std::size_t first = 0; first < points_; first += most_at_once) {
      const std::size_t end = std::min(first + most_at_once, points_);
      observe(first, end - first, table_.f[0] + first, table_.slope[0] + first);
      if (first >= columns_) continue;
      const auto [any_goes_on, any_stands] = step(first, std::min(end, columns_));
      outcome = {outcome.any_goes_on || any_goes_on, outcome.any_stands || any_stands};
    }
    for (auto& [problem, position, recovery] : std::span(recoveries_).first(recovering)) {
      recovery.tell(table_.f[0][position], slope_at(position));
    }
    ++iterations_;
    table_ = table_.turned();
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

  /// Writes the values that belong to the points from `first` up to `end`.
  void gather(Column values, std::size_t first, std::size_t end, double* to) const {
    if (values.each == nullptr) return void(std::fill_n(to, end - first, values.shared));
    if (problems_.empty()) return void(std::copy_n(values.each + first_ + first, end - first, to));
    for (const std::size_t own : std::span(problems_).subspan(first, end - first)) {
      *to++ = values.each[own];
    }
  }

  void gather_params(std::size_t first) const {
    for (std::size_t row = 0; row < batch_.params.size(); ++row) {
      gather(batch_.params[row], first, points_, params_ + row * stride_ + first);
    }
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
      gather(side, first, end, room);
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
    if (!has_iterations_left || (!outcome.any_goes_on && recoveries_.empty())) {
      for (std::size_t column = 0; column < columns_; ++column) record(column);
      columns_ = points_ = 0;
    } else if (!is_whole_) {
      if (outcome.any_stands) close_ranks();
      list_recoveries();
    }
  }

  void record(std::size_t column) const {
    const double ended = table_.ended[column];
    if (ended == Table::vacant) return;
    batch_.record(problem(column), table_.x[0][column],
                  ended > 0 ? Status::converged : Status::max_iterations,
                  ended > 0 ? static_cast<int>(ended) : iterations_);
  }

  /// Records the problems that have ended, and fills their columns from the far end. Which have
  /// ended is hard to guess, so they are listed without a branch.
  void close_ranks() {
    if (problems_.empty()) {
      problems_.resize(columns_);
      std::iota(problems_.begin(), problems_.end(), first_);
    }
    order_.resize(columns_ + 1);
    const Table table = table_;
    std::size_t* const order = order_.data();
    std::size_t gone = 0;
    for (std::size_t column = 0, end = columns_; column < end; ++column) {
      order[gone] = column;
      gone += static_cast<std::size_t>(table.ended[column] != 0);
    }
    for (const std::size_t column : std::span(order, gone)) record(column);

    std::size_t* movers_end = order + gone;
    for (std::size_t column = columns_ - gone, end = columns_; column < end; ++column) {
      *movers_end = column;
      movers_end += static_cast<std::size_t>(table.ended[column] == 0);
    }
    const std::size_t* hole = order;
    for (const std::size_t mover : std::span(order + gone, movers_end)) {
      table.copy_column(mover, *hole);
      problems_[*hole++] = problems_[mover];
    }
    for (std::size_t row = 0; row < batch_.params.size(); ++row) {
      double* const values = params_ + row * stride_;
      hole = order;
      for (const std::size_t mover : std::span(order + gone, movers_end)) {
        values[*hole++] = values[mover];
      }
    }
    columns_ -= gone;
  }

  /// Their points follow those of the table's columns.
  void list_recoveries() {
    points_ = columns_;
    if (!problems_.empty()) problems_.resize(columns_ + recoveries_.size());
    for (auto& [own, position, recovery] : recoveries_) {
      position = points_++;
      table_.x[0][position] = recovery.x();
      problems_[position] = own;
    }
    gather_params(columns_);
  }

  NewtonBatch batch_;
  NewtonOptions<> options_;
  newton_steps::StepTable kernel_;
  bool is_whole_;
  std::size_t stride_;
  Table table_;
  double* params_;
  std::size_t first_ = 0;
  std::size_t columns_ = 0;
  std::size_t points_ = 0;
  std::vector<std::size_t> problems_;  // of each point; empty while they are in order from first_
  std::vector<std::size_t> order_;
  std::vector<Recovering> recoveries_;
  int iterations_ = 0;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
