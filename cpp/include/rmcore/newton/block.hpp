// Newton's method on a block of problems in lockstep, with the loop in the caller's hands: for a
// target that is evaluated on many points at once.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/newton.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/block_kernel.hpp"
#include "rmcore/newton/recovery.hpp"
#include "rmcore/status.hpp"

namespace rmcore::inline RMCORE_ISA {

/// Gives the answers that `newton` gives for each problem alone, and records each in the batch as
/// it finishes.
template <bool is_secant>
class NewtonBlock {
  using StateTable = newton_detail::StateTable;
  using Chunk = newton_detail::Chunk;
  using Kernel = decltype(&newton_steps::BlockKernel<is_secant>::step);

 public:
  /// The numbers of workspace that a block of this many problems needs.
  [[nodiscard]] static constexpr std::size_t workspace_for(std::size_t problems) {
    return StateTable::rows * (problems + 8);  // the margin keeps the rows in different cache sets
  }

  NewtonBlock(const NewtonBatch& batch, const NewtonOptions<>& options, std::span<double> workspace,
              Kernel kernel = newton_steps::BlockKernel<is_secant>::step)
      : batch_(batch.with_default(options.bounds)),
        options_(options),
        kernel_(kernel),
        states_{workspace.data(), workspace.size() / StateTable::rows} {}

  /// Takes on the problems from `first` up to `end`, in place of any others. The workspace must
  /// be large enough for that many.
  void start(std::size_t first, std::size_t end) {
    iterations_ = 0;
    recoveries_.clear();
    unfinished_.resize(end - first);
    const NewtonBatch batch = batch_;
    const bool valid = newton_steps::is_valid(options_);
    std::size_t count = 0;
    for (std::size_t i = first; i < end; ++i) {
      const double x0 = batch.x0[i];
      if (valid && newton_steps::is_valid_start(x0, batch.low[i], batch.high[i])) [[likely]] {
        states_.numbers[count] = x0;
        unfinished_[count++] = i;
      } else {
        batch.record(i, x0, Status::invalid_argument, 0);
      }
    }
    unfinished_.resize(stepping_ = count);
  }

  /// The problems that need f, and where each needs it.
  [[nodiscard]] std::span<const std::size_t> unfinished() const { return unfinished_; }
  [[nodiscard]] std::span<const double> points() const {
    return {states_.numbers, unfinished_.size()};
  }

  /// Whether the unfinished problems are numbered consecutively, as they are at first.
  [[nodiscard]] bool is_consecutive() const {
    return recoveries_.empty() &&
           (stepping_ == 0 || unfinished_.back() - unfinished_[0] < stepping_);
  }

  /// Calls `observe(position, problem, x)` for each unfinished problem, to get its ValueAndSlope.
  /// For the secant method the slope is NaN.
  template <class Observe>
  void tell(Observe&& observe) {
    const int k = iterations_++;
    std::size_t position = stepping_;
    for (auto& [problem, recovery] : recoveries_) {
      const ValueAndSlope<double> at = observe(position++, problem, recovery.x());
      recovery.tell(at.value, at.slope);
    }
    Chunk chunk{};
    const std::size_t count = std::exchange(stepping_, 0);
    for (std::size_t first = 0; first < count; first += Chunk::most) {
      const std::size_t* const problems = &unfinished_[first];
      const double* const points = states_.numbers + first;
      const std::size_t size = chunk.size = std::min(Chunk::most, count - first);
      for (std::size_t i = 0; i < size; ++i) {
        const ValueAndSlope<double> at = observe(first + i, problems[i], points[i]);
        chunk.f[i] = at.value;
        chunk.slope[i] = at.slope;
      }
      if (k <= int{is_secant}) load_bounds(chunk, problems);
      kernel_(k, options_, chunk, states_.from(first), states_.from(stepping_));
      sort_out(chunk, problems);
    }
    list_unfinished();
  }

 private:
  struct Recovering {
    std::size_t problem;
    newton_detail::Recovery<double> recovery;
  };

  template <class Visit>
  static void for_each_bit(std::uint64_t bits, const Visit& visit) {
    for (; bits != 0; bits &= bits - 1) visit(static_cast<std::size_t>(std::countr_zero(bits)));
  }

  void load_bounds(Chunk& chunk, const std::size_t* problems) const {
    const NewtonBatch batch = batch_;
    for (std::size_t i = 0; i < chunk.size; ++i) {
      chunk.low[i] = batch.low[problems[i]];
      chunk.high[i] = batch.high[problems[i]];
    }
  }

  /// The chunk's states lie just after the `stepping_` that go on. Adds its own to those.
  void sort_out(const Chunk& chunk, const std::size_t* problems) {
    const StateTable states = states_.from(stepping_);
    std::size_t* const kept = &unfinished_[stepping_];
    const std::uint64_t all = ~std::uint64_t{0} >> (Chunk::most - chunk.size);
    if (chunk.goes_on == all) {
      if (kept != problems) std::copy_n(problems, chunk.size, kept);
      stepping_ += chunk.size;
      return;
    }
    for_each_bit(chunk.converged, [&, batch = batch_, iterations = iterations_](std::size_t i) {
      batch.record(problems[i], states.numbers[i], Status::converged, iterations);
    });
    for_each_bit(all ^ chunk.goes_on ^ chunk.converged, [&](std::size_t i) {
      const std::size_t problem = problems[i];
      const auto state = newton_steps::load_state<double, is_secant>(states.from(i));
      const auto seen = newton_steps::history(state, {chunk.f[i], chunk.slope[i]});
      recoveries_.push_back(
          {problem, {batch_.x0[problem], batch_.options_of(problem, options_), seen}});
    });
    std::size_t count = 0;
    for_each_bit(chunk.goes_on, [&](std::size_t i) {
      RMCORE_UNROLL
      for (std::size_t field = 0; field < StateTable::rows; ++field) {
        states.row(field)[count] = states.row(field)[i];
      }
      kept[count++] = problems[i];
    });
    stepping_ += count;
  }

  void list_unfinished() {
    const bool has_iterations_left = iterations_ < options_.max_iter;
    if (!has_iterations_left) {
      for (; stepping_ > 0; --stepping_) {
        const std::size_t i = stepping_ - 1;
        batch_.record(unfinished_[i], states_.numbers[i], Status::max_iterations, iterations_);
      }
    }
    unfinished_.resize(stepping_);
    for (std::size_t r = 0; r < recoveries_.size();) {
      auto& [problem, recovery] = recoveries_[r];
      if (recovery.is_running(has_iterations_left)) {
        states_.numbers[unfinished_.size()] = recovery.x();
        unfinished_.push_back(problem);
        ++r;
      } else {
        batch_.record(problem, recovery.x(), recovery.status(), iterations_);
        recoveries_[r] = recoveries_.back();
        recoveries_.pop_back();
      }
    }
  }

  NewtonBatch batch_;
  NewtonOptions<> options_;
  Kernel kernel_;
  StateTable states_;
  std::vector<std::size_t> unfinished_;  // those taking textbook steps, then those in recovery
  std::size_t stepping_ = 0;
  std::vector<Recovering> recoveries_;
  int iterations_ = 0;
};

}  // namespace rmcore::inline RMCORE_ISA
