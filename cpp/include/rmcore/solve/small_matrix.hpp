// The little linear algebra that a fit of a few parameters needs.
#pragma once

#include <array>
#include <cstddef>

namespace rmcore::detail {

template <std::size_t n>
using Terms = std::array<double, n>;

template <std::size_t n>
[[nodiscard]] double dot(const Terms<n>& a, const Terms<n>& b) {
  double sum = a[0] * b[0];
  for (std::size_t i = 1; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

template <std::size_t n>
void add_scaled(Terms<n>& to, double weight, const Terms<n>& v) {
  for (std::size_t i = 0; i < n; ++i) to[i] += weight * v[i];
}

template <std::size_t n>
struct Symmetric {
  std::array<Terms<n>, n> rows{};

  void add_outer(double weight, const Terms<n>& v) {
    for (std::size_t i = 0; i < n; ++i) add_scaled(rows[i], weight * v[i], v);
  }

  [[nodiscard]] Terms<n> operator*(const Terms<n>& v) const {
    Terms<n> product{};
    for (std::size_t i = 0; i < n; ++i) product[i] = dot(rows[i], v);
    return product;
  }

  /// Gauss-Jordan in place. Fails unless the matrix is positive definite.
  [[nodiscard]] bool invert() {
    for (std::size_t k = 0; k < n; ++k) {
      if (!(rows[k][k] > 0)) return false;
      const double per_pivot = 1 / rows[k][k];
      rows[k][k] = 1;
      for (double& entry : rows[k]) entry *= per_pivot;
      const Terms<n> pivot_row = rows[k];
      for (std::size_t i = 0; i < n; ++i) {
        if (i == k) continue;
        const double factor = rows[i][k];
        rows[i][k] = 0;
        add_scaled(rows[i], -factor, pivot_row);
      }
    }
    return true;
  }
};

}  // namespace rmcore::detail
