// Newton's method on one problem with a Python target.
#include "bindings/newton/job.hpp"

#include <cmath>

#include "bindings/newton/functions.hpp"
#include "rmcore/newton.hpp"

namespace rmcore::bindings {
namespace {

py::tuple solve_one(py::handle f, py::handle fprime, py::handle args, double x0, double low,
                    double high, double atol, double rtol, double ftol, int max_iter,
                    py::handle trace) {
  Functions functions(f, fprime, args);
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
  const NewtonOptions<> options{{low, high}, atol, rtol, ftol, max_iter};
  const NewtonResult<> result = functions.is_secant
                                    ? newton_steps::run<true>(evaluate, x0, options)
                                    : newton_steps::run<false>(evaluate, x0, options);
  return py::make_tuple(result.last, static_cast<int>(result.status), result.iterations,
                        functions.cause());
}

}  // namespace

void bind_newton(py::module_& module) {
  module.def("solve_one", solve_one);
  bind_array_newton(module);
  bind_native_newton(module);
}

}  // namespace rmcore::bindings
