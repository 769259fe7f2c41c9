#include <random>
#include <rmcore/solver.hpp>

#include "check.hpp"

int main() {
  std::mt19937_64 engine(1);
  std::normal_distribution<double> noise;
  const auto result = rmcore::solve([&](double x) { return x - 3 + noise(engine); }, 1.0);
  CHECK(result.converged());
  CHECK_NEAR(result.root, 3, 0.1);
}
