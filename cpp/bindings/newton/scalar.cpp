// Newton's method on one problem with a Python target.
#include "bindings/newton/job.hpp"

#include <cmath>
#include <span>

#include "bindings/c_api.hpp"
#include "bindings/newton/functions.hpp"
#include "rmcore/newton.hpp"

namespace rmcore::bindings {
namespace {

/// Takes `f, fprime, args, x0, low, high, atol, rtol, ftol, max_iter, trace`, already checked.
py::tuple solve_one(std::span<PyObject* const, 11> given) {
  const auto number = [&](std::size_t i) { return PyFloat_AS_DOUBLE(given[i]); };
  const double x0 = number(3);
  const NewtonOptions<> options{{number(4), number(5)},
                                number(6),
                                number(7),
                                number(8),
                                static_cast<int>(PyLong_AsLong(given[9]))};
  const py::handle trace = given[10];
  Functions functions(given[0], given[1], given[2]);
  const auto evaluate = [&](double x) {
    const py::float_ boxed(x);
    const py::object returned = functions.f.call(boxed);
    ValueAndSlope<double> at{0, detail::not_a_number<>};
    if (functions.is_paired) {
      const auto [value, slope] = unpack(returned, boxed);
      at = {functions.f.number(value, boxed), functions.f.number(slope, boxed)};
    } else {
      at.value = functions.f.number(returned, boxed);
      if (functions.fprime && std::isfinite(at.value)) {
        at.slope = functions.fprime->number(functions.fprime->call(boxed), boxed);
      }
    }
    if (!trace.is_none()) trace.attr("extend")(py::make_tuple(boxed, at.value));
    return at;
  };
  const NewtonResult<> result = functions.is_secant
                                    ? newton_steps::run<true>(evaluate, x0, options)
                                    : newton_steps::run<false>(evaluate, x0, options);
  return py::make_tuple(result.last, static_cast<int>(result.status), result.iterations,
                        functions.cause());
}

PyObject* quick_solve_one(PyObject* /*module*/, PyObject* const* given, Py_ssize_t count) {
  return c_api::translating_exceptions([&] {
    if (count != 11) throw py::type_error("solve_one takes 11 arguments");
    return solve_one(std::span<PyObject* const, 11>(given, 11));
  });
}

PyMethodDef quick_functions[] = {
    {"solve_one", c_api::as_c_function(quick_solve_one), METH_FASTCALL, nullptr}, {}};

}  // namespace

void bind_newton(py::module_& module) {
  if (PyModule_AddFunctions(module.ptr(), quick_functions) != 0) throw py::error_already_set();
  bind_array_newton(module);
  bind_native_newton(module);
}

}  // namespace rmcore::bindings
