// NumPy arrays and a Python schedule, seen as a batch for the mean's drivers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "bindings/interrupts.hpp"
#include "bindings/mean/numbers.hpp"
#include "bindings/schedule.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/mean.hpp"

namespace rmcore::bindings::mean {

using Shape = std::vector<py::ssize_t>;

inline const kernels::MeanKernels& active_kernels() {
  return kernels::active<kernels::MeanKernels>();
}

/// Nothing unless it is a plain array of a usual dtype, whose axes from `first_axis` on merge into
/// evenly spaced columns. That is 1 if it has an axis of samples, and 0 if it is one sample.
inline means::MatrixView try_view(py::handle object, py::ssize_t first_axis = 1) {
  if (Py_TYPE(object.ptr()) != numpy_types.ndarray) return {};
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype dtype = array.dtype();
  if (array.ndim() == 0 || (dtype.byteorder() != '=' && dtype.byteorder() != '|')) return {};
  means::Strides bytes{first_axis == 0 ? 0 : array.strides(0), 0};
  for (py::ssize_t axis = array.ndim() - 1, run = 1; axis >= first_axis;
       run *= array.shape(axis--)) {
    if (array.shape(axis) == 1) continue;
    if (run == 1) bytes.column = array.strides(axis);
    if (array.strides(axis) != run * bytes.column) return {};
  }
  const auto size = static_cast<std::size_t>(dtype.itemsize());
  const auto offsets = reinterpret_cast<std::uintptr_t>(array.data()) |
                       static_cast<std::uintptr_t>(bytes.row) |
                       static_cast<std::uintptr_t>(bytes.column);
  return {static_cast<const std::byte*>(array.data()), bytes,
          active_kernels().converter(dtype.kind(), size),
          dtype.kind() == 'f' && size == sizeof(double) && offsets % alignof(double) == 0};
}

/// A new array of doubles, which can be viewed.
inline py::array converted(const py::array& array) {
  return py::module_::import("numpy").attr("array")(array, "d", py::arg("order") = "C");
}

class ArrayBatch {
 public:
  /// NumPy converts an array that cannot be viewed. `mask`, `weights` and `schedule` may be None.
  ArrayBatch(const py::array& samples, py::ssize_t first_axis, py::handle mask, py::handle weights,
             const py::object& schedule, NanPolicy nan_policy)
      : shape(samples.shape() + first_axis, samples.shape() + samples.ndim()),
        batch{&active_kernels().loops,
              first_axis == 0 ? 1 : static_cast<std::size_t>(samples.shape(0)),
              1,
              {}} {
    for (const py::ssize_t length : shape) batch.columns *= static_cast<std::size_t>(length);
    batch.nan_policy = nan_policy;
    if (!schedule.is_none()) set_schedule(schedule);
    batch.samples = view_of(samples, first_axis);
    if (!mask.is_none()) batch.mask = view_of(mask.cast<py::array>(), first_axis);
    if (!weights.is_none()) batch.weights = view_of(weights.cast<py::array>(), first_axis);
    nested += calls_python_ ? 1 : 0;
  }
  ArrayBatch(const ArrayBatch&) = delete;
  ArrayBatch& operator=(const ArrayBatch&) = delete;
  ~ArrayBatch() {
    if (calls_python_) --nested;
  }

  const Shape shape;  // of one sample
  means::Batch batch;

  [[nodiscard]] bool is_small() const { return batch.rows * batch.columns <= 1U << 17U; }

  /// Whether the input could be refused partway, or Python code could run.
  [[nodiscard]] bool may_fail() const {
    return batch.weights || batch.nan_policy == NanPolicy::refuse || steps_may_fail_;
  }

  /// Calls `work(execution)`, and raises if the input was bad. Unless it `holds_gil`, long work
  /// lets other threads run and can be interrupted.
  template <class Work>
  void run(unsigned threads, bool holds_gil, const Work& work) const {
    if (is_small() || calls_python_) threads = 1;
    if (is_small() || holds_gil) {
      work(Execution{.threads = threads});
    } else {
      Interrupts interrupts;
      std::optional<py::gil_scoped_release> release;
      if (!calls_python_) release.emplace();
      work(interrupts.execution(threads));
    }
    if (batch.status == Status::completed) return;
    if (batch.status == Status::non_finite)
      throw py::value_error("a sample is NaN, and nan_policy is 'raise'");
    if (batch.steps) throw py::value_error("schedule gave a step that is not finite");
    throw py::value_error(py::str("weights must be finite and zero or more, but one is {:g}")
                              .format(batch.bad_weight.load()));
  }

 private:
  void set_schedule(const py::object& description) {
    const Schedule schedule(kept_.emplace_back(description));
    calls_python_ = schedule.needs_python();
    // Each batch has large buffers on the stack, which would overflow long before Python's limit.
    if (calls_python_ && nested >= 8) {
      py::set_error(PyExc_RecursionError, "schedules that use means are nested too deeply");
      throw py::error_already_set();
    }
    steps_may_fail_ = !PyTuple_Check(description.ptr()) || !is_valid_step(schedule(1));
    batch.steps = [schedule](std::int64_t first, std::span<double> steps) {
      schedule.fill(first, steps);
      return is_valid_step(steps[0]);  // a builtin's first step is its largest
    };
  }

  means::MatrixView view_of(py::array array, py::ssize_t first_axis) {
    const auto size = static_cast<std::size_t>(array.size());
    const bool is_one_column = array.ndim() == 1 && first_axis == 1 && size == batch.rows;
    if (!is_one_column && size != batch.rows * batch.columns)
      throw py::value_error("the shapes differ");
    if (size == 0) return {};
    means::MatrixView view = try_view(array, first_axis);
    if (!view) {
      array = converted(array);
      kept_.push_back(array);
      view = try_view(array, first_axis);
    }
    // NumPy will not resize an array that has a weak reference, whatever a schedule asks of it.
    for (py::object base = array; calls_python_ && base && py::isinstance<py::array>(base);
         base = py::array(base).base()) {
      kept_.push_back(py::weakref(base, py::handle()));
    }
    return view;
  }

  static inline thread_local int nested = 0;

  bool calls_python_ = false;
  bool steps_may_fail_ = false;
  std::vector<py::object> kept_;
};

}  // namespace rmcore::bindings::mean
