// The loops that evaluate a target for solve, one for each kind of target.
//
// A loop returns when the run is done, at a NaN, or when the clock's second changes, which is when
// Python saves and shows progress. However it ends, the engine has every finished evaluation.
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ctime>
#include <limits>

#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/python_target.hpp"
#include "bindings/solve_engine.hpp"
#include "bindings/solve_points.hpp"
#include "bindings/solve_stream.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/targets.hpp"

namespace rmcore::bindings {
namespace {

using In = std::span<const double>;
using Out = std::span<double>;
using NanPoint = std::optional<Numbers>;

constexpr std::size_t block_values = 1024;  // stays in the first-level cache
constexpr std::size_t all_rows = std::numeric_limits<std::size_t>::max();

bool has_nan(In values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

/// Whole seconds cost a tenth of a finer clock, so this can be asked after every evaluation.
class Second {
 public:
  [[nodiscard]] bool over() const { return std::time(nullptr) != start_; }

 private:
  std::time_t start_ = std::time(nullptr);
};

/// `evaluate(x, y)` fills in one row. `before_block` gets the number of evaluations so far.
template <class Evaluate, class BeforeBlock>
NanPoint one_by_one(Engine& engine, Stream& stream, Evaluate evaluate, BeforeBlock before_block) {
  const std::size_t d = engine.dimension();
  Numbers x;
  Numbers y;
  for (const Second second; !second.over();) {
    before_block(engine.next(x, block_values / d));
    if (x.empty()) break;
    y.resize(x.size());
    std::size_t at = 0;
    const auto record = [&] {
      engine.record({x.data(), at}, {y.data(), at}, false, stream.marked());
    };
    bool nan = false;
    try {
      do {
        evaluate(In(&x[at], d), Out(&y[at], d));
        nan = has_nan({&y[at], d});
        if (nan) break;
        stream.mark();
        at += d;
      } while (at < x.size() && !second.over());
    } catch (...) {
      record();
      throw;
    }
    record();
    if (nan) return Numbers(&x[at], &x[at] + d);
  }
  return std::nullopt;
}

/// Removes the rows whose observation is NaN, and returns the first one's point.
NanPoint drop_nan_rows(Numbers& x, Numbers& y, std::size_t d) {
  NanPoint first;
  std::size_t kept = 0;
  for (std::size_t at = 0; at < x.size(); at += d) {
    if (!has_nan({&y[at], d})) {
      std::memmove(&x[kept], &x[at], d * sizeof(double));
      std::memmove(&y[kept], &y[at], d * sizeof(double));
      kept += d;
    } else if (!first) {
      first.emplace(&x[at], &x[at] + d);
    }
  }
  x.resize(kept);
  y.resize(kept);
  return first;
}

/// `evaluate(first, x, y)` fills in all rows, the first of which has `first` before it.
template <class Evaluate>
NanPoint in_batches(Engine& engine, Stream& stream, bool one_call, Evaluate evaluate) {
  const std::size_t d = engine.dimension();
  Numbers x;
  Numbers y;
  for (const Second second; !second.over();) {
    const std::uint64_t first = engine.next(x, one_call ? all_rows : block_values / d);
    if (x.empty()) break;
    y.resize(x.size());
    evaluate(first, In(x), Out(y));
    NanPoint nan = has_nan(y) ? drop_nan_rows(x, y, d) : std::nullopt;
    stream.mark();
    engine.record(x, y, one_call, stream.marked());
    if (nan) return nan;
  }
  return std::nullopt;
}

/// Reads a list or tuple of floats, the usual answer of a small system, without NumPy.
bool read_floats(py::handle value, Out y) {
  if (!value || !(PyList_CheckExact(value.ptr()) || PyTuple_CheckExact(value.ptr()))) return false;
  const std::span items(PySequence_Fast_ITEMS(value.ptr()),
                        static_cast<std::size_t>(PySequence_Fast_GET_SIZE(value.ptr())));
  if (items.size() != y.size()) return false;
  for (std::size_t i = 0; i < y.size(); ++i) {
    if (!PyFloat_Check(items[i])) return false;
    y[i] = PyFloat_AS_DOUBLE(items[i]);
  }
  return true;
}

void read_array(PythonTarget& g, py::handle value, py::handle points, Out y,
                std::span<const py::ssize_t> shape, std::size_t unknowns) {
  try {
    std::memcpy(y.data(), g.array(value, points, shape).data(), y.size_bytes());
  } catch (py::error_already_set& error) {
    if (unknowns == 1 || !error.matches(PyExc_ValueError)) throw;
    const py::str reason("{0}, since a system of {1} unknowns needs {1} equations");
    throw py::value_error(reason.format(error.value(), unknowns));
  }
}

/// One call of a Python target at the points `x`, whose shape the answer must have too.
void call(PythonTarget& g, In x, Out y, std::span<const py::ssize_t> shape, bool integer,
          std::size_t unknowns) {
  const py::object points = box_points(x, shape, integer);
  const py::object value = g.call(points);
  if (shape.empty()) {
    y[0] = g.number(value, points);
  } else if (shape.size() > 1 || !read_floats(value, y)) {
    read_array(g, value, points, y, shape, unknowns);
  }
}

py::tuple run_python(Engine& engine, py::handle function, const py::tuple& args,
                     py::handle generator, bool vectorized) {
  PythonTarget g(function, args, generator, "g");
  Stream stream(engine, generator);
  const bool integer = engine.integer();
  const std::size_t d = engine.dimension();
  const auto before_call = [&](std::uint64_t evaluations) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    g.set_calls(static_cast<std::int64_t>(evaluations));
  };
  const auto many = [&](std::uint64_t first, In x, Out y) {
    before_call(first);
    call(g, x, y, stacked(x.size() / d, engine.shape()), integer, d);
  };
  const auto one = [&](In x, Out y) { call(g, x, y, engine.shape(), integer, d); };
  const auto one_float = [&](In x, Out y) { y[0] = g(x[0]); };
  NanPoint nan;
  if (vectorized) {
    nan = in_batches(engine, stream, true, many);
  } else if (engine.shape().empty() && !integer) {
    nan = one_by_one(engine, stream, one_float, before_call);
  } else {
    nan = one_by_one(engine, stream, one, before_call);
  }
  return py::make_tuple(nan, g.cause());
}

/// A system's target reads x from the first row of `buffers`, and leaves y in the second.
NanPoint run_compiled(Engine& engine, py::handle compiled, py::handle generator,
                      std::optional<Doubles> buffers) {
  const std::size_t d = engine.dimension();
  const Out shared = buffers ? mutable_view(*buffers) : Out();
  if (buffers ? shared.size() != 2 * d : d != 1) throw py::value_error("buffers of the wrong size");
  Interrupts interrupts;
  CompiledTarget g(compiled, interrupts);
  Stream stream(engine, generator);
  const auto one_number = [&](In x, Out y) { y[0] = g(x[0]); };
  const auto system = [&](In x, Out y) {
    std::ranges::copy(x, shared.begin());
    const double failure = g(0);
    std::ranges::copy(shared.last(d), y.begin());
    if (std::isnan(failure)) y[0] = failure;
  };
  const auto nothing = [](std::uint64_t /*evaluations*/) {};
  const py::gil_scoped_release released;
  return buffers ? one_by_one(engine, stream, system, nothing)
                 : one_by_one(engine, stream, one_number, nothing);
}

/// In a system, each equation has its own parameters and depends on its own unknown.
NanPoint run_builtin(Engine& engine, const py::tuple& description, std::uint64_t seed) {
  const std::size_t d = engine.dimension();
  Columns columns(d == 1 ? 0 : d);  // one unknown's points fill the lanes, so it takes no arrays
  Stream stream(engine, py::none());
  Interrupts interrupts;
  Numbers normals;
  return with_builtin_target(description, columns, [&](const auto& g) {
    const py::gil_scoped_release released;
    const auto& table = kernels::active<kernels::TargetKernels>();
    return in_batches(engine, stream, false, [&](std::uint64_t first, In x, Out y) {
      interrupts.poll();
      const std::size_t step = d == 1 ? x.size() : d;
      normals.resize(x.size());
      table.normals(seed, first * d, normals);
      for (std::size_t at = 0; at < x.size(); at += step) {
        table.evaluate(g)(g, x.subspan(at, step), &normals[at], y.subspan(at, step));
      }
    });
  });
}

/// One call on a worker, which has no engine. Returns y, `cause` and whether y holds a NaN.
py::tuple observe(py::handle function, const py::tuple& args, py::handle generator,
                  const Doubles& x, bool integer, std::size_t unknowns, std::int64_t evaluations) {
  PythonTarget g(function, args, generator, "g");
  g.set_calls(evaluations);
  const auto shape = shape_of(x);
  Doubles y(shape);
  call(g, view(x), mutable_view(y), shape, integer, unknowns);
  return py::make_tuple(y, g.cause(), has_nan(view(y)));
}

}  // namespace

void bind_solve_loops(py::module_& module) {
  module.def("run_python", run_python);
  module.def("run_compiled", run_compiled);
  module.def("run_builtin", run_builtin);
  module.def("observe", observe);
  module.def("next_points", [](Engine& engine) {
    Numbers x;
    engine.next(x, all_rows);
    return box_points(x, stacked(x.size() / engine.dimension(), engine.shape()), false);
  });
  module.def("record", [](Engine& engine, const Doubles& x, const Doubles& y, bool one_call) {
    engine.record(view(x), view(y), one_call, nullptr);
  });
}

}  // namespace rmcore::bindings
