// Each of these fills the submodule of rmcore._core that has its name.
#pragma once

#include <pybind11/pybind11.h>

namespace rmcore::bindings {

namespace py = pybind11;

void bind_mean(py::module_& module);
void bind_newton(py::module_& module);
void bind_robbins_monro(py::module_& module);
void bind_schedules(py::module_& module);
void bind_solve(py::module_& module);
void bind_targets(py::module_& module);

}  // namespace rmcore::bindings
