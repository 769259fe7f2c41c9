// One run on a Python function with few options, from its arguments to its Result. Made in Python,
// the checks and the Result would take as long as twenty steps.
#include <cmath>

#include "bindings/c_api.hpp"
#include "bindings/robbins_monro/call.hpp"

namespace rmcore::bindings {
namespace {

/// Whether this is a Python function of x alone, and no wrapper of one that takes more.
bool is_function_of_x(PyObject* g) {
  if (!PyFunction_Check(g)) return false;
  const auto* const code = reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(g));
  PyObject* const attributes = reinterpret_cast<PyFunctionObject*>(g)->func_dict;
  return code->co_argcount == 1 && code->co_kwonlyargcount == 0 &&
         (attributes == nullptr || PyDict_GET_SIZE(attributes) == 0);
}

/// A float or a small int as a number, and anything else as NaN.
double plain_number(PyObject* value) {
  if (PyFloat_CheckExact(value)) return PyFloat_AS_DOUBLE(value);
  int overflow = 1;
  const long whole = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : 0;
  return overflow == 0 ? static_cast<double>(whole) : detail::not_a_number<>;
}

/// (g, x0, law, max_iter, ftol, average, `_PLAIN`). Returns a Result, with g's latest error that
/// read as NaN if it failed; or None, if an argument needs a closer look.
py::object run_plain(std::span<PyObject* const, 7> given) {
  const double x0 = plain_number(given[1]);
  const double steps = plain_number(given[3]);
  const double ftol = given[4] == Py_None ? 0 : plain_number(given[4]);
  const bool is_plain = is_function_of_x(given[0]) && std::isfinite(x0) &&
                        PyLong_CheckExact(given[3]) && steps >= 1 && steps < 0x1p53 &&
                        (given[4] == Py_None || (ftol > 0 && std::isfinite(ftol))) &&
                        PyBool_Check(given[5]);
  if (!is_plain) return py::none();

  enum Shared : std::uint8_t { result_type, statuses, explain, make_progress_bar };
  const auto shared = [&](Shared which) { return PyTuple_GET_ITEM(given[6], which); };
  RunCall call({Schedule(given[2]), static_cast<std::int64_t>(steps), ftol, given[5] == Py_True,
                shared(make_progress_bar)},
               1);
  PythonTarget target(given[0], py::tuple(), py::none(), "g");
  const RobbinsMonroResult<> run = call.run_one(target, x0, {});
  call.fill_progress_bar();

  const py::tuple late_mean = py::make_tuple(run.late_mean.value, run.late_mean.error, py::none());
  const auto message =
      py::reinterpret_steal<py::object>(PyMethod_New(shared(explain), late_mean.ptr()));
  if (!message) throw py::error_already_set();
  const py::handle status = PyTuple_GET_ITEM(shared(statuses), static_cast<Py_ssize_t>(run.status));
  const py::object result = py::handle(shared(result_type))(
      run.last, status, run.iterations, run.function_calls, message, py::none(), run.root);
  return has_root(run.status) ? result : py::make_tuple(result, target.cause());
}

PyObject* quick_run_plain(PyObject* /*module*/, PyObject* const* given, Py_ssize_t count) {
  return c_api::translating_exceptions([&] {
    if (count != 7) throw py::type_error("run_plain takes 7 arguments");
    return run_plain(std::span<PyObject* const, 7>(given, 7));
  });
}

PyMethodDef plain_functions[] = {
    {"run_plain", c_api::as_c_function(quick_run_plain), METH_FASTCALL, nullptr}, {}};

}  // namespace

void bind_plain_run(py::module_& module) {
  if (PyModule_AddFunctions(module.ptr(), plain_functions) != 0) throw py::error_already_set();
}

}  // namespace rmcore::bindings
