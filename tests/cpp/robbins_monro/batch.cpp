#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "allocations.hpp"
#include "check.hpp"
#include "rmcore/robbins_monro/lockstep.hpp"
#include "rmcore/robbins_monro_batch.hpp"

namespace {

using namespace rmcore;

constexpr auto cubic = [](auto x) { return x * x * x - 5; };
constexpr Column cubic_coefficients[] = {-5.0, 0.0, 0.0, 1.0};

void one_run() {
  const auto close = robbins_monro(cubic, 1, {.schedule = {.offset = 4}, .ftol = 1e-6});
  CHECK(close.converged() && close.iterations == 9 && close.function_calls == 10);
  CHECK_NEAR(close.root, std::cbrt(5.0), 2e-7);

  const auto distant = robbins_monro(cubic, 4.0, {.schedule = {.offset = 4}});
  CHECK(distant.status == Status::diverged && std::isnan(distant.root) &&
        std::isfinite(distant.last));
  CHECK(robbins_monro([](double x) { return 1e-5 * (x - 1); }, 5.0).status == Status::stalled);
}

void floats_stay_floats_and_inside_the_bounds() {
  const auto result = robbins_monro(
      [](float x) {
        CHECK(0.7 <= x && x <= 2.2);  // the nearest floats lie outside
        return cubic(x);
      },
      2.0F, RobbinsMonroOptions<Power>{.max_iter = 100'000, .average = true, .bounds = {0.7, 2.2}});
  static_assert(std::is_same_v<decltype(result.root), float>);
  CHECK_NEAR(result.root, std::cbrt(5.0F), 1e-5F);
}

void bad_arguments_are_a_status() {
  CHECK(robbins_monro(cubic, std::nan("")).status == Status::invalid_argument);
  CHECK(robbins_monro(cubic, 1.0, {.max_iter = 0}).status == Status::invalid_argument);
  CHECK(robbins_monro(cubic, 1.0, {.bounds = {2, 3}}).status == Status::invalid_argument);
  CHECK(robbins_monro(cubic, 1.0, {.schedule = {.gain = -1}}).status == Status::invalid_argument);

  const std::vector starts(3, 1.0);
  const std::vector invalid(3, Status::invalid_argument);
  CHECK(robbins_monro_batch(cubic, starts, {.schedule = {.gain = -1}}).status == invalid);
  CHECK(robbins_monro_batch(Samples{starts}, starts).status == invalid);
  const auto sours = [](std::int64_t k) { return k < 20'000 ? 0.01 : -1; };
  const RobbinsMonroOptions<decltype(sours)> late{.schedule = sours, .max_iter = 30'000};
  CHECK(robbins_monro_batch(cubic, starts, late).status == invalid);
}

void every_driver_gives_the_single_run() {
  const RobbinsMonroOptions<> options{.schedule = {.offset = 4}, .max_iter = 17'000};
  std::vector<double> starts(103);
  std::ranges::generate(starts, [i = 0]() mutable { return i++ / 25.0; });  // the last diverge
  const auto builtin = robbins_monro_batch(Polynomial{cubic_coefficients}, starts, options, 0, {3});
  const auto callable = robbins_monro_batch(cubic, starts, options, 0, {3});

  auto together = builtin;
  RobbinsMonroJob job{starts.size(), {starts}, 0.0, 0.0, options.plan()};
  job.last = together.last.data();
  job.status = together.status.data();
  job.iterations = together.iterations.data();
  together.last.assign(starts.size(), 0);
  std::vector<double> x(starts.size());
  std::vector<double> y(starts.size());
  std::vector<double> workspace(RobbinsMonroLockstep::workspace_for(starts.size()));
  RobbinsMonroLockstep lockstep(job, workspace, x.data());
  std::int64_t k = 0;
  do {
    std::ranges::transform(x, y.begin(), cubic);
  } while (lockstep.advance(y.data(), options.schedule(++k), x.data()));

  for (std::size_t i = 0; i < starts.size(); ++i) {
    const auto alone = robbins_monro(cubic, starts[i], options);
    for (const auto& batch : {builtin, callable, together}) {
      CHECK(batch.last[i] == alone.last && batch.status[i] == alone.status);
      CHECK(batch.iterations[i] == alone.iterations);
    }
  }
  CHECK(builtin.status.back() == Status::diverged);
}

// The same on every platform, so that a seed means the same everywhere.
void a_seed_fixes_the_bits() {
  const std::vector starts(1000, 1.0);
  const auto result = robbins_monro_batch(Tanh{.root = 2.0, .noise = 0.5}, starts, {}, 42, {2});
  CHECK(result.root.front() == 0x1.fbe7b22af49d9p+0 && result.root.back() == 0x1.00a7f395d9a41p+1);
}

void an_exception_in_any_thread_comes_through() {
  const auto g = [](double x, std::size_t run) {
    if (run == 777) throw std::domain_error("run 777");
    return x;
  };
  bool caught = false;
  try {
    static_cast<void>(robbins_monro_batch(g, std::vector(1000, 1.0), {}, 0, {4}));
  } catch (const std::domain_error&) {
    caught = true;
  }
  CHECK(caught);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const std::size_t before = allocations;
  one_run();
  floats_stay_floats_and_inside_the_bounds();
  CHECK(allocations == before);
  bad_arguments_are_a_status();
  every_driver_gives_the_single_run();
  a_seed_fixes_the_bits();
  an_exception_in_any_thread_comes_through();
}
