// Times scalar Newton solves in C++: `newton_boost rmcore|boost cube|kepler` prints the seconds
// of its quickest burst of solves, and the sum of all the roots.
#include <algorithm>
#include <boost/math/tools/roots.hpp>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <limits>
#include <string_view>
#include <utility>

#include "rmcore/newton.hpp"

namespace {

constexpr int burst = 2000;

/// Evenly spread over [0, 1), in an order that a branch predictor cannot learn.
double spread(int i, double irrational) { return i * irrational - std::floor(i * irrational); }

template <class Solve>
double sum_of_roots(int first, bool is_kepler, const Solve& solve) {
  double sum = 0;
  for (int i = first; i < first + burst; ++i) {
    const double u = spread(i, 0.6180339887498949);
    if (is_kepler) {
      const double mean = 3.14 * u;
      const double e = 0.9 * spread(i, 0.4142135623730951);
      const auto f = [=](double x) {
        return std::pair(x - e * std::sin(x) - mean, 1 - e * std::cos(x));
      };
      sum += solve(f, mean + e / 2, 0.0, 4.2);
    } else {
      const double a = 1 + 9 * u;
      sum += solve([=](double x) { return std::pair(x * x * x - a, 3 * x * x); }, 1.5, 0.0, 10.0);
    }
  }
  return sum;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  const bool is_kepler = std::string_view(argv[2]) == "kepler";
  const auto ours = [](auto f, double x0, double low, double high) {
    return rmcore::newton(f, x0, {.bounds = {low, high}}).root;
  };
  // Boost's manual advises asking for a little over half the digits, as the last step doubles them.
  const auto theirs = [](auto f, double x0, double low, double high) {
    constexpr int digits = std::numeric_limits<double>::digits * 6 / 10;
    return boost::math::tools::newton_raphson_iterate(f, x0, low, high, digits);
  };
  const bool is_ours = std::string_view(argv[1]) == "rmcore";
  double sum = 0;
  std::chrono::duration<double> quickest = std::chrono::hours(1);
  for (int first = 1; first < 100 * burst; first += burst) {
    const auto start = std::chrono::steady_clock::now();
    sum += is_ours ? sum_of_roots(first, is_kepler, ours) : sum_of_roots(first, is_kepler, theirs);
    quickest =
        std::min<std::chrono::duration<double>>(quickest, std::chrono::steady_clock::now() - start);
  }
  std::printf("%.9g %.17g\n", quickest.count(), sum);
}
