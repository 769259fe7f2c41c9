// What is to be solved, how well, and what is known so far: the types that every method shares.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

namespace detail {
/// Beyond this a double no longer holds every integer.
inline constexpr double largest_integer = 0x1p53;
}  // namespace detail

/// E[g(x)] = target, with one entry in each vector for each unknown.
struct SolveProblem {
  std::vector<double> start;  // NaN for none, which needs two finite bounds
  std::vector<double> target;
  std::vector<double> low;  // an infinity leaves a side open
  std::vector<double> high;
  bool integer = false;

  /// What is wrong with the problem, or null.
  [[nodiscard]] const char* fault() const {
    const std::size_t size = start.size();
    if (size == 0) return "x0 is empty";
    if (target.size() != size || low.size() != size || high.size() != size) {
      return "x0, target and bounds differ in length";
    }
    for (std::size_t i = 0; i < size; ++i) {
      if (const char* found = fault_of(i)) return found;
    }
    return nullptr;
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("start", start);
    field("target", target);
    field("low", low);
    field("high", high);
    field("integer", integer);
  }

 private:
  [[nodiscard]] const char* fault_of(std::size_t i) const {
    if (!std::isfinite(target[i])) return "target must be finite";
    if (!(low[i] < high[i])) return "bounds must have low < high";
    if (integer) {
      const double first = std::max(std::ceil(low[i]), -detail::largest_integer);
      const double last = std::min(std::floor(high[i]), detail::largest_integer);
      if (!(first < last)) return "bounds must hold at least two integers below 2**53";
      if (std::abs(start[i]) > detail::largest_integer) return "an integer x0 must be below 2**53";
    } else if (!(std::nextafter(low[i], high[i]) < high[i])) {
      return "bounds leave no room between them";
    }
    if (std::isnan(start[i])) {
      const bool closed = std::isfinite(low[i]) && std::isfinite(high[i]);
      return closed ? nullptr : "x0 is needed unless both bounds are finite";
    }
    if (std::isinf(start[i])) return "x0 must be finite";
    return low[i] <= start[i] && start[i] <= high[i] ? nullptr : "x0 lies outside the bounds";
  }
};

/// When to stop. Unlike the problem, it may change during a run.
struct SolveGoal {
  std::vector<double> atol;     // on each interval's half-width; empty or zero for none
  double rtol = 0;              // the same, as a share of |root|; meeting either one is enough
  std::uint64_t max_evals = 0;  // zero for the default
  double confidence = 0.95;

  [[nodiscard]] bool has_tolerance() const {
    return rtol > 0 || std::any_of(atol.begin(), atol.end(), [](double a) { return a > 0; });
  }

  [[nodiscard]] std::uint64_t budget() const {
    if (max_evals > 0) return max_evals;
    return has_tolerance() ? 1'000'000 : 10'000;
  }

  /// What is wrong with the goal, for a problem of this many unknowns, or null.
  [[nodiscard]] const char* fault(std::size_t unknowns) const {
    if (!atol.empty() && atol.size() != unknowns) return "atol and x0 differ in length";
    if (!std::all_of(atol.begin(), atol.end(), [](double a) { return a >= 0; })) {
      return "atol must not be negative or NaN";
    }
    if (!(rtol >= 0)) return "rtol must not be negative or NaN";
    return confidence > 0 && confidence < 1 ? nullptr : "confidence must lie between 0 and 1";
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("atol", atol);
    field("rtol", rtol);
    field("max_evals", max_evals);
    field("confidence", confidence);
  }
};

/// What a method makes of its observations. Whatever is not known is NaN.
struct Estimate {
  explicit Estimate(std::size_t unknowns = 0)
      : root(unknowns, detail::not_a_number<>),
        low(root),
        high(root),
        standard_error(root),
        last(root),
        slope(unknowns * unknowns, detail::not_a_number<>),
        covariance(slope) {}

  /// From a method: `converged` if there is a root with an interval, or else the reason why not.
  Status status = Status::budget_too_small;
  bool final = false;        // more evaluations would change nothing
  bool provisional = false;  // too early for the interval's width to end the run
  double caution = 1;        // or it may, but only if this multiple of it meets the tolerance
  bool noiseless = false;    // repeating a point never changed the observation
  bool varied = false;       // it did at least once
  std::vector<double> root, low, high, standard_error;
  std::vector<double> last;        // where the search stands, root or no root
  std::vector<double> slope;       // row-major: slope[i * d + j] is d g_i / d x_j
  std::vector<double> covariance;  // of the root, row-major
  std::vector<double> free;        // if `unidentified`, a direction in x that changes nothing
};

/// An estimate, with its status judged against the goal.
struct SolveReport : Estimate {
  std::uint64_t evaluations = 0;
  std::uint64_t stages = 0;
  /// About how many more evaluations the tolerance needs: 0 if it is met or there is none, NaN
  /// while there is no interval, infinite if no number would do.
  double evaluations_needed = 0;
};

/// Everything that was told, and the estimate at the end of each stage. Rows have d entries.
struct SolveTrace {
  std::vector<double> x, y;
  std::vector<double> stage_evaluations;  // one entry a stage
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
