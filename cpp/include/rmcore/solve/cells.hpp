// The observations of one unknown, summed by stage and point, in bounded memory.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <vector>

namespace rmcore::detail {

/// An observation this large stands for infinity. Sums of its square stay finite.
inline constexpr double huge_observation = 1e140;

/// Observations at one point, with y measured from the target.
struct Cell {
  double x = 0;
  double stage = 0;
  double count = 0;
  double mean = 0;
  double scatter = 0;  // sum of squares about the mean
  double above = 0;    // how many were not negative

  [[nodiscard]] double sum() const { return count * mean; }
  [[nodiscard]] double squares() const { return scatter + count * mean * mean; }
  [[nodiscard]] double rms() const { return std::sqrt(squares() / count); }
  [[nodiscard]] double with_sign(double sign) const { return sign > 0 ? above : count - above; }
  [[nodiscard]] bool mixed() const { return above > 0 && above < count; }
  [[nodiscard]] bool infinite() const { return std::abs(mean) > huge_observation * 1e-20; }

  /// At most 1: what brings the sum of squares within reason, for this noise in a run of `total`
  /// observations. It tames an overshoot, yet leaves a rare outcome whole once the run is long.
  [[nodiscard]] double damping(double noise, double total) const {
    const double reason = noise * noise * (16 * count + total / 2);
    return squares() > reason ? reason / squares() : 1;
  }

  void merge(const Cell& other) {
    const double share = other.count / (count + other.count);
    const double gap = other.mean - mean;
    scatter += other.scatter + gap * gap * count * share;
    mean += gap * share;
    x += (other.x - x) * share;
    count += other.count;
    above += other.above;
    stage = std::max(stage, other.stage);
  }
};

using Cells = std::vector<Cell>;

/// A side is -1 for low x and +1 for high. Rank 0 is the outermost site.
[[nodiscard]] inline const Cell& from_end(const Cells& sorted, int side, std::size_t rank = 0) {
  return sorted[side < 0 ? rank : sorted.size() - 1 - rank];
}

/// Whether g is clearly farther from the target at `site` than at `other`.
[[nodiscard]] inline bool farther(const Cell& site, const Cell& other) {
  const auto variance = [](const Cell& c) { return c.scatter / (c.count * c.count); };
  const double gap = std::abs(site.mean) - std::abs(other.mean);
  return site.rms() > 3 * other.rms() || gap > 4 * std::sqrt(variance(site) + variance(other));
}

/// Adds cells to a list that is sorted by x, and by age among equals.
inline void insert_sorted(Cells& sorted, const Cells& fresh) {
  for (const Cell& cell : fresh) {
    sorted.insert(std::ranges::upper_bound(sorted, cell.x, {}, &Cell::x), cell);
  }
}

/// The sites: one cell for each point, whatever the stage.
[[nodiscard]] inline Cells merge_stages(const Cells& sorted) {
  Cells sites;
  sites.reserve(sorted.size());
  for (const Cell& cell : sorted) {
    if (!sites.empty() && sites.back().x == cell.x) {
      sites.back().merge(cell);
    } else {
      sites.push_back(cell);
    }
  }
  return sites;
}

/// Merges neighbours until `size` cells remain, keeping most detail around `centre`.
inline void coarsen(Cells& cells, std::size_t size, double centre) {
  std::ranges::stable_sort(cells, {}, &Cell::x);
  const auto loss = [&](std::size_t i) {
    const Cell &a = cells[i], &b = cells[i + 1];
    const double gap = (b.x - a.x) / (std::abs(a.x - centre) + std::abs(b.x - centre));
    return a.x == b.x ? 0 : gap * gap * (a.count + b.count);
  };
  while (cells.size() > size) {
    std::size_t best = 0;
    double least = loss(0);
    for (std::size_t i = 1; i + 1 < cells.size(); ++i) {
      if (const double lost = loss(i); lost < least) {
        least = lost;
        best = i;
      }
    }
    cells[best].merge(cells[best + 1]);
    cells.erase(cells.begin() + static_cast<std::ptrdiff_t>(best) + 1);
  }
}

/// Halves a sorted list, by coarsening its older cells.
inline void coarsen_oldest(Cells& sorted, double centre) {
  std::ranges::stable_sort(sorted, {}, &Cell::stage);
  const auto middle = sorted.begin() + std::ssize(sorted) * 2 / 3;
  Cells old(sorted.begin(), middle);
  sorted.erase(sorted.begin(), middle);
  coarsen(old, old.size() / 4, centre);
  sorted.insert(sorted.begin(), old.begin(), old.end());
  std::ranges::stable_sort(sorted, {}, &Cell::x);
}

/// Shows cells to a checkpoint's visitor as one array. A ragged array leaves an empty cell.
template <class Visitor>
void visit_cells(Visitor& field, const char* name, Cells& cells) {
  using Row = std::array<double, sizeof(Cell) / sizeof(double)>;
  std::vector<double> flat;
  for (const Cell& cell : cells) {
    const auto row = std::bit_cast<Row>(cell);
    flat.insert(flat.end(), row.begin(), row.end());
  }
  field(name, flat);
  Row row{};
  cells.assign((flat.size() + row.size() - 1) / row.size(), Cell{});
  for (std::size_t i = 0; i < flat.size() / row.size(); ++i) {
    std::copy_n(&flat[i * row.size()], row.size(), row.begin());
    cells[i] = std::bit_cast<Cell>(row);
  }
}

}  // namespace rmcore::detail
