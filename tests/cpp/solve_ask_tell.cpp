// The state machine: any way of asking and telling, going on, and checkpoints.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <limits>
#include <rmcore/solver.hpp>
#include <string>
#include <vector>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using rmcore::Solver;
using rmcore::Status;
using Fault = rmcore::Told::Fault;
using Values = std::vector<double>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

// The root is log 3, where the noise over the slope is 1/3.
double observe(double x, Noise& noise) { return std::exp(x) - 3 + noise.normal(); }

bool found(const Solver& solver, double slack = 2) {
  const auto result = solver.result();
  const double best = 1 / (3 * std::sqrt(static_cast<double>(result.evaluations)));
  return std::abs(result.root - std::log(3)) < 4 * result.standard_error &&
         result.standard_error < slack * best;
}

// Drives the solver in calls of at most `chunk` points.
template <class Call>
void run_calls(Solver& solver, std::size_t chunk, Call call) {
  while (!solver.done()) {
    Values x(std::min(chunk, solver.wanted())), y(x.size());
    solver.ask(x);
    call(x, y);
    CHECK(solver.tell_call(x, y));
  }
}

void chunks_and_checkpoints_do_not_change_the_run() {
  const rmcore::SolveOptions options{.atol = 0.02, .trace = true};
  Noise first(1);
  Solver serial(5.0, options);
  const auto expected = serial.run([&](double x) { return observe(x, first); });
  CHECK(expected.converged() && serial.trace().x.front() == 5);

  for (const std::size_t chunk : {1U, 7U, 100'000U}) {
    Noise noise(1);
    Solver solver(5.0, options);
    run_calls(solver, chunk, [&](const Values& x, Values& y) {
      std::ranges::transform(x, y.begin(), [&](double at) { return observe(at, noise); });
      Solver loaded;
      CHECK(loaded.load(solver.save()));
      solver = loaded;
    });
    CHECK(solver.trace().x == serial.trace().x && solver.result().root == expected.root);
  }
}

void a_larger_budget_goes_on_as_well_as_one_run() {
  Noise first(2), second(2);
  Solver whole(0.0, {.max_evals = 5000}), parts(0.0, {.max_evals = 333});
  const auto once = whole.run([&](double x) { return observe(x, first); });
  const auto g = [&](double x) { return observe(x, second); };
  CHECK(parts.run(g).evaluations == 333);
  CHECK(!parts.set_goal({{}, 0, 5000}) && parts.run(g).evaluations == 5000);
  CHECK_NEAR(parts.run(g).root, once.root, once.standard_error);
  CHECK(parts.set_goal({{}, 0, 0, 1.5}) && parts.done());
  CHECK(!parts.set_goal({{0.004}}) && !parts.done());
  CHECK(parts.run(g).converged() && found(parts));
}

void answers_may_be_late_or_lost() {
  Noise noise(3);
  Solver solver(0.0);
  std::deque<double> outstanding;
  while (!solver.done()) {
    while (outstanding.size() < 40) outstanding.push_back(solver.ask());
    const auto next = outstanding.begin() + static_cast<int>(40 * noise.uniform());
    if (noise.uniform() < 0.8) CHECK(solver.tell(*next, observe(*next, noise)));
    outstanding.erase(next);
  }
  CHECK(found(solver));
}

void the_caller_may_choose_every_point() {
  Noise noise(4);
  Solver scattered(0.0), swept(0.0), levels(0.0);
  for (int i = 0; i < 10'000; ++i) {
    const double anywhere = 2 * noise.uniform(), next = i * 2e-4, level = (i % 9) * 0.25;
    CHECK(scattered.tell(anywhere, observe(anywhere, noise)));
    CHECK(swept.tell(next, observe(next, noise)));
    CHECK(levels.tell(level, observe(level, noise)));
  }
  // Most of these points are too far from the root to count.
  CHECK(found(scattered, 10) && found(swept, 10));
  const auto between = levels.result().interval;
  CHECK(0.75 <= between.low && between.low < std::log(3));
  CHECK(std::log(3) < between.high && between.high <= 1.5);
}

void a_refused_tell_changes_nothing() {
  Solver solver(1.0, {.bounds = {0, 9}, .integer = true});
  CHECK(solver.tell(1, 0.5));
  const std::string before = solver.save();
  const auto refused = solver.tell(Values{2, 3, 4}, Values{1, nan, 1});
  CHECK(refused.fault == Fault::nan_observation && refused.row == 1);
  CHECK(solver.tell(Values{2, 3}, Values{1}).fault == Fault::wrong_size);
  for (const double x : {-1.0, 2.5, nan, inf}) CHECK(solver.tell(x, 1).fault == Fault::bad_point);
  CHECK(solver.save() == before);
}

void a_shared_draw_is_caught_and_a_plateau_is_not() {
  Noise noise(5);
  const auto status = [](double start, auto call) {
    Solver solver(start, {.target = 0.9, .max_evals = 1000});
    run_calls(solver, 100'000, call);
    return solver.result().status;
  };
  CHECK(status(1, [&](const Values& x, Values& y) {
          const double draw = noise.normal();
          std::ranges::transform(x, y.begin(), [&](double at) { return at + draw; });
        }) == Status::shared_noise);
  CHECK(status(1e4, [&](const Values& x, Values& y) {
          std::ranges::transform(x, y.begin(), [&](double at) { return noise.normal() < at; });
        }) == Status::converged);
}

void repeats_within_one_call_do_not_pass_for_no_noise() {
  Noise noise(8);
  for (const double size : {1.0, 0.0}) {
    Solver solver(1.0, {.integer = true});
    while (!solver.done()) {
      Values x(100), y(x.size());
      solver.ask(x);
      const double draw = size * noise.normal();
      std::ranges::transform(x, y.begin(), [&](double at) { return at - 2.5 + draw; });
      CHECK(solver.tell_call(x, y));
    }
    CHECK(solver.result().noiseless == (size == 0));
    CHECK(size > 0 || (solver.result().root == 2.5 && solver.evaluations() <= 1000));
  }
}

void memory_stays_bounded() {
  Noise noise(6);
  Solver asked(0.0, {.max_evals = 1'000'000}), told(0.0);
  CHECK(asked.run([&](double x) { return observe(x, noise); }).evaluations == 1'000'000);
  for (int i = 0; i < 200'000; ++i) {
    const double x = 2 * noise.uniform();
    CHECK(told.tell(x, observe(x, noise)));
  }
  for (const Solver* solver : {&asked, &told}) {
    CHECK(std::ranges::count(solver->save(), ' ') < 5000);  // a blank before each number
    CHECK(found(*solver, 12));
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  chunks_and_checkpoints_do_not_change_the_run();
  a_larger_budget_goes_on_as_well_as_one_run();
  answers_may_be_late_or_lost();
  the_caller_may_choose_every_point();
  a_refused_tell_changes_nothing();
  a_shared_draw_is_caught_and_a_plateau_is_not();
  repeats_within_one_call_do_not_pass_for_no_noise();
  memory_stays_bounded();
}
