// What a Python Mean holds. It changes only under the GIL, and never while Python code can run, so
// threads and re-entrant callbacks always see a whole state and there is no lock to outlive a fork.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "bindings/mean/array_batch.hpp"
#include "rmcore/mean_batch.hpp"

namespace rmcore::bindings::mean {

/// One of the core's two accumulators: `scalar` while the shape is empty.
struct ShapedMean {
  Mean<> scalar;
  Shape shape;
  VectorMean<> vector{0};

  /// Until a first sample, any shape is welcome.
  [[nodiscard]] bool is_blank() const { return shape.empty() && scalar.count() == 0; }

  /// Takes a shape, with every element where `scalar` starts.
  void reshape(const Shape& wanted) {
    if (wanted == shape) return;
    if (!is_blank()) {
      throw py::value_error(py::str("this Mean holds samples of shape {}, and cannot take shape {}")
                                .format(as_tuple(shape), as_tuple(wanted)));
    }
    std::size_t size = 1;
    for (const py::ssize_t length : wanted) size *= static_cast<std::size_t>(length);
    if (size > std::size_t{1} << 28U) {
      throw py::value_error(
          "a sample may have at most 2**28 elements, each of which takes 48 bytes in a Mean, and "
          "this has " +
          std::to_string(size));
    }
    vector = VectorMean<>(size);
    shape = wanted;
    const means::Moments start = std::exchange(scalar.moments(), {});
    if (!start.weights.empty()) set_each([&] { return start; });
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    if (shape.empty()) visit(scalar.moments());
    for (std::size_t i = 0; i < vector.size(); ++i) visit(vector[i].moments());
  }

  template <class Next>
  void set_each(const Next& next) {
    if (shape.empty()) scalar.moments() = next();
    for (means::Panel& panel : vector.panels()) {
      panel.change_each([&](means::Moments& moments, std::size_t) { moments = next(); });
    }
  }

  static py::tuple as_tuple(Shape lengths) {  // NOLINT(performance-unnecessary-value-param)
    py::list list;  // which can run Python code, and so change a shape that was not copied
    for (const py::ssize_t length : lengths) list.append(length);
    return {list};
  }
};

struct State {
  ShapedMean mean;
  /// Goes up with each change, so that work done on a copy can tell whether it is still current.
  std::uint64_t revision = 0;
  NanPolicy nan_policy = NanPolicy::propagate;
  py::object schedule = py::none();  // as the user gave it
  py::object description = py::none();
  py::object labels = py::none();
  std::optional<Schedule> steps{};  // borrows from `description`

  /// The old objects may run code as they go, so they go last.
  void become(State next) {
    next.revision = revision + 1;
    std::swap(*this, next);
  }

  /// Takes all of the samples or none. Whatever could fail or be interrupted is done on a copy.
  void take(const py::array& samples, py::ssize_t first_axis, py::handle mask, py::handle weights,
            py::object new_labels, unsigned threads) {
    for (int attempt = 0; attempt < 100; ++attempt) {
      const std::uint64_t before = revision;
      const ArrayBatch input(samples, first_axis, mask, weights, description, nan_policy);
      if (input.batch.rows == 0 && input.shape.empty()) return;
      std::optional<ShapedMean> copy;
      if (input.may_fail() || !(input.is_small() || input.batch.rows == 1)) copy = mean;
      ShapedMean& target = copy ? *copy : mean;
      target.reshape(input.shape);
      // If another thread got in first, the GIL keeps it from doing so again.
      input.run(threads, !copy || attempt > 0, [&](const Execution& execution) {
        if (input.shape.empty()) return add_batch(target.scalar.moments(), input.batch, execution);
        add_batch(target.vector.panels(), input.batch, execution);
      });
      if (copy && revision != before) continue;
      if (copy) mean = std::move(*copy);
      if (labels.is_none()) labels = std::move(new_labels);
      ++revision;
      return;
    }
    throw std::runtime_error("the Mean kept changing while its schedule was being called");
  }
};

/// Makes the base class of rmcore.Mean, and adds it to the module.
void bind_accumulator(py::module_& module);

/// Raises TypeError if the object is not an accumulator.
State& state_of(py::handle accumulator);

}  // namespace rmcore::bindings::mean
