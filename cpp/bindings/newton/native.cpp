// Newton's method on builtin and compiled targets.
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/interrupts.hpp"
#include "bindings/newton/job.hpp"
#include "rmcore/newton/batch.hpp"

namespace rmcore::bindings {
namespace {

constexpr std::size_t native_block = 1024;

/// Each task has its own copy of `observe(block, position, count, f, slopes)`.
template <bool is_secant, class Observe>
void solve_in_blocks(NewtonJob& job, Interrupts& interrupts, bool needs_gil,
                     const Observe& observe) {
  constexpr double nanoseconds_each = 10'000;  // unknown, and a user who gives threads wants them
  const std::size_t size = job.batch.size();
  const std::size_t task_size =
      std::clamp<std::size_t>(job.threads == 1 ? size : size / 64, 1, 8192);
  const auto solve_task = [&](std::size_t task) {
    Observe own = observe;
    std::vector<double> workspace(NewtonBlock<is_secant>::workspace_for(
        std::min(task_size, native_block), job.columns.size()));
    auto block = job.block<is_secant>(workspace);
    const std::size_t end = std::min((task + 1) * task_size, size);
    for (std::size_t first = task * task_size; first < end; first += native_block) {
      block.start(first, std::min(first + native_block, end));
      while (!block.done()) job.tell(block, [&](auto... points) { own(block, points...); });
    }
  };
  std::optional<py::gil_scoped_release> unlocked;
  if (!needs_gil) unlocked.emplace();
  parallel_for((size + task_size - 1) / task_size,
               static_cast<double>(task_size) * nanoseconds_each, interrupts.execution(job.threads),
               solve_task);
}

py::tuple solve_builtin(const py::tuple& problems, const py::tuple& plan,
                        const py::tuple& builtin) {
  NewtonJob job(problems, plan);
  Interrupts interrupts;
  with_builtin_target(builtin, job.arrays.columns, [&](const auto& target) {
    if (!job.is_traced) {
      const py::gil_scoped_release unlocked;
      return newton_batch(target, job.batch, job.options, interrupts.execution(job.threads),
                          kernels::active<kernels::NewtonKernels>().solve(target));
    }
    solve_in_blocks<false>(
        job, interrupts, false,
        [&](const auto& block, std::size_t position, std::size_t count, double* f, double* slopes) {
          for (std::size_t i = 0; i < count; ++i) {
            const auto at = target.template at<double>(block.problem(position + i), 1)
                                .with_slope(block.points()[position + i]);
            f[i] = at.value;
            slopes[i] = at.slope;
          }
        });
  });
  return job.arrays.outcome();
}

/// Observes a compiled f, and its derivative if that is compiled apart.
struct CompiledFunctions {
  CompiledTarget f;
  std::optional<CompiledTarget> fprime;

  template <class Block>
  void operator()(const Block& block, std::size_t position, std::size_t count, double* values,
                  double* slopes) {
    CompiledTarget::Points points{count,  &block.points()[position], values,
                                  slopes, block.params() + position, block.params_stride()};
    f(points);
    if (!fprime) return;
    points.values = std::exchange(points.slopes, nullptr);
    // The derivative is not called where f is not finite.
    for (std::size_t first = 0, end = 0; first < count; first = ++end) {
      while (end < count && std::isfinite(values[end])) ++end;
      (*fprime)(points.part(first, end - first));
      if (end < count) slopes[end] = detail::not_a_number<>;
    }
  }
};

/// `derivative` is None, True (f returns both) or another compiled function.
py::tuple solve_compiled(const py::tuple& problems, const py::tuple& plan, py::handle function,
                         py::handle derivative, const py::tuple& params) {
  NewtonJob job(problems, plan, params);
  Interrupts interrupts;
  CompiledFunctions functions{{function, interrupts}, {}};
  if (!derivative.is_none() && derivative.ptr() != Py_True)
    functions.fprime.emplace(derivative, interrupts);
  const bool needs_gil =
      functions.f.needs_gil() || (functions.fprime && functions.fprime->needs_gil());
  derivative.is_none() ? solve_in_blocks<true>(job, interrupts, needs_gil, functions)
                       : solve_in_blocks<false>(job, interrupts, needs_gil, functions);
  return job.arrays.outcome();
}

}  // namespace

void bind_native_newton(py::module_& module) {
  module.def("solve_builtin", solve_builtin);
  module.def("solve_compiled", solve_compiled);
}

}  // namespace rmcore::bindings
