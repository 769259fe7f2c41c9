// Dear simulators: an answer in 30 runs, reported standard errors, and a root in doubt.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <rmcore/solver.hpp>
#include <vector>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using rmcore::Measurement;
using rmcore::solve;
using rmcore::Solver;
using rmcore::Status;

// Of 100 intervals at 95%, at least 89 cover: that is three binomial standard deviations.
// `limit` is the least standard error that the runs allow.
template <class Solve>
void check_covers_near_the_limit(Solve solve_once, double root, double limit) {
  int covered = 0;
  std::vector<double> errors;
  for (int run = 0; run < 100; ++run) {
    const rmcore::SolveResult result = solve_once();
    covered += result.converged() && result.interval.low <= root && root <= result.interval.high;
    errors.push_back(result.converged() ? std::abs(result.root - root) : HUGE_VAL);
  }
  std::ranges::sort(errors);
  CHECK(covered >= 89);
  CHECK(errors[50] < 2 * 0.6745 * limit);
}

void answers_in_thirty_runs(Noise& noise) {
  const auto curved = [&](double x) { return std::exp(x) - 3 + 0.1 * noise.normal(); };
  const double limit = 0.1 / 3 / std::sqrt(30);
  check_covers_near_the_limit([&] { return solve(curved, 2.0, {.max_evals = 30}); }, std::log(3),
                              limit);
  check_covers_near_the_limit(
      [&] { return solve(curved, std::nullopt, {.bounds = {-2, 3}, .max_evals = 30}); },
      std::log(3), limit);
}

void reported_errors_weigh_the_runs(Noise& noise) {
  const auto uneven = [&](double x) {
    const double error = noise.uniform() < 0.5 ? 0.05 : 2;
    return Measurement{x - 3 + error * noise.normal(), error};
  };
  check_covers_near_the_limit([&] { return solve(uneven, 1.0, {.max_evals = 60}); }, 3,
                              0.05 / std::sqrt(30));
}

void errors_that_are_too_small_are_not_believed(Noise& noise) {
  const auto boastful = [&](double x) { return Measurement{x - 3 + 0.2 * noise.normal(), 0.01}; };
  check_covers_near_the_limit([&] { return solve(boastful, 1.0, {.max_evals = 60}); }, 3,
                              0.2 / std::sqrt(60));
}

void reported_errors_lift_the_floor(Noise& noise) {
  const auto plain = [&](double x) { return x - 3 + 0.1 * noise.normal(); };
  const auto measured = [&](double x) { return Measurement{plain(x), 0.1}; };
  CHECK(solve(plain, 1.0, {.atol = 0.1}).evaluations == 1000);
  const auto result = solve(measured, 1.0, {.atol = 0.1});
  CHECK(result.converged() && result.evaluations <= 30);
  CHECK_NEAR(result.root, 3, 0.2);
}

void a_bad_error_is_refused() {
  Solver solver(1.0);
  for (const double error : {-1.0, std::numeric_limits<double>::quiet_NaN()}) {
    CHECK(solver.tell(1, Measurement{0, error}).fault == rmcore::Told::Fault::bad_error);
  }
  CHECK(solver.evaluations() == 0);
}

void a_root_with_one_side_in_doubt_is_unconfirmed() {
  for (const double side : {-1.0, 1.0}) {
    Solver solver(0.0, {.max_evals = 200});
    for (int i = 0; i < 200; ++i) {
      const double x = 3.0 * i / 199;
      CHECK(solver.tell(side * x, x - 3 + (i % 2 == 0 ? 0.1 : -0.1)));
    }
    const auto result = solver.result();
    CHECK(result.status == Status::unconfirmed);
    CHECK_NEAR(result.root, 3 * side, 0.05);
    const auto [low, high] = result.interval;
    CHECK(std::isinf(side > 0 ? high : low) && std::isfinite(side > 0 ? low : high));
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  Noise noise(1);
  answers_in_thirty_runs(noise);
  reported_errors_weigh_the_runs(noise);
  errors_that_are_too_small_are_not_believed(noise);
  reported_errors_lift_the_floor(noise);
  a_bad_error_is_refused();
  a_root_with_one_side_in_doubt_is_unconfirmed();
}
