// Robbins-Monro on each kind of target, for one run or for many.
#include "kernels/robbins_monro.hpp"

#include <cmath>
#include <functional>
#include <optional>

#include "bindings/batch.hpp"
#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/python_target.hpp"
#include "bindings/schedule.hpp"
#include "bindings/scratch.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/targets.hpp"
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

template <class G>
auto paced(G g, Interrupts& interrupts) {
  return [g, pacer = Pacer(interrupts)](double x) mutable {
    pacer.tick();
    return g(x);
  };
}

/// One call from Python, with a `rmcore._batch.Problems` and a `rmcore._robbins_monro.Plan`.
/// Each way to run it returns a `rmcore._batch.Outcome`.
class Runs {
  using Many = Batch<std::int64_t>;

 public:
  Runs(const py::tuple& problems, const py::tuple& plan)
      : guard_(problems),
        schedule_(plan[0]),
        options_{StepByStep(schedule_, plan[1].cast<std::int64_t>()), plan[1].cast<std::int64_t>(),
                 plan[2].cast<double>(), plan[3].cast<bool>()},
        threads_(plan[4].cast<unsigned>()),
        trace_x_(optional_output(plan[6])),
        trace_y_(optional_output(plan[7])) {
    interrupts_.on_check = [this, progress = plan[5].ptr()] {
      py::handle{progress}(interrupts_.done());
    };
    if (py::len(problems[0]) == 0) {
      x0_ = problems[1].cast<double>();
      options_.bounds = {problems[2].cast<double>(), problems[3].cast<double>()};
    } else {
      const Many& batch = batch_.emplace(problems);
      if (options_.average) root_ = Doubles(batch.shape);
    }
  }

  py::tuple on_builtin(const py::tuple& description, std::uint64_t seed) {
    Columns columns(batch_ ? batch_->size : 1);
    return with_builtin_target(description, columns,
                               [&](const auto& target) { return in_kernel(target, seed); });
  }

  py::tuple on_samples(const Doubles& data) {
    options_.judged = false;
    return in_kernel(Samples{view(data), batch_ && data.ndim() > 1 ? batch_->size : 1}, 0);
  }

  py::tuple on_compiled(py::handle compiled) {
    const CompiledTarget prototype(compiled, interrupts_);
    if (!batch_) return alone(prototype, true);
    return independently(*batch_, TargetCost::unknown, 0, [&](const RobbinsMonroTask& task) {
      CompiledTarget target = prototype;
      const run_steps::Callable<CompiledTarget> observe{target, task.block};
      return run_steps::advance_task(task, observe, run_kernels().step);
    });
  }

  /// Also returns how often g was called, and its latest error that read as NaN.
  py::tuple on_python(py::handle g, py::handle args, py::handle rng) {
    PythonTarget target(g, args, rng, "g");
    const py::tuple outcome =
        batch_ ? in_lockstep(*batch_, target) : alone(paced(std::ref(target), interrupts_), false);
    return py::make_tuple(outcome, target.calls(), target.cause());
  }

 private:
  template <class G>
  py::tuple alone(G g, bool is_native) {
    std::size_t calls = 0;
    const auto observe = [&, x = trace_x_, y = trace_y_](double point) RMCORE_INLINE_LAMBDA {
      const double value = g(point);
      if (x == nullptr) [[likely]] {
        return value;
      }
      x[calls] = point;
      return y[calls++] = value;
    };
    std::optional<py::gil_scoped_release> released;
    if (is_native && !schedule_.needs_python()) released.emplace();
    const auto result = robbins_monro(observe, x0_, options_);
    released.reset();
    if (trace_x_ != nullptr) trace_x_[calls] = result.last;
    const auto status = static_cast<int>(result.status);
    return py::make_tuple(result.last, status, result.iterations, status, result.root);
  }

  template <class Target>
  py::tuple in_kernel(const Target& target, std::uint64_t seed) {
    if (!batch_) {
      const auto normals = kernels::active<kernels::TargetKernels>().normals;
      return alone(paced(run_steps::OneRun(target, seed, normals), interrupts_), true);
    }
    const auto advance = run_kernels().advance(target);
    return independently(*batch_, TargetCost::builtin, seed, [&](const RobbinsMonroTask& task) {
      const bool goes_on = advance(target, task);
      interrupts_.count(static_cast<std::int64_t>(task.block.count * task.sizes.size()));
      return goes_on;
    });
  }

  template <class Advance>
  py::tuple independently(Many& batch, TargetCost cost, std::uint64_t seed,
                          const Advance& advance) {
    const auto fill = [&](std::int64_t k, std::span<double> sizes) {
      schedule_.fill(k, sizes);
      return true;
    };
    const RobbinsMonroJob whole = job(batch, seed);
    {
      const py::gil_scoped_release released;
      run_robbins_monro_job(whole, cost, interrupts_.execution(threads_), fill, advance);
    }
    return batch.outcome(root_);
  }

  py::tuple in_lockstep(Many& batch, PythonTarget& target) {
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
    RobbinsMonroLockstep lockstep(job(batch, 0), workspace.numbers, next_x(), {.threads = threads_},
                                  run_kernels().step);
    for (std::int64_t k = 1; batch.size > 0; ++k) {
      const double size = options_.schedule(k);
      const Doubles y = target.array(target.call(x), x, shape);
      guard_.check();
      if (!lockstep.advance(y.data(), size, next_x())) break;
      interrupts_.count(static_cast<std::int64_t>(batch.size));
      interrupts_.poll();
    }
    return batch.outcome(root_);
  }

  RobbinsMonroJob job(Many& batch, std::uint64_t seed) {
    RobbinsMonroPlan plan = options_.plan();
    for (const Column side : {batch.low, batch.high}) {
      plan.bounded = plan.bounded || side.each != nullptr || std::isfinite(side.shared);
    }
    return {.runs = batch.size,
            .x0 = batch.x0,
            .low = batch.low,
            .high = batch.high,
            .plan = plan,
            .seed = seed,
            .root = optional_output(root_),
            .last = batch.last.mutable_data(),
            .status = batch.statuses().data(),
            .iterations = batch.iterations.mutable_data(),
            .trace_x = trace_x_,
            .trace_y = trace_y_};
  }

  InputGuard guard_;
  Schedule schedule_;
  RobbinsMonroOptions<StepByStep> options_;
  unsigned threads_;
  double* trace_x_;
  double* trace_y_;
  double x0_ = 0;
  std::optional<Many> batch_;  // none for one run
  py::object root_ = py::none();
  Interrupts interrupts_;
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
}

}  // namespace rmcore::bindings
