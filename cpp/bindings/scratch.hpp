// The memory of a solver that calls a Python target on arrays, and what keeps that target from
// harming it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {

/// Numbers that start on a cache line. NumPy asks for huge pages, which spares a large workspace
/// most of its page faults.
struct Workspace {
  explicit Workspace(std::size_t count) : array(static_cast<py::ssize_t>(count + 8)) {
    void* first = array.mutable_data();
    auto room = static_cast<std::size_t>(array.nbytes());
    numbers = {static_cast<double*>(std::align(64, count * sizeof(double), first, room)), count};
  }

  Doubles array;
  std::span<double> numbers;
};

/// An array that is handed to a target again and again. A target may keep or change it, so a new
/// one takes its place unless it is ours alone again, and laid out as it was.
class LentArray {
 public:
  py::array& get(const py::dtype& type, std::span<const py::ssize_t> shape) {
    auto array = py::reinterpret_steal<py::array>(array_.release());
    const bool is_intact =
        array && array.ref_count() == 1 && array.dtype().is(type) && array.owndata() &&
        array.writeable() &&
        (static_cast<unsigned>(array.flags()) & unsigned{py::array::c_style}) != 0 &&
        std::ranges::equal(shape, std::span(array.shape(), array.shape() + array.ndim()));
    if (is_intact) return array_ = std::move(array);
    array.release().dec_ref();  // first, so that its memory can serve again
    return array_ = py::array(type, std::vector(shape.begin(), shape.end()));
  }

 private:
  py::array array_ = py::reinterpret_steal<py::array>(py::handle());
};

/// A target can free the memory under the problems' inputs, with `resize(refcheck=False)`.
class InputGuard {
 public:
  /// Watches the arrays whose memory these values view.
  explicit InputGuard(const py::object& values) {
    for (const py::handle value : values) {
      if (!py::isinstance<py::array>(value)) continue;
      auto array = py::reinterpret_borrow<py::array>(value);
      while (array.base() && py::isinstance<py::array>(array.base())) array = array.base();
      inputs_.emplace_back(array, array.data(), array.nbytes());
    }
  }

  void check() const {
    for (const auto& [array, data, bytes] : inputs_) {
      if (array.data() != data || array.nbytes() != bytes) {
        throw py::value_error("x0, params or bounds was resized during the run");
      }
    }
  }

 private:
  std::vector<std::tuple<py::array, const void*, py::ssize_t>> inputs_;
};

}  // namespace rmcore::bindings
