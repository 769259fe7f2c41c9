// Judges and reports the runs of a block that took every step.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/robbins_monro/block.hpp"

namespace rmcore {

/// What the runs of a job show together.
struct RobbinsMonroFindings {
  LateMean farthest;  // from zero, among the runs that completed
  std::size_t farthest_run = 0;
  double settled_square = 0;  // the largest
  bool any_diverged = false;

  /// The order of merging does not matter.
  void merge(const RobbinsMonroFindings& other) {
    const double ours = std::abs(farthest.value);
    const double theirs = std::abs(other.farthest.value);
    if (std::isnan(ours) || theirs > ours ||
        (theirs == ours && other.farthest_run < farthest_run)) {
      farthest = other.farthest;
      farthest_run = other.farthest_run;
    }
    settled_square = std::max(settled_square, other.settled_square);
    any_diverged = any_diverged || other.any_diverged;
  }
};

inline namespace RMCORE_ISA {
namespace run_steps {

using BlockJudge = RobbinsMonroJudge<double, lanes::Stored<double>>;

/// y holds the last observations.
inline RobbinsMonroFindings finish(const RobbinsMonroBlock block, const double* y,
                                   const BlockJudge judge) {
  const RobbinsMonroJob job = *block.job;  // copies, like those, which the stores cannot alias
  RobbinsMonroFindings findings;
  double farthest = -1;
  for (std::size_t i = 0; i < block.count; ++i) {
    if (block.has_ended(i) || std::abs(y[i]) < job.plan.ftol) continue;
    const RobbinsMonroRun<double, lanes::Stored<double>> run{
        job.x0[block.first + i], block.x[i], y[i], bounds_of<double>(job, block.first + i, 1),
        sums_at<double>(block, i)};
    const auto result = judge.finished(run);
    report(job, block.first + i, result);
    findings.settled_square = lanes::max(judge.settled_square(run.sums), findings.settled_square);
    findings.any_diverged |= result.status == Status::diverged;
    if (result.status != Status::completed || job.plan.late_batches() <= 1) continue;
    if (const double late = std::abs(run.sums.late + run.sums.batch); late > farthest) {
      farthest = late;
      findings.farthest = judge.late_mean(run.sums);
      findings.farthest_run = block.first + i;
    }
  }
  return findings;
}

}  // namespace run_steps
}  // namespace RMCORE_ISA
}  // namespace rmcore
