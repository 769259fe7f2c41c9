// Robbins-Monro on each kind of target, for one run or for many.
#include <functional>
#include <optional>

#include "bindings/batch.hpp"
#include "bindings/builtin_target.hpp"
#include "bindings/c_api.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/python_target.hpp"
#include "bindings/robbins_monro/stepper.hpp"
#include "bindings/schedule.hpp"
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

// pybind11's accessors would add a tenth to the time of a short run.
py::handle item(py::handle tuple, Py_ssize_t i) { return PyTuple_GET_ITEM(tuple.ptr(), i); }
double number(py::handle tuple, Py_ssize_t i) { return PyFloat_AsDouble(item(tuple, i).ptr()); }

/// One call from Python, with a `rmcore._batch.Problems` and a `rmcore._robbins_monro.Plan`.
/// Each way to run it returns a `rmcore._robbins_monro.Report`.
class Runs {
  using Many = Batch<std::int64_t>;

 public:
  Runs(py::handle problems, py::handle plan)
      : problems_(problems),
        plan_(plan),
        schedule_(item(plan, 0)),
        steps_(PyLong_AsLongLong(item(plan, 1).ptr())),
        trace_x_(optional_output(item(plan, 6))),
        trace_y_(optional_output(item(plan, 7))) {
    interrupts_.on_check = [this] {
      if (!progress_) {
        progress_ = item(plan_, 5)(static_cast<double>(steps_) * static_cast<double>(runs_));
        progress_.attr("send")(py::none());
      }
      progress_.attr("send")(interrupts_.done());
    };
  }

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
    CompiledTarget prototype(compiled, interrupts_);
    if (is_one()) return report(alone(prototype, !prototype.needs_gil()));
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
    auto paced = [&, pacer = Pacer(interrupts_)](double x) mutable RMCORE_INLINE_LAMBDA {
      pacer.tick();
      return target(x);
    };
    const RobbinsMonroResult<> result = alone(paced, false);
    return report(result, target.cause());
  }

 private:
  [[nodiscard]] bool is_one() const { return PyTuple_GET_SIZE(item(problems_, 0).ptr()) == 0; }
  [[nodiscard]] double ftol() const { return number(plan_, 2); }
  [[nodiscard]] bool is_averaged() const { return item(plan_, 3).ptr() == Py_True; }
  [[nodiscard]] unsigned threads() const { return item(plan_, 4).cast<unsigned>(); }

  template <class G>
  RobbinsMonroResult<> alone(G& g, bool is_native) {
    StepByStep sizes(schedule_, steps_);
    const RobbinsMonroOptions<StepByStep&> options{
        sizes, steps_, ftol(), is_averaged(), {number(problems_, 2), number(problems_, 3)}};
    const double x0 = number(problems_, 1);
    std::optional<py::gil_scoped_release> released;
    if (is_native && !schedule_.needs_python()) released.emplace();
    if (trace_x_ == nullptr) return robbins_monro(g, x0, options);
    std::size_t calls = 0;
    const auto traced = [&](double x) {
      trace_x_[calls] = x;
      return trace_y_[calls++] = g(x);
    };
    const auto result = robbins_monro(traced, x0, options);
    trace_x_[calls] = result.last;
    return result;
  }

  template <class Target>
  py::tuple in_kernel(Many& batch, const RobbinsMonroJob& whole, const Target& target) {
    const auto advance = run_kernels().advance(target);
    return independently(batch, whole, TargetCost::builtin, [&](const RobbinsMonroTask& task) {
      const bool goes_on = advance(target, task);
      interrupts_.count(static_cast<std::int64_t>(task.block.count * task.sizes.size()));
      return goes_on;
    });
  }

  py::tuple independently(Many& batch, const RobbinsMonroJob& whole, TargetCost cost,
                          const std::function<bool(const RobbinsMonroTask&)>& advance) {
    const auto fill = [&](std::int64_t k, std::span<double> sizes) {
      schedule_.fill(k, sizes);
      return true;
    };
    const Execution execution = interrupts_.execution(threads());
    const auto findings = [&] {
      const py::gil_scoped_release released;
      return run_robbins_monro_job(whole, cost, execution, fill, advance);
    }();
    return report(batch, findings);
  }

  py::tuple in_lockstep(PythonTarget& target) {
    const InputGuard guard(py::reinterpret_borrow<py::object>(problems_));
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
                                  {.threads = threads()}, run_kernels().step);
    StepByStep sizes(schedule_, steps_);
    for (std::int64_t k = 1; batch.size > 0; ++k) {
      const double size = sizes(k);
      const Doubles y = target.array(target.call(x), x, shape);
      guard.check();
      if (!lockstep.advance(y.data(), size, next_x())) break;
      interrupts_.count(static_cast<std::int64_t>(batch.size));
      interrupts_.poll();
    }
    return report(batch, lockstep.findings(), target.calls(), target.cause());
  }

  Many many() {
    Many batch(py::reinterpret_borrow<py::tuple>(problems_));
    runs_ = batch.size;
    if (is_averaged()) root_ = Doubles(batch.shape);
    return batch;
  }

  RobbinsMonroJob job(Many& batch, std::uint64_t seed) {
    return {.runs = batch.size,
            .x0 = batch.x0,
            .low = batch.low,
            .high = batch.high,
            .plan = {steps_, ftol(), is_averaged(),
                     batch.low.may_be_finite() || batch.high.may_be_finite()},
            .seed = seed,
            .root = optional_output(root_),
            .last = batch.last.mutable_data(),
            .status = batch.statuses().data(),
            .iterations = batch.iterations.mutable_data(),
            .trace_x = trace_x_,
            .trace_y = trace_y_};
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
    if (progress_) progress_.attr("send")(py::none());
    return py::make_tuple(outcome, late_mean, shared_calls, cause);
  }

  py::handle problems_;
  py::handle plan_;
  Schedule schedule_;
  std::int64_t steps_;
  std::size_t runs_ = 1;
  double* trace_x_;
  double* trace_y_;
  py::object root_ = py::none();
  py::object progress_;  // made once a run proves long
  Interrupts interrupts_;
};

PyObject* run_python(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  return c_api::translating_exceptions([&] {
    if (count != 5) throw py::type_error("run_python takes five arguments");
    return Runs(args[0], args[1]).on_python(args[2], args[3], args[4]);
  });
}

PyMethodDef run_functions[] = {
    {"run_python", c_api::as_c_function(run_python), METH_FASTCALL, nullptr}, {}};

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
  if (PyModule_AddFunctions(module.ptr(), run_functions) != 0) throw py::error_already_set();
  bind_stepper(module);
}

}  // namespace rmcore::bindings
