#include "kernels/robbins_monro.hpp"

#include <memory>

#include "bindings/builtin_target.hpp"
#include "bindings/compiled_target.hpp"
#include "bindings/python_target.hpp"
#include "bindings/schedule.hpp"
#include "kernels/dispatch.hpp"
#include "rmcore/robbins_monro_batch.hpp"

namespace rmcore::bindings {
namespace {

const kernels::RobbinsMonroKernels& table() {
  return kernels::active<kernels::RobbinsMonroKernels>();
}

template <class T>
T* output(py::handle array) {
  if (array.is_none()) return nullptr;
  return static_cast<T*>(py::reinterpret_borrow<py::array>(array).mutable_data());
}

/// Whether an array that a target has had is ours alone again, and laid out as it was.
bool is_reusable(const Doubles& array, std::span<const py::ssize_t> shape) {
  return array.ref_count() == 1 && Doubles::check_(array) && array.owndata() && array.writeable() &&
         std::ranges::equal(shape, std::span(array.shape(), array.shape() + array.ndim()));
}

void report_progress(Interrupts& interrupts, py::handle progress) {
  interrupts.on_check = [&interrupts, progress] { progress(interrupts.done()); };
}

/// One run on a Python target. `x` and `y` are None, or have room for its trace.
py::tuple run_one(py::handle g, py::handle args, py::handle rng, double x0, py::handle schedule,
                  std::int64_t steps, double ftol, bool average, double low, double high,
                  py::handle x, py::handle y, py::handle progress) {
  PythonTarget target(g, args, rng, "g");
  Interrupts interrupts;
  report_progress(interrupts, progress);
  Pacer pacer(interrupts);
  double* next_x = output<double>(x);
  double* next_y = output<double>(y);
  const auto observe = [&](double point) {
    pacer.tick();
    const double value = target(point);
    if (next_x != nullptr) {
      *next_x++ = point;
      *next_y++ = value;
    }
    return value;
  };
  const auto result = robbins_monro(
      observe, x0,
      RobbinsMonroOptions<Schedule>{Schedule(schedule), steps, ftol, average, {low, high}});
  if (next_x != nullptr) *next_x = result.last;
  return py::make_tuple(result.root, result.last, static_cast<int>(result.status),
                        result.iterations, result.function_calls, target.cause());
}

/// A `rmcore._robbins_monro.Job`, with its arrays held for as long as this lives.
class Job {
 public:
  explicit Job(py::handle job)
      : runs_(job.attr("runs").cast<std::size_t>()),
        columns_(runs_),
        description_(job.attr("schedule")),
        schedule_(description_),
        threads_(job.attr("threads").cast<unsigned>()),
        progress_(job.attr("progress")),
        core_{
            .runs = runs_,
            .x0 = columns_(job.attr("x0")),
            .low = columns_(job.attr("low")),
            .high = columns_(job.attr("high")),
            .plan = {.steps = job.attr("steps").cast<std::int64_t>(),
                     .ftol = job.attr("ftol").cast<double>(),
                     .average = job.attr("average").cast<bool>(),
                     .bounded = job.attr("bounded").cast<bool>()},
            .root = output<double>(job.attr("root")),
            .last = output<double>(job.attr("last")),
            .status = reinterpret_cast<Status*>(output<std::uint8_t>(job.attr("status"))),
            .iterations = output<std::int64_t>(job.attr("iterations")),
            .trace_x = output<double>(job.attr("trace_x")),
            .trace_y = output<double>(job.attr("trace_y")),
        } {
    report_progress(interrupts_, progress_);
  }

  void run_builtin(const py::tuple& description, std::uint64_t seed) {
    core_.seed = seed;
    with_builtin_target(description, columns_, [&](const auto& target) { run_kernel(target); });
  }

  void run_samples(const Doubles& data) {
    core_.plan.judged = false;
    run_kernel(Samples{view(data), data.ndim() == 1 ? 1 : runs_});
  }

  void run_compiled(py::handle compiled) {
    const CompiledTarget prototype(compiled, interrupts_);
    run(TargetCost::unknown, [&](const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
      CompiledTarget target = prototype;
      advance_runs(EachRun<CompiledTarget>{&target}, job, task);
    });
  }

  /// Returns how often g was called, and its latest error that read as NaN.
  py::tuple run_python(py::handle g, py::handle args, py::handle rng, const py::array& like) {
    PythonTarget target(g, args, rng, "g");
    const auto& kernels = table();
    const auto shape = shape_of(like);
    Doubles x(shape);
    const std::unique_ptr<void, void (*)(void*)> lockstep(
        kernels.new_lockstep(core_, x.mutable_data()), kernels.delete_lockstep);
    for (std::int64_t k = 1;; ++k) {
      const double size = schedule_(k);
      const Doubles y = target.array(target.call(x), x, shape);
      if (!is_reusable(x, shape)) x = Doubles(shape);
      if (!kernels.advance_lockstep(lockstep.get(), y.data(), size, x.mutable_data())) {
        return py::make_tuple(k, target.cause());
      }
      interrupts_.count(static_cast<std::int64_t>(runs_));
      interrupts_.poll();
    }
  }

 private:
  template <class Target>
  void run_kernel(const Target& target) {
    const auto advance = table().advance(target);
    run(TargetCost::builtin, [&](const RobbinsMonroJob& job, const RobbinsMonroTask& task) {
      advance(target, job, task);
      interrupts_.count(static_cast<std::int64_t>(task.runs * task.sizes.size()));
    });
  }

  template <class Advance>
  void run(TargetCost cost, const Advance& advance) {
    const py::gil_scoped_release released;
    const auto fill = [&](std::int64_t k, std::span<double> sizes) { schedule_.fill(k, sizes); };
    run_robbins_monro_job(core_, cost, interrupts_.execution(threads_), fill, advance);
  }

  std::size_t runs_;
  Columns columns_;
  py::object description_;
  Schedule schedule_;
  unsigned threads_;
  py::object progress_;
  Interrupts interrupts_;
  RobbinsMonroJob core_;
};

}  // namespace

void bind_robbins_monro(py::module_& module) {
  module.def("run_one", run_one);
  module.def("run_builtin", [](py::handle job, const py::tuple& description, std::uint64_t seed) {
    Job(job).run_builtin(description, seed);
  });
  module.def("run_samples",
             [](py::handle job, const Doubles& data) { Job(job).run_samples(data); });
  module.def("run_compiled", [](py::handle job, py::handle g) { Job(job).run_compiled(g); });
  module.def("run_python", [](py::handle job, py::handle g, py::handle args, py::handle rng) {
    return Job(job).run_python(g, args, rng, job.attr("last"));
  });
}

}  // namespace rmcore::bindings
