// calibrate: the method of simulated moments, for at least as many statistics as unknowns.
#pragma once

#include <cstdint>
#include <vector>

#include "rmcore/system_solver.hpp"

namespace rmcore {

struct CalibrateOptions {
  /// The variances of the observed statistics, or their covariance matrix by rows. Empty if the
  /// data are as noisy as one run.
  std::vector<double> observed_cov = {};
  std::vector<double> low = {};  // an entry for each unknown, or empty for no bounds
  std::vector<double> high = {};
  std::uint64_t max_evals = 0;  // zero for 10,000
  double confidence = 0.95;
  bool trace = false;
};

/// `calibrate` with the loop in the caller's hands. The estimate is the result's `root`.
[[nodiscard]] inline SystemSolver calibrator(const std::vector<double>& x0,
                                             const std::vector<double>& observed,
                                             const CalibrateOptions& options = {}) {
  return SystemSolver(
      SolveProblem{.start = x0,
                   .target = observed,
                   .low = detail::or_all(options.low, x0.size(), -detail::infinity<>),
                   .high = detail::or_all(options.high, x0.size(), detail::infinity<>),
                   .fit = true,
                   .observed_cov = options.observed_cov},
      {{}, 0, options.max_evals, options.confidence}, options.trace);
}

/// `simulate` makes one data set, and returns the statistics of which `observed` are the real ones.
template <SystemTarget Simulator>
SystemResult calibrate(Simulator&& simulate, const std::vector<double>& x0,
                       const std::vector<double>& observed, const CalibrateOptions& options = {}) {
  return calibrator(x0, observed, options).run(simulate);
}

}  // namespace rmcore
