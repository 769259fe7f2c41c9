#include "bindings/schedule.hpp"

#include <string>

#include "kernels/dispatch.hpp"
#include "kernels/schedules.hpp"

namespace rmcore::bindings {
namespace {

Schedule::Kind read(py::handle description) {
  if (!PyTuple_CheckExact(description.ptr())) {
    if (!Doubles::check_(description)) return description;
    return view(py::reinterpret_borrow<Doubles>(description));
  }
  const auto law = [&](Py_ssize_t i) {
    return PyFloat_AsDouble(PyTuple_GET_ITEM(description.ptr(), i));
  };
  const double gain = law(0);
  const double exponent = law(1);
  const double offset = law(2);
  if (exponent == 0) return Constant{gain};
  if (exponent == 1) return Harmonic{gain, offset};
  return Power{gain, exponent, offset};
}

[[noreturn]] void refuse(py::handle step, std::int64_t k) {
  throw py::value_error(
      py::str("schedule gave {!r} as step {}; a step must be a finite number, zero or more")
          .format(step, k));
}

void fill_from(const Constant& schedule, std::int64_t k, std::span<double> steps) {
  fill_steps(schedule, k, steps);
}

void fill_from(const Power& schedule, std::int64_t k, std::span<double> steps) {
  kernels::active<kernels::ScheduleKernels>().fill_power(schedule, k, steps);
}

void fill_from(const Harmonic& schedule, std::int64_t k, std::span<double> steps) {
  fill_from(Power{schedule.gain, 1, schedule.offset}, k, steps);
}

void fill_from(std::span<const double> listed, std::int64_t first, std::span<double> steps) {
  const auto skipped = static_cast<std::size_t>(first - 1);
  if (skipped + steps.size() > listed.size()) {
    throw py::value_error("schedule has only " + std::to_string(listed.size()) + " steps");
  }
  std::ranges::copy(listed.subspan(skipped, steps.size()), steps.begin());
}

void fill_from(py::handle callable, std::int64_t k, std::span<double> steps) {
  const py::gil_scoped_acquire gil;
  for (double& step : steps) {
    const auto value =
        py::reinterpret_steal<py::object>(PyObject_CallOneArg(callable.ptr(), py::int_(k).ptr()));
    if (!value) throw py::error_already_set();
    step = PyComplex_Check(value.ptr()) ? -1 : PyFloat_AsDouble(value.ptr());
    if (!is_valid_step(step)) {
      PyErr_Clear();
      refuse(value, k);
    }
    ++k;
  }
}

}  // namespace

Schedule::Schedule(py::handle description) : kind_(read(description)) {}

void Schedule::fill(std::int64_t first, std::span<double> steps) const {
  std::visit([&](const auto& schedule) { fill_from(schedule, first, steps); }, kind_);
}

void bind_schedules(py::module_& module) {
  module.def("power_law", py::vectorize([](double gain, double exponent, double offset, double k) {
               return Power{gain, exponent, offset}.at(k);
             }));
}

}  // namespace rmcore::bindings
