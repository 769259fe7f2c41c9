// Steps on a table that lives in NumPy arrays. `update` and `toward` take plain numbers themselves,
// and leave every other input, and every error, to `RobbinsMonro._step` in Python.
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/c_api.hpp"
#include "bindings/python_target.hpp"
#include "bindings/robbins_monro/call.hpp"
#include "rmcore/robbins_monro/table.hpp"

namespace rmcore::bindings {
namespace {

struct StepperState {
  /// The arguments of `_hold`, which own all that the others point to.
  py::tuple held;
  Columns bounds;
  Schedule schedule;
  RobbinsMonroTable table;
  std::vector<py::ssize_t> shape;
};

struct Stepper {
  PyObject base;
  StepperState* state;  // null until `_hold`
};

StepperState*& stepper_state(PyObject* self) { return reinterpret_cast<Stepper*>(self)->state; }

StepperState& held_state(PyObject* self) {
  if (stepper_state(self) == nullptr) throw py::type_error("RobbinsMonro.__init__ was not called");
  return *stepper_state(self);
}

/// The element that plain integers name, if they do.
std::optional<std::size_t> element_at(PyObject* at, std::span<const py::ssize_t> shape) {
  const bool is_tuple = PyTuple_Check(at);
  if ((is_tuple ? PyTuple_GET_SIZE(at) : at == Py_None ? 0 : 1) != std::ssize(shape)) return {};
  py::ssize_t element = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    PyObject* const index = is_tuple ? PyTuple_GET_ITEM(at, static_cast<Py_ssize_t>(axis)) : at;
    if (!PyLong_CheckExact(index) && !(is_real_scalar(index) && PyIndex_Check(index) != 0))
      return {};
    const py::ssize_t i = PyNumber_AsSsize_t(index, nullptr);  // which clips
    if (i == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (i < -shape[axis] || i >= shape[axis]) return {};
    element = element * shape[axis] + (i < 0 ? i + shape[axis] : i);
  }
  return static_cast<std::size_t>(element);
}

/// Returns false, and changes nothing, unless the step is plain and succeeds.
bool try_plain_step(StepperState& state, PyObject* value, PyObject* at, Given given) {
  if (!PyFloat_Check(value) && !PyBool_Check(value) && !is_real_scalar(value)) {
    const bool is_whole = at == Py_None && is_plain_array(value, state.shape);
    return is_whole &&
           state.table.take_all({}, view(py::cast<Doubles>(value)), given, state.schedule) < 0;
  }
  const auto element = element_at(at, state.shape);
  if (!element) return false;
  const double real =
      PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : PyFloat_AsDouble(value);
  if (real == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    return false;
  }
  return state.table.take(*element, real, given, state.schedule);
}

template <Given given>
PyObject* step_method(PyObject* self, PyObject* const* args, Py_ssize_t positional,
                      PyObject* names) {
  return c_api::translating_exceptions([&]() -> py::object {
    static PyObject* const at = PyUnicode_InternFromString("at");
    const bool is_plain = names == nullptr ? positional == 1 || positional == 2
                                           : positional == 1 && PyTuple_GET_SIZE(names) == 1 &&
                                                 PyTuple_GET_ITEM(names, 0) == at;
    StepperState& state = held_state(self);
    const bool has_at = positional == 2 || names != nullptr;
    if (is_plain && try_plain_step(state, args[0], has_at ? args[1] : Py_None, given)) {
      return py::none();
    }
    const char* const general = given == Given::samples ? "_toward" : "_update";
    return c_api::call_general(general, self, args, positional, names);
  });
}

/// (elements or None, values, are_samples). Returns the position of the step that failed, or -1.
PyObject* take_steps(PyObject* self, PyObject* args) {
  return c_api::translating_exceptions([&] {
    using Indices = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;
    const auto [at, values, are_samples] = py::cast<std::tuple<py::object, Doubles, bool>>(args);
    const Indices elements = at.is_none() ? Indices() : py::cast<Indices>(at);
    StepperState& state = held_state(self);
    return py::int_(state.table.take_all(view(elements), view(values),
                                         are_samples ? Given::samples : Given::observations,
                                         state.schedule));
  });
}

/// (schedule, x, count, averages or None, low, high). It writes to x and count through these
/// read-only views, which it also hands out.
PyObject* hold(PyObject* self, PyObject* args) {
  return c_api::translating_exceptions([&] {
    if (stepper_state(self) != nullptr)
      throw py::type_error("a RobbinsMonro cannot be set up twice");
    const auto held = py::reinterpret_borrow<py::tuple>(args);
    const auto data = [&](std::size_t i) {
      return held[i].is_none() ? nullptr : const_cast<void*>(py::cast<py::array>(held[i]).data());
    };
    const auto x = py::cast<py::array>(held[1]);
    const auto size = static_cast<std::size_t>(x.size());
    Columns bounds(size);
    const RobbinsMonroTable table{size,
                                  static_cast<double*>(data(1)),
                                  static_cast<std::int64_t*>(data(2)),
                                  static_cast<TailAverage*>(data(3)),
                                  bounds(held[4]),
                                  bounds(held[5])};
    stepper_state(self) =
        new StepperState{held, std::move(bounds), Schedule(held[0]), table, shape_of(x)};
    return py::none();
  });
}

PyObject* roots(PyObject* self, PyObject* /*unused*/) {
  return c_api::translating_exceptions([&] {
    const StepperState& state = held_state(self);
    Doubles values(state.shape);
    for (std::size_t i = 0; double& value : mutable_view(values)) value = state.table.root(i++);
    return values;
  });
}

template <bool is_count>
PyObject* get_field(PyObject* self, void* /*closure*/) {
  return c_api::translating_exceptions([&]() -> py::object {
    const StepperState& state = held_state(self);
    if (!state.shape.empty()) return state.held[is_count ? 2 : 1];
    return is_count ? py::cast(*state.table.count) : py::cast(*state.table.x);
  });
}

int traverse_stepper(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (stepper_state(self) != nullptr) Py_VISIT(stepper_state(self)->held.ptr());
  return 0;
}

int clear_stepper(PyObject* self) {
  delete std::exchange(stepper_state(self), nullptr);
  return 0;
}

void destroy_stepper(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear_stepper(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyMethodDef stepper_methods[] = {
    {"update", c_api::as_c_function(step_method<Given::observations>),
     METH_FASTCALL | METH_KEYWORDS,
     "update($self, y, at=None)\n--\n\nTake the step x <- x - a_k * y, on the elements `at` or on "
     "all."},
    {"toward", c_api::as_c_function(step_method<Given::samples>), METH_FASTCALL | METH_KEYWORDS,
     "toward($self, sample, at=None)\n--\n\nTake the step x <- x + a_k * (sample - x), on the "
     "elements `at` or on all."},
    {"_take", take_steps, METH_VARARGS, nullptr},
    {"_hold", hold, METH_VARARGS, nullptr},
    {"_roots", roots, METH_NOARGS, nullptr},
    {}};

PyGetSetDef stepper_fields[] = {
    {"x", get_field<false>, nullptr, "The iterate; for an array, a read-only view.", nullptr},
    {"count", get_field<true>, nullptr, "The steps taken; for an array, a read-only view.",
     nullptr},
    {}};

}  // namespace

void bind_stepper(py::module_& module) {
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(destroy_stepper)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse_stepper)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear_stepper)},
                         {Py_tp_methods, stepper_methods},
                         {Py_tp_getset, stepper_fields},
                         {}};
  PyType_Spec spec{"rmcore._core.robbins_monro.Stepper", sizeof(Stepper), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  const auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&spec));
  if (!type) throw py::error_already_set();
  module.attr("Stepper") = type;
  module.attr("EPOCHS") = TailAverage::epochs;
}

}  // namespace rmcore::bindings
