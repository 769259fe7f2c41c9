#include "bindings/module.hpp"

#include <cstdlib>
#include <string>

#include "kernels/dispatch.hpp"
#include "rmcore/version.hpp"

namespace rmcore::bindings {
namespace {

py::list instruction_sets() {
  py::list names;
  for (const auto name : kernels::supported_isas()) names.append(name);
  return names;
}

void use_instruction_set(const std::string& name) {
  if (kernels::use_isa(name)) return;
  throw py::value_error(py::str("RMCORE_ISA must be one of {} on this processor, not {!r}")
                            .format(instruction_sets(), name));
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("__version__") = RMCORE_VERSION;
  module.def("instruction_sets", instruction_sets);
  module.def("use_instruction_set", use_instruction_set);
  module.def(
      "instruction_set",
      [] { return kernels::supported_isas()[static_cast<std::size_t>(kernels::active_isa())]; },
      "The instruction set that the kernels run on, such as 'avx2'.");
  if (const char* name = std::getenv("RMCORE_ISA"); name != nullptr && *name != '\0') {
    use_instruction_set(name);
  }
  const auto add = [&](const char* name, void (*bind)(py::module_&)) {
    py::module_ submodule = module.def_submodule(name);
    bind(submodule);
  };
  add("mean", bind_mean);
  add("newton", bind_newton);
  add("robbins_monro", bind_robbins_monro);
  add("schedules", bind_schedules);
  add("solve", bind_solve);
  add("targets", bind_targets);
}

}  // namespace rmcore::bindings
