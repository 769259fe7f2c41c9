// What is known so far. Whatever is not known is NaN.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// For d unknowns and m equations or statistics. Matrices are stored by rows.
struct SolveReport {
  explicit SolveReport(std::size_t d = 0, std::size_t m = 0)
      : root(d, detail::not_a_number<>),
        low(root),
        high(root),
        standard_error(root),
        last(root),
        slope(m * d, detail::not_a_number<>),
        covariance(d * d, detail::not_a_number<>),
        simulation_error(root),
        on_bound(d),
        fitted(m, detail::not_a_number<>),
        residuals(fitted),
        residual_error(fitted) {}

  Status status = Status::budget_too_small;
  std::vector<double> root, low, high, standard_error;
  std::vector<double> last;        // where the search stands, root or no root
  std::vector<double> slope;       // slope[i * d + j] is d g_i / d x_j
  std::vector<double> covariance;  // of the root
  std::vector<double> free;        // if `unidentified`, the directions in x that change nothing

  // For one unknown:
  int side = 0;  // -1 or +1 if the mean stayed below or above the target
  double mean_at_last = detail::not_a_number<>;

  // For a fit:
  std::vector<double> simulation_error;  // the part of the standard error that more runs remove
  std::vector<double> on_bound;          // -1 or +1 where the estimate is on the low or high bound
  std::vector<double> fitted;            // the statistics' mean at the estimate
  std::vector<double> residuals;         // observed less fitted, over `residual_error`
  std::vector<double> residual_error;
  double p_value = detail::not_a_number<>;  // of the test that the model can match them all

  bool noiseless = false;   // repeating a point never changed the observation
  bool final = false;       // more evaluations would change nothing
  bool only_floor = false;  // the run would end, but for the floor on evaluations
  std::uint64_t evaluations = 0, stages = 0;
  /// About how many more evaluations the tolerance needs: 0 if it is met or there is none, NaN
  /// while there is no interval, infinite if no number would do.
  double evaluations_needed = 0;

  [[nodiscard]] bool converged() const { return status == Status::converged; }

  /// Gives the reason why there is no root, and withdraws any that was found.
  void fail(Status reason) {
    status = reason;
    for (auto* values : {&root, &low, &high, &standard_error, &covariance, &simulation_error}) {
      std::ranges::fill(*values, detail::not_a_number<>);
    }
  }
};

/// The mean of g at one point with its confidence interval, an entry for each equation.
struct MeanAt {
  explicit MeanAt(std::size_t m) : mean(m, detail::not_a_number<>), low(mean), high(mean) {}

  std::vector<double> mean, low, high;
};

/// The fitted mean of one unknown around its root, for a plot.
struct ResponseCurve {
  std::vector<double> x, y;
};

/// Everything that was told, and the estimate at the end of each stage, by rows.
struct SolveTrace {
  std::vector<double> x, y;
  std::vector<double> stage_evaluations;
  std::vector<double> stage_last, stage_low, stage_high;

  template <class Visitor>
  void visit(Visitor& field) {
    field("trace_x", x);
    field("trace_y", y);
    field("trace_stage_evaluations", stage_evaluations);
    field("trace_stage_last", stage_last);
    field("trace_stage_low", stage_low);
    field("trace_stage_high", stage_high);
  }
};

}  // namespace rmcore
