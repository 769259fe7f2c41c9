// Names the combinations of unknowns that no equation responds to.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// The directions beyond the first `rank`, one after another, each with a largest entry of 1.
/// An entry that is within its error of zero is zero.
[[nodiscard]] inline Vector free_directions(const Fit& fit, std::size_t rank) {
  const std::size_t size = fit.size();
  Matrix directions = in_units(fit.frame * fit.basis.direction, fit.extents);
  Vector doubt(size);
  for (std::size_t k = 0; k < rank; ++k) {
    const double error =
        std::ranges::max(View(fit.basis.error).subspan(rank)) / fit.basis.strength[k];
    for (std::size_t i = 0; i < size; ++i) {
      doubt[i] = std::hypot(doubt[i], error * directions(i, k));
    }
  }
  // Any mixture of free directions is free. Elimination finds ones that move few unknowns.
  for (std::size_t k = rank; k < size; ++k) {
    const auto column = directions[k];
    const auto pivot =
        static_cast<std::size_t>(std::ranges::max_element(column, {}, square) - column.begin());
    for (std::size_t j = rank; j < size; ++j) {
      if (j != k) add(directions[j], -directions(pivot, j) / column[pivot], column);
    }
  }
  Vector found;
  for (std::size_t k = rank; k < size; ++k) {
    const double top = largest(directions[k]);
    Vector direction(size);
    for (std::size_t i = 0; i < size; ++i) {
      const double entry = directions(i, k);
      if (std::abs(entry) >= std::clamp(4 * doubt[i], 1e-6 * top, top)) {
        direction[i] = entry * fit.extents[i];
      }
    }
    const double unit =
        std::ranges::max(direction, {}, [](double entry) { return std::abs(entry); });
    for (const double entry : direction) found.push_back(entry == 0 ? 0 : entry / unit);
  }
  return found;
}

}  // namespace rmcore::detail::system
