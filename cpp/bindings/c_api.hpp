// For methods that the C API calls directly, at a third of the cost of pybind11's `def`.
#pragma once

#include <cstddef>
#include <new>
#include <stdexcept>

#include "bindings/module.hpp"

namespace rmcore::bindings::c_api {

/// The C API lists functions of every signature under this type.
template <class Function>
PyCFunction as_c_function(Function* function) noexcept {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

/// Runs `call`, which returns a py::object, and turns what it throws into a Python error.
template <class Call>
PyObject* translating_exceptions(const Call& call) {
  try {
    return call().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::logic_error& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

/// Passes the arguments of a quick method on to the Python method that takes every case.
inline py::object call_general(const char* name, PyObject* self, PyObject* const* args,
                               Py_ssize_t positional, PyObject* names) {
  const py::object general = py::handle(self).attr(name);
  return py::reinterpret_steal<py::object>(
      PyObject_Vectorcall(general.ptr(), args, static_cast<std::size_t>(positional), names));
}

}  // namespace rmcore::bindings::c_api
