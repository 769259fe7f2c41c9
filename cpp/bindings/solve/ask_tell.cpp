// The base class of Solver: its members that are used once for each evaluation.
//
// Each tries the Solver's `_open_engine`, which is None while Python has something to check first.
// Anything but a plain case goes to the Python method of the same name with an underscore.
#include "bindings/c_api.hpp"
#include "bindings/solve/engine.hpp"
#include "rmcore/constants.hpp"

namespace rmcore::bindings {
namespace ask_tell {
namespace {

PyObject* engine_name = nullptr;
PyObject* numpy_bool = nullptr;

/// NaN, which the core refuses, for whatever is not a float, an int or a NumPy boolean.
double plain_number(py::handle value) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (PyLong_Check(value.ptr())) {
    int overflow = 0;
    const long long whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    return overflow == 0 ? static_cast<double>(whole) : detail::not_a_number<>;
  }
  if (py::type::handle_of(value).ptr() == numpy_bool) return PyObject_IsTrue(value.ptr());
  return detail::not_a_number<>;
}

/// `quick(engine)` returns a null object to decline.
template <class Quick>
PyObject* dispatch(const Quick& quick, const char* general, PyObject* self, PyObject* const* args,
                   Py_ssize_t count, PyObject* names) {
  return c_api::translating_exceptions([&] {
    const auto open = py::reinterpret_steal<py::object>(PyObject_GetAttr(self, engine_name));
    if (!open) throw py::error_already_set();
    if (names == nullptr && !open.is_none()) {
      if (py::object answer = quick(open.cast<Engine&>())) return answer;
    }
    return c_api::call_general(general, self, args, count, names);
  });
}

PyObject* ask(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  const auto quick = [=](Engine& engine) { return count == 0 ? engine.ask({}) : py::object(); };
  return dispatch(quick, "_ask", self, args, count, names);
}

PyObject* tell(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  const auto quick = [=](Engine& engine) -> py::object {
    if (count != 2 || !engine.shape.empty() || engine.equations != 1) return {};
    const double x = plain_number(args[0]);
    const double y = plain_number(args[1]);
    return engine.tell({&x, 1}, {&y, 1}, {}) ? py::object() : py::none();
  };
  return dispatch(quick, "_tell", self, args, count, names);
}

PyObject* done(PyObject* self, void* /*closure*/) {
  const auto quick = [](Engine& engine) -> py::object {
    return py::bool_(engine.locked([](const BasicSolver& core) { return core.done(); }));
  };
  return dispatch(quick, "_done", self, nullptr, 0, nullptr);
}

PyMethodDef methods[] = {
    {"ask", c_api::as_c_function(ask), METH_FASTCALL | METH_KEYWORDS,
     "ask($self, /, n=None)\n--\n\n"
     "Return the next point to evaluate, or an array of the next `n`.\n\n"
     "With names, a point is a dict or a Series, and `n` are a dict of arrays or a DataFrame.\n"
     "Any number of points may be outstanding, and some may never be told."},
    {"tell", c_api::as_c_function(tell), METH_FASTCALL | METH_KEYWORDS,
     "tell($self, /, x, y, stderr=None)\n--\n\n"
     "Record the observation `y` at `x`, or many along axis 0: all of them, or none.\n\n"
     "They may come in any order, and be at points within the bounds that were never asked for.\n"
     "`stderr` is the standard error that each came with, as from a Monte Carlo code."},
    {}};

PyGetSetDef properties[] = {
    {"done", done, nullptr,
     "Whether the tolerance is met, the budget or the time is spent, or no evaluation could help.",
     nullptr},
    {}};

PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_getset, properties}, {}};
PyType_Spec spec{"rmcore._core.solve.AskAndTell", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                 slots};

}  // namespace
}  // namespace ask_tell

void bind_ask_and_tell(py::module_& module) {
  ask_tell::engine_name = PyUnicode_InternFromString("_open_engine");
  ask_tell::numpy_bool = py::object(py::dtype::of<bool>().attr("type")).release().ptr();
  const auto type = py::reinterpret_steal<py::object>(PyType_FromSpec(&ask_tell::spec));
  if (!type || ask_tell::engine_name == nullptr) throw py::error_already_set();
  module.attr("AskAndTell") = type;
}

}  // namespace rmcore::bindings
