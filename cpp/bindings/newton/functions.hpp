// A Python target for Newton's method, with its derivative.
#pragma once

#include <optional>
#include <utility>

#include "bindings/python_target.hpp"

namespace rmcore::bindings {

/// f and its derivative, which is None, True (f returns both) or a callable.
struct Functions {
  Functions(py::handle function, py::handle derivative, py::handle args)
      : f(function, args, py::none(), "f"),
        is_secant(derivative.is_none()),
        is_paired(derivative.ptr() == Py_True) {
    if (!is_secant && !is_paired) fprime.emplace(derivative, args, py::none(), "fprime");
  }

  [[nodiscard]] py::object cause() const {
    return fprime && f.cause().is_none() ? fprime->cause() : f.cause();
  }

  void set_calls(int calls) {
    f.set_calls(calls);
    if (fprime) fprime->set_calls(calls);
  }

  PythonTarget f;
  std::optional<PythonTarget> fprime;
  bool is_secant;
  bool is_paired;
};

/// The value and the derivative in what f returned, or null objects if it raised.
inline std::pair<py::object, py::object> unpack(py::object pair, py::handle x) {
  if (!pair) return {};
  if (!PyTuple_Check(pair.ptr()) || PyTuple_GET_SIZE(pair.ptr()) != 2) {
    pair = py::module_::import("rmcore._newton").attr("as_pair")(pair, x);
  }
  return {py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(pair.ptr(), 0)),
          py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(pair.ptr(), 1))};
}

}  // namespace rmcore::bindings
