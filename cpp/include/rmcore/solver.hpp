// solve: the x with E[g(x)] = target for a noisy, monotone g, with a confidence interval.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/solve/basic_solver.hpp"
#include "rmcore/solve/problem.hpp"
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

/// An observation with the standard error that the simulator gives for it.
struct Measurement {
  double value, standard_error;
};

template <class Target>
concept ScalarTarget = requires(Target g, double x) { static_cast<double>(g(x)); } ||
                       std::is_invocable_r_v<Measurement, Target, double>;

/// `solve` with the loop in the caller's hands.
class Solver : public BasicSolver {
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
  Told tell(double x, Measurement y) {
    return tell(std::span(&x, 1), std::span(&y.value, 1), std::span(&y.standard_error, 1));
  }

  /// Evaluates g until done. A NaN stops it as `non_finite` at `last`, with nothing else lost.
  template <class Target>
  SolveResult run(Target&& g) {
    static_assert(ScalarTarget<Target>,
                  "rmcore: g must take a double and return a number or a Measurement");
    forget_outstanding();
    while (!done()) {
      const double x = ask();
      if constexpr (ScalarTarget<Target>) {
        using Value = std::decay_t<decltype(g(x))>;
        if (tell(x,
                 static_cast<std::conditional_t<std::is_same_v<Value, Measurement>, Value, double>>(
                     g(x))))
          continue;
      }
      SolveReport failed = report();
      failed.fail(Status::non_finite);
      failed.last = {x};
      return summarise(failed);
    }
    return result();
  }

  SolveResult result() const {
    return summarise(unknowns() == 1 ? report() : Solver(std::nullopt).report());
  }

 private:
  static SolveResult summarise(const SolveReport& all) {
    return {all.root[0],           {all.low[0], all.high[0]},
            all.standard_error[0], all.slope[0],
            all.last[0],           all.status,
            all.noiseless,         all.stages,
            all.evaluations,       all.evaluations_needed};
  }
};

template <class Target>
SolveResult solve(Target&& g, std::optional<double> x0, const SolveOptions& options = {}) {
  return Solver(x0, options).run(g);
}

}  // namespace rmcore
