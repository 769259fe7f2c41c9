// What is kept of the observations: for each stage, the means of a few runs of evaluations.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/system/matrix.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

/// Sums of squares could overflow beyond this, so a larger observation counts as infinite.
inline constexpr double largest_value = 1e140;

/// Consecutive evaluations planned at one point. `x` and `y` are the means of those that came back
/// finite, with the target subtracted from `y`.
struct Cell {
  Vector x;
  Vector y;
  Vector scatter = {};  // each equation's sum of squares about its mean; empty at the centre
  double count = 0;
  std::size_t infinite = 0;  // the most equations that were infinite in one observation

  [[nodiscard]] bool usable() const { return count > 0 && infinite == 0; }

  /// Takes in the mean of `weight` observations. A constant stays exact.
  void absorb(View at, View value, double weight) {
    count += weight;
    const double share = weight / count;
    if (share == 1) std::ranges::copy(at, x.begin());
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] += share * (at[i] - x[i]);
      y[i] += share * (value[i] - y[i]);
    }
  }

  void observe(View at, View value) {
    std::size_t beyond = 0;
    for (const double part : value) beyond += std::abs(part) > largest_value ? 1U : 0U;
    infinite = std::max(infinite, beyond);
    if (beyond > 0) return;
    for (std::size_t i = 0; i < scatter.size(); ++i) {
      scatter[i] += count / (count + 1) * square(value[i] - y[i]);
    }
    absorb(at, value, 1);
  }
};

/// Enough to measure the noise's covariance, and few enough to outlast its memory.
[[nodiscard]] constexpr std::size_t most_batches(std::size_t unknowns) { return 16 + 2 * unknowns; }

/// The cells are batches at the centre, then a pair of probes along each column of the frame, then
/// a pair of scouts farther out along each.
struct Stage {
  Vector centre;
  std::vector<Cell> cells;

  [[nodiscard]] std::span<const Cell> batches() const {
    return std::span(cells).first(cells.size() - 4 * centre.size());
  }
  [[nodiscard]] std::span<const Cell> probes() const {
    return std::span(cells).last(4 * centre.size()).first(2 * centre.size());
  }
  [[nodiscard]] std::span<const Cell> scouts() const {
    return std::span(cells).last(2 * centre.size());
  }

  /// All the batches as one cell.
  [[nodiscard]] Cell level() const {
    Cell all{centre, Vector(centre.size())};
    for (const Cell& batch : batches()) {
      if (batch.count > 0) all.absorb(batch.x, batch.y, batch.count);
      all.infinite = std::max(all.infinite, batch.infinite);
    }
    return all;
  }

  /// The emptiest cell at exactly x, or null.
  [[nodiscard]] Cell* cell_at(View x) {
    Cell* best = nullptr;
    for (Cell& cell : cells) {
      if (std::ranges::equal(cell.x, x) && (!best || cell.count < best->count)) best = &cell;
    }
    return best;
  }

  void record(Tape& tape) {
    tape.vector(centre);
    const std::size_t size = centre.size();
    tape.length(cells, 4 * size + 1, 4 * size + most_batches(size));
    for (std::size_t k = 0; k < cells.size(); ++k) {
      Cell& cell = cells[k];
      tape.vector(cell.x);
      tape.vector(cell.y);
      if (k < batches().size()) {
        cell.scatter.clear();
      } else {
        tape.vector(cell.scatter);
      }
      tape.count(cell.count, 0);
      tape.index(cell.infinite, size + 1);
    }
  }
};

}  // namespace rmcore::detail::system
