// Newton's method on a block of problems in lockstep, with the loop in the caller's hands: for a
// target that is evaluated on many points at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/recovery.hpp"
#include "rmcore/newton/textbook.hpp"
#include "rmcore/status.hpp"

namespace rmcore::inline RMCORE_ISA {

/// Gives the answers that `newton` gives for each problem alone. While a problem is unfinished,
/// its element of the batch's `last` is the x at which f is needed.
template <bool is_secant>
class NewtonBlock {
 public:
  NewtonBlock(const NewtonBatch& batch, const NewtonOptions<>& options)
      : batch_(batch.with_default(options.bounds)), options_(options) {}

  /// Takes on the problems from `first` up to `end`, in place of any others.
  void start(std::size_t first, std::size_t end) {
    first_ = first;
    iterations_ = 0;
    unfinished_.clear();
    unfinished_.reserve(end - first);
    recoveries_.clear();
    states_.resize(end - first);
    const bool valid = newton_steps::is_valid(options_);
    for (std::size_t i = first; i < end; ++i) {
      const double x0 = batch_.x0[i];
      states_[i - first] = {x0};
      const bool runs = valid && newton_steps::is_valid_start(x0, batch_.low[i], batch_.high[i]);
      batch_.record(i, x0, runs ? Status::running : Status::invalid_argument, 0);
      if (runs) unfinished_.push_back(i);
    }
    stepping_ = unfinished_.size();
  }

  /// The problems that need f.
  [[nodiscard]] std::span<const std::size_t> unfinished() const { return unfinished_; }

  /// `observe(position, problem)` gives the ValueAndSlope of `unfinished()[position]`. For the
  /// secant method, the slope is NaN.
  template <class Observe>
  void tell(const Observe& observe) {
    const int k = iterations_++;
    const std::size_t old_recoveries = recoveries_.size();
    const std::size_t old_stepping = stepping_;
    for (std::size_t r = 0; r < old_recoveries; ++r) {
      const auto at = observe(old_stepping + r, recoveries_[r].problem);
      recoveries_[r].state.tell(at.value, at.slope);
    }
    switch (k) {
      case 0:
        take_textbook_steps(0, observe);
        break;
      case 1:
        take_textbook_steps(1, observe);
        break;
      case 2:
        take_textbook_steps(2, observe);
        break;
      default:
        if (k > 2) take_textbook_steps(k, observe);
    }
    const bool has_iterations_left = iterations_ < options_.max_iter;
    if (!has_iterations_left) {
      for (const std::size_t i : std::span(unfinished_).first(std::exchange(stepping_, 0))) {
        batch_.record(i, batch_.last[i], Status::max_iterations, iterations_);
      }
    }
    unfinished_.resize(stepping_);
    for (std::size_t r = 0; r < recoveries_.size();) {
      auto& [problem, recovery] = recoveries_[r];
      const bool running = recovery.is_running(has_iterations_left);
      batch_.record(problem, recovery.x(), recovery.status(), iterations_);
      if (running) {
        unfinished_.push_back(problem);
        ++r;
      } else {
        recoveries_[r] = recoveries_.back();
        recoveries_.pop_back();
      }
    }
  }

 private:
  using State = newton_steps::Textbook<double, is_secant>;

  struct Recovering {
    std::size_t problem;
    newton_detail::Recovery<double> state;
  };

  template <class Observe>
  RMCORE_INLINE void take_textbook_steps(int k, const Observe& observe) {
    const NewtonBatch batch = batch_;  // local copies, which the stores below cannot alias
    const NewtonOptions<> options = options_;
    std::size_t kept = 0;
    for (std::size_t position = 0, count = stepping_; position < count; ++position) {
      const std::size_t i = unfinished_[position];
      const ValueAndSlope<double> at = observe(position, i);
      State& state = states_[i - first_];
      const auto step = state.judge(k, at, batch.low[i], batch.high[i], options);
      if (step.goes_on) {
        state.advance(at.value, step.slope, step.next);
        batch.last[i] = step.next;
        unfinished_[kept++] = i;
      } else if (step.converged) {
        batch.record(i, step.next, Status::converged, k + 1);
      } else {
        begin_recovery(i, newton_steps::history(state, at));
      }
    }
    stepping_ = kept;
  }

  void begin_recovery(std::size_t i, const newton_detail::History<double>& seen) {
    recoveries_.push_back({i, {batch_.x0[i], batch_.options_of(i, options_), seen}});
  }

  NewtonBatch batch_;
  NewtonOptions<> options_;
  std::size_t first_ = 0;
  int iterations_ = 0;
  std::vector<std::size_t> unfinished_;  // those taking textbook steps, then those in recovery
  std::size_t stepping_ = 0;
  std::vector<State> states_;
  std::vector<Recovering> recoveries_;
};

}  // namespace rmcore::inline RMCORE_ISA
