// The inputs and outputs of many Robbins-Monro runs, and the way between them and lanes.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "rmcore/column.hpp"
#include "rmcore/robbins_monro/step.hpp"
#include "rmcore/robbins_monro/verdict.hpp"

namespace rmcore {

/// Owns nothing. Each output has room for one value a run, and a trace for a row of them a step.
struct RobbinsMonroJob {
  std::size_t runs;
  Column x0;
  Column low;
  Column high;
  RobbinsMonroPlan plan;
  std::uint64_t seed = 0;

  double* root = nullptr;  // optional
  double* last = nullptr;
  Status* status = nullptr;
  std::int64_t* iterations = nullptr;
  double* trace_x = nullptr;  // optional, with one more row for x0
  double* trace_y = nullptr;
};

inline namespace RMCORE_ISA {

/// The runs of a job that share one vector: `count` of them, from `first` on.
template <class L>
class RobbinsMonroLanes {
  // A state is a row of lanes, and is moved between lane types as such.
  static constexpr std::size_t width = lanes::width<L>;
  static constexpr std::size_t fields = sizeof(RobbinsMonroState<L>) / sizeof(L);
  template <std::size_t lanes_each>
  struct Fields {
    double values[fields][lanes_each];
  };

 public:
  RobbinsMonroLanes(const RobbinsMonroJob& job, std::size_t first_run, std::size_t runs)
      : first(first_run), count(runs < lanes::width<L> ? runs : lanes::width<L>), job_(&job) {}

  std::size_t first;
  std::size_t count;

  [[nodiscard]] unsigned existing() const { return lanes::first_lanes(count); }
  [[nodiscard]] L load(const Column& column) const { return column.load<L>(first, count); }
  [[nodiscard]] Bounds<L> bounds() const { return {load(job_->low), load(job_->high)}; }

  /// Calls `use(lane, state)` with the state of each of these lanes.
  template <class Use>
  static void for_each(RobbinsMonroState<L> state, unsigned chosen, const Use& use) {
    const auto all = std::bit_cast<Fields<width>>(state);
    for (; chosen != 0; chosen &= chosen - 1) {
      const auto lane = static_cast<std::size_t>(std::countr_zero(chosen));
      Fields<1> one;
      for (std::size_t i = 0; i < fields; ++i) one.values[i][0] = all.values[i][lane];
      use(lane, std::bit_cast<RobbinsMonroState<double>>(one));
    }
  }

  /// The lanes' state, from one state for each of the job's runs.
  [[nodiscard]] RobbinsMonroState<L> gather(const RobbinsMonroState<double>* states) const {
    Fields<width> all;
    for (std::size_t lane = 0; lane < width; ++lane) {
      const auto one = std::bit_cast<Fields<1>>(states[first + (lane < count ? lane : 0)]);
      for (std::size_t i = 0; i < fields; ++i) all.values[i][lane] = one.values[i][0];
    }
    return std::bit_cast<RobbinsMonroState<L>>(all);
  }

  RMCORE_INLINE void trace(double* rows, std::int64_t row, L values) const {
    lanes::store(rows + static_cast<std::size_t>(row) * job_->runs + first, values, count);
  }

  /// Writes the outcome of the lanes in `ended`, which observed y in step k. Those in `moved` took
  /// it as their last.
  void report(const RobbinsMonroJudge<double>& judge, RobbinsMonroState<L> state, L y,
              std::int64_t k, unsigned ended, unsigned moved) const {
    for_each(state, ended, [&](std::size_t lane, const RobbinsMonroState<double>& own) {
      const std::size_t run = first + lane;
      const auto result =
          (moved >> lane & 1U) != 0
              ? judge.finished(own, lanes::get(y, lane), {job_->low[run], job_->high[run]})
              : judge.stopped(job_->x0[run], own.x, lanes::get(y, lane), k);
      if (job_->root != nullptr) job_->root[run] = result.root;
      job_->last[run] = result.last;
      job_->status[run] = result.status;
      job_->iterations[run] = result.iterations;
    });
  }

 private:
  const RobbinsMonroJob* job_;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
