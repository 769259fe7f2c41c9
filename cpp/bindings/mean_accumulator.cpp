// The base class of rmcore.Mean, and its entry points for Python's own numbers. They use the C API
// because pybind11's dispatch would take three times as long as an update.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <new>
#include <utility>

#include "bindings/mean_state.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/mean.hpp"

namespace rmcore::bindings {
namespace {

using means::Statistic;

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

template <class Call>
PyObject* translating_exceptions(const Call& call) {
  try {
    return call().release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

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
  MeanState& state = unchecked_state(self);
  const MeanState old = std::exchange(state, {});  // a schedule may run code as it goes
  state.revision = old.revision + 1;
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

/// A schedule may raise, or change the mean while it is being called.
bool try_step(MeanState& state, const Schedule steps, double x) {
  const py::object description = state.description;  // keeps it alive through the call
  const std::uint64_t revision = state.revision;
  const double step = steps(static_cast<std::int64_t>(state.elements.scalar.weights.count + 1));
  if (state.revision != revision || !is_valid_step(step)) return false;
  state.elements.scalar.step(x, step);
  return true;
}

/// Takes a plain number or array. Otherwise returns false, having changed nothing.
inline bool try_update(MeanState& state, PyObject* sample, PyObject* weight_object) {
  double x = 0;
  if (!read_number(sample, x)) return weight_object == nullptr && try_extend(state, sample, true);
  if (!state.elements.shape.empty()) return false;
  if (state.nan_policy != NanPolicy::propagate && std::isnan(x)) {
    return state.nan_policy == NanPolicy::omit && weight_object == nullptr;
  }
  if (weight_object != nullptr) {
    double weight = 0;
    if (!state.schedule.is_none() || !read_number(weight_object, weight)) return false;
    if (!means::is_valid_weight(weight)) return false;
    state.elements.scalar.add(x, weight);
  } else if (!state.steps) {
    state.elements.scalar.add(x);
  } else if (!try_step(state, *state.steps, x)) {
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
  return translating_exceptions([&]() -> py::object {
    if ((has_weight || (positional == 1 && named == 0)) &&
        try_update(unchecked_state(self), args[0], has_weight ? args[1] : nullptr)) {
      return py::none();
    }
    const py::object general = py::handle(self).attr("_update");
    return py::reinterpret_steal<py::object>(
        PyObject_Vectorcall(general.ptr(), args, static_cast<std::size_t>(positional), names));
  });
}

PyObject* try_extend_method(PyObject* self, PyObject* samples) {
  return translating_exceptions(
      [&] { return py::bool_(try_extend(unchecked_state(self), samples, false)); });
}

PyObject* clear_method(PyObject* self, PyObject* /*unused*/) {
  clear(self);
  Py_RETURN_NONE;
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

/// An array with the shape of a sample, for `fill` to write.
template <class Number, class Fill>
PyObject* sample_shaped(const Elements& elements, const Fill& fill) {
  return translating_exceptions([&] {
    while (true) {
      // Allocating can run Python code, which could change the shape.
      const Elements::Shape shape = elements.shape;
      py::array_t<Number> values(shape);
      if (shape != elements.shape) continue;
      fill(values.mutable_data());
      return values;
    }
  });
}

template <Statistic statistic>
PyObject* get_statistic(PyObject* self, void* /*closure*/) {
  const Elements& elements = unchecked_state(self).elements;
  if (elements.shape.empty()) return PyFloat_FromDouble(elements.scalar.get(statistic));
  return sample_shaped<double>(elements, [&](double* out) {
    if (elements.shape.empty()) *out = elements.scalar.get(statistic);
    for (const means::Strip& strip : elements.strips) {
      strip.get(statistic, kernels::active<kernels::MeanKernels>().loops, out);
      out += strip.columns();
    }
  });
}

/// One number, unless some elements have left out samples that others took.
template <class Number, class Read>
PyObject* get_of_weights(PyObject* self, const Read& read) {
  const Elements& elements = unchecked_state(self).elements;
  const auto& strips = elements.strips;
  const Number first = read(strips.empty() ? elements.scalar.weights : strips[0].weights()[0]);
  const auto agrees = [&](const means::Strip& strip) {
    return std::ranges::all_of(strip.weights(),
                               [&](const auto& own) { return read(own) == first; });
  };
  if (std::ranges::all_of(strips, agrees)) return py::cast(first).release().ptr();
  return sample_shaped<Number>(elements, [&](Number* out) {
    elements.for_each([&](const means::Moments& moments) { *out++ = read(moments.weights); });
  });
}

PyObject* get_count(PyObject* self, void* /*closure*/) {
  return get_of_weights<std::int64_t>(
      self, [](const means::Weights& weights) { return static_cast<std::int64_t>(weights.count); });
}

PyObject* get_effective_count(PyObject* self, void* /*closure*/) {
  return get_of_weights<double>(
      self, [](const means::Weights& weights) { return weights.effective_count(); });
}

PyGetSetDef statistics[] = {
    {"value", get_statistic<Statistic::value>, nullptr, "The mean, or NaN with no samples.",
     nullptr},
    {"variance", get_statistic<Statistic::variance>, nullptr,
     "The unbiased variance of the samples, or NaN with fewer than two.", nullptr},
    {"std", get_statistic<Statistic::standard_deviation>, nullptr,
     "The square root of the variance, also where that overflows or underflows.", nullptr},
    {"stderr", get_statistic<Statistic::standard_error>, nullptr,
     "The standard error of the mean, for independent samples.", nullptr},
    {"effective_count", get_effective_count, nullptr,
     "(sum w)^2 / sum w^2, the sample size that `variance` and `stderr` use.", nullptr},
    {"count", get_count, nullptr,
     "The number of samples: an int, or an array if some elements have left out more.", nullptr},
    {}};

PyMethodDef methods[] = {update_definition,
                         {"_try_extend", try_extend_method, METH_O, nullptr},
                         {"_clear", clear_method, METH_NOARGS, nullptr},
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
