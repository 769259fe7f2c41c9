// The core's solvers as Python objects: ask, tell, report, save and load.
#include <pybind11/stl.h>

#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include "bindings/solve_engine.hpp"
#include "bindings/solve_fields.hpp"
#include "bindings/solve_points.hpp"
#include "rmcore/solver.hpp"
#include "rmcore/system_solver.hpp"

namespace rmcore::bindings {
namespace {

using Shape = std::vector<py::ssize_t>;
using GoalFields = std::tuple<Numbers, double, std::uint64_t, double>;
using PositionFields = std::tuple<std::array<std::uint64_t, 4>, bool, std::uint32_t>;

SolveGoal to_goal(const GoalFields& fields) {
  const auto& [atol, rtol, max_evals, confidence] = fields;
  return {atol, rtol, max_evals, confidence};
}

void refuse_if(const char* fault) {
  if (fault != nullptr) throw py::value_error(fault);
}

/// No Python code runs under the lock, so neither a callback nor the GIL can deadlock on it.
template <class Core>
class EngineOf final : public Engine {
 public:
  EngineOf(Core solver, bool vector)
      : Engine(vector ? Shape{static_cast<py::ssize_t>(solver.dimension())} : Shape{},
               solver.problem().integer),
        solver_(std::move(solver)) {
    refuse_if(solver_.fault());
    if (dimension() != solver_.dimension()) refuse_if("x0 must be one number");
  }

  static std::unique_ptr<EngineOf> create(Numbers start, Numbers target, Numbers low, Numbers high,
                                          bool integer, bool vector, const GoalFields& goal,
                                          bool trace) {
    SolveProblem problem{std::move(start), std::move(target), std::move(low), std::move(high),
                         integer};
    return std::make_unique<EngineOf>(Core(std::move(problem), to_goal(goal), trace), vector);
  }

  static std::unique_ptr<EngineOf> load(py::dict fields, bool vector) {
    Core solver;
    if (!solver.visit(FieldReader{std::move(fields)}))
      refuse_if("its fields contradict each other");
    return std::make_unique<EngineOf>(std::move(solver), vector);
  }

  /// The fields and the stream's position, as of one moment.
  py::tuple save() const {
    auto [solver, position] = read([this](const Core& core) { return std::pair(core, position_); });
    FieldWriter writer;
    if (!solver.visit(writer)) throw std::runtime_error("the solver's state is not sound");
    if (!position) return py::make_tuple(writer.fields, py::none());
    const PositionFields fields{position->words, position->has_half != 0, position->half};
    return py::make_tuple(writer.fields, fields);
  }

  std::uint64_t next(Numbers& x, std::size_t most_rows) override {
    const std::scoped_lock lock(mutex_);
    solver_.forget_outstanding();
    x.resize(std::min(solver_.wanted(), most_rows) * dimension());
    solver_.ask(std::span(x));
    solver_.forget_outstanding();
    return solver_.evaluations();
  }

  void record(std::span<const double> x, std::span<const double> y, bool one_call,
              const StreamPosition* position) override {
    const std::scoped_lock lock(mutex_);
    if (!(one_call ? solver_.tell_call(x, y) : solver_.tell(x, y))) {
      throw std::runtime_error("the solver refused an observation at a point of its own");
    }
    solver_.forget_outstanding();
    if (position != nullptr) position_ = *position;
  }

  [[nodiscard]] std::optional<StreamPosition> position() const override {
    return read([this](const Core& /*core*/) { return position_; });
  }

  void set_position(const std::optional<PositionFields>& fields) {
    const std::scoped_lock lock(mutex_);
    position_.reset();
    if (fields) position_ = {std::get<0>(*fields), std::get<1>(*fields), std::get<2>(*fields)};
  }

  py::object ask_one() override { return ask(dimension(), shape()); }
  py::object ask_many(std::size_t rows) {
    return ask(std::min<std::size_t>(rows, INT32_MAX) * dimension(), stacked(rows, shape()));
  }

  bool try_tell(double x, double y) override {
    const std::scoped_lock lock(mutex_);
    return shape().empty() && solver_.tell(std::span(&x, 1), std::span(&y, 1));
  }

  [[nodiscard]] bool done() const override {
    return read([](const Core& core) { return core.done(); });
  }

  /// Returns the first row at fault, or None if all were taken.
  std::optional<std::size_t> tell_many(const Doubles& x, const Doubles& y) {
    const std::scoped_lock lock(mutex_);
    const bool one_call = view(x).size() > dimension();
    const Told told =
        one_call ? solver_.tell_call(view(x), view(y)) : solver_.tell(view(x), view(y));
    return told ? std::nullopt : std::optional(told.row);
  }

  void set_goal(const GoalFields& goal) {
    const std::scoped_lock lock(mutex_);
    refuse_if(solver_.set_goal(to_goal(goal)));
  }

  /// Copies something out of the solver.
  template <class Reader>
  auto read(const Reader& reader) const {
    const std::scoped_lock lock(mutex_);
    return reader(solver_);
  }

 private:
  py::object ask(std::size_t values, const Shape& shape) {
    double one = 0;
    Numbers many(values == 1 ? 0 : values);
    const std::span<double> x = values == 1 ? std::span(&one, 1) : std::span(many);
    {
      const std::scoped_lock lock(mutex_);
      solver_.ask(x);
    }
    return box_points(x, shape, integer());
  }

  Core solver_;
  std::optional<StreamPosition> position_;
  mutable std::mutex mutex_;
};

py::tuple describe(const SolveReport& report, const Engine& engine) {
  const auto point = [&](const Numbers& x) { return box_points(x, engine.shape(), false); };
  const Shape square =
      engine.shape().empty() ? Shape{} : stacked(engine.dimension(), engine.shape());
  return py::make_tuple(static_cast<int>(report.status), point(report.root), point(report.low),
                        point(report.high), point(report.standard_error), point(report.last),
                        box_points(report.slope, square, false),
                        box_points(report.covariance, square, false), report.free, report.noiseless,
                        report.stages, report.evaluations_needed);
}

/// Python gets engines only from `create` and `load`, so it can never hold an uninitialised one.
py::custom_type_setup no_constructor() {
  return py::custom_type_setup(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
}

template <class Core>
auto bind_engine(py::module_& module, const char* name) {
  using Self = EngineOf<Core>;
  py::class_<Self, Engine> type(module, name, py::is_final(), no_constructor());
  const auto def_reader = [&type](const char* method, auto reader) {
    type.def(method, [reader](const Self& self) { return self.read(reader); });
  };
  def_reader("evaluations", [](const Core& core) { return core.evaluations(); });
  def_reader("budget", [](const Core& core) { return core.goal().budget(); });
  def_reader("tracing", [](const Core& core) { return core.tracing(); });
  def_reader("goal", [](const Core& core) {
    const SolveGoal& goal = core.goal();
    return GoalFields{goal.atol, goal.rtol, goal.max_evals, goal.confidence};
  });
  return type.def_static("create", &Self::create)
      .def_static("load", &Self::load)
      .def("save", &Self::save)
      .def("done", &Self::done)
      .def("ask_one", &Self::ask_one)
      .def("ask_many", &Self::ask_many)
      .def("tell_many", &Self::tell_many)
      .def("set_goal", &Self::set_goal)
      .def("set_position", &Self::set_position)
      .def("report",
           [](const Self& self) {
             return describe(self.read([](const Core& core) { return core.report(); }), self);
           })
      .def("trace", [](const Self& self) {
        FieldWriter writer;
        self.read([](const Core& core) { return core.trace(); }).visit(writer);
        return writer.fields;
      });
}

}  // namespace

void bind_solve(py::module_& module) {
  const py::class_<Engine> base(module, "Engine", no_constructor());
  bind_engine<SystemSolver>(module, "SystemEngine");
  bind_engine<Solver>(module, "ScalarEngine")
      .def("overflow_sign",
           [](const EngineOf<Solver>& self, double x) {
             return self.read([x](const Solver& core) { return core.method().overflow_sign(x); });
           })
      .def("curve", [](const EngineOf<Solver>& self) {
        const ResponseCurve curve = self.read([](const Solver& core) { return core.curve(); });
        return py::make_tuple(to_array(curve.x), to_array(curve.y));
      });
  bind_solve_loops(module);
  bind_ask_and_tell(module);
}

}  // namespace rmcore::bindings
