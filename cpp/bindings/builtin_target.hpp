// rmcore.targets.Polynomial and Tanh as the core's targets.
#pragma once

#include <string>
#include <vector>

#include "bindings/arrays.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::bindings {

/// Calls `use` with the target that `BuiltinTarget._describe` described: its kind, its parameters
/// and its noise.
template <class Use>
auto with_builtin_target(const py::tuple& description, Columns& columns, const Use& use) {
  const auto kind = description[0].cast<std::string>();
  const std::vector<Column> parameters = columns.each_of(description[1]);
  const Column noise = columns(description[2]);
  if (kind == "tanh" && parameters.size() == 2) {
    return use(Tanh{parameters[0], parameters[1], noise});
  }
  if (kind == "polynomial" && !parameters.empty()) return use(Polynomial{parameters, noise});
  throw py::value_error("not a builtin target");
}

}  // namespace rmcore::bindings
