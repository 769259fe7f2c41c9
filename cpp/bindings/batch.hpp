// What the solvers of many problems share: their inputs as columns, and their arrays of outcomes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bindings/arrays.hpp"
#include "rmcore/status.hpp"

namespace rmcore::bindings {

/// Made from a `rmcore._batch.Problems`. `Count` is the type that counts iterations.
template <class Count>
struct Batch {
  explicit Batch(const py::tuple& problems)
      : shape(lengths(problems[0])),
        last(shape),
        status(shape),
        iterations(shape),
        size(static_cast<std::size_t>(last.size())),
        columns(size),
        x0(columns(problems[1])),
        low(columns(problems[2])),
        high(columns(problems[3])) {}

  [[nodiscard]] std::span<Status> statuses() {
    return {reinterpret_cast<Status*>(status.mutable_data()), size};
  }

  /// A `rmcore._batch.Outcome`.
  [[nodiscard]] py::tuple outcome(const py::object& root = py::none()) const {
    std::uint8_t worst = 0;
    for (const std::uint8_t each : view(status)) worst = std::max(worst, each);
    return py::make_tuple(last, status, iterations, worst, root);
  }

  std::vector<py::ssize_t> shape;
  Doubles last;
  py::array_t<std::uint8_t> status;
  py::array_t<Count> iterations;
  std::size_t size;
  Columns columns;
  Column x0, low, high;

 private:
  static std::vector<py::ssize_t> lengths(const py::tuple& dimensions) {
    std::vector<py::ssize_t> each;
    for (const py::handle length : dimensions) each.push_back(length.cast<py::ssize_t>());
    return each;
  }
};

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
