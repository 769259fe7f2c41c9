// Newton's method on builtin and compiled targets, without the GIL.
#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/interrupts.hpp"
#include "bindings/newton.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/newton.hpp"
#include "rmcore/newton/batch.hpp"
#include "rmcore/newton/block.hpp"

namespace rmcore::bindings {
namespace {

/// Steps small blocks in lockstep, so that the processor overlaps the evaluations of different
/// problems. Each task has its own copy of `evaluate(problem, x)`.
template <bool is_secant, class Evaluate>
void solve_pointwise(NewtonJob& job, Interrupts& interrupts, const Evaluate& evaluate) {
  constexpr std::size_t block_size = 256;
  constexpr double nanoseconds_each = 10'000;  // unknown, and a user who gives threads wants them
  const NewtonBatch& batch = job.batch;
  const std::size_t task_size = std::clamp<std::size_t>(batch.size() / 64, 1, 8192);
  const auto solve_task = [&](std::size_t task) {
    Evaluate own = evaluate;
    double workspace[NewtonBlock<is_secant>::workspace_for(block_size)];
    NewtonBlock<is_secant> block(batch, job.options, workspace,
                                 kernels::active<kernels::NewtonKernels>().step(is_secant));
    const std::size_t end = std::min((task + 1) * task_size, batch.size());
    for (std::size_t first = task * task_size; first < end; first += block_size) {
      block.start(first, std::min(first + block_size, end));
      for (int k = 0; !block.unfinished().empty(); ++k) {
        block.tell([&own, &job, k](std::size_t /*position*/, std::size_t problem, double x) {
          const ValueAndSlope<double> at = own(problem, x);
          job.trace(k, problem, x, at.value);
          return at;
        });
      }
    }
  };
  const py::gil_scoped_release unlocked;
  parallel_for((batch.size() + task_size - 1) / task_size,
               static_cast<double>(task_size) * nanoseconds_each, interrupts.execution(job.threads),
               solve_task);
}

void solve_builtin(py::handle description, const py::tuple& builtin) {
  NewtonJob job(description);
  Interrupts interrupts;
  with_builtin_target(builtin, job.columns, [&](const auto& target) {
    if (job.is_traced) {
      return solve_pointwise<false>(job, interrupts, [&](std::size_t problem, double x) {
        return target.template at<double>(problem, 1).with_slope(x);
      });
    }
    const py::gil_scoped_release unlocked;
    newton_batch(target, job.batch, job.options, interrupts.execution(job.threads),
                 kernels::active<kernels::NewtonKernels>().solve(target));
  });
}

/// `derivative` is None, True (f returns both) or another compiled function.
void solve_compiled(py::handle description, py::handle function, py::handle derivative,
                    const py::tuple& params) {
  NewtonJob job(description);
  Interrupts interrupts;
  const std::vector<Column> parameters = job.columns.each_of(params);
  const auto prepared = [parameters = std::span(parameters)](
                            CompiledTarget& target, std::size_t problem) -> CompiledTarget& {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      target.set_parameter(i, parameters[i][problem]);
    }
    return target;
  };
  CompiledTarget f(function, interrupts);
  if (derivative.is_none()) {
    solve_pointwise<true>(job, interrupts, [=](std::size_t problem, double x) mutable {
      return ValueAndSlope<double>{prepared(f, problem)(x), no_slope};
    });
  } else if (derivative.ptr() == Py_True) {
    solve_pointwise<false>(job, interrupts, [=](std::size_t problem, double x) mutable {
      return prepared(f, problem).with_slope(x);
    });
  } else {
    CompiledTarget fprime(derivative, interrupts);
    solve_pointwise<false>(job, interrupts, [=](std::size_t problem, double x) mutable {
      const double value = prepared(f, problem)(x);
      return ValueAndSlope<double>{value,
                                   std::isfinite(value) ? prepared(fprime, problem)(x) : no_slope};
    });
  }
}

}  // namespace

void bind_native_newton(py::module_& module) {
  module.def("solve_builtin", solve_builtin);
  module.def("solve_compiled", solve_compiled);
}

}  // namespace rmcore::bindings
