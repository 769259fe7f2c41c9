// What a Python Mean holds. It changes only under the GIL, and never while Python code can run, so
// threads and re-entrant callbacks always see a whole state and there is no lock to outlive a fork.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bindings/schedule.hpp"
#include "rmcore/mean/strip.hpp"

namespace rmcore::bindings {

/// The moments of each element of a sample.
struct Elements {
  using Shape = std::vector<py::ssize_t>;

  static constexpr std::size_t most_elements = std::size_t{1} << 28U;

  means::Moments scalar;  // in use while the shape is empty
  Shape shape;
  std::vector<means::Strip> strips;

  Elements() = default;

  /// Every element begins as `start`.
  Elements(Shape sample_shape, const means::Moments& start) : shape(std::move(sample_shape)) {
    if (shape.empty()) {
      scalar = start;
      return;
    }
    std::size_t size = 1;
    for (const py::ssize_t length : shape) size *= static_cast<std::size_t>(length);
    if (size > most_elements) {
      throw py::value_error(
          "a sample may have at most 2**28 elements, each of which takes 48 bytes "
          "in a Mean, and this has " +
          std::to_string(size));
    }
    strips = means::strips_for(size);
    if (!start.weights.empty()) set_each([&](std::size_t) { return start; });
  }

  /// Until a first sample, any shape is welcome.
  [[nodiscard]] bool is_blank() const { return shape.empty() && scalar.weights.count == 0; }

  [[nodiscard]] std::uint64_t largest_count() const {
    std::uint64_t count = scalar.weights.count;
    for (const means::Strip& strip : strips) {
      for (const means::Weights& weights : strip.weights()) count = std::max(count, weights.count);
    }
    return count;
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    if (shape.empty()) visit(scalar);
    for (const means::Strip& strip : strips) {
      for (std::size_t column = 0; column < strip.columns(); ++column) visit(strip[column]);
    }
  }

  template <class Make>
  void set_each(const Make& make) {
    if (shape.empty()) scalar = make(0);
    std::size_t index = 0;
    for (means::Strip& strip : strips) {
      strip.change_each([&](means::Moments& moments, std::size_t) {
        moments = make(index++);
        return true;
      });
    }
  }
};

struct MeanState {
  Elements elements;
  /// Goes up with each change, so that work done on a copy can tell whether it is still current.
  std::uint64_t revision = 0;
  NanPolicy nan_policy = NanPolicy::propagate;
  std::optional<Schedule> steps;  // borrows from `description`
  py::object description = py::none();
  py::object schedule = py::none();  // as the user gave it
};

/// Takes a plain array as many samples, or as one. Returns false, having changed nothing, for any
/// other object and for a fault, which the general path in Python can then report.
bool try_extend(MeanState& state, py::handle samples, bool is_one_sample);

/// Makes the base class of rmcore.Mean, and adds it and its helpers to the module.
void bind_accumulator(py::module_& module);

void bind_running_mean(py::module_& module);

/// Raises TypeError if the object is not an accumulator.
MeanState& state_of(py::handle accumulator);

}  // namespace rmcore::bindings
