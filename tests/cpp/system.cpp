#include <array>
#include <random>
#include <rmcore/system_solver.hpp>
#include <span>

#include "check.hpp"

int main() {
  std::mt19937_64 engine(1);
  std::normal_distribution<double> noise;
  const auto g = [&](std::span<const double> x) {
    return std::array{x[0] + x[1] - 3 + noise(engine), x[0] - x[1] + 1 + noise(engine)};
  };
  const auto result = rmcore::solve(g, {0.0, 0.0});
  CHECK(result.converged());
  CHECK_NEAR(result.root[1], 2, 0.05);
}
