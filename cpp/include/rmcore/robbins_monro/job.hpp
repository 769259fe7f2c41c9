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
  static constexpr std::size_t fields = sizeof(RobbinsMonroState<L>) / sizeof(L);
  template <class T>
  struct Fields {
    T values[fields];
  };

 public:
  RobbinsMonroLanes(const RobbinsMonroJob& job, std::size_t first_run, std::size_t runs)
      : first(first_run), count(runs < lanes::width<L> ? runs : lanes::width<L>), job_(&job) {}

  std::size_t first;
  std::size_t count;

  [[nodiscard]] unsigned existing() const { return (1U << count) - 1; }
  [[nodiscard]] L load(const Column& column) const { return column.load<L>(first, count); }
  [[nodiscard]] Bounds<L> bounds() const { return {load(job_->low), load(job_->high)}; }

  [[nodiscard]] static RobbinsMonroState<double> extract(const RobbinsMonroState<L>& state,
                                                         std::size_t lane) {
    const auto all = std::bit_cast<Fields<L>>(state);
    Fields<double> one;
    for (std::size_t i = 0; i < fields; ++i) one.values[i] = lanes::get(all.values[i], lane);
    return std::bit_cast<RobbinsMonroState<double>>(one);
  }

  /// The reverse of `extract`, from one state for each of the job's runs.
  [[nodiscard]] RobbinsMonroState<L> gather(const RobbinsMonroState<double>* states) const {
    Fields<L> all;
    for (std::size_t i = 0; i < fields; ++i) {
      double column[lanes::width<L>]{};
      for (std::size_t lane = 0; lane < count; ++lane) {
        column[lane] = std::bit_cast<Fields<double>>(states[first + lane]).values[i];
      }
      all.values[i] = lanes::load<L>(column, count);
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
    for (; ended != 0; ended &= ended - 1) {
      const auto lane = static_cast<std::size_t>(std::countr_zero(ended));
      const std::size_t run = first + lane;
      const auto own = extract(state, lane);
      const auto result =
          (moved >> lane & 1U) != 0
              ? judge.finished(own, lanes::get(y, lane), {job_->low[run], job_->high[run]})
              : judge.stopped(job_->x0[run], own.x, lanes::get(y, lane), k);
      if (job_->root != nullptr) job_->root[run] = result.root;
      job_->last[run] = result.last;
      job_->status[run] = result.status;
      job_->iterations[run] = result.iterations;
    }
  }

 private:
  const RobbinsMonroJob* job_;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
