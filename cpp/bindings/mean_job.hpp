// NumPy arrays and a Python schedule, seen as a job for the mean's drivers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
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

/// Python's names for the policies, in their order.
inline constexpr const char* nan_policy_names[] = {"propagate", "omit", "raise"};

inline NanPolicy nan_policy_named(py::handle name) {
  for (std::uint8_t i = 0; PyUnicode_Check(name.ptr()) && i < std::size(nan_policy_names); ++i) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), nan_policy_names[i]) == 0) return NanPolicy{i};
  }
  throw py::value_error(
      py::str("nan_policy must be 'propagate', 'omit' or 'raise', not {!r}").format(name));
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
  /// In place of an axis: the array is one sample.
  static constexpr py::ssize_t one_sample = std::numeric_limits<py::ssize_t>::max();

  /// The samples follow one another along `axis`. All but `samples` may be None.
  MeanJob(const py::array& samples, py::ssize_t axis, py::handle mask, py::handle weights,
          py::object description, NanPolicy nan_policy)
      : description_(std::move(description)), axis_(axis) {
    if (axis != one_sample && (axis < 0 || axis >= samples.ndim())) {
      throw py::value_error("samples must have an axis");
    }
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
    const py::ssize_t along = array.ndim() == 1 && axis_ != one_sample ? 0 : axis_;
    const auto before = [along](py::ssize_t axis) { return axis - (axis - 1 == along ? 2 : 1); };
    const py::ssize_t* lengths = array.shape();
    const py::ssize_t* strides = array.strides();
    means::Layout layout{1, 1, 0, 0};
    if (along != one_sample) layout = {static_cast<std::size_t>(lengths[along]), 1, strides[along]};
    py::ssize_t axis = before(array.ndim());
    for (; axis >= 0; axis = before(axis)) {
      const auto run = static_cast<py::ssize_t>(layout.columns);
      if (run == 1) layout.column_stride = strides[axis];
      if (lengths[axis] != 1 && strides[axis] != run * layout.column_stride) break;
      layout.columns *= static_cast<std::size_t>(lengths[axis]);
    }
    if (axis < 0) return layout;
    std::vector<std::ptrdiff_t>& starts = run_starts_.emplace_back(1, 0);
    for (; axis >= 0; axis = before(axis)) {
      const std::size_t inner = starts.size();
      starts.resize(inner * static_cast<std::size_t>(lengths[axis]));
      for (std::size_t i = inner; i < starts.size(); ++i)
        starts[i] = starts[i - inner] + strides[axis];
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
    if (array.ndim() == 1 || array.ndim() > axis_) {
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
  py::ssize_t axis_;
  std::optional<NestingGuard> guard_;  // set if the schedule is a Python callable
  bool has_builtin_steps_ = true;
  std::list<std::vector<std::ptrdiff_t>> run_starts_;
  std::vector<py::object> pins_;
  means::Job job_;
};

}  // namespace rmcore::bindings
