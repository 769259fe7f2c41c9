// Dense rectangular matrices, and the products that the regressions need.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/requirements.hpp"

namespace rmcore::detail {

using Vector = std::vector<double>;
using Values = std::span<const double>;

[[nodiscard]] constexpr double square(double x) { return x * x; }

[[nodiscard]] inline double dot(Values a, Values b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline void add_scaled(std::span<double> to, double factor, Values values) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] += factor * values[i];
}

/// Stored by rows.
struct Matrix {
  std::size_t rows = 0, columns = 0;
  Vector values;

  Matrix() = default;
  Matrix(std::size_t height, std::size_t width)
      : rows(height), columns(width), values(height * width) {}

  [[nodiscard]] static Matrix diagonal(Values entries) {
    Matrix matrix(entries.size(), entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) matrix(i, i) = entries[i];
    return matrix;
  }

  double& operator()(std::size_t i, std::size_t j) { return values[i * columns + j]; }
  double operator()(std::size_t i, std::size_t j) const { return values[i * columns + j]; }
  std::span<double> operator[](std::size_t i) { return {values.data() + i * columns, columns}; }
  Values operator[](std::size_t i) const { return {values.data() + i * columns, columns}; }

  [[nodiscard]] Matrix transposed() const {
    Matrix result(columns, rows);
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t j = 0; j < columns; ++j) result(j, i) = (*this)(i, j);
    }
    return result;
  }

  /// Adds `factor` times the outer product of `left` and `right`.
  void add_outer(double factor, Values left, Values right) {
    for (std::size_t i = 0; i < rows; ++i) add_scaled((*this)[i], factor * left[i], right);
  }
};

[[nodiscard]] inline Vector operator*(Values row, const Matrix& matrix) {
  Vector result(matrix.columns);
  for (std::size_t i = 0; i < matrix.rows; ++i) add_scaled(result, row[i], matrix[i]);
  return result;
}

[[nodiscard]] inline Vector operator*(const Matrix& matrix, Values column) {
  Vector result(matrix.rows);
  for (std::size_t i = 0; i < matrix.rows; ++i) result[i] = dot(matrix[i], column);
  return result;
}

[[nodiscard]] inline Matrix operator*(const Matrix& left, const Matrix& right) {
  Matrix result(left.rows, right.columns);
  for (std::size_t i = 0; i < left.rows; ++i) {
    for (std::size_t k = 0; k < left.columns; ++k) add_scaled(result[i], left(i, k), right[k]);
  }
  return result;
}

/// The inner products of the rows.
[[nodiscard]] inline Matrix gram(const Matrix& matrix) { return matrix * matrix.transposed(); }

}  // namespace rmcore::detail
