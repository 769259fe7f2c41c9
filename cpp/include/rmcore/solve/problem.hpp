// What is to be solved, and how well.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/statistics/decompositions.hpp"

namespace rmcore {

namespace detail {
/// Beyond this a double no longer holds every integer.
inline constexpr double largest_integer = 0x1p53;
/// Beyond this the square of a number overflows. Such an observation counts as infinite.
inline constexpr double largest_value = 1e140;
}  // namespace detail

/// E[g(x)] = target; or, with `fit`, as near to it as the covariance of g measures.
struct SolveProblem {
  static constexpr std::size_t most_unknowns = 50, most_statistics = 500;

  std::vector<double> start;  // NaN for none, which needs two finite bounds
  std::vector<double> target;
  std::vector<double> low;  // an infinity leaves a side open
  std::vector<double> high;
  bool integer = false;
  bool fit = false;  // the target is data, with an error of its own, and may be longer than x
  /// That error's variances, or its covariance matrix by rows. Empty for that of one run.
  std::vector<double> observed_cov = {};

  /// What is wrong with the problem, or null.
  [[nodiscard]] const char* fault() const {
    const std::size_t size = start.size();
    if (size == 0) return "x0 is empty";
    if (size > most_unknowns) return "x0 may have at most 50 unknowns";
    if (low.size() != size || high.size() != size) return "x0 and bounds differ in length";
    if (integer && (size > 1 || fit)) return "integer=True is for solve with one unknown";
    if (!fit && !observed_cov.empty()) return "observed_cov is for calibrate";
    if (const char* found = fit ? fault_of_data() : fault_of_target()) return found;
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
    field("fit", fit);
    field("observed_cov", observed_cov);
  }

  [[nodiscard]] bool bounded() const {
    const auto closed = [](double bound) { return std::isfinite(bound); };
    return std::ranges::any_of(low, closed) || std::ranges::any_of(high, closed);
  }

  /// `observed_cov` as a matrix, for a problem that has one.
  [[nodiscard]] detail::Matrix observed_covariance() const {
    if (observed_cov.size() == target.size()) return detail::Matrix::diagonal(observed_cov);
    detail::Matrix matrix(target.size(), target.size());
    matrix.values = observed_cov;
    return matrix;
  }

 private:
  static bool finite(detail::Values values) {
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  }

  [[nodiscard]] const char* fault_of_target() const {
    if (target.size() != start.size()) return "x0 and target differ in length";
    return finite(target) ? nullptr : "target must be finite";
  }

  [[nodiscard]] const char* fault_of_data() const {
    const std::size_t m = target.size();
    if (m < start.size()) return "observed has fewer statistics than x0 has unknowns";
    if (m > most_statistics) return "observed may have at most 500 statistics";
    if (!finite(target)) return "observed must be finite";
    if (observed_cov.empty()) return nullptr;
    if (observed_cov.size() != m && observed_cov.size() != m * m) {
      return "observed_cov must have a variance, or a row and a column, for each statistic";
    }
    if (!finite(observed_cov)) return "observed_cov must be finite";
    // Rounding, as in a matrix that was printed and read back, may cost this share of a variance.
    constexpr double slack = 1e-5;
    const detail::Matrix matrix = observed_covariance();
    detail::Vector ridge(m);
    for (std::size_t i = 0; i < m; ++i) {
      if (matrix(i, i) < 0) return "observed_cov has a negative variance";
      ridge[i] =
          matrix(i, i) > 0 ? slack * matrix(i, i) : 1 / detail::square(detail::largest_value);
      for (std::size_t j = 0; j < i; ++j) {
        const double scale = std::sqrt(matrix(i, i)) * std::sqrt(matrix(j, j));
        if (std::abs(matrix(i, j) - matrix(j, i)) > slack * scale) {
          return "observed_cov is not symmetric";
        }
      }
    }
    detail::Cholesky factor;
    factor.factor(matrix, ridge);
    const bool definite = std::ranges::min(factor.reciprocals()) > 0;
    return definite ? nullptr : "observed_cov gives a mix of the statistics a negative variance";
  }

  [[nodiscard]] const char* fault_of(std::size_t i) const {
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
    if (std::abs(start[i]) > detail::largest_value && (fit || start.size() > 1)) {
      return "x0 must be below 1e140";
    }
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

  /// No tolerance, nor a g that looks exact, ends a run before this many evaluations: a rare shock
  /// shows only in many, and the budget says how many the caller can afford.
  [[nodiscard]] std::uint64_t floor() const { return std::min<std::uint64_t>(budget() / 10, 1000); }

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

}  // namespace rmcore
