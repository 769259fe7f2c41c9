// What is kept of the observations: for each stage, the means of a few runs of evaluations.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace rmcore::detail::system {

/// Consecutive evaluations planned at one point. `x` and `y` are the means of those that came back
/// finite, with the target subtracted from `y`.
struct Cell {
  Vector x;
  Vector y;
  double count = 0;
  Vector scatter = {};       // each equation's sum of squares about its mean; for probes only
  std::size_t infinite = 0;  // the most equations that were infinite in one observation

  [[nodiscard]] bool usable() const { return count > 0 && infinite == 0; }

  /// Takes in the mean of `weight` observations. A constant stays exact.
  void absorb(View at, View value, double weight) {
    count += weight;
    const double share = weight / count;
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = share == 1 ? at[i] : x[i] + share * (at[i] - x[i]);
      y[i] += share * (value[i] - y[i]);
    }
  }
};

[[nodiscard]] constexpr std::size_t most_batches(std::size_t unknowns) { return 16 + 2 * unknowns; }

/// Batches at one centre, then a pair of probes along each direction of the frame.
struct Stage {
  Vector centre;
  std::vector<Cell> cells;
  std::vector<std::size_t> one_sided;  // the directions probed at 1 and 2 lengths, not at -1 and 1
  std::vector<std::size_t> too_wide;   // the directions whose probes went beyond the linear range

  [[nodiscard]] std::size_t batch_count() const { return cells.size() - 2 * centre.size(); }
  [[nodiscard]] std::span<const Cell> batches() const { return {cells.data(), batch_count()}; }
  [[nodiscard]] std::span<const Cell> probes() const {
    return std::span(cells).subspan(batch_count());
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

  void observe(std::size_t index, View x, View y) {
    Cell& cell = cells[index];
    const auto infinite = std::ranges::count_if(y, [](double v) { return std::isinf(v); });
    if (infinite > 0) {
      cell.infinite = std::max(cell.infinite, static_cast<std::size_t>(infinite));
      return;
    }
    const double share = cell.count / (cell.count + 1);
    for (std::size_t i = 0; i < cell.scatter.size(); ++i) {
      cell.scatter[i] += share * square(y[i] - cell.y[i]);
    }
    cell.absorb(x, y, 1);
  }

  /// The cell for a late answer, if this stage has one at x.
  [[nodiscard]] std::optional<std::size_t> emptiest_at(View x) const {
    std::optional<std::size_t> best;
    for (std::size_t k = 0; k < cells.size(); ++k) {
      if (std::ranges::equal(cells[k].x, x) && (!best || cells[k].count < cells[*best].count)) {
        best = k;
      }
    }
    return best;
  }

  template <class Tape>
  void record(Tape& tape) {
    tape.vector(centre);
    const std::size_t size = centre.size();
    tape.length(cells, 2 * size + 1, 2 * size + most_batches(size));
    for (std::size_t k = 0; k < cells.size(); ++k) {
      tape.vector(cells[k].x);
      tape.vector(cells[k].y);
      if (k >= batch_count())
        tape.vector(cells[k].scatter);
      else
        cells[k].scatter.clear();
      tape.count(cells[k].count, 0);
      tape.index(cells[k].infinite, size + 1);
    }
    tape.directions(one_sided);
    tape.directions(too_wide);
  }
};

}  // namespace rmcore::detail::system
