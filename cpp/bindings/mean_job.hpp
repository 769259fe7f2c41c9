// NumPy arrays and a Python schedule, seen as a job for the mean's drivers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "bindings/interrupts.hpp"
#include "bindings/schedule.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/mean.hpp"
#include "rmcore/mean/job.hpp"

namespace rmcore::bindings {

/// Whether it is an array of real numbers, and of no subclass that might have a mask.
inline bool is_plain_array(py::handle object) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return false;
  const char kind = py::reinterpret_borrow<py::array>(object).dtype().kind();
  return kind == 'f' || kind == 'i' || kind == 'u' || kind == 'b';
}

/// Held while a job may call Python. Each job has large buffers on the stack, so jobs that start
/// one another would overflow it long before Python's own limit is reached.
class NestingGuard {
 public:
  NestingGuard() {
    if (depth() >= 8) {
      py::set_error(PyExc_RecursionError, "schedules that use means are nested too deeply");
      throw py::error_already_set();
    }
    ++depth();
  }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard() { --depth(); }

 private:
  static int& depth() {
    thread_local int nested = 0;
    return nested;
  }
};

class MeanJob {
 public:
  /// Each array has the samples along axis 0, unless it is one sample. All but `samples` may be
  /// None.
  MeanJob(const py::array& samples, py::handle mask, py::handle weights, py::object description,
          NanPolicy nan_policy, bool is_one_sample = false)
      : description_(std::move(description)), sample_axes_(is_one_sample ? 0 : 1) {
    if (samples.ndim() == 0) throw py::value_error("samples must have an axis");
    if (!description_.is_none()) set_schedule();
    job_.kernels = &kernels_->loops;
    job_.nan_policy = nan_policy;
    job_.samples = table_of(samples);
    if (!mask.is_none()) job_.mask = table_like_samples(mask, false);
    if (!weights.is_none()) job_.weights = table_like_samples(weights, true);
    if (job_.steps && job_.weights) throw py::value_error("weights cannot go with a schedule");
  }
  MeanJob(const MeanJob&) = delete;
  MeanJob& operator=(const MeanJob&) = delete;
  ~MeanJob() = default;

  [[nodiscard]] const means::Job& get() const { return job_; }
  [[nodiscard]] bool is_small() const { return numbers() <= 1U << 17U; }

  /// Whether the job could stop partway, or run Python code.
  [[nodiscard]] bool may_fail() const {
    return job_.weights || job_.nan_policy == NanPolicy::refuse || !has_builtin_steps_;
  }

  /// Calls `work(execution)`, without the GIL if that is allowed and worth while.
  template <class Work>
  means::Fault run(unsigned threads, bool may_release, const Work& work) const {
    if (is_small()) return work(Execution{.threads = 1});
    Interrupts interrupts;
    std::optional<py::gil_scoped_release> release;
    if (may_release && !guard_) release.emplace();
    return work(interrupts.execution(guard_ ? 1 : threads));
  }

  /// Merges the axes of a sample into runs of evenly spaced columns.
  means::Layout layout_of(const py::array& array) {
    means::Layout layout{1, 1, 0, 0};
    if (sample_axes_ > 0) layout = {static_cast<std::size_t>(array.shape(0)), 1, array.strides(0)};
    py::ssize_t axis = array.ndim() - 1;
    for (py::ssize_t run = 1; axis >= sample_axes_; run *= array.shape(axis--)) {
      if (run == 1) layout.column_stride = array.strides(axis);
      if (array.shape(axis) != 1 && array.strides(axis) != run * layout.column_stride) break;
      layout.columns *= static_cast<std::size_t>(array.shape(axis));
    }
    if (axis < sample_axes_) return layout;
    std::vector<std::ptrdiff_t>& starts = run_starts_.emplace_back(1, 0);
    for (; axis >= sample_axes_; --axis) {
      const std::size_t inner = starts.size();
      starts.resize(inner * static_cast<std::size_t>(array.shape(axis)));
      for (std::size_t i = inner; i < starts.size(); ++i) {
        starts[i] = starts[i - inner] + array.strides(axis);
      }
    }
    layout.columns *= starts.size();
    layout.run_starts = starts;
    return layout;
  }

 private:
  [[nodiscard]] std::size_t numbers() const {
    return job_.samples.layout.rows * job_.samples.layout.columns;
  }

  void set_schedule() {
    const Schedule schedule(description_);
    const Schedule::Kind& kind = schedule.kind();
    if (std::holds_alternative<py::handle>(kind)) guard_.emplace();
    has_builtin_steps_ = !guard_ && !std::holds_alternative<std::span<const double>>(kind);
    job_.steps = [schedule](std::int64_t first, std::span<double> steps) {
      schedule.fill(first, steps);
      return is_valid_step(steps[0]);  // a builtin's first step is its largest
    };
  }

  means::Table table_of(const py::array& array) {
    const py::dtype dtype = array.dtype();
    const auto size = static_cast<std::size_t>(dtype.itemsize());
    const bool is_swapped =
        dtype.byteorder() == (std::endian::native == std::endian::little ? '>' : '<');
    const means::Convert convert = kernels_->converter(dtype.kind(), size, is_swapped);
    if (convert == nullptr) throw py::type_error("expected an array of real numbers");
    if (guard_) pin(array);
    constexpr unsigned aligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;
    const bool is_aligned = (static_cast<unsigned>(array.flags()) & aligned) != 0;
    return {static_cast<const std::byte*>(array.data()), layout_of(array), convert,
            dtype.kind() == 'f' && size == sizeof(double) && !is_swapped && is_aligned};
  }

  means::Table table_like_samples(py::handle object, bool may_be_one_column) {
    if (!py::isinstance<py::array>(object)) throw py::type_error("expected an array");
    const auto array = py::reinterpret_borrow<py::array>(object);
    if (array.ndim() > 0) {
      const means::Table table = table_of(array);
      const means::Layout& samples = job_.samples.layout;
      const std::size_t columns = table.layout.columns;
      if (table.layout.rows == samples.rows &&
          (columns == samples.columns || (may_be_one_column && columns == 1))) {
        return table;
      }
    }
    throw py::value_error("expected an array with the shape of the samples");
  }

  /// NumPy will not resize an array that has a weak reference, whatever a schedule asks of it.
  void pin(py::object array) {
    while (array && py::isinstance<py::array>(array)) {
      pins_.push_back(py::weakref(array, py::handle()));
      array = py::reinterpret_borrow<py::array>(array).base();
    }
  }

  const kernels::MeanKernels* kernels_ = &kernels::active<kernels::MeanKernels>();
  py::object description_;
  py::ssize_t sample_axes_;            // how many axes count the samples
  std::optional<NestingGuard> guard_;  // set if the schedule is a Python callable
  bool has_builtin_steps_ = true;
  std::list<std::vector<std::ptrdiff_t>> run_starts_;
  std::vector<py::object> pins_;
  means::Job job_;
};

}  // namespace rmcore::bindings
