// NumPy arrays, seen as the core's spans and columns.
#pragma once

#include <pybind11/numpy.h>

#include <cstddef>
#include <span>
#include <vector>

#include "bindings/module.hpp"
#include "rmcore/column.hpp"

namespace rmcore::bindings {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

template <class T, int flags>
std::span<const T> view(const py::array_t<T, flags>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T, int flags>
std::span<T> mutable_view(py::array_t<T, flags>& array) {
  return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

inline std::vector<py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

/// Makes columns for a batch of problems, and keeps the arrays behind them alive.
class Columns {
 public:
  explicit Columns(std::size_t problems) : problems_(problems) {}

  /// `values` is a float, or an array with one number for each problem.
  Column operator()(py::handle values) {
    if (PyFloat_Check(values.ptr())) return PyFloat_AS_DOUBLE(values.ptr());
    const auto numbers = view(arrays_.emplace_back(values.cast<Doubles>()));
    if (numbers.size() != problems_) throw py::value_error("expected one number for each problem");
    return numbers;
  }

  std::vector<Column> each_of(py::handle sequence) {
    std::vector<Column> columns;
    for (const py::handle values : sequence) columns.push_back((*this)(values));
    return columns;
  }

 private:
  std::size_t problems_;
  std::vector<Doubles> arrays_;
};

}  // namespace rmcore::bindings
