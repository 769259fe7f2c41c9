// Inverse and Cholesky factor of a small matrix.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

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
      add(m[j].subspan(i), -factor, m[i].subspan(i));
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
    add_columns(
        column, j, [&](std::size_t k) { return -lower(j, k); },
        [&](std::size_t k) { return &lower(j, k); });
    scale(column, 1 / std::sqrt(column[0]));
  }
  return lower;
}

/// The inverse of that triangle, by forward substitution.
[[nodiscard]] inline Matrix inverse_cholesky(const Matrix& m) {
  const Matrix lower = cholesky(m);
  Matrix result(m.size, 1);
  for (std::size_t j = m.size; j-- > 0;) {
    const std::span<double> column = result[j].subspan(j);
    add_columns(
        column, m.size - 1 - j, [&](std::size_t k) { return -lower(j + 1 + k, j); },
        [&](std::size_t k) { return &result(j, j + 1 + k); });
    scale(column, 1 / lower(j, j));
  }
  return result;
}

}  // namespace rmcore::detail::system
