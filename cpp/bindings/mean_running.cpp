// running_mean.
#include <span>
#include <utility>
#include <vector>

#include "bindings/c_api.hpp"
#include "bindings/mean_job.hpp"
#include "bindings/mean_state.hpp"
#include "rmcore/mean/scan.hpp"

namespace rmcore::bindings {
namespace {

/// Doubles in the shape of `samples`, with their axes in the same order in memory.
py::array doubles_like(const py::array& samples) {
  if (samples.ndim() > 1 &&
      (static_cast<unsigned>(samples.flags()) & unsigned{py::array::c_style}) == 0) {
    return py::module_::import("numpy").attr("empty_like")(samples, py::dtype::of<double>());
  }
  // pybind11's constructor would take longer than the means of a hundred samples.
  const auto& numpy = py::detail::npy_api::get();
  auto doubles = py::reinterpret_steal<py::array>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<double>().release().ptr(),
      static_cast<int>(samples.ndim()), samples.shape(), nullptr, nullptr, 0, nullptr));
  if (!doubles) throw py::error_already_set();
  return doubles;
}

means::Fault scan(MeanJob& job, std::span<const double> starts, py::array& out, unsigned threads) {
  const means::Output<double> output{static_cast<double*>(out.mutable_data()), job.layout_of(out)};
  return job.run(threads, true, [&](const Execution& execution) {
    return means::Scan(job.get(), starts, output, execution).run();
  });
}

/// Returns the means and the fault. `initial` has one number, one for each element, or none.
py::tuple running_mean(const py::array& samples, py::ssize_t axis, py::object description,
                       py::handle nan_policy, py::handle mask, py::handle weights,
                       const Doubles& initial, unsigned threads) {
  py::array out = doubles_like(samples);
  MeanJob job(samples, axis, mask, weights, std::move(description), nan_policy_named(nan_policy));
  const std::vector<double> starts(initial.data(), initial.data() + initial.size());
  return py::make_tuple(out, static_cast<int>(scan(job, starts, out, threads)));
}

/// Takes the first four of those arguments, unchecked, and through the C API for speed. Unless the
/// samples are a plain array with that axis and there is no fault, it returns None.
PyObject* try_running_mean(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  return c_api::translating_exceptions([&]() -> py::object {
    if (count != 4 || !is_plain_array(args[0]) || !PyLong_CheckExact(args[1])) return py::none();
    const auto samples = py::reinterpret_borrow<py::array>(args[0]);
    py::ssize_t axis = PyNumber_AsSsize_t(args[1], nullptr);
    if (axis < 0) axis += samples.ndim();
    if (axis < 0 || axis >= samples.ndim()) return py::none();
    py::array out = doubles_like(samples);
    MeanJob job(samples, axis, py::none(), py::none(), py::reinterpret_borrow<py::object>(args[2]),
                nan_policy_named(args[3]));
    if (scan(job, {}, out, 0) != means::Fault::none) return py::none();
    return {std::move(out)};
  });
}

PyMethodDef quick_functions[] = {
    {"try_running_mean", c_api::as_c_function(try_running_mean), METH_FASTCALL, nullptr}, {}};

}  // namespace

void bind_running_mean(py::module_& module) {
  module.def("running_mean", running_mean);
  if (PyModule_AddFunctions(module.ptr(), quick_functions) != 0) throw py::error_already_set();
}

}  // namespace rmcore::bindings
