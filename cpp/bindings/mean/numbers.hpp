// Python's and NumPy's own real numbers and arrays, read without running any Python code.
#pragma once

#include "bindings/arrays.hpp"

namespace rmcore::bindings::mean {

/// Set when the module is imported.
inline struct {
  PyTypeObject *ndarray, *floating, *integer, *boolean, *duration;
} numpy_types;

/// Returns false for any other object.
inline bool read_number(PyObject* object, double& number) {
  PyTypeObject* type = Py_TYPE(object);
  if (PyFloat_CheckExact(object)) [[likely]] {
    number = PyFloat_AS_DOUBLE(object);
    return true;
  }
  if (type == &PyLong_Type || type == &PyBool_Type) {
    number = PyLong_AsDouble(object);
  } else if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && type != numpy_types.duration &&
             (PyType_IsSubtype(type, numpy_types.floating) ||
              PyType_IsSubtype(type, numpy_types.integer) || type == numpy_types.boolean)) {
    number = PyFloat_AsDouble(object);
  } else {
    return false;
  }
  if (number != -1 || PyErr_Occurred() == nullptr) return true;
  PyErr_Clear();
  return false;
}

}  // namespace rmcore::bindings::mean
