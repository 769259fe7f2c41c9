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

/// Four partial sums let the additions overlap.
[[nodiscard]] inline double dot(View a, View b) {
  double sums[4]{};
  std::size_t i = 0;
  for (; i + 4 <= a.size(); i += 4) {
    for (std::size_t part = 0; part < 4; ++part) sums[part] += a[i + part] * b[i + part];
  }
  for (; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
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

/// Adds `factor(k)` times the numbers at `column(k)`, for each k below `count`. All the products
/// come down to this, and it takes four columns in one pass. Those with no factor are never read.
template <class Factor, class Column>
void add_columns(std::span<double> sum, std::size_t count, Factor factor, Column column) {
  double f[4];
  const double* c[4];
  std::size_t held = 0;
  for (std::size_t k = 0; k < count; ++k) {
    f[held] = factor(k);
    c[held] = column(k);
    if (f[held] != 0) ++held;
    if (held < 4) continue;
    for (std::size_t i = 0; i < sum.size(); ++i) {
      sum[i] += (f[0] * c[0][i] + f[1] * c[1][i]) + (f[2] * c[2][i] + f[3] * c[3][i]);
    }
    held = 0;
  }
  for (std::size_t k = 0; k < held; ++k) add(sum, f[k], {c[k], sum.size()});
}

/// sum += m * v
inline void add_product(std::span<double> sum, const Matrix& m, View v) {
  add_columns(
      sum, m.size, [v](std::size_t k) { return v[k]; },
      [&m](std::size_t k) { return m[k].data(); });
}

[[nodiscard]] inline Vector operator*(const Matrix& m, View v) {
  Vector product(m.size);
  add_product(product, m, v);
  return product;
}

[[nodiscard]] inline Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product(a.size);
  for (std::size_t j = 0; j < a.size; ++j) add_product(product[j], a, b[j]);
  return product;
}

[[nodiscard]] inline Matrix transpose(Matrix m) {
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < j; ++i) std::swap(m(i, j), m(j, i));
  }
  return m;
}

[[nodiscard]] inline Matrix plus_identity(Matrix m, double factor) {
  for (std::size_t i = 0; i < m.size; ++i) m(i, i) += factor;
  return m;
}

/// sum += factor * a * b'
inline void add_outer(Matrix& sum, double factor, View a, View b) {
  for (std::size_t j = 0; j < sum.size; ++j) {
    if (b[j] != 0) add(sum[j], factor * b[j], a);
  }
}

/// The term weight * left * right' of a sum of such. It refers to its vectors.
struct Outer {
  double weight;
  const double* left;
  const double* right;
};

/// It takes half the time if each term has the same vector on both sides.
[[nodiscard]] inline Matrix sum_of(std::span<const Outer> terms, std::size_t size) {
  constexpr std::size_t cached = 24;  // terms that fit in the fastest cache, beside the sum
  const bool symmetric =
      std::ranges::all_of(terms, [](const Outer& term) { return term.left == term.right; });
  Matrix sum(size);
  for (std::size_t first = 0; first < terms.size(); first += cached) {
    const auto some = terms.subspan(first, std::min(cached, terms.size() - first));
    for (std::size_t j = 0; j < size; ++j) {
      add_columns(
          sum[j].first(symmetric ? std::min(size, (j + 2) / 2 * 2) : size), some.size(),
          [=](std::size_t k) { return some[k].weight * some[k].right[j]; },
          [=](std::size_t k) { return some[k].left; });
    }
  }
  for (std::size_t j = 0; symmetric && j < size; ++j) {
    for (std::size_t i = 0; i < j; ++i) sum(j, i) = sum(i, j);
  }
  return sum;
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
[[nodiscard]] inline Matrix gram(const Matrix& m) {
  const Matrix rows = transpose(m);
  std::vector<Outer> terms(m.size);
  for (std::size_t i = 0; i < m.size; ++i) terms[i] = {1, rows[i].data(), rows[i].data()};
  return sum_of(terms, m.size);
}

/// The root mean square of the length of map * e, for a random e of this covariance.
[[nodiscard]] inline double blur(const Matrix& map, const Matrix& covariance) {
  return std::sqrt(std::max(dot((map * covariance).values, map.values), 0.0));
}

/// The covariance after variable i is multiplied by factors[i].
[[nodiscard]] inline Matrix scaled_both_ways(Matrix m, View factors) {
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < m.size; ++i) m(i, j) *= factors[i] * factors[j];
  }
  return m;
}

/// Row i is divided by units[i].
[[nodiscard]] inline Matrix in_units(Matrix m, View units) {
  for (std::size_t j = 0; j < m.size; ++j) {
    for (std::size_t i = 0; i < m.size; ++i) m(i, j) /= units[i];
  }
  return m;
}

}  // namespace rmcore::detail::system
