// Python's and NumPy's own real numbers, read without running any Python code.
#pragma once

#include "bindings/module.hpp"

namespace rmcore::bindings {

bool read_other_number(PyObject* object, double& number);

/// Returns false for any other object.
inline bool read_number(PyObject* object, double& number) {
  if (!PyFloat_CheckExact(object)) return read_other_number(object, number);
  number = PyFloat_AS_DOUBLE(object);
  return true;
}

void bind_numbers(py::module_& module);

}  // namespace rmcore::bindings
