// The answers of `solve`, and its reasons when there is none.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <rmcore/solver.hpp>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using rmcore::solve;
using rmcore::SolveResult;
using rmcore::Status;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr std::uint64_t default_floor = 1000;  // no run ends sooner, in case g has a rare shock

// `limit` is the noise over the slope: the best standard error after one evaluation.
bool near_the_limit(const SolveResult& result, double root, double limit) {
  const double best = limit / std::sqrt(static_cast<double>(result.evaluations));
  return result.converged() && std::abs(result.root - root) < 5 * best &&
         result.standard_error > 0.6 * best && result.standard_error < 2 * best;
}

void finds_the_root_of_the_mean_at_any_scale(Noise& noise) {
  for (const double scale : {1.0, -1.0, 1e9, -1e-9, 1e100, 1e-150}) {
    const auto result = solve([&](double x) { return scale * (x - noise.exponential()); }, 4.0);
    CHECK(near_the_limit(result, 1, 1));
    CHECK_NEAR(result.slope / scale, 1, 0.5);
  }
  for (const double unit : {1e-200, 1e200}) {
    const auto g = [&](double x) { return x / unit - 3 + noise.normal(); };
    CHECK(near_the_limit(solve(g, unit), 3 * unit, unit));
  }
}

void recovers_from_a_poor_start(Noise& noise) {
  const auto line = [&](double x) { return x - 3 + noise.normal(); };
  for (const double start : {0.0, 1e-12, -1e12}) CHECK(near_the_limit(solve(line, start), 3, 1));
  CHECK(near_the_limit(solve(line, std::nullopt, {.bounds = {-1e30, 1e30}}), 3, 1));
  const auto cliff = [&](double x) { return x > 4 ? inf : line(x); };
  CHECK(near_the_limit(solve(cliff, 50.0), 3, 1));
}

void keeps_to_its_bounds(Noise& noise) {
  const auto inside = [&](double x) {
    CHECK(0 < x && x < 10);
    return x - 0.2 + noise.normal();
  };
  for (const double start : {0.0, 10.0}) {
    CHECK(near_the_limit(solve(inside, start, {.bounds = {0, 10}}), 0.2, 1));
  }
  const auto square = [&](double n) {
    CHECK(n == std::floor(n) && n >= 1);
    return n * n + noise.normal();
  };
  const auto whole = solve(square, 100.0, {.target = 40, .bounds = {1, inf}, .integer = true});
  CHECK(near_the_limit(whole, 6 + 4.0 / 13, 1.0 / 13));
}

void solves_exact_targets_to_full_precision() {
  const auto check_exact = [](const SolveResult& result, double root) {
    CHECK(result.converged() && result.noiseless && result.evaluations <= default_floor);
    CHECK_NEAR(result.root, root, 1e-15 * std::abs(root));
  };
  for (const double start : {1.0, -1e12}) {
    check_exact(solve([](double x) { return x * x * x - 5; }, start), std::cbrt(5));
  }
  check_exact(solve([](double x) { return x * x * x; }, 0.7), 0);
  check_exact(solve([](double x) { return x * x - 9e-26; }, 1.0, {.bounds = {0, inf}}), 3e-13);
  check_exact(solve([](double x) { return std::exp(x) - 5; }, -1000.0), std::log(5));
  check_exact(solve([](double x) { return x > 3.3; }, 1.0, {.target = 0.5}), 3.3);
  const rmcore::SolveOptions whole{.bounds = {2, 90}, .integer = true};
  check_exact(solve([](double n) { return n * n - 40; }, 50.0, whole), 6 + 4.0 / 13);
  check_exact(solve([](double n) { return n - 2; }, 50.0, whole), 2);
  check_exact(solve([](double n) { return n - 90; }, 50.0, whole), 90);
  check_exact(solve([](double x) { return x - 9; }, 1.0), 9);
  check_exact(solve([](double n) { return n > 6 ? 1 : -3; }, 50.0, whole), 6.75);

  const auto reseeded = [](double x) {
    return x - 3 + Noise(std::bit_cast<std::uint64_t>(x)).normal();
  };
  const auto rough = solve(reseeded, 1.0);
  CHECK(rough.converged() && rough.noiseless && rough.evaluations <= default_floor);
  CHECK(reseeded(rough.interval.low) * reseeded(rough.interval.high) <= 0);
}

void closes_in_fast_where_the_signs_stay_clear(Noise& noise) {
  const auto jump = solve([&](double x) { return (x > 3.1 ? 1 : -1) + noise.normal() / 9; }, 1.0);
  CHECK(jump.converged() && !jump.noiseless);
  CHECK_NEAR(jump.root, 3.1, 1e-12);
  CHECK_NEAR(solve([&](double x) { return (x - 3.1) * (1 + noise.normal()); }, 1.0).root, 3.1,
             1e-6);
}

void says_why_there_is_no_root(Noise& noise) {
  const auto fails = [](const SolveResult& result, Status status) {
    return result.status == status && std::isnan(result.root) && std::isnan(result.interval.low);
  };
  const auto line = [&](double x) { return x - 12 + noise.normal(); };
  CHECK(fails(solve([&](double x) { return x * x + 1 + noise.normal(); }, 3.0), Status::no_root));
  for (const double sign : {-1.0, 1.0}) {
    CHECK(fails(solve([=](double x) { return sign * std::exp(-x); }, 0.0), Status::no_root));
  }
  CHECK(fails(solve(line, 5.0, {.bounds = {0, 10}}), Status::no_root_in_bounds));
  CHECK(fails(solve([&](double) { return noise.normal(); }, 1.0), Status::no_dependence));
  CHECK(fails(solve(line, 1.0, {.max_evals = 3}), Status::budget_too_small));
  CHECK(fails(solve([](double x) { return 1 / (x - 1.1); }, 1.0), Status::pole));
  CHECK(fails(solve([&](double x) { return x > 4 ? inf : line(x); }, 1.0), Status::non_finite));
  CHECK(fails(solve([](double x) { return std::log(x) + 9; }, -1.0), Status::non_finite));
  CHECK(fails(solve(line, 1.0, {.bounds = {2, 0}}), Status::invalid_argument));
  CHECK(fails(solve(line, 1.0, {.bounds = {2, 3}}), Status::invalid_argument));
  CHECK(fails(solve(line, std::nullopt), Status::invalid_argument));
  CHECK(fails(solve(line, 1.0, {.atol = -1}), Status::invalid_argument));
}

void never_takes_a_coin_for_a_pole(Noise& noise) {
  const auto coin = [&](double n) { return noise.uniform() < n / 46; };
  const rmcore::SolveOptions options{.target = 0.5, .integer = true, .max_evals = 60};
  for (int run = 0; run < 500; ++run) CHECK(solve(coin, 20.0, options).evaluations == 60);
}

void never_takes_a_few_lucky_draws_for_a_step(Noise& noise) {
  int lucky = 4;
  const auto coin = [&](double x) {
    if (x < 100 || lucky == 0) return noise.uniform() < x / 1e4;
    --lucky;
    return true;
  };
  const auto result = solve(coin, 1.0, {.target = 0.5, .bounds = {0, inf}});
  CHECK(!result.noiseless && near_the_limit(result, 5000, 5000));
}

void stops_on_its_tolerance(Noise& noise) {
  const auto line = [&](double x) { return x - 3 + noise.normal(); };
  std::array<std::uint64_t, 40> spent{};
  for (std::uint64_t& evaluations : spent) {
    const auto met = solve(line, 1.0, {.rtol = 0.01});
    CHECK(met.converged() && met.interval.high - met.interval.low <= 0.02 * met.root);
    evaluations = met.evaluations;
  }
  std::ranges::sort(spent);
  CHECK(spent[20] < 7'300);   // 1.7 times (1.96 / 0.03)^2
  CHECK(spent[37] < 12'800);  // and 95% of runs within three times

  const auto missed = solve(line, 1.0, {.atol = 0.002, .max_evals = 10'000});
  CHECK(missed.status == Status::tolerance_not_met && missed.evaluations == 10'000);
  CHECK_NEAR(std::log(missed.evaluations_needed / 960'400), 0, 1);

  const auto zero = solve(line, 1.0, {.target = -3, .rtol = 0.1, .max_evals = 20'000});
  CHECK(zero.status == Status::tolerance_not_met && std::abs(zero.root) < 0.05);
}

void holds_its_points_for_a_state_that_lags(Noise& noise) {
  for (const double memory : {0.8, 0.95}) {
    double state = 0;
    const auto g = [&](double x) { return state = memory * state + 3 - x + noise.normal(); };
    CHECK(near_the_limit(solve(g, 1.0, {.max_evals = 50'000}), 3, 1));
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  Noise noise(1);
  finds_the_root_of_the_mean_at_any_scale(noise);
  recovers_from_a_poor_start(noise);
  keeps_to_its_bounds(noise);
  solves_exact_targets_to_full_precision();
  closes_in_fast_where_the_signs_stay_clear(noise);
  says_why_there_is_no_root(noise);
  stops_on_its_tolerance(noise);
  never_takes_a_coin_for_a_pole(noise);
  never_takes_a_few_lucky_draws_for_a_step(noise);
  holds_its_points_for_a_state_that_lags(noise);
}
