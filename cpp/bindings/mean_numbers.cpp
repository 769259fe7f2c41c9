#include "bindings/mean_numbers.hpp"

#include <cstddef>
#include <span>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {
namespace {

PyTypeObject* numpy_floating = nullptr;
PyTypeObject* numpy_integer = nullptr;
PyTypeObject* numpy_bool = nullptr;
PyTypeObject* numpy_duration = nullptr;  // which NumPy counts among the integers

/// Fills `numbers` from the iterator. Returns how many it wrote, and a tuple that holds the item
/// that stopped it, if one did by not being a plain number.
py::tuple read_numbers(const py::iterator& items, py::array_t<double, py::array::c_style> numbers) {
  const std::span<double> to = mutable_view(numbers);
  std::size_t written = 0;
  for (; written < to.size(); ++written) {
    auto item = py::reinterpret_steal<py::object>(PyIter_Next(items.ptr()));
    if (!item) break;
    if (!read_number(item.ptr(), to[written])) return py::make_tuple(written, py::make_tuple(item));
  }
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return py::make_tuple(written, py::tuple());
}

}  // namespace

bool read_other_number(PyObject* object, double& number) {
  PyTypeObject* type = Py_TYPE(object);
  if (type == &PyLong_Type || type == &PyBool_Type) {
    number = PyLong_AsDouble(object);
  } else if (PyFloat_Check(object)) {
    number = PyFloat_AS_DOUBLE(object);
  } else if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && type != numpy_duration &&
             (PyType_IsSubtype(type, numpy_floating) || PyType_IsSubtype(type, numpy_integer) ||
              type == numpy_bool)) {
    number = PyFloat_AsDouble(object);
  } else {
    return false;
  }
  if (number != -1 || PyErr_Occurred() == nullptr) return true;
  PyErr_Clear();
  return false;
}

void bind_numbers(py::module_& module) {
  const auto numpy_type = [numpy = py::module_::import("numpy")](const char* name) {
    return reinterpret_cast<PyTypeObject*>(py::object(numpy.attr(name)).release().ptr());
  };
  numpy_floating = numpy_type("floating");
  numpy_integer = numpy_type("integer");
  numpy_bool = numpy_type("bool_");
  numpy_duration = numpy_type("timedelta64");
  module.def("read_numbers", read_numbers, py::arg(), py::arg().noconvert());
}

}  // namespace rmcore::bindings
