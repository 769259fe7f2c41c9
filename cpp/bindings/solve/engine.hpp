// The core's solver behind a lock, with the shapes in which Python sees its rows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "bindings/arrays.hpp"
#include "rmcore/solve/basic_solver.hpp"

namespace rmcore::bindings {

using Numbers = std::vector<double>;
using Shape = std::vector<py::ssize_t>;
using In = std::span<const double>;

inline bool has_nan(In values) {
  return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
}

/// The shape of `rows` points.
inline Shape stacked(std::size_t rows, Shape shape) {
  shape.insert(shape.begin(), static_cast<py::ssize_t>(rows));
  return shape;
}

/// Points as a target or a caller of `ask` gets them: a number, or an array of their own.
inline py::object box_points(In x, const Shape& shape, bool integer) {
  const auto array = [&]<class T>(T /*type*/) -> py::object {
    py::array_t<T> values(shape);
    std::ranges::transform(x, values.mutable_data(), [](double v) { return static_cast<T>(v); });
    return values;
  };
  if (!shape.empty()) return integer ? array(std::int64_t{}) : array(double{});
  if (integer) return py::int_(static_cast<std::int64_t>(x[0]));
  return py::float_(x[0]);
}

/// How the rows of y were observed.
struct Telling {
  bool reported = false;  // each ends with its standard error
  bool one_call = false;  // they came from one call of a vectorized target
  bool omit = false;      // one with a NaN is a failed run
};

/// Any thread may call it, with the GIL or without. No Python code runs under the lock, so neither
/// a callback nor the GIL can deadlock on it.
class Engine {
 public:
  /// Without `vector`, the one unknown is a number to Python.
  Engine(BasicSolver solver, bool vector);

  /// Runs `use` on the solver, which must not escape.
  template <class Use>
  auto locked(const Use& use) {
    const std::scoped_lock lock(mutex_);
    return use(solver_);
  }

  /// Fills `x` with up to `most_rows` points that can be evaluated together, or none if the run is
  /// done. Returns how many evaluations came before them.
  std::uint64_t next(Numbers& x, std::size_t most_rows);

  /// Returns the first row that the core refuses. Unless some are omitted, it then takes none.
  std::optional<std::size_t> tell(In x, In y, Telling how);

  /// Takes the answers to the first of the points from `next`, and gives the others up.
  void record(In x, In y, Telling how);

  /// One point, or `rows` of them. It needs the GIL.
  py::object ask(std::optional<std::size_t> rows);

  const std::size_t unknowns, equations;
  const bool integer;
  const Shape shape;  // of one point

 private:
  BasicSolver solver_;
  std::mutex mutex_;
};

/// Adds the functions that evaluate a target for an engine.
void bind_solve_loops(py::module_& module);

/// Adds the base class of Solver, once Engine is bound.
void bind_ask_and_tell(py::module_& module);

}  // namespace rmcore::bindings
