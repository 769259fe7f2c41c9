// Cholesky's factor, the inverse, and the eigenvectors of a symmetric matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>

#include "rmcore/constants.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

/// A = L Lᵀ. A row that depends on those before it, to within rounding, is left out: solving
/// gives zero in its place.
class Cholesky {
 public:
  Cholesky() = default;
  explicit Cholesky(const Matrix& a) { factor(a); }

  /// Reads the lower triangle of `a`, with `ridge` added to its diagonal.
  void factor(const Matrix& a, Values ridge = {}) {
    lower_ = a;
    reciprocals_.resize(a.rows);
    for (std::size_t i = 0; i < a.rows; ++i) {
      const std::span<double> row = lower_[i].first(i);
      whiten(row);
      const double diagonal = a(i, i) + (ridge.empty() ? 0 : ridge[i]);
      const double pivot = diagonal - dot(row, row);
      reciprocals_[i] = pivot > dependent * diagonal ? 1 / std::sqrt(pivot) : 0;
    }
  }

  [[nodiscard]] bool keeps(std::size_t row) const { return reciprocals_[row] > 0; }

  /// v becomes L⁻¹ v, which has unit covariance if v has covariance A.
  void whiten(std::span<double> v) const {
    for (std::size_t i = 0; i < v.size(); ++i) {
      v[i] = (v[i] - dot(v.first(i), lower_[i])) * reciprocals_[i];
    }
  }

  [[nodiscard]] Vector whitened(Vector v) const {
    whiten(v);
    return v;
  }

  /// The same for each row.
  [[nodiscard]] Matrix whitened(Matrix rows) const {
    for (std::size_t i = 0; i < rows.rows; ++i) whiten(rows[i]);
    return rows;
  }

  /// v becomes A⁻¹ v.
  void solve(std::span<double> v) const {
    whiten(v);
    for (std::size_t i = v.size(); i-- > 0;) {
      v[i] *= reciprocals_[i];
      add_scaled(v.first(i), -v[i], lower_[i]);
    }
  }

  [[nodiscard]] Matrix solved(Matrix rows) const {
    for (std::size_t i = 0; i < rows.rows; ++i) solve(rows[i]);
    return rows;
  }

  /// The reciprocals of L's diagonal.
  [[nodiscard]] Values reciprocals() const { return reciprocals_; }

 private:
  static constexpr double dependent = 1e-13;

  Matrix lower_;
  Vector reciprocals_;
};

/// The logarithm of a long product, at the price of few logarithms.
class LogProduct {
 public:
  void multiply(double factor) {
    product_ *= factor;
    if (product_ > 1e-20 && product_ < 1e20) return;
    sum_ += std::log(product_);
    product_ = 1;
  }
  [[nodiscard]] double value() const { return sum_ + std::log(product_); }

 private:
  double product_ = 1, sum_ = 0;
};

/// By Gauss-Jordan elimination with partial pivoting. A singular matrix gives NaN or infinities.
[[nodiscard]] inline Matrix inverse(Matrix a) {
  Matrix result = Matrix::diagonal(Vector(a.rows, 1.0));
  for (std::size_t k = 0; k < a.rows; ++k) {
    std::size_t best = k;
    for (std::size_t i = k; i < a.rows; ++i) {
      if (std::abs(a(i, k)) > std::abs(a(best, k))) best = i;
    }
    const double pivot = a(best, k);
    for (Matrix* side : {&a, &result}) {
      if (best != k) std::ranges::swap_ranges((*side)[k], (*side)[best]);
      for (double& value : (*side)[k]) value /= pivot;
    }
    for (std::size_t i = 0; i < a.rows; ++i) {
      const double factor = i == k ? 0 : -a(i, k);
      add_scaled(a[i], factor, a[k]);
      add_scaled(result[i], factor, result[k]);
    }
  }
  return result;
}

/// The eigenvalues of a symmetric matrix, by Jacobi's rotations, with a row for each eigenvector.
struct Spectrum {
  Vector values;
  Matrix vectors;

  explicit Spectrum(Matrix a) : values(a.rows), vectors(Matrix::diagonal(Vector(a.rows, 1.0))) {
    constexpr int most_sweeps = 30;
    bool rotated = true;
    for (int sweep = 0; rotated && sweep < most_sweeps; ++sweep) {
      rotated = false;
      for (std::size_t p = 0; p < a.rows; ++p) {
        for (std::size_t q = 0; q < p; ++q) rotated = rotate(a, p, q) || rotated;
      }
    }
    for (std::size_t i = 0; i < a.rows; ++i) values[i] = a(i, i);
  }

  /// The matrix with the same eigenvectors, and `function` of each eigenvalue.
  template <class Function>
  [[nodiscard]] Matrix map(const Function& function) const {
    Matrix result(values.size(), values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      result.add_outer(function(values[i]), vectors[i], vectors[i]);
    }
    return result;
  }

 private:
  bool rotate(Matrix& a, std::size_t p, std::size_t q) {
    constexpr double negligible = 1e-11;
    const double pp = a(p, p), qq = a(q, q), pq = a(p, q);
    if (!(square(pq) > square(negligible) * std::abs(pp * qq))) return false;
    const double cotangent = (qq - pp) / (2 * pq);
    const double t =
        std::copysign(1.0, cotangent) / (std::abs(cotangent) + std::hypot(cotangent, 1));
    const double c = 1 / std::sqrt(1 + t * t), s = t * c;
    for (Matrix* matrix : {&a, &vectors}) {
      const std::span<double> first = (*matrix)[p], second = (*matrix)[q];
      for (std::size_t k = 0; k < a.rows; ++k) {
        const double before = first[k];
        first[k] = c * before - s * second[k];
        second[k] = s * before + c * second[k];
      }
    }
    for (std::size_t k = 0; k < a.rows; ++k) {
      a(k, p) = a(p, k);
      a(k, q) = a(q, k);
    }
    a(p, p) = pp - t * pq;
    a(q, q) = qq + t * pq;
    a(p, q) = a(q, p) = 0;
    return true;
  }
};

}  // namespace rmcore::detail
