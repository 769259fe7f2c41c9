// Points as a Python target or a caller of `ask` gets them: always objects of their own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {

template <class T>
py::object copy_to_array(std::span<const double> values, std::span<const py::ssize_t> shape) {
  // py::array's constructors allocate two vectors, which would double the cost of a small array.
  const auto& numpy = py::detail::npy_api::get();
  PyObject* const made = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(), static_cast<int>(shape.size()),
      shape.data(), nullptr, nullptr, 0, nullptr);
  if (made == nullptr) throw py::error_already_set();
  std::ranges::transform(values, reinterpret_cast<T*>(py::detail::array_proxy(made)->data),
                         [](double value) { return static_cast<T>(value); });
  return py::reinterpret_steal<py::object>(made);
}

/// A number for an empty shape, else an array.
inline py::object box_points(std::span<const double> x, std::span<const py::ssize_t> shape,
                             bool integer) {
  if (!shape.empty()) {
    return integer ? copy_to_array<std::int64_t>(x, shape) : copy_to_array<double>(x, shape);
  }
  if (integer) return py::int_(static_cast<std::int64_t>(x[0]));
  return py::float_(x[0]);
}

/// The shape of `rows` points.
inline std::vector<py::ssize_t> stacked(std::size_t rows, std::vector<py::ssize_t> shape) {
  shape.insert(shape.begin(), static_cast<py::ssize_t>(rows));
  return shape;
}

}  // namespace rmcore::bindings
