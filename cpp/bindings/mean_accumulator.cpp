// The base class of rmcore.Mean, and its entry points for Python's own numbers. They use the C API
// because pybind11's dispatch would take three times as long as an update.
#include <cmath>
#include <cstddef>
#include <new>

#include "bindings/mean_state.hpp"

namespace rmcore::bindings {
namespace {

struct Accumulator {
  PyObject head;
  MeanState state;
};

PyTypeObject* accumulator_type = nullptr;
PyTypeObject* numpy_floating = nullptr;
PyTypeObject* numpy_integer = nullptr;
PyTypeObject* numpy_bool = nullptr;
PyTypeObject* numpy_duration = nullptr;  // which NumPy counts among the integers

MeanState& unchecked_state(PyObject* self) { return reinterpret_cast<Accumulator*>(self)->state; }

/// There is no uninitialised accumulator: a new one is an empty sample mean.
PyObject* create(PyTypeObject* type, PyObject* /*args*/, PyObject* /*keywords*/) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self != nullptr) new (&unchecked_state(self)) MeanState();
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(unchecked_state(self).description.ptr());
  Py_VISIT(unchecked_state(self).schedule.ptr());
  return 0;
}

int clear(PyObject* self) {
  const MeanState old = std::exchange(unchecked_state(self), {});
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  unchecked_state(self).~MeanState();
  type->tp_free(self);
  Py_DECREF(type);
}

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

/// Reads a builtin or NumPy real number, without running any Python code.
inline bool read_number(PyObject* object, double& number) {
  if (!PyFloat_CheckExact(object)) return read_other_number(object, number);
  number = PyFloat_AS_DOUBLE(object);
  return true;
}

/// False if the step takes Python code to find, or is an error that Python code should report.
bool try_step(MeanState& state, double x) {
  means::Moments& moments = state.elements.scalar;
  const auto k = static_cast<std::int64_t>(moments.weights.count + 1);
  const auto step_of = [k]<class Kind>(const Kind& kind) -> double {
    if constexpr (std::is_same_v<Kind, std::span<const double>>) {
      return k <= std::ssize(kind) ? kind[static_cast<std::size_t>(k - 1)] : -1;
    } else if constexpr (std::is_same_v<Kind, py::handle>) {
      return -1;
    } else {
      return kind(k);
    }
  };
  const double step = std::visit(step_of, state.steps->kind());
  if (is_valid_step(step)) moments.step(x, step);
  return is_valid_step(step);
}

/// Takes one number, or returns false having changed nothing.
inline bool try_update(MeanState& state, PyObject* sample, PyObject* weight_object) {
  double x = 0;
  if (!read_number(sample, x) || !state.elements.shape.empty()) return false;
  if (state.nan_policy != NanPolicy::propagate && std::isnan(x)) {
    return state.nan_policy == NanPolicy::omit && weight_object == nullptr;
  }
  if (weight_object != nullptr) {
    double weight = 0;
    if (state.steps || !read_number(weight_object, weight)) return false;
    if (!means::is_valid_weight(weight)) return false;
    state.elements.scalar.add(x, weight);
  } else if (!state.steps) {
    state.elements.scalar.add(x);
  } else if (!try_step(state, x)) {
    return false;
  }
  ++state.revision;
  return true;
}

PyObject* update(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* names) {
  const Py_ssize_t named = names == nullptr ? 0 : PyTuple_GET_SIZE(names);
  const bool has_weight =
      (positional == 2 && named == 0) ||
      (positional == 1 && named == 1 &&
       PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "weight") == 0);
  if ((has_weight || (positional == 1 && named == 0)) &&
      try_update(unchecked_state(self), args[0], has_weight ? args[1] : nullptr)) {
    Py_RETURN_NONE;
  }
  static PyObject* const name = PyUnicode_InternFromString("_update");
  const auto general = py::reinterpret_steal<py::object>(PyObject_GetAttr(self, name));
  if (!general) return nullptr;
  return PyObject_Vectorcall(general.ptr(), args, static_cast<std::size_t>(positional), names);
}

PyMethodDef update_definition = {
    "update", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(update)),
    METH_FASTCALL | METH_KEYWORDS,
    "update($self, /, x, weight=None)\n--\n\nTake one sample, a number or an array."};

/// CPython's quickest call needs a method made for the exact class, so subclasses get their own.
PyObject* add_update_to_subclass(PyObject* subclass, PyObject* /*unused*/) {
  const auto method = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(subclass), &update_definition));
  if (!method || PyObject_SetAttrString(subclass, "update", method.ptr()) != 0) return nullptr;
  Py_RETURN_NONE;
}

template <class Number, class Read>
py::array_t<Number> each_element(const MeanState& state, const Read& read) {
  while (true) {
    // Allocating can run Python code, which could change the shape.
    const Elements::Shape shape = state.elements.shape;
    py::array_t<Number> values(shape);
    if (shape != state.elements.shape) continue;
    Number* next = values.mutable_data();
    state.elements.for_each([&](const means::Moments& moments) { *next++ = read(moments); });
    return values;
  }
}

template <class Get>
PyObject* translating_exceptions(const Get& get) {
  try {
    return get().release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

template <double (means::Moments::*statistic)() const>
PyObject* get_statistic(PyObject* self, void* /*closure*/) {
  const MeanState& state = unchecked_state(self);
  if (state.elements.shape.empty()) return PyFloat_FromDouble((state.elements.scalar.*statistic)());
  return translating_exceptions([&] {
    return each_element<double>(state, [](const auto& moments) { return (moments.*statistic)(); });
  });
}

PyObject* get_count(PyObject* self, void* /*closure*/) {
  const MeanState& state = unchecked_state(self);
  if (const auto* weights = state.elements.shared_weights()) {
    return PyLong_FromUnsignedLongLong(weights->count);
  }
  const std::uint64_t first = state.elements.strips[0][0].weights.count;
  bool is_even = true;
  state.elements.for_each([&](const auto& moments) { is_even &= moments.weights.count == first; });
  if (is_even) return PyLong_FromUnsignedLongLong(first);
  return translating_exceptions([&] {
    return each_element<std::int64_t>(state, [](const auto& moments) {
      return static_cast<std::int64_t>(moments.weights.count);
    });
  });
}

using means::Moments;

PyGetSetDef statistics[] = {
    {"value", get_statistic<&Moments::value>, nullptr, "The mean, or NaN with no samples.",
     nullptr},
    {"variance", get_statistic<&Moments::variance>, nullptr,
     "The unbiased variance of the samples, or NaN with fewer than two.", nullptr},
    {"std", get_statistic<&Moments::standard_deviation>, nullptr,
     "The square root of the variance, also where that overflows or underflows.", nullptr},
    {"stderr", get_statistic<&Moments::standard_error>, nullptr,
     "The standard error of the mean, for independent samples.", nullptr},
    {"effective_count", get_statistic<&Moments::effective_count>, nullptr,
     "(sum w)^2 / sum w^2, the sample size that `variance` and `stderr` use.", nullptr},
    {"count", get_count, nullptr,
     "The number of samples: an int, or an array if some elements have left out more.", nullptr},
    {}};

PyMethodDef methods[] = {update_definition,
                         {"_own_update", add_update_to_subclass, METH_CLASS | METH_NOARGS, nullptr},
                         {}};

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

MeanState& state_of(py::handle accumulator) {
  if (!PyObject_TypeCheck(accumulator.ptr(), accumulator_type)) {
    throw py::type_error("expected a Mean");
  }
  return unchecked_state(accumulator.ptr());
}

void bind_accumulator(py::module_& module) {
  const auto as_type = [](py::object type) {
    return reinterpret_cast<PyTypeObject*>(type.release().ptr());
  };
  const py::module_ numpy = py::module_::import("numpy");
  numpy_floating = as_type(numpy.attr("floating"));
  numpy_integer = as_type(numpy.attr("integer"));
  numpy_bool = as_type(numpy.attr("bool_"));
  numpy_duration = as_type(numpy.attr("timedelta64"));

  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear)},
                         {Py_tp_methods, methods},
                         {Py_tp_getset, statistics},
                         {}};
  PyType_Spec spec{"rmcore._core.mean.Accumulator", sizeof(Accumulator), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  const auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&spec));
  if (!type) throw py::error_already_set();
  accumulator_type = as_type(type);
  module.attr("Accumulator") = type;
  module.def("read_numbers", read_numbers, py::arg(), py::arg().noconvert());
}

}  // namespace rmcore::bindings
