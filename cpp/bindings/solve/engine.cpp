// The core's solver as a Python object: ask, tell, report, save and load.
#include "bindings/solve/engine.hpp"

#include <pybind11/stl.h>

#include <limits>
#include <memory>
#include <tuple>

#include "bindings/solve/fields.hpp"

namespace rmcore::bindings {
namespace {

using GoalFields = std::tuple<Numbers, double, std::uint64_t, double>;

SolveGoal to_goal(const GoalFields& fields) {
  const auto& [atol, rtol, max_evals, confidence] = fields;
  return {atol, rtol, max_evals, confidence};
}

void refuse_if(const char* fault) {
  if (fault != nullptr) throw py::value_error(fault);
}

/// Tells rows that hold no failed run.
Told tell_rows(BasicSolver& solver, In x, In y, Telling how) {
  Numbers values;
  Numbers errors;
  if (how.reported) {
    for (std::size_t i = 0; i < y.size(); ++i) (i % 2 == 0 ? values : errors).push_back(y[i]);
    y = values;
  }
  return how.one_call ? solver.tell_call(x, y, errors) : solver.tell(x, y, errors);
}

py::dict describe(const SolveReport& r) {
  using namespace py::literals;
  return py::dict(
      "status"_a = static_cast<int>(r.status), "root"_a = r.root, "low"_a = r.low,
      "high"_a = r.high, "stderr"_a = r.standard_error, "last"_a = r.last, "slope"_a = r.slope,
      "covariance"_a = r.covariance, "free"_a = r.free, "noiseless"_a = r.noiseless,
      "stages"_a = r.stages, "evaluations_needed"_a = r.evaluations_needed, "side"_a = r.side,
      "mean_at_last"_a = r.mean_at_last, "only_floor"_a = r.only_floor,
      "simulation_error"_a = r.simulation_error, "fitted"_a = r.fitted, "residuals"_a = r.residuals,
      "residual_error"_a = r.residual_error, "p_value"_a = r.p_value, "on_bound"_a = r.on_bound);
}

/// Binds a member of the core, to be called under the lock.
template <class Value, class... Arguments>
auto under_lock(Value (BasicSolver::*member)(Arguments...)) {
  return [member](Engine& self, Arguments... arguments) {
    return self.locked([&](BasicSolver& core) { return (core.*member)(arguments...); });
  };
}

template <class Value>
auto under_lock(Value (BasicSolver::*member)() const) {
  return [member](Engine& self) {
    return self.locked([&](BasicSolver& core) { return (core.*member)(); });
  };
}

}  // namespace

Engine::Engine(BasicSolver solver, bool vector)
    : unknowns(solver.unknowns()),
      equations(solver.equations()),
      integer(solver.problem().integer),
      shape(vector ? stacked(unknowns, {}) : Shape{}),
      solver_(std::move(solver)) {
  refuse_if(solver_.fault());
  if (!vector && unknowns != 1) refuse_if("x0 must be one number");
}

std::uint64_t Engine::next(Numbers& x, std::size_t most_rows) {
  const std::scoped_lock lock(mutex_);
  solver_.forget_outstanding();
  x.resize(std::min(solver_.wanted(), most_rows) * unknowns);
  solver_.ask(std::span(x));
  solver_.forget_outstanding();
  return solver_.evaluations();
}

std::optional<std::size_t> Engine::tell(In x, In y, Telling how) {
  const std::size_t rows = x.size() / unknowns;
  const std::size_t width = equations + (how.reported ? 1 : 0);
  if (x.size() != rows * unknowns || y.size() != rows * width) refuse_if("x and y differ in rows");
  const std::scoped_lock lock(mutex_);
  if (!how.omit || !has_nan(y)) {
    const Told told = tell_rows(solver_, x, y, how);
    return told ? std::nullopt : std::optional(told.row);
  }
  for (std::size_t row = 0, first = 0; row <= rows; ++row) {
    if (row < rows && !has_nan(y.subspan(row * width, width))) continue;
    const std::size_t count = row - first;
    const Told told = tell_rows(solver_, x.subspan(first * unknowns, count * unknowns),
                                y.subspan(first * width, count * width), {how.reported});
    if (!told) return first + told.row;
    if (row < rows) solver_.tell_failure();
    first = row + 1;
  }
  return std::nullopt;
}

void Engine::record(In x, In y, Telling how) {
  if (tell(x, y, how)) throw std::runtime_error("the solver refused a point of its own");
  locked([](BasicSolver& core) { core.forget_outstanding(); });
}

py::object Engine::ask(std::optional<std::size_t> rows) {
  double one = 0;
  Numbers many(rows || unknowns > 1 ? rows.value_or(1) * unknowns : 0);
  const std::span<double> x = many.empty() ? std::span(&one, 1) : std::span(many);
  locked([&](BasicSolver& core) { core.ask(x); });
  return box_points(x, rows ? stacked(*rows, shape) : shape, integer);
}

void bind_solve(py::module_& module) {
  // Python gets engines only from `create` and `load`, so it can never hold an uninitialised one.
  const py::custom_type_setup no_constructor(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
  const auto copy_of = [](Engine& self) {
    return self.locked([](BasicSolver& core) { return core; });
  };
  py::class_<Engine>(module, "Engine", py::is_final(), no_constructor)
      .def_static(
          "create",
          [](Numbers start, Numbers target, Numbers low, Numbers high, bool integer, bool fit,
             Numbers observed_cov, const GoalFields& goal, bool trace, bool vector) {
            SolveProblem problem{std::move(start),       std::move(target), std::move(low),
                                 std::move(high),        integer,           fit,
                                 std::move(observed_cov)};
            return std::make_unique<Engine>(BasicSolver(std::move(problem), to_goal(goal), trace),
                                            vector);
          })
      .def_static("load",
                  [](py::dict fields, bool vector) {
                    BasicSolver solver;
                    if (!solver.visit(FieldReader{std::move(fields)})) {
                      refuse_if("its fields contradict each other");
                    }
                    return std::make_unique<Engine>(std::move(solver), vector);
                  })
      .def("save",
           [=](Engine& self) {
             FieldWriter writer;
             if (!copy_of(self).visit(writer)) throw std::runtime_error("the state is not sound");
             return writer.fields;
           })
      .def("copy",
           [=](Engine& self) {
             return std::make_unique<Engine>(copy_of(self), !self.shape.empty());
           })
      .def("evaluations", under_lock(&BasicSolver::evaluations))
      .def("failures", under_lock(&BasicSolver::failures))
      .def("budget", under_lock(&BasicSolver::budget))
      .def("floor", [](Engine& self) { return under_lock(&BasicSolver::goal)(self).floor(); })
      .def("tracing", under_lock(&BasicSolver::tracing))
      .def("done", under_lock(&BasicSolver::done))
      .def("tell_failure", under_lock(&BasicSolver::tell_failure))
      .def("expire", under_lock(&BasicSolver::expire))
      .def("set_batched", under_lock(&BasicSolver::set_batched))
      .def("set_random", under_lock(&BasicSolver::set_random))
      .def("goal",
           [](Engine& self) {
             const SolveGoal goal = under_lock(&BasicSolver::goal)(self);
             return GoalFields{goal.atol, goal.rtol, goal.max_evals, goal.confidence};
           })
      .def("set_goal",
           [](Engine& self, const GoalFields& goal) {
             refuse_if(under_lock(&BasicSolver::set_goal)(self, to_goal(goal)));
           })
      .def("ask", &Engine::ask)
      .def("tell",
           [](Engine& self, const Doubles& x, const Doubles& y, bool reported, bool one_call,
              bool omit) { return self.tell(view(x), view(y), {reported, one_call, omit}); })
      .def("next_points",
           [](Engine& self) {
             Numbers x;
             self.next(x, std::numeric_limits<std::size_t>::max());
             return box_points(x, stacked(x.size() / self.unknowns, self.shape), false);
           })
      .def("tell_overflow",
           [](Engine& self, const Doubles& x) {
             if (view(x).size() != self.unknowns) refuse_if("x must be one point");
             return self.locked([&](BasicSolver& core) { return core.tell_overflow(view(x)); });
           })
      .def("mean_at",
           [](Engine& self, const Numbers& x) {
             if (x.size() != self.unknowns) refuse_if("x must be one point");
             const auto at = self.locked([&](BasicSolver& core) { return core.mean_at(x); });
             return std::tuple(at.mean, at.low, at.high);
           })
      .def("curve",
           [](Engine& self) {
             const ResponseCurve curve = under_lock(&BasicSolver::curve)(self);
             return std::pair(to_array(curve.x), to_array(curve.y));
           })
      .def("report", [](Engine& self) { return describe(under_lock(&BasicSolver::report)(self)); })
      .def("trace", [](Engine& self) {
        FieldWriter writer;
        under_lock (&BasicSolver::trace)(self).visit(writer);
        return writer.fields;
      });
  bind_solve_loops(module);
  bind_ask_and_tell(module);
}

}  // namespace rmcore::bindings
