// Robbins-Monro on an array whose elements are all observed at once. They may be independent runs
// or one coupled problem, such as gradient descent, so an element that meets ftol only rests: it
// moves on if the others push it out again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "rmcore/robbins_monro/job.hpp"

namespace rmcore::inline RMCORE_ISA {

class RobbinsMonroLockstep {
  using L = lanes::Native;
  static constexpr std::size_t width = lanes::width<L>;

  struct Stopped {
    std::uint8_t resting = 0;
    std::uint8_t failed = 0;
  };

 public:
  /// Writes the first points to observe to `x`.
  RobbinsMonroLockstep(const RobbinsMonroJob& job, double* x)
      : job_(job),
        vectors_((job.runs + width - 1) / width),
        states_(new RobbinsMonroState<L>[vectors_]),
        stopped_(new Stopped[vectors_]) {
    for (std::size_t i = 0; i < vectors_; ++i) {
      const RobbinsMonroLanes<L> runs = lanes_of(i);
      states_[i].x = runs.load(job.x0);
      lanes::store(x + runs.first, states_[i].x, runs.count);
      if (job.trace_x != nullptr) runs.trace(job.trace_x, 0, states_[i].x);
    }
  }

  /// Takes the next step from the observations `y` and writes the next points to `x`. Returns
  /// false once the job's outputs are final.
  bool advance(const double* y, double size, double* x) {
    const std::int64_t k = ++steps_taken_;
    if (k == 1) {
      job_.plan.first_step = size;
      judge_ = RobbinsMonroJudge<double>(job_.plan);
    }
    const RobbinsMonroPlan plan = job_.plan;
    unsigned any_moved = 0;
    for (std::size_t i = 0; i < vectors_; ++i) {
      const RobbinsMonroLanes<L> runs = lanes_of(i);
      const L observed = lanes::load<L>(y + runs.first, runs.count);
      const L used = stopped_[i].failed == 0 ? observed : without(observed, stopped_[i].failed);
      const Bounds<L> bounds = plan.bounded ? runs.bounds() : Bounds<L>{L{}, L{}};
      const unsigned moved = step(states_[i], used, k, size, bounds, plan) & runs.existing();
      any_moved |= moved;
      lanes::store(x + runs.first, states_[i].x, runs.count);
      if (job_.trace_x != nullptr) {
        runs.trace(job_.trace_x, k, states_[i].x);
        runs.trace(job_.trace_y, k - 1, observed);
      }
      if (moved == runs.existing() && k < plan.steps) [[likely]] {
        if (plan.ftol > 0) stopped_[i].resting = 0;
      } else {
        note_stops(i, used, k, moved);
      }
    }
    return any_moved != 0 && k < plan.steps;
  }

 private:
  [[nodiscard]] RMCORE_INLINE RobbinsMonroLanes<L> lanes_of(std::size_t i) const {
    return {job_, i * width, job_.runs - i * width};
  }

  /// Puts NaN in the given lanes, which keeps them from moving.
  static L without(L y, unsigned failed) {
    double values[width];
    for (std::size_t lane = 0; lane < width; ++lane) {
      const bool keep = (failed >> lane & 1U) == 0;
      values[lane] = keep ? lanes::get(y, lane) : std::numeric_limits<double>::quiet_NaN();
    }
    return lanes::load<L>(values);
  }

  void note_stops(std::size_t i, L y, std::int64_t k, unsigned moved) {
    const RobbinsMonroLanes<L> runs = lanes_of(i);
    Stopped& before = stopped_[i];
    const unsigned resting = lanes::set_lanes(lanes::abs(y) < job_.plan.ftol) & runs.existing();
    const unsigned failed = runs.existing() & ~moved & ~resting;
    const unsigned ended = (resting & ~unsigned{before.resting}) |
                           (failed & ~unsigned{before.failed}) | (k == job_.plan.steps ? moved : 0);
    if (ended != 0) runs.report(judge_, states_[i], y, k, ended, moved);
    before = {static_cast<std::uint8_t>(resting), static_cast<std::uint8_t>(failed)};
  }

  RobbinsMonroJob job_;
  RobbinsMonroJudge<double> judge_{job_.plan};
  std::size_t vectors_;
  std::unique_ptr<RobbinsMonroState<L>[]> states_;
  std::unique_ptr<Stopped[]> stopped_;
  std::int64_t steps_taken_ = 0;
};

}  // namespace rmcore::inline RMCORE_ISA
