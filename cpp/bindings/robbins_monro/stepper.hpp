// The base class of rmcore.RobbinsMonro.
#pragma once

#include "bindings/module.hpp"

namespace rmcore::bindings {

void bind_stepper(py::module_& module);

}  // namespace rmcore::bindings
