// Which service rate keeps the mean time in a queue at half a minute, with one arrival a minute?
// Theory says 3, since that time is exponential with mean 1 / (rate - 1).
#include <cmath>
#include <cstdio>
#include <random>
#include <rmcore/rmcore.hpp>

int main() {                  // NOLINT(bugprone-exception-escape)
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): a repeatable example
  const auto minutes = [&](double rate) { return std::exponential_distribution(rate - 1)(engine); };

  const auto solved = rmcore::solve(minutes, 10.0, {.target = 0.5, .bounds = {.low = 1}});
  if (!rmcore::has_root(solved.status)) return 1;
  std::printf("solve:         %.3f in [%.3f, %.3f]\n", solved.root, solved.interval.low,
              solved.interval.high);

  // The textbook loop needs an increasing target, and a gain close 1 / slope.
  const auto stepped = rmcore::robbins_monro(
      [&](double rate) { return 0.5 - minutes(rate); }, 2.0,
      {.schedule = {.gain = 4, .offset = 10}, .max_iter = 10'000, .bounds = {1.5, 10}});
  std::printf("robbins_monro: %.3f\n", stepped.root);

  const auto exact = rmcore::newton([](double rate) { return 1 / (rate - 1) - 0.5; },
                                    [](double rate) { return -1 / std::pow(rate - 1, 2); }, 2.0);
  std::printf("newton:        %.15f\n", exact.root);

  rmcore::Mean check;
  for (int i = 0; i < 10'000; ++i) check.update(minutes(solved.root));
  std::printf("mean time at that rate: %.3f\n", check.value());

  const auto close = [](double value, double expected) {
    return std::abs(value / expected - 1) < 0.05;
  };
  const bool agree = close(solved.root, 3) && close(stepped.root, 3) && close(exact.root, 3);
  return agree && close(check.value(), 0.5) ? 0 : 1;
}
