// Builtin targets, called from Python.
#include "kernels/targets.hpp"

#include "bindings/builtin_target.hpp"
#include "kernels/dispatch.hpp"

namespace rmcore::bindings {
namespace {

Doubles evaluate(const py::tuple& description, py::handle x, py::handle normals,
                 py::ssize_t count) {
  Doubles y(count);
  Columns columns(static_cast<std::size_t>(count));
  with_builtin_target(description, columns, [&](const auto& target) {
    const double* const drawn = normals.is_none() ? nullptr : columns(normals).each;
    kernels::active<kernels::TargetKernels>().evaluate(target)(target, columns(x), drawn,
                                                               mutable_view(y));
  });
  return y;
}

}  // namespace

void bind_targets(py::module_& module) { module.def("evaluate", evaluate); }

}  // namespace rmcore::bindings
