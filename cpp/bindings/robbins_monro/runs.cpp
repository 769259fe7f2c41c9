// Robbins-Monro on each kind of target, for one run or for many.
#include <functional>

#include "bindings/batch.hpp"
#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/robbins_monro/call.hpp"
#include "bindings/scratch.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/robbins_monro.hpp"
#include "rmcore/robbins_monro_batch.hpp"

namespace rmcore::bindings {
namespace {

const kernels::RobbinsMonroKernels& run_kernels() {
  return kernels::active<kernels::RobbinsMonroKernels>();
}

double* optional_output(py::handle array) {
  if (array.is_none()) return nullptr;
  return static_cast<double*>(py::reinterpret_borrow<py::array>(array).mutable_data());
}

RunPlan read_plan(const py::tuple& plan) {
  return {Schedule(plan[0]),
          plan[1].cast<std::int64_t>(),
          plan[2].cast<double>(),
          plan[3].cast<bool>(),
          plan[4],
          plan[5].cast<unsigned>(),
          optional_output(plan[6]),
          optional_output(plan[7])};
}

std::size_t count_runs(const py::tuple& shape) {
  std::size_t runs = 1;
  for (const py::handle length : shape) runs *= length.cast<std::size_t>();
  return runs;
}

/// One call from Python, with a `rmcore._batch.Problems` and a `rmcore._robbins_monro.Plan`.
/// Each way to run it returns a `rmcore._robbins_monro.Report`.
class Runs : RunCall {
  using Many = Batch<std::int64_t>;

 public:
  Runs(const py::tuple& problems, const py::tuple& given)
      : RunCall(read_plan(given), count_runs(problems[0])), problems_(problems) {}

  py::tuple on_builtin(const py::tuple& description, std::uint64_t seed) {
    Many batch = many();
    return with_builtin_target(description, batch.columns, [&](const auto& target) {
      return in_kernel(batch, job(batch, seed), target);
    });
  }

  py::tuple on_samples(const Doubles& data) {
    Many batch = many();
    RobbinsMonroJob unjudged = job(batch, 0);
    unjudged.plan.judged = false;
    return in_kernel(batch, unjudged, Samples{view(data), data.ndim() > 1 ? batch.size : 1});
  }

  py::tuple on_compiled(py::handle compiled) {
    CompiledTarget prototype(compiled, interrupts);
    if (is_one()) return report(run_one(prototype, x0(), bounds(), prototype.needs_gil()));
    Many batch = many();
    const auto advance = [&](const RobbinsMonroTask& task) {
      CompiledTarget target = prototype;
      const run_steps::Callable<CompiledTarget> observe{target, task.block};
      return run_steps::advance_task(task, observe, run_kernels().step);
    };
    return independently(batch, job(batch, 0), TargetCost::unknown, advance);
  }

  py::tuple on_python(py::handle g, py::handle args, py::handle rng) {
    PythonTarget target(g, args, rng, "g");
    if (!is_one()) return in_lockstep(target);
    const RobbinsMonroResult<> result = run_one(target, x0(), bounds());
    return report(result, target.cause());
  }

 private:
  [[nodiscard]] bool is_one() const { return py::len(problems_[0]) == 0; }
  [[nodiscard]] double x0() const { return problems_[1].cast<double>(); }
  [[nodiscard]] Bounds<> bounds() const {
    return {problems_[2].cast<double>(), problems_[3].cast<double>()};
  }

  template <class Target>
  py::tuple in_kernel(Many& batch, const RobbinsMonroJob& whole, const Target& target) {
    const auto advance = run_kernels().advance(target);
    return independently(batch, whole, TargetCost::builtin, [&](const RobbinsMonroTask& task) {
      const bool goes_on = advance(target, task);
      interrupts.count(static_cast<std::int64_t>(task.block.count * task.sizes.size()));
      return goes_on;
    });
  }

  py::tuple independently(Many& batch, const RobbinsMonroJob& whole, TargetCost cost,
                          const std::function<bool(const RobbinsMonroTask&)>& advance) {
    const auto fill = [&](std::int64_t k, std::span<double> sizes) {
      plan.schedule.fill(k, sizes);
      return true;
    };
    const Execution execution = interrupts.execution(plan.threads);
    const auto findings = [&] {
      const py::gil_scoped_release released;
      return run_robbins_monro_job(whole, cost, execution, fill, advance);
    }();
    return report(batch, findings);
  }

  py::tuple in_lockstep(PythonTarget& target) {
    const InputGuard guard(problems_);
    Many batch = many();
    const std::span<const py::ssize_t> shape = batch.shape;
    const auto type = py::dtype::of<double>();
    LentArray lent;
    py::handle x;
    const auto next_x = [&] {
      py::array& array = lent.get(type, shape);
      x = array;
      return static_cast<double*>(array.mutable_data());
    };
    const Workspace workspace(RobbinsMonroLockstep::workspace_for(batch.size));
    RobbinsMonroLockstep lockstep(job(batch, 0), workspace.numbers, next_x(),
                                  {.threads = plan.threads}, run_kernels().step);
    StepByStep sizes(plan.schedule, plan.steps);
    for (std::int64_t k = 1; batch.size > 0; ++k) {
      const double size = sizes(k);
      const Doubles y = target.array(target.call(x), x, shape);
      guard.check();
      if (!lockstep.advance(y.data(), size, next_x())) break;
      interrupts.count(static_cast<std::int64_t>(batch.size));
      interrupts.poll();
    }
    return report(batch, lockstep.findings(), target.calls(), target.cause());
  }

  Many many() {
    Many batch(problems_);
    if (plan.average) root_ = Doubles(batch.shape);
    return batch;
  }

  RobbinsMonroJob job(Many& batch, std::uint64_t seed) {
    return {.runs = batch.size,
            .x0 = batch.x0,
            .low = batch.low,
            .high = batch.high,
            .plan = {plan.steps, plan.ftol, plan.average,
                     batch.low.may_be_finite() || batch.high.may_be_finite()},
            .seed = seed,
            .root = optional_output(root_),
            .last = batch.last.mutable_data(),
            .status = batch.statuses().data(),
            .iterations = batch.iterations.mutable_data(),
            .trace_x = plan.trace_x,
            .trace_y = plan.trace_y};
  }

  py::tuple report(const RobbinsMonroResult<>& result, py::handle cause = py::none()) {
    const py::int_ status(static_cast<int>(result.status));
    return report(py::make_tuple(result.last, status, result.iterations, status, result.root),
                  py::make_tuple(result.late_mean.value, result.late_mean.error, py::none()), 0,
                  cause);
  }

  py::tuple report(const Many& batch, const RobbinsMonroFindings& findings,
                   std::int64_t shared_calls = 0, py::handle cause = py::none()) {
    const auto [value, error] = findings.farthest;
    return report(batch.outcome(root_), py::make_tuple(value, error, findings.farthest_run),
                  shared_calls, cause);
  }

  py::tuple report(const py::tuple& outcome, const py::tuple& late_mean, std::int64_t shared_calls,
                   py::handle cause) {
    fill_progress_bar();
    return py::make_tuple(outcome, late_mean, shared_calls, cause);
  }

  py::tuple problems_;
  py::object root_ = py::none();
};

}  // namespace

void bind_robbins_monro(py::module_& module) {
  using Tuple = const py::tuple&;
  module.def("run_builtin", [](Tuple problems, Tuple plan, Tuple description, std::uint64_t seed) {
    return Runs(problems, plan).on_builtin(description, seed);
  });
  module.def("run_samples", [](Tuple problems, Tuple plan, const Doubles& data) {
    return Runs(problems, plan).on_samples(data);
  });
  module.def("run_compiled", [](Tuple problems, Tuple plan, py::handle g) {
    return Runs(problems, plan).on_compiled(g);
  });
  module.def("run_python",
             [](Tuple problems, Tuple plan, py::handle g, py::handle args, py::handle rng) {
               return Runs(problems, plan).on_python(g, args, rng);
             });
  bind_plain_run(module);
  bind_stepper(module);
}

}  // namespace rmcore::bindings
