// What the solvers of many problems share: their inputs as columns, and their arrays of outcomes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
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

}  // namespace rmcore::bindings
