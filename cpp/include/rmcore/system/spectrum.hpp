// Eigenvalues and eigenvectors of a small symmetric matrix: reflections make it tridiagonal, and
// shifted QR steps diagonal. Errors are relative to the largest eigenvalue.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>

#include "rmcore/constants.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

struct Spectrum {
  Vector values;  // from the largest down
  Matrix vectors;
};

/// The matrix basis * T * basis', where T has only these entries.
struct Tridiagonal {
  Vector diagonal;
  Vector beside;  // entry k joins k and k + 1
  Matrix basis;

  /// The entries of m must be at most about 1.
  explicit Tridiagonal(Matrix m) : diagonal(m.size), beside(m.size), basis(m.size, 1) {
    for (std::size_t k = m.size - 1; k > 0; --k) {
      // A reflection of the first k coordinates leaves column k one entry above the diagonal.
      const std::span<double> above = m[k].first(k);
      const double length = std::copysign(norm(above), above.back());
      diagonal[k] = m(k, k);
      beside[k - 1] = above.back();
      if (!(norm(above.first(k - 1)) > negligible)) continue;
      beside[k - 1] = -length;
      above.back() += length;
      scale(above, 1 / std::sqrt(length * above.back()));
      reflect(m, above);
    }
    diagonal[0] = m(0, 0);
  }

  [[nodiscard]] bool splits_after(std::size_t k) const {
    const double size = std::abs(diagonal[k]) + std::abs(diagonal[k + 1]);
    return !(std::abs(beside[k]) > epsilon<> * size + negligible);
  }

  /// One step on the rows from `first` to `last`, with Wilkinson's shift.
  void step(std::size_t first, std::size_t last) {
    const double half_gap = (diagonal[last - 1] - diagonal[last]) / 2;
    const double coupling = square(beside[last - 1]);
    const double root = std::copysign(std::sqrt(square(half_gap) + coupling), half_gap);
    double kept = diagonal[first] - diagonal[last] + coupling / (half_gap + root);
    double bulge = beside[first];
    for (std::size_t k = first; k < last; ++k) {
      const double length = std::sqrt(square(kept) + square(bulge));
      const double cosine = length > 0 ? kept / length : 1;
      const double sine = length > 0 ? bulge / length : 0;
      if (k > first) beside[k - 1] = length;
      const double turned = sine * (diagonal[k + 1] - diagonal[k]) + 2 * cosine * beside[k];
      diagonal[k] += sine * turned;
      diagonal[k + 1] -= sine * turned;
      kept = beside[k] = cosine * turned - beside[k];
      bulge = sine * beside[k + 1];
      beside[k + 1] *= cosine;
      rotate(basis[k], basis[k + 1], cosine, sine);
    }
  }

 private:
  /// Far below rounding, yet its square is still a number.
  static constexpr double negligible = 1e-40;

  /// Applies I - v * v' to both sides of the leading block of m, and takes it into the basis.
  void reflect(Matrix& m, View v) {
    const auto factor = [v](std::size_t j) { return v[j]; };
    Vector w(v.size());
    add_columns(w, v.size(), factor, [&](std::size_t j) { return m[j].data(); });
    add(w, -dot(w, v) / 2, v);
    Vector turned(m.size);
    add_columns(turned, v.size(), factor, [&](std::size_t j) { return basis[j].data(); });
    for (std::size_t j = 0; j < v.size(); ++j) {
      const double own = v[j];
      const double other = w[j];
      for (std::size_t i = 0; i < v.size(); ++i) m(i, j) -= own * w[i] + other * v[i];
      add(basis[j], -own, turned);
    }
  }

  static void rotate(std::span<double> a, std::span<double> b, double cosine, double sine) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      const double first = a[i];
      const double second = b[i];
      a[i] = cosine * first + sine * second;
      b[i] = cosine * second - sine * first;
    }
  }
};

[[nodiscard]] inline Spectrum eigen(Matrix m) {
  const std::size_t size = m.size;
  const double unit = std::max(largest(m.values), 1e-300);
  scale(m.values, 1 / unit);
  Tridiagonal form(std::move(m));
  // Two or three steps find each eigenvalue. The limit only guards against damaged numbers.
  for (std::size_t last = size - 1, steps = 0; last > 0 && steps < 30 * size; ++steps) {
    std::size_t first = last;
    while (first > 0 && !form.splits_after(first - 1)) --first;
    first == last ? static_cast<void>(--last) : form.step(first, last);
  }

  Spectrum result{scaled(unit, form.diagonal), std::move(form.basis)};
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
