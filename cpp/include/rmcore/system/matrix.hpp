// Vectors and square matrices for the few dozen unknowns of a system.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace rmcore::detail::system {

using Vector = std::vector<double>;
using View = std::span<const double>;

[[nodiscard]] constexpr double square(double value) { return value * value; }

[[nodiscard]] inline double dot(View a, View b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

[[nodiscard]] inline double norm(View a) { return std::sqrt(dot(a, a)); }

[[nodiscard]] inline double largest(View a) {
  double most = 0;
  for (const double value : a) most = std::max(most, std::abs(value));
  return most;
}

/// sum += factor * term
inline void add(std::span<double> sum, double factor, View term) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * term[i];
}

inline void scale(std::span<double> values, double factor) {
  for (double& value : values) value *= factor;
}

[[nodiscard]] inline Vector scaled(double factor, View values) {
  Vector result(values.begin(), values.end());
  scale(result, factor);
  return result;
}

/// p * a + q * b
[[nodiscard]] inline Vector combine(double p, View a, double q, View b) {
  Vector sum(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) sum[i] = p * a[i] + q * b[i];
  return sum;
}

[[nodiscard]] inline Vector difference(View a, View b) { return combine(1, a, -1, b); }

/// A square matrix, stored by columns. `m[j]` is column j.
struct Matrix {
  std::size_t size = 0;
  Vector values;

  Matrix() = default;
  explicit Matrix(std::size_t n, double diagonal = 0) : size(n), values(n * n) {
    for (std::size_t i = 0; i < n; ++i) (*this)(i, i) = diagonal;
  }

  double& operator()(std::size_t i, std::size_t j) { return values[j * size + i]; }
  double operator()(std::size_t i, std::size_t j) const { return values[j * size + i]; }
  std::span<double> operator[](std::size_t j) { return {values.data() + j * size, size}; }
  View operator[](std::size_t j) const { return {values.data() + j * size, size}; }
};

[[nodiscard]] inline Vector operator*(const Matrix& m, View v) {
  Vector product(m.size);
  for (std::size_t j = 0; j < m.size; ++j) {
    if (v[j] != 0) add(product, v[j], m[j]);
  }
  return product;
}

[[nodiscard]] inline Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product(a.size);
  for (std::size_t j = 0; j < a.size; ++j) {
    for (std::size_t k = 0; k < a.size; ++k) {
      if (b(k, j) != 0) add(product[j], b(k, j), a[k]);
    }
  }
  return product;
}

[[nodiscard]] inline Matrix transpose(Matrix m) {
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < j; ++i) std::swap(m(i, j), m(j, i));
  }
  return m;
}

/// sum += factor * a * b'
inline void add_outer(Matrix& sum, double factor, View a, View b) {
  for (std::size_t j = 0; j < sum.size; ++j) {
    if (b[j] != 0) add(sum[j], factor * b[j], a);
  }
}

/// v' * m * v
[[nodiscard]] inline double quadratic(const Matrix& m, View v) {
  double sum = 0;
  for (std::size_t j = 0; j < m.size; ++j) {
    if (v[j] != 0) sum += v[j] * dot(m[j], v);
  }
  return sum;
}

/// The largest magnitude in each row.
[[nodiscard]] inline Vector row_extents(const Matrix& m) {
  Vector extents(m.size);
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < m.size; ++i) extents[i] = std::max(extents[i], std::abs(m(i, j)));
  }
  return extents;
}

/// m' * m
[[nodiscard]] inline Matrix gram(const Matrix& m) { return transpose(m) * m; }

/// The root mean square of the length of map * e, for a random e of this covariance.
[[nodiscard]] inline double blur(const Matrix& map, const Matrix& covariance) {
  return std::sqrt(std::max(dot((map * covariance).values, map.values), 0.0));
}

/// Row i is divided by units[i].
[[nodiscard]] inline Matrix in_units(Matrix m, View units) {
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < m.size; ++i) m(i, j) /= units[i];
  }
  return m;
}

}  // namespace rmcore::detail::system
