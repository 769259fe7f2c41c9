// Each binding file fills a submodule of rmcore._core that it registers with a `Submodule`.
#pragma once

#include <pybind11/pybind11.h>

namespace rmcore::bindings {

namespace py = pybind11;

/// Define one at namespace scope. They form a list that the module walks when it is imported.
struct Submodule {
  Submodule(const char* submodule_name, void (*bind_contents)(py::module_&)) noexcept
      : name(submodule_name), bind(bind_contents), next(first) {
    first = this;
  }

  static inline const Submodule* first = nullptr;
  const char* name;
  void (*bind)(py::module_&);
  const Submodule* next;
};

}  // namespace rmcore::bindings
