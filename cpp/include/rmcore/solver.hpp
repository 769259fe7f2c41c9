// solve: the x with E[g(x)] = target for a noisy, monotone g, with a confidence interval.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/solve/basic_solver.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/scalar_method.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

struct SolveOptions {
  double target = 0;
  Bounds<> bounds = {};
  bool integer = false;         // evaluate at whole numbers only
  double atol = 0;              // on the interval's half-width; zero for none
  double rtol = 0;              // the same, as a share of |root|
  std::uint64_t max_evals = 0;  // zero for 10,000, or for 1,000,000 with a tolerance
  double confidence = 0.95;
  bool trace = false;
};

/// Without a root, `root`, `interval` and `standard_error` are NaN and `status` says why.
struct [[nodiscard]] SolveResult {
  double root;
  Bounds<> interval;
  double standard_error;
  double slope;
  double last;  // where the search stands, root or no root
  Status status;
  bool noiseless;  // repeating a point never changed the observation
  std::uint64_t stages;
  std::uint64_t evaluations;
  double evaluations_needed;  // about how many more the tolerance would take

  [[nodiscard]] bool converged() const { return status == Status::converged; }
};

/// `solve` with the loop in the caller's hands.
class Solver : public BasicSolver<ScalarMethod> {
 public:
  Solver() = default;
  using BasicSolver::ask;
  using BasicSolver::BasicSolver;
  using BasicSolver::tell;

  /// The start may be left out if both bounds are finite.
  explicit Solver(std::optional<double> x0, const SolveOptions& options = {})
      : BasicSolver({{x0.value_or(detail::not_a_number<>)},
                     {options.target},
                     {options.bounds.low},
                     {options.bounds.high},
                     options.integer},
                    {{options.atol}, options.rtol, options.max_evals, options.confidence},
                    options.trace) {}

  [[nodiscard]] double ask() {
    double x = 0;
    ask(std::span(&x, 1));
    return x;
  }

  Told tell(double x, double y) { return tell(std::span(&x, 1), std::span(&y, 1)); }

  /// Evaluates g until done. A NaN stops it as `non_finite` at `last`, with nothing else lost.
  template <std::invocable<double> Target>
  SolveResult run(Target&& g) {
    forget_outstanding();
    for (std::size_t left = wanted(); left > 0; left = left > 1 ? left - 1 : wanted()) {
      const double x = ask();
      if (tell(x, static_cast<double>(g(x)))) continue;
      SolveResult failed = result();
      failed.root = failed.standard_error = detail::not_a_number<>;
      failed.interval = {detail::not_a_number<>, detail::not_a_number<>};
      failed.last = x;
      failed.status = Status::non_finite;
      return failed;
    }
    return result();
  }

  SolveResult result() const {
    const SolveReport all = dimension() == 1 ? report() : Solver(std::nullopt).report();
    return {all.root[0],           {all.low[0], all.high[0]},
            all.standard_error[0], all.slope[0],
            all.last[0],           all.status,
            all.noiseless,         all.stages,
            all.evaluations,       all.evaluations_needed};
  }

  /// The fit behind the estimate, for a plot.
  [[nodiscard]] ResponseCurve curve() const {
    ResponseCurve curve = method().curve();
    for (double& y : curve.y) y += problem().target[0];
    return curve;
  }
};

template <std::invocable<double> Target>
SolveResult solve(Target&& g, std::optional<double> x0, const SolveOptions& options = {}) {
  return Solver(x0, options).run(g);
}

}  // namespace rmcore
