// The base class of rmcore.Mean, and its entry points for plain numbers and arrays. They use the C
// API because pybind11's dispatch would take three times as long as an update.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <new>
#include <utility>

#include "bindings/c_api.hpp"
#include "bindings/mean_numbers.hpp"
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
  return c_api::translating_exceptions([&]() -> py::object {
    if ((has_weight || (positional == 1 && named == 0)) &&
        try_update(unchecked_state(self), args[0], has_weight ? args[1] : nullptr)) {
      return py::none();
    }
    return c_api::call_general("_update", self, args, positional, names);
  });
}

PyObject* extend_method(PyObject* self, PyObject* const* args, Py_ssize_t positional,
                        PyObject* names) {
  const bool is_plain =
      names == nullptr && (positional == 1 || (positional == 2 && args[1] == Py_None));
  return c_api::translating_exceptions([&]() -> py::object {
    if (is_plain && try_extend(unchecked_state(self), args[0], false)) return py::none();
    return c_api::call_general("_extend", self, args, positional, names);
  });
}

PyMethodDef quick_methods[] = {
    {"update", c_api::as_c_function(update), METH_FASTCALL | METH_KEYWORDS,
     "update($self, /, x, weight=None)\n--\n\nTake one sample, a number or an array."},
    {"extend", c_api::as_c_function(extend_method), METH_FASTCALL | METH_KEYWORDS,
     "extend($self, /, samples, weights=None, *, threads=None)\n--\n\n"
     "Take many samples: along axis 0 of an array, or from any iterable.\n\n"
     "A Dask array is reduced where its chunks are.\n\n"
     "Args:\n"
     "    weights: One for each sample, or one for each of their numbers.\n"
     "    threads: The most to use on a large array. By default, one for each core."}};

/// Calls the class. With no arguments `__init__` has nothing to do, and would take most of the
/// time.
PyObject* construct(PyObject* type, PyObject* const* args, std::size_t flags, PyObject* names) {
  auto self = py::reinterpret_steal<py::object>(
      create(reinterpret_cast<PyTypeObject*>(type), nullptr, nullptr));
  const Py_ssize_t positional = PyVectorcall_NARGS(flags);
  if (!self || (positional == 0 && names == nullptr)) return self.release().ptr();
  return c_api::translating_exceptions([&] {
    return c_api::call_general("__init__", self.ptr(), args, positional, names) ? self
                                                                                : py::object();
  });
}

/// CPython's quickest calls need methods that were made for the exact class. Its own subclasses
/// inherit the methods, but are constructed in the usual way.
PyObject* specialize(PyObject* subclass, PyObject* /*unused*/) {
  auto* type = reinterpret_cast<PyTypeObject*>(subclass);
  for (PyMethodDef& definition : quick_methods) {
    const auto method = py::reinterpret_steal<py::object>(PyDescr_NewMethod(type, &definition));
    if (!method || PyObject_SetAttrString(subclass, definition.ml_name, method.ptr()) != 0) {
      return nullptr;
    }
  }
  type->tp_vectorcall = construct;
  Py_RETURN_NONE;
}

/// An array with the shape of a sample, for `fill` to write.
template <class Number, class Fill>
PyObject* sample_shaped(const Elements& elements, const Fill& fill) {
  return c_api::translating_exceptions([&] {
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

PyMethodDef methods[] = {{"_specialize", specialize, METH_CLASS | METH_NOARGS, nullptr}, {}};

}  // namespace

MeanState& state_of(py::handle accumulator) {
  if (!PyObject_TypeCheck(accumulator.ptr(), accumulator_type)) {
    throw py::type_error("expected a Mean");
  }
  return unchecked_state(accumulator.ptr());
}

void bind_accumulator(py::module_& module) {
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
  accumulator_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  module.attr("Accumulator") = type;
}

}  // namespace rmcore::bindings
