// The base class of rmcore.Mean, with `update` and the statistics. They use the C API because
// pybind11's dispatch would take three times as long as an update.
#include <algorithm>
#include <cmath>
#include <new>

#include "bindings/c_api.hpp"
#include "bindings/mean/state.hpp"

namespace rmcore::bindings::mean {
namespace {

using means::Statistic;

struct Accumulator {
  PyObject head;
  State state;
};

PyTypeObject* accumulator_type = nullptr;

State& own_state(PyObject* self) { return reinterpret_cast<Accumulator*>(self)->state; }

/// There is no uninitialised accumulator: a new one is an empty sample mean.
PyObject* create(PyTypeObject* type, PyObject* /*args*/, PyObject* /*keywords*/) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self != nullptr) new (&own_state(self)) State();
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(own_state(self).description.ptr());
  Py_VISIT(own_state(self).schedule.ptr());
  Py_VISIT(own_state(self).labels.ptr());
  return 0;
}

int clear(PyObject* self) {
  own_state(self).become({});
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  own_state(self).~State();
  type->tp_free(self);
  Py_DECREF(type);
}

/// Takes a plain number. Otherwise returns false, having changed nothing.
RMCORE_INLINE bool try_update(State& state, PyObject* sample, PyObject* weight_object) {
  Mean<>& mean = state.mean.scalar;
  double x = 0;
  if (!read_number(sample, x) || !state.mean.shape.empty()) return false;
  if (state.nan_policy != NanPolicy::propagate && std::isnan(x)) {
    return state.nan_policy == NanPolicy::omit && weight_object == Py_None;
  }
  if (weight_object != Py_None) {
    double weight = 0;
    if (!state.schedule.is_none() || !read_number(weight_object, weight)) return false;
    if (mean.update(x, weight) != Status::completed) return false;
  } else if (state.steps) {  // which may raise, or change the mean while it is being called
    const py::object kept_alive = state.description;
    const std::uint64_t before = state.revision;
    const double step = Schedule(*state.steps)(static_cast<std::int64_t>(mean.count() + 1));
    if (state.revision != before || !is_valid_step(step)) return false;
    mean.moments().step(x, step);
  } else {
    mean.update(x);
  }
  ++state.revision;
  return true;
}

PyObject* update(PyObject* self, PyObject* const* args, Py_ssize_t positional, PyObject* names) {
  return c_api::translating_exceptions([&]() -> py::object {
    State& state = own_state(self);
    const Py_ssize_t given = positional + (names == nullptr ? 0 : PyTuple_GET_SIZE(names));
    if ((given == 1 || given == 2) &&
        (names == nullptr || (positional == 1 && PyUnicode_CompareWithASCIIString(
                                                     PyTuple_GET_ITEM(names, 0), "weight") == 0))) {
      PyObject* weight = given == 2 ? args[1] : Py_None;
      if (try_update(state, args[0], weight)) return py::none();
      if (weight == Py_None && try_view(args[0], 0)) {
        state.take(py::reinterpret_borrow<py::array>(args[0]), 0, py::none(), py::none(),
                   py::none(), 0);
        return py::none();
      }
    }
    // Python turns anything else into arrays: a batch of one sample, its mask and its weights.
    const auto arrays = py::reinterpret_steal<py::tuple>(
        PyObject_Vectorcall(py::handle(self).attr("_as_batch").ptr(), args,
                            static_cast<std::size_t>(positional), names));
    if (!arrays) throw py::error_already_set();
    state.take(arrays[0].cast<py::array>(), 1, arrays[1], arrays[2], arrays[3], 0);
    return py::none();
  });
}

/// Returns False, having changed nothing, unless the samples can be viewed as they are.
PyObject* try_extend(PyObject* self, PyObject* samples) {
  return c_api::translating_exceptions([&] {
    if (!try_view(samples)) return py::bool_(false);
    own_state(self).take(py::reinterpret_borrow<py::array>(samples), 1, py::none(), py::none(),
                         py::none(), 0);
    return py::bool_(true);
  });
}

template <Statistic statistic>
PyObject* get_statistic(PyObject* self, void* /*closure*/) {
  const ShapedMean& mean = own_state(self).mean;
  if (mean.shape.empty()) return PyFloat_FromDouble(mean.scalar.moments().get(statistic));
  return c_api::translating_exceptions([&] {
    Doubles values(mean.shape);
    double* next = values.mutable_data();
    for (const means::Panel& panel : mean.vector.panels()) {
      panel.get(statistic, active_kernels().loops, next);
      next += panel.columns();
    }
    return values;
  });
}

std::int64_t count_of(const means::Weights& weights) {
  return static_cast<std::int64_t>(weights.count);
}
double effective_count_of(const means::Weights& weights) { return weights.effective_count(); }

/// One number, unless some elements have left out samples that others took.
template <auto read>
PyObject* get_of_weights(PyObject* self, void* /*closure*/) {
  return c_api::translating_exceptions([&]() -> py::object {
    const ShapedMean& mean = own_state(self).mean;
    const auto panels = mean.vector.panels();
    auto first = read(panels.empty() ? mean.scalar.moments().weights : panels[0].weights()[0]);
    const auto agrees = [&](const means::Panel& panel) {
      return std::ranges::all_of(panel.weights(),
                                 [&](const auto& own) { return read(own) == first; });
    };
    if (std::ranges::all_of(panels, agrees)) return py::cast(first);
    py::array_t<decltype(first)> values(mean.shape);
    auto* next = values.mutable_data();
    mean.for_each([&](const means::Moments& moments) { *next++ = read(moments.weights); });
    return {std::move(values)};
  });
}

PyObject* get_is_new(PyObject* self, void* /*closure*/) {
  return PyBool_FromLong(own_state(self).revision == 0);
}

PyGetSetDef statistics[] = {
    {"_is_new", get_is_new, nullptr, nullptr, nullptr},
    {"value", get_statistic<Statistic::value>, nullptr, "The mean, or NaN with no samples.",
     nullptr},
    {"variance", get_statistic<Statistic::variance>, nullptr,
     "The unbiased variance of the samples, or NaN with fewer than two.", nullptr},
    {"std", get_statistic<Statistic::standard_deviation>, nullptr,
     "The square root of the variance, also where that overflows or underflows.", nullptr},
    {"stderr", get_statistic<Statistic::standard_error>, nullptr,
     "The standard error of the mean, for independent samples.", nullptr},
    {"effective_count", get_of_weights<effective_count_of>, nullptr,
     "(sum w)^2 / sum w^2, the sample size that `variance` and `stderr` use.", nullptr},
    {"count", get_of_weights<count_of>, nullptr,
     "The number of samples: an int, or an array if some elements have left out more.", nullptr},
    {}};

PyMethodDef update_method{"update", c_api::as_c_function(update), METH_FASTCALL | METH_KEYWORDS,
                          "update($self, /, x, weight=None)\n--\n\n"
                          "Take one sample.\n\n"
                          "Args:\n"
                          "    x: A number, or an array for a mean of each element.\n"
                          "    weight: A number, or one for each element."};

PyMethodDef methods[] = {{"_try_extend", try_extend, METH_O, nullptr}, {}};

}  // namespace

State& state_of(py::handle accumulator) {
  if (!PyObject_TypeCheck(accumulator.ptr(), accumulator_type))
    throw py::type_error("expected a Mean");
  return own_state(accumulator.ptr());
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
  // CPython's quickest calls need a method that was made for the exact class.
  module.def("add_update", [](const py::type& subclass) {
    auto* exact = reinterpret_cast<PyTypeObject*>(subclass.ptr());
    if (!PyType_IsSubtype(exact, accumulator_type)) throw py::type_error("expected Mean");
    subclass.attr("update") =
        py::reinterpret_steal<py::object>(PyDescr_NewMethod(exact, &update_method));
  });
}

}  // namespace rmcore::bindings::mean
