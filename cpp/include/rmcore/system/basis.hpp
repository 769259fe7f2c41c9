// Which directions the equations tell apart: Gram-Schmidt on the responses, strongest first.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "matrix.hpp"

namespace rmcore::detail::system {

/// Column j of `mix` is direction j less what the stronger directions can imitate. Moving along it
/// shifts the whitened observations by `strength[j]` along column j of `unit`.
struct Basis {
  Matrix mix;
  Matrix unit;
  Vector strength;
  Vector error;   // the standard error of each strength
  Vector signal;  // the strength in standard errors, less what noise alone would give
  Vector excess;  // the same in standard deviations of that noise: a test statistic
  std::vector<std::size_t> order;
  std::size_t rank = 0;  // the first so many of `order` stand out from the noise

  [[nodiscard]] bool resolved(std::size_t j) const {
    const auto end = order.begin() + static_cast<std::ptrdiff_t>(rank);
    return std::find(order.begin(), end, j) != end;
  }
};

/// `response` is whitened, and the errors along each of its rows have the covariance `spread`.
[[nodiscard]] inline Basis orthogonalize(const Matrix& response, const Matrix& spread,
                                         View lengths) {
  constexpr double resolving_excess = 2.0;
  const std::size_t size = response.size;
  Basis basis{Matrix(size, 1), response, Vector(size), Vector(size), Vector(size),
              Vector(size),    {}};
  Matrix shared = spread;  // spread * mix
  std::vector<std::size_t> left(size);
  for (std::size_t j = 0; j < size; ++j) left[j] = j;

  const auto remove = [&](std::size_t j, std::size_t pivot) {
    const double overlap = dot(basis.unit[j], basis.unit[pivot]);
    if (overlap == 0) return;
    add(basis.unit[j], -overlap, basis.unit[pivot]);
    add(basis.mix[j], -overlap / basis.strength[pivot], basis.mix[pivot]);
    add(shared[j], -overlap / basis.strength[pivot], shared[pivot]);
  };
  const auto measure = [&](std::size_t j) {
    const auto dof = static_cast<double>(size - basis.rank);
    basis.strength[j] = norm(basis.unit[j]);
    basis.error[j] = std::sqrt(dot(basis.mix[j], shared[j]));
    const double ratio = basis.strength[j] / basis.error[j];
    basis.signal[j] = std::sqrt(std::max(square(ratio) - dof, 0.0));
    basis.excess[j] = ratio - std::sqrt(dof);
  };
  const auto accept = [&](std::size_t j) {
    if (basis.strength[j] > 0) scale(basis.unit[j], 1 / basis.strength[j]);
    basis.order.push_back(j);
  };

  while (!left.empty()) {
    for (const std::size_t j : left) measure(j);
    const auto merit = [&](std::size_t j) {
      return basis.excess[j] > resolving_excess ? basis.strength[j] / lengths[j] : 0;
    };
    const auto best = std::ranges::max_element(left, {}, merit);
    const std::size_t pivot = *best;
    if (!(merit(pivot) > 0)) break;
    left.erase(best);
    accept(pivot);
    ++basis.rank;
    for (const std::size_t j : left) remove(j, pivot);
  }
  for (const std::size_t j : left) accept(j);
  return basis;
}

}  // namespace rmcore::detail::system
