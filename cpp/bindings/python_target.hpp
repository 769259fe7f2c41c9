// A Python callable as a target.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {

/// Whether this is an int or one of NumPy's real numbers.
bool is_real_scalar(py::handle value);

/// Whether this is an array of real numbers with this shape, and of no subclass such as a masked
/// array.
bool is_plain_array(py::handle value, std::span<const py::ssize_t> shape);

/// Calls `function(*leading, *args, rng=rng)` and reads real numbers from what it returns. All of
/// it needs the GIL.
///
/// An exception comes through with a note of the call's number and x. OverflowError,
/// ZeroDivisionError and complex values read as NaN instead, and `cause` keeps the latest.
class PythonTarget {
 public:
  /// The most arguments that can go before `args`: x and its parameters.
  static constexpr std::size_t max_leading = 64;

  /// `rng` is None for a function that takes none. `name` is the function's name in messages.
  PythonTarget(py::handle function, py::handle args, py::handle rng, const char* name);

  RMCORE_INLINE double operator()(double x) {
    // A float that nobody else holds can be used again, as itertools does with its tuples.
    if (boxed_ && boxed_.ref_count() == 1) [[likely]] {
      reinterpret_cast<PyFloatObject*>(boxed_.ptr())->ob_fval = x;
    } else {
      boxed_ = py::float_(x);
    }
    return number(call(boxed_), boxed_);
  }

  /// What the function returned, or a null object where it raised an error that reads as NaN.
  py::object call(py::handle x) { return call(std::span<const py::handle>(&x, 1)); }

  py::object call(std::span<const py::handle> leading) {
    PyObject** const first = slots_ + (max_leading + 1 - leading.size());
    for (std::size_t i = 0; i < leading.size(); ++i) first[i] = leading[i].ptr();
    ++calls_;
    const std::size_t count = (leading.size() + arg_count_) | PY_VECTORCALL_ARGUMENTS_OFFSET;
    PyObject* const value = PyObject_Vectorcall(function_.ptr(), first, count, keywords_.ptr());
    if (value == nullptr) absorb_or_rethrow(leading[0]);
    return py::reinterpret_steal<py::object>(value);
  }

  /// Reads one number from what `call` gave at x, or from a part of it.
  double number(py::handle value, py::handle x) {
    if (value && PyFloat_CheckExact(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
    return other_number(value, x);
  }

  /// Reads an array of exactly this shape. It may be the function's own, so do not write to it.
  Doubles array(py::handle value, py::handle x, std::span<const py::ssize_t> shape);

  /// The latest exception that read as NaN, or None.
  [[nodiscard]] const py::object& cause() const { return cause_; }

  [[nodiscard]] std::int64_t calls() const { return calls_; }

  /// Notes count the calls from here, for a run that goes on from an earlier one.
  void set_calls(std::int64_t calls) { calls_ = calls; }

  PythonTarget(const PythonTarget&) = delete;
  PythonTarget& operator=(const PythonTarget&) = delete;
  ~PythonTarget() = default;

 private:
  void absorb_or_rethrow(py::handle x);
  double other_number(py::handle value, py::handle x);
  py::object convert(py::handle value, py::handle x, std::span<const py::ssize_t> shape);

  py::handle function_;
  py::tuple args_;
  std::size_t arg_count_;
  py::object keywords_;
  const char* name_;
  // A spare slot for the callee, room for the leading arguments, then `args` and `rng`.
  PyObject* few_slots_[max_leading + 9];
  std::vector<PyObject*> many_slots_;
  PyObject** slots_ = few_slots_;
  py::object boxed_;
  py::object cause_ = py::none();
  std::int64_t calls_ = 0;
};

}  // namespace rmcore::bindings
