// solve for a system: the d unknowns at which d noisy equations meet their targets.
#pragma once

#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/basic_solver.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// Each vector has an entry for every unknown, or is empty for the default.
struct SystemOptions {
  std::vector<double> target = {};  // zeros
  std::vector<double> low = {};     // an infinity leaves a side open, as the default does
  std::vector<double> high = {};
  std::vector<double> atol = {};  // on each interval's half-width; zero for none
  double rtol = 0;                // the same, as a share of |root|
  std::uint64_t max_evals = 0;    // zero for 10,000, or for 1,000,000 with a tolerance
  double confidence = 0.95;
  bool trace = false;
};

/// Without a root, the root, its intervals and its covariance are NaN and `status` says why.
struct [[nodiscard]] SystemResult : SolveReport {};

/// Takes the unknowns as a vector or a span, and returns a container with as many observations.
template <class Target>
concept SystemTarget = requires(Target g, const std::vector<double>& x) { std::begin(g(x)); };

namespace detail {
inline std::vector<double> or_all(const std::vector<double>& given, std::size_t size, double fill) {
  return given.empty() ? std::vector<double>(size, fill) : given;
}
}  // namespace detail

/// `solve` for a system, with the loop in the caller's hands.
class SystemSolver : public BasicSolver {
 public:
  SystemSolver() = default;
  using BasicSolver::ask;
  using BasicSolver::BasicSolver;

  explicit SystemSolver(const std::vector<double>& x0, const SystemOptions& options = {})
      : BasicSolver({x0, detail::or_all(options.target, x0.size(), 0),
                     detail::or_all(options.low, x0.size(), -detail::infinity<>),
                     detail::or_all(options.high, x0.size(), detail::infinity<>)},
                    {options.atol, options.rtol, options.max_evals, options.confidence},
                    options.trace) {}

  [[nodiscard]] std::vector<double> ask() {
    std::vector<double> x(unknowns());
    ask(x);
    return x;
  }

  /// Evaluates g until done. A NaN stops it as `non_finite` at `last`, and a wrong number of
  /// observations as `invalid_argument`, with nothing else lost.
  template <SystemTarget Target>
  SystemResult run(Target&& g) {
    forget_outstanding();
    std::vector<double> x(unknowns());
    std::vector<double> y;
    while (!done()) {
      ask(x);
      const auto& observed = g(std::as_const(x));
      y.assign(std::begin(observed), std::end(observed));
      const Told told = tell(x, y);
      if (told) continue;
      SystemResult failed = result();
      failed.fail(told.fault == Told::Fault::wrong_size ? Status::invalid_argument
                                                        : Status::non_finite);
      failed.last = std::move(x);
      return failed;
    }
    return result();
  }

  SystemResult result() const { return {report()}; }
};

template <SystemTarget Target>
SystemResult solve(Target&& g, const std::vector<double>& x0, const SystemOptions& options = {}) {
  return SystemSolver(x0, options).run(g);
}

}  // namespace rmcore
