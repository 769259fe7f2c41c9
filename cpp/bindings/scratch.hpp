// NumPy arrays that live for one call: a solver's workspace, and the arguments of its target.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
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
        array.writeable() && (array.flags() & py::array::c_style) != 0 &&
        std::ranges::equal(shape, std::span(array.shape(), array.shape() + array.ndim()));
    if (is_intact) return array_ = std::move(array);
    array.release().dec_ref();  // first, so that its memory can serve again
    return array_ = py::array(type, std::vector(shape.begin(), shape.end()));
  }

 private:
  py::array array_ = py::reinterpret_steal<py::array>(py::handle());
};

}  // namespace rmcore::bindings
