// Inverse, Cholesky factor and eigenvectors of a small matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>

#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// Gauss-Jordan elimination on columns. Each pivot is the largest of its row, so the units of the
/// rows do not matter.
[[nodiscard]] inline Matrix inverse(Matrix m) {
  Matrix result(m.size, 1);
  for (std::size_t i = 0; i < m.size; ++i) {
    std::size_t pivot = i;
    for (std::size_t j = i + 1; j < m.size; ++j) {
      if (std::abs(m(i, j)) > std::abs(m(i, pivot))) pivot = j;
    }
    const double reciprocal = 1 / m(i, pivot);
    for (Matrix* side : {&m, &result}) {
      if (pivot != i) std::ranges::swap_ranges((*side)[i], (*side)[pivot]);
      scale((*side)[i], reciprocal);
    }
    for (std::size_t j = 0; j < m.size; ++j) {
      const double factor = m(i, j);
      if (j == i || factor == 0) continue;
      add(m[j], -factor, m[i]);
      add(result[j], -factor, result[i]);
    }
  }
  return result;
}

/// The lower triangle L with L * L' = m, which must be positive definite.
[[nodiscard]] inline Matrix cholesky(const Matrix& m) {
  Matrix lower(m.size);
  for (std::size_t j = 0; j < m.size; ++j) {
    const std::span<double> column = lower[j].subspan(j);
    add(column, 1, m[j].subspan(j));
    for (std::size_t k = 0; k < j; ++k) add(column, -lower(j, k), lower[k].subspan(j));
    scale(column, 1 / std::sqrt(column[0]));
  }
  return lower;
}

struct Spectrum {
  Vector values;  // from the largest down
  Matrix vectors;
};

/// Jacobi rotations on a symmetric matrix. They keep small values accurate beside large ones.
[[nodiscard]] inline Spectrum eigen(Matrix m) {
  const std::size_t size = m.size;
  Matrix vectors(size, 1);
  bool rotated = true;
  for (int sweep = 0; sweep < 30 && rotated; ++sweep) {
    rotated = false;
    for (std::size_t q = 1; q < size; ++q) {
      for (std::size_t p = 0; p < q; ++p) {
        const double off = m(p, q);
        if (!(square(off) > 1e-24 * std::abs(m(p, p) * m(q, q)))) continue;
        rotated = true;
        const double cotangent = (m(q, q) - m(p, p)) / (2 * off);
        const double tangent = std::copysign(1.0, cotangent) /
                               (std::abs(cotangent) + std::sqrt(square(cotangent) + 1));
        const double cosine = 1 / std::sqrt(square(tangent) + 1);
        const double sine = tangent * cosine;
        const double first = m(p, p) - tangent * off;
        const double second = m(q, q) + tangent * off;
        for (Matrix* side : {&m, &vectors}) {
          const std::span<double> a = (*side)[p];
          const std::span<double> b = (*side)[q];
          for (std::size_t i = 0; i < size; ++i) {
            const double old = a[i];
            a[i] = cosine * old - sine * b[i];
            b[i] = sine * old + cosine * b[i];
          }
        }
        for (std::size_t i = 0; i < size; ++i) {
          m(p, i) = m(i, p);
          m(q, i) = m(i, q);
        }
        m(p, p) = first;
        m(q, q) = second;
        m(p, q) = m(q, p) = 0;
      }
    }
  }
  Spectrum result{Vector(size), std::move(vectors)};
  for (std::size_t k = 0; k < size; ++k) result.values[k] = m(k, k);
  for (std::size_t k = 0; k < size; ++k) {
    const auto rest = std::span(result.values).subspan(k);
    const std::size_t top =
        k + static_cast<std::size_t>(std::ranges::max_element(rest) - rest.begin());
    if (top == k) continue;
    std::swap(result.values[k], result.values[top]);
    std::ranges::swap_ranges(result.vectors[k], result.vectors[top]);
  }
  return result;
}

}  // namespace rmcore::detail::system
