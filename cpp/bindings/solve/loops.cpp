// The loops that evaluate a target for solve, one for each kind of target.
//
// A loop returns when the run is done, at a NaN, or when the clock's second changes, which is when
// Python saves and shows progress. However it ends, the engine has every finished evaluation.
#include <pybind11/stl.h>

#include <chrono>
#include <ctime>
#include <limits>

#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/python_target.hpp"
#include "bindings/solve/engine.hpp"
#include "bindings/solve/fields.hpp"
#include "bindings/solve/stream.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/targets.hpp"

namespace rmcore::bindings {
namespace {

using Out = std::span<double>;

/// One turn of a loop, from pause to pause.
class Turn {
 public:
  /// With `one_block` it ends after the first points that the engine gives out together.
  Turn(Engine& of, Stream& marks, bool reported, bool omit, bool one_block, double seconds)
      : engine(of),
        stream(marks),
        how_{reported, false, omit},
        width_(of.equations + (reported ? 1 : 0)),
        one_block_(one_block),
        seconds_(seconds) {}

  /// `evaluate(x, y)` fills in one row. `before_block` gets the number of evaluations so far.
  template <class Evaluate, class BeforeBlock>
  void one_by_one(Evaluate evaluate, BeforeBlock before_block) {
    const std::size_t d = engine.unknowns;
    do {
      before_block(next(block_rows()));
      std::size_t row = 0;
      try {
        while (row * d < x.size()) {
          evaluate(In(&x[row * d], d), Out(&y[row * width_], width_));
          if (has_nan({&y[row * width_], width_})) {
            nan.emplace(&x[row * d], &x[row * d] + d);
            break;
          }
          stream.mark();
          ++row;
          if (over()) break;
        }
      } catch (...) {
        record(row);
        throw;
      }
      record(row);
    } while (goes_on());
  }

  /// `evaluate(first, x, y)` fills in all rows, the first of which has `first` before it.
  template <class Evaluate>
  void in_batches(bool one_call, Evaluate evaluate) {
    how_.one_call = one_call;
    do {
      const std::uint64_t first =
          next(one_call ? std::numeric_limits<std::size_t>::max() : block_rows());
      if (x.empty()) return;
      evaluate(first, In(x), Out(y));
      stream.mark();
      if (!how_.omit && has_nan(y)) drop_nan_rows();
      record(x.size() / engine.unknowns);
    } while (goes_on());
  }

  Engine& engine;
  Stream& stream;
  Numbers x, y;                // the latest block
  std::optional<Numbers> nan;  // the point of a NaN that the engine was not told of

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t block_values = 1024;  // stays in the first-level cache

  [[nodiscard]] std::size_t block_rows() const { return block_values / width_; }

  std::uint64_t next(std::size_t most_rows) {
    const std::uint64_t first = engine.next(x, most_rows);
    y.resize(x.size() / engine.unknowns * width_);
    return first;
  }

  void record(std::size_t rows) {
    x.resize(rows * engine.unknowns);
    y.resize(rows * width_);
    if (stream.drawn) engine.locked([](BasicSolver& core) { core.set_random(true); });
    engine.record(x, y, how_);
  }

  /// Whole seconds cost a tenth of a finer clock, so this can be asked after every evaluation.
  [[nodiscard]] bool over() const {
    if (std::time(nullptr) != second_) return true;
    return seconds_ < 1 && std::chrono::duration<double>(Clock::now() - start_).count() >= seconds_;
  }

  [[nodiscard]] bool goes_on() const { return !x.empty() && !nan && !one_block_ && !over(); }

  void drop_nan_rows() {
    const std::size_t d = engine.unknowns;
    Numbers kept_x;
    Numbers kept_y;
    for (std::size_t row = 0; row * d < x.size(); ++row) {
      const In point(&x[row * d], d);
      const In values(&y[row * width_], width_);
      if (!has_nan(values)) {
        kept_x.insert(kept_x.end(), point.begin(), point.end());
        kept_y.insert(kept_y.end(), values.begin(), values.end());
      } else if (!nan) {
        nan.emplace(point.begin(), point.end());
      }
    }
    x = std::move(kept_x);
    y = std::move(kept_y);
  }

  Telling how_;
  std::size_t width_;
  bool one_block_;
  double seconds_;
  std::time_t second_ = std::time(nullptr);
  Clock::time_point start_ = Clock::now();
};

/// A Python target, from a `rmcore._solve.simulator.Call`, which must outlive it.
class Simulator {
 public:
  explicit Simulator(const py::tuple& call)
      : g(call[0], call[1], call[2], "g"),
        shape(call[3].cast<Shape>()),
        integer_(call[4].cast<bool>()),
        read_(call[5]),
        reads_all_(call[6].cast<bool>()),
        why_shape_(call[7]) {}

  /// Whether it is a plain function from a float to a number.
  [[nodiscard]] bool scalar() const { return shape.empty() && !integer_ && !reads_all_; }

  void operator()(In x, const Shape& x_shape, Out y, const Shape& y_shape) {
    const py::object points = box_points(x, x_shape, integer_);
    py::object value = g.call(points);
    // One NaN stands for a whole failed run.
    if (!value || (PyFloat_Check(value.ptr()) && std::isnan(PyFloat_AS_DOUBLE(value.ptr())))) {
      std::ranges::fill(y, std::numeric_limits<double>::quiet_NaN());
      return;
    }
    const auto listed = [&] { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); };
    if (reads_all_ || !(y_shape.empty() || listed() || py::isinstance<py::array>(value))) {
      value = read_(value);
    }
    if (y_shape.empty()) {
      y[0] = g.number(value, points);
    } else if (y_shape.size() == 1 && listed() && py::len(value) == y.size()) {
      // The usual answer of a small system, read without NumPy.
      for (auto to = y.begin(); const py::handle item : py::tuple(value)) {
        *to++ = g.number(item, points);
      }
    } else {
      read_array(value, points, y, y_shape);
    }
  }

  PythonTarget g;
  const Shape shape;  // of one observation

 private:
  void read_array(py::handle value, py::handle points, Out y, const Shape& y_shape) {
    try {
      const Doubles values = g.array(value, points, y_shape);
      std::ranges::copy(view(values), y.begin());
    } catch (py::error_already_set& error) {
      if (!error.matches(PyExc_ValueError)) throw;
      throw py::value_error(py::str("{}{}").format(error.value(), why_shape_));
    }
  }

  bool integer_;
  py::object read_;
  bool reads_all_;
  py::object why_shape_;
};

/// Returns the latest error that read as NaN.
py::object run_python(Turn& turn, const py::tuple& call, bool vectorized) {
  Simulator simulator(call);
  const Shape& shape = turn.engine.shape;
  const py::object seeds =
      turn.stream.watching() ? call[2].attr("bit_generator").attr("seed_seq") : py::object();
  const auto before_call = [&](std::uint64_t evaluations) {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    simulator.g.set_calls(static_cast<std::int64_t>(evaluations));
  };
  const auto watch_spawning = [&] {
    if (turn.stream.watching()) turn.stream.drawn = py::bool_(seeds.attr("n_children_spawned"));
  };
  if (vectorized) {
    turn.in_batches(true, [&](std::uint64_t first, In x, Out y) {
      const std::size_t rows = x.size() / turn.engine.unknowns;
      before_call(first);
      simulator(x, stacked(rows, shape), y, stacked(rows, simulator.shape));
      watch_spawning();
    });
  } else {
    const bool scalar = shape.empty() && simulator.scalar();
    const auto one = [&](In x, Out y) {
      if (scalar) {
        y[0] = simulator.g(x[0]);
      } else {
        simulator(x, shape, y, simulator.shape);
      }
      watch_spawning();
    };
    turn.one_by_one(one, before_call);
  }
  return simulator.g.cause();
}

/// A target of vectors reads x from the start of `buffer`, and leaves y after it.
void run_compiled(Turn& turn, py::handle compiled, std::optional<Doubles> buffer) {
  const std::size_t d = turn.engine.unknowns;
  const std::size_t m = turn.engine.equations;
  const Out shared = buffer ? mutable_view(*buffer) : Out();
  if (buffer ? shared.size() != d + m : m != 1) throw py::value_error("a buffer of the wrong size");
  Interrupts interrupts;
  CompiledTarget g(compiled, interrupts);
  const auto one_number = [&](In x, Out y) { y[0] = g(x[0]); };
  const auto system = [&](In x, Out y) {
    std::ranges::copy(x, shared.begin());
    const double failure = g(0);
    std::ranges::copy(shared.last(m), y.begin());
    if (std::isnan(failure)) y[0] = failure;
  };
  const auto nothing = [](std::uint64_t /*evaluations*/) {};
  std::optional<py::gil_scoped_release> released;
  if (!g.needs_gil()) released.emplace();
  buffer ? turn.one_by_one(system, nothing) : turn.one_by_one(one_number, nothing);
}

/// In a system, each equation has its own parameters and depends on its own unknown.
void run_builtin(Turn& turn, const py::tuple& description, std::uint64_t seed) {
  const std::size_t d = turn.engine.unknowns;
  Columns columns(d == 1 ? 0 : d);  // one unknown's points fill the lanes, so it takes no arrays
  Interrupts interrupts;
  Numbers normals;
  with_builtin_target(description, columns, [&](const auto& g) {
    const py::gil_scoped_release released;
    const auto& table = kernels::active<kernels::TargetKernels>();
    turn.in_batches(false, [&](std::uint64_t first, In x, Out y) {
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

/// One call with no engine, as on a worker. Returns y, and the error if one read as NaN.
py::tuple observe(const py::tuple& call, const Doubles& x, bool vectorized,
                  std::int64_t evaluations) {
  Simulator simulator(call);
  simulator.g.set_calls(evaluations);
  const Shape shape =
      vectorized ? stacked(static_cast<std::size_t>(x.shape(0)), simulator.shape) : simulator.shape;
  Doubles y(shape);
  simulator(view(x), shape_of(x), mutable_view(y), shape);
  return py::make_tuple(y, simulator.g.cause());
}

}  // namespace

void bind_solve_loops(py::module_& module) {
  py::class_<Stream>(module, "Stream")
      .def(py::init<py::handle, py::handle>(), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("return_to_mark", &Stream::return_to_mark)
      .def_readonly("drawn", &Stream::drawn);
  py::class_<Turn>(module, "Turn")
      .def(py::init<Engine&, Stream&, bool, bool, bool, double>(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def("run_python", run_python)
      .def("run_compiled", run_compiled)
      .def("run_builtin", run_builtin)
      .def_readonly("nan", &Turn::nan)
      .def("block", [](const Turn& turn) { return std::pair(to_array(turn.x), to_array(turn.y)); });
  module.def("observe", observe);
}

}  // namespace rmcore::bindings
