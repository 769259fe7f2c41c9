// Saving and loading, for one unknown, a system and a calibration.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <rmcore/calibrate.hpp>
#include <rmcore/solver.hpp>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using rmcore::BasicSolver;
using Values = std::vector<double>;
using Fields = std::map<std::string, std::variant<bool, std::uint64_t, double, Values>>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

struct Case {
  BasicSolver fresh;
  Values root;
  std::function<Values(const Values&, Noise&)> g;

  void advance(BasicSolver& solver, int runs, Noise& noise) const {
    Values x(root.size());
    for (; runs > 0 && !solver.done(); --runs) {
      solver.ask(x);
      CHECK(solver.tell(x, g(x, noise)));
    }
  }

  [[nodiscard]] BasicSolver after(int runs) const {
    BasicSolver solver = fresh;
    Noise noise(1);
    advance(solver, runs, noise);
    return solver;
  }
};

std::vector<Case> cases() {
  const auto pair = [](const Values& x, Noise& noise) {
    return Values{x[0] * x[1] - 2 + noise.normal() / 2, x[0] - x[1] + 1 + noise.normal() / 2};
  };
  return {
      {rmcore::Solver(5.0, {.bounds = {0, 9}, .max_evals = 2000}),
       {std::log(3)},
       [](const Values& x, Noise& noise) { return Values{std::exp(x[0]) - 3 + noise.normal()}; }},
      {rmcore::SystemSolver({3.0, 3.0}, {.low = {0, 0}, .max_evals = 2000}), {1, 2}, pair},
      {rmcore::calibrator({3.0, 3.0}, {0, 0, 3}, {.low = {0, 0}, .trace = true}),
       {1, 2},
       [=](const Values& x, Noise& noise) {
         Values y = pair(x, noise);
         y.push_back(x[0] + x[1] + noise.normal() / 2);
         return y;
       }}};
}

Fields fields_of(BasicSolver solver) {
  Fields fields;
  CHECK(solver.visit(
      [&](const char* name, auto& value) { CHECK(fields.emplace(name, value).second); }));
  return fields;
}

bool fill(BasicSolver& solver, const Fields& fields) {
  return solver.visit([&](const char* name, auto& value) {
    value = std::get<std::remove_cvref_t<decltype(value)>>(fields.at(name));
  });
}

void goes_on_with_the_same_bits(const Case& one) {
  BasicSolver solver = one.fresh;
  Noise noise(1);
  while (!solver.done()) {
    const std::string text = solver.save();
    solver = BasicSolver();
    CHECK(solver.load(text));
    one.advance(solver, solver.evaluations() < 100 ? 1 : 37, noise);
  }
  const BasicSolver unbroken = one.after(10'000);
  CHECK(solver.save() == unbroken.save());
  const auto found = solver.report(), expected = unbroken.report();
  CHECK(found.converged() && found.root == expected.root && found.low == expected.low);
}

void another_revision_goes_on_from_the_observations(const Case& one) {
  Fields fields = fields_of(one.after(100));
  fields["revision"] = std::uint64_t{0};
  fields["cache"] = Values{};
  BasicSolver solver;
  CHECK(fill(solver, fields) && solver.evaluations() == 100);
  Noise noise(2);
  one.advance(solver, 10'000, noise);
  const auto result = solver.report();
  CHECK(result.converged());
  for (std::size_t i = 0; i < one.root.size(); ++i) {
    CHECK_NEAR(result.root[i], one.root[i], 4 * result.standard_error[i]);
  }
}

void windows_line_ends_do_not_matter(const Case& one) {
  const std::string text = one.after(20).save();
  std::string converted;
  for (const char c : text) converted += c == '\n' ? std::string("\r\n") : std::string(1, c);
  BasicSolver solver;
  CHECK(solver.load(converted) && solver.save() == text);
}

void damaged_text_is_refused_and_changes_nothing(const Case& one) {
  const std::string text = one.after(20).save();
  BasicSolver solver = one.after(5);
  const std::string before = solver.save();
  for (std::size_t at = 0; at + 1 < text.size(); at += 3) {
    CHECK(!solver.load(text.substr(0, at)));
    std::string changed = text;
    changed[at] = text[at] == '1' ? '2' : '1';
    CHECK(!solver.load(changed));
  }
  CHECK(solver.save() == before);
}

// Fields have no checksum. Damaged ones are refused, or else ask for points that can be told.
void damaged_fields_do_no_harm(const Case& one) {
  const Fields sound = fields_of(one.after(24));
  Noise noise(3);
  const auto resume = [&](const std::string& name, const auto& value) {
    Fields fields = sound;
    fields[name] = value;
    BasicSolver solver;
    if (fill(solver, fields)) return one.advance(solver, 12, noise);
    CHECK(solver.report().status == rmcore::Status::invalid_argument);
  };
  for (const auto& [name, value] : sound) {
    if (std::holds_alternative<std::uint64_t>(value)) {
      for (const std::uint64_t bad : {0ULL, 3ULL, ~0ULL - 1}) resume(name, bad);
    }
    for (const double bad : {nan, inf, -1.0, 0.0, 1e300}) {
      if (std::holds_alternative<double>(value)) resume(name, bad);
      const auto* values = std::get_if<Values>(&value);
      if (values == nullptr) continue;
      const std::size_t last = std::min<std::size_t>(values->size(), name == "cache" ? 200 : 3);
      for (std::size_t i = 0; i <= last; ++i) {
        Values changed = *values;
        changed.resize(std::max(changed.size(), i + 1));
        changed[i] = bad;
        resume(name, changed);
      }
    }
  }
  Fields cut = sound;
  std::get<Values>(cut["cache"]).pop_back();
  BasicSolver solver;
  CHECK(!fill(solver, cut));
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  for (const Case& one : cases()) {
    goes_on_with_the_same_bits(one);
    another_revision_goes_on_from_the_observations(one);
    windows_line_ends_do_not_matter(one);
    damaged_text_is_refused_and_changes_nothing(one);
    damaged_fields_do_no_harm(one);
  }
}
