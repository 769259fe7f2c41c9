// The scalar interface: each form, both types, every kind of failure, and no allocation.
#include "rmcore/newton.hpp"

#include <cmath>
#include <limits>
#include <random>
#include <tuple>
#include <type_traits>
#include <utility>

#include "allocations.hpp"
#include "check.hpp"

namespace {

using rmcore::newton;
using rmcore::Status;

template <class T>
void finds_roots() {
  const auto is_near = [](rmcore::NewtonResult<T> result, double root) {
    const auto error = std::abs(static_cast<double>(result.root) - root);
    return result.converged() && error <= 4 * std::numeric_limits<T>::epsilon() * std::abs(root);
  };
  const auto f = [](T x) { return x * x * x - 5; };
  const auto fprime = [](T x) { return 3 * x * x; };
  for (const T x0 : {T(1), T(0), T(-7), T(1e9)}) {
    CHECK(is_near(newton(f, fprime, x0), std::cbrt(5.0)));
    CHECK(is_near(newton(f, x0), std::cbrt(5.0)));
    CHECK(is_near(newton([&](T x) { return std::pair(f(x), fprime(x)); }, x0), std::cbrt(5.0)));
    CHECK(is_near(newton([&](T x) { return std::tuple(f(x), -fprime(x)); }, x0), std::cbrt(5.0)));
  }
  CHECK(is_near(newton([](T x) { return std::log(x) - 1; }, T(30)), std::exp(1.0)));
  CHECK(is_near(newton([](T x) { return std::atan(x); }, T(3)), 0));
  CHECK(is_near(newton([](T x) { return std::cbrt(x); }, T(1)), 0));
  CHECK(is_near(newton([](T x) { return (x * x - 2) * (x * x - 2); }, T(3)), std::sqrt(2.0)));
  CHECK(is_near(newton([](T x) { return std::tanh(x - 100); }, T(0)), 100));
  CHECK(is_near(newton([](T x) { return x - T(0x1p100); }, T(1)), 0x1p100));
  CHECK(
      is_near(newton([](T x) { return x * x - T(0x1p-100); }, T(1), {.bounds = {0, 2}}), 0x1p-50));
}

template <class T>
void names_failures() {
  const auto status = [](auto f, T x0, rmcore::NewtonOptions<T> options = {}) {
    const auto result = newton(f, x0, options);
    CHECK(std::isnan(result.root));
    return result.status;
  };
  const auto line = [](T x) { return x + 7; };
  CHECK(status([](T x) { return x * x + 4; }, 2) == Status::no_root);
  CHECK(status([](T x) { return (x - 1) * (x - 1) + T(1e-9); }, 2) == Status::no_root);
  CHECK(status([](T x) { return std::exp(-x); }, 0) == Status::underflow);
  CHECK(status([](T x) { return 1 / (std::exp(x) - 3); }, 2, {.bounds = {0, 3}}) == Status::pole);
  CHECK(status([](T x) { return x < 1 ? x - 2 : x; }, 2) == Status::jump);
  CHECK(status([](T) { return std::numeric_limits<T>::quiet_NaN(); }, 2) == Status::non_finite);
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<T> noise;
  CHECK(status([&](T x) { return x - 3 + noise(engine); }, 0) == Status::not_repeatable);
  CHECK(status([&](T x) { return x * x + 5 + noise(engine); }, 1) == Status::not_repeatable);
  CHECK(status(line, 5, {.bounds = {2, 9}}) == Status::no_root_in_bounds);
  CHECK(status(line, 5, {.max_iter = 1}) == Status::max_iterations);
  CHECK(status(line, 1, {.bounds = {2, 9}}) == Status::invalid_argument);
  CHECK(status(line, std::numeric_limits<T>::infinity()) == Status::invalid_argument);
  CHECK(status(line, 1, {.rtol = -1}) == Status::invalid_argument);
}

double shifted(double x) { return x - 0.5; }

void takes_any_callable_and_start() {
  static_assert(std::is_same_v<decltype(newton(shifted, 1).root), double>);
  static_assert(std::is_same_v<decltype(newton(shifted, 1.0F).root), float>);
  CHECK(newton(shifted, 1).root == 0.5);
  CHECK(newton(shifted, 0.5, {.bounds = {0.5, 0.5}}).last == 0.5);
  CHECK(newton(shifted, [](double) { return 1; }, 3, {}).root == 0.5);
  CHECK(newton([](double x) { return rmcore::ValueAndSlope<double>{x - 2, 1}; }, 3, {}).root == 2);
  int calls = 0;
  const auto result = newton([&](auto x) { return ++calls, x * x - 2; }, 1.0);
  CHECK(result.iterations == calls);
}

/// Whatever f returns, the run ends by itself and stays within the bounds.
void survives_garbage() {
  constexpr double huge = std::numeric_limits<double>::max();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double values[] = {1,    2,        0.5,          1e-9, 1e9,       1e-320,
                           huge, infinity, std::nan(""), -1,   -infinity, 0};
  unsigned state = 1;
  for (unsigned trial = 0; trial < 20'000; ++trial) {
    const auto draw = [&](unsigned choices) {
      state = state * 1664525U + 1013904223U;
      return values[(state >> 16U) % choices];
    };
    const double x0 = draw(7);
    const rmcore::Bounds<> bounds{-draw(8), x0 + draw(8)};
    const auto f = [&](double x) {
      CHECK(std::isfinite(x) && bounds.low <= x && x <= bounds.high);
      return std::pair(draw(3 + trial % 10), draw(12));
    };
    const auto result = newton(f, x0, {.bounds = bounds, .max_iter = 60'000});
    CHECK(result.iterations < 5000);
    CHECK(std::isfinite(result.last) && bounds.low <= result.last && result.last <= bounds.high);
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const std::size_t before = allocations;
  finds_roots<double>();
  finds_roots<float>();
  names_failures<double>();
  names_failures<float>();
  takes_any_callable_and_start();
  survives_garbage();
  CHECK(allocations == before);
}
