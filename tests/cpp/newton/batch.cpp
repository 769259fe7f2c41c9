// The drivers for many problems give what the scalar function gives for each.
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "check.hpp"
#include "rmcore/newton.hpp"
#include "rmcore/newton/batch.hpp"
#include "rmcore/newton/block.hpp"

namespace {

constexpr std::size_t count = 40'003;  // enough for threads, and no multiple of anything

/// x^2 = a from various starts. A few have no root, or start outside their bounds.
struct Problems {
  Problems() {
    for (std::size_t i = 0; i < count; ++i) {
      const auto k = static_cast<double>(i);
      constant[i] = i % 997 == 0 ? 1 : -1 - k / 100;
      x0[i] = i % 13 == 0 ? std::sqrt(std::abs(constant[i])) : 30 * std::sin(k);
      high[i] = i % 1009 == 0 ? -40 : 40;
    }
  }

  [[nodiscard]] rmcore::NewtonBatch batch() {
    return {.x0 = std::span<const double>(x0),
            .high = std::span<const double>(high),
            .last = last,
            .status = status,
            .iterations = iterations};
  }

  [[nodiscard]] rmcore::ValueAndSlope<double> evaluate(std::size_t i, double x) const {
    return {x * x + constant[i], x + x};
  }

  void check_against_scalar_runs() {
    for (std::size_t i = 0; i < count; ++i) {
      const auto alone = rmcore::newton([&](double x) { return evaluate(i, x); }, x0[i],
                                        {.bounds = {-35, high[i]}});
      CHECK(alone.last == last[i] && alone.status == status[i] &&
            alone.iterations == iterations[i]);
      CHECK(alone.converged() == (constant[i] < 0 && high[i] > 0));
    }
    last.assign(count, 0);
  }

  std::vector<double> constant = std::vector<double>(count), x0 = constant, high = constant,
                      last = constant;
  std::vector<rmcore::Status> status = std::vector<rmcore::Status>(count);
  std::vector<std::uint16_t> iterations = std::vector<std::uint16_t>(count);
};

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  Problems problems;
  const rmcore::NewtonOptions<> options{.bounds = {.low = -35}};
  const std::array<rmcore::Column, 3> coefficients{std::span<const double>(problems.constant), 0.0,
                                                   1.0};
  for (const unsigned threads : {1U, 3U}) {
    rmcore::newton_batch(rmcore::Polynomial{coefficients}, problems.batch(), options,
                         {.threads = threads});
    problems.check_against_scalar_runs();
  }

  std::vector<double> workspace(rmcore::NewtonBlock<false>::workspace_for(count));
  for (const auto wanted : {rmcore::NewtonPoints::unfinished, rmcore::NewtonPoints::all}) {
    rmcore::NewtonBlock<false> block(problems.batch(), options, workspace, wanted);
    for (block.start(0, count); !block.done();) {
      block.tell([&](std::size_t first, std::size_t points, double* f, double* slopes) {
        for (std::size_t i = 0; i < points; ++i) {
          const auto at = problems.evaluate(block.problem(first + i), block.points()[first + i]);
          f[i] = at.value;
          slopes[i] = at.slope;
        }
      });
    }
    problems.check_against_scalar_runs();
  }
}
