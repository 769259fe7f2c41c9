// Systems through the C++ interface: solving, failing, and the loop in the caller's hands.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <deque>
#include <random>
#include <span>
#include <vector>

#include "check.hpp"
#include "rmcore/solver.hpp"
#include "rmcore/system_solver.hpp"

using rmcore::Status;
using rmcore::SystemResult;
using rmcore::SystemSolver;
using Point = std::vector<double>;

namespace {

/// Two curved equations with a root at (1, 2).
struct Model {
  std::mt19937_64 engine{1};  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::normal_distribution<double> noise = std::normal_distribution<double>(0, 0.5);

  std::array<double, 2> operator()(std::span<const double> x) {
    return {x[0] * x[1] - 2 + noise(engine), x[0] - x[1] + 1 + noise(engine)};
  }
};

Point start() { return {3, 3}; }
rmcore::SystemOptions positive() { return {.low = {0, 0}}; }

/// The best possible standard errors after 10,000 evaluations are 0.0024 and 0.0037.
void check_root(const SystemResult& result, double worst_error) {
  CHECK(result.converged());
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK(result.standard_error[i] < worst_error);
    CHECK_NEAR(result.root[i], static_cast<double>(i + 1), 4 * result.standard_error[i]);
    CHECK(result.low[i] < result.root[i] && result.root[i] < result.high[i]);
  }
}

void solves_with_jacobian_and_covariance() {
  const SystemResult result = rmcore::solve(Model(), start(), positive());
  check_root(result, 0.0055);
  CHECK(result.evaluations == 10'000);
  const Point jacobian{2, 1, 1, -1};
  for (std::size_t k = 0; k < 4; ++k) CHECK_NEAR(result.slope[k], jacobian[k], 0.6);
  CHECK(result.covariance[1] == result.covariance[2]);
  CHECK_NEAR(std::sqrt(result.covariance[3]), result.standard_error[1], 1e-15);
}

void solves_exact_equations_to_the_last_digits() {
  const auto g = [](const Point& x) { return Point{x[0] * x[0] + x[1] * x[1], x[0] / x[1]}; };
  const SystemResult result = rmcore::solve(g, {1.0, 2.0}, {.target = {25, 0.75}});
  CHECK(result.converged() && result.noiseless && result.evaluations <= 1000);
  CHECK_NEAR(result.root[0], 3, 1e-13);
  CHECK_NEAR(result.root[1], 4, 1e-13);
}

void stops_at_a_tolerance_for_each_unknown() {
  const SystemResult result = rmcore::solve(Model(), start(), {.low = {0, 0}, .atol = {1, 0.004}});
  check_root(result, 0.0021);
  CHECK(result.evaluations < 80'000);
}

void refuses_what_it_cannot_solve() {
  CHECK(SystemSolver(Point(50, 1)).fault() == nullptr);
  CHECK(SystemSolver(Point(51, 1)).fault() != nullptr);
  CHECK(SystemSolver(start(), {.target = {1}}).result().status == Status::invalid_argument);
  CHECK(SystemSolver({start(), {0, 0}, {0, 0}, {9, 9}, true}).fault() != nullptr);
  const auto three = [](const Point&) { return Point(3); };
  CHECK(rmcore::solve(three, start()).status == Status::invalid_argument);
  const auto not_a_number = [](const Point& x) { return Point{x[0], std::nan("")}; };
  const SystemResult failed = rmcore::solve(not_a_number, start());
  CHECK(failed.status == Status::non_finite && failed.last == start() &&
        std::isnan(failed.root[0]));
}

void chunks_do_not_change_the_points() {
  const SystemResult one_by_one = rmcore::solve(Model(), start(), positive());
  for (const std::size_t chunk : {3U, 100'000U}) {
    SystemSolver solver(start(), positive());
    Model g;
    while (!solver.done()) {
      Point x(2 * std::min(chunk, solver.wanted()));
      solver.ask(x);
      Point y;
      for (std::size_t at = 0; at < x.size(); at += 2) {
        for (const double value : g(std::span(x).subspan(at, 2))) y.push_back(value);
      }
      CHECK(solver.tell(x, y));
    }
    CHECK(solver.result().root == one_by_one.root);
  }
}

void answers_may_be_late_shuffled_or_lost() {
  for (const std::size_t outstanding : {10U, 300U}) {
    SystemSolver solver(start(), positive());
    Model g;
    std::deque<Point> waiting;
    while (!solver.done()) {
      while (waiting.size() < outstanding) waiting.push_back(solver.ask());
      std::swap(waiting.front(), waiting[g.engine() % outstanding]);
      if (g.engine() % 5 != 0) CHECK(solver.tell(waiting.front(), g(waiting.front())));
      waiting.pop_front();
    }
    check_root(solver.result(), 0.008);
  }
}

void answers_may_be_at_the_callers_points() {
  for (const bool rounding : {true, false}) {
    SystemSolver solver(start(), positive());
    Model g;
    while (!solver.done()) {
      Point x = solver.ask();
      for (double& value : x) {
        value = rounding ? std::round(value * 200) / 200 : value * (1 + 0.01 * g.noise(g.engine));
      }
      CHECK(solver.tell(x, g(x)));
    }
    check_root(solver.result(), 0.008);
  }
}

void memory_does_not_grow_with_the_run() {
  SystemSolver solver(start(), {.low = {0, 0}, .max_evals = 300'000});
  check_root(solver.run(Model()), 0.001);
  CHECK(std::ranges::count(solver.save(), ' ') < 8000);  // 800 cells of 8 numbers, and the method
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  solves_with_jacobian_and_covariance();
  solves_exact_equations_to_the_last_digits();
  stops_at_a_tolerance_for_each_unknown();
  refuses_what_it_cannot_solve();
  chunks_do_not_change_the_points();
  answers_may_be_late_shuffled_or_lost();
  answers_may_be_at_the_callers_points();
  memory_does_not_grow_with_the_run();
}
