// The observations of one unknown, summed by stage and point, in bounded memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "rmcore/solve/problem.hpp"

namespace rmcore::detail {

/// An observation this large stands for infinity. Sums of its square stay finite.
inline constexpr double huge_observation = 1e140;
/// A mean or a noise beyond this has one of those in it.
inline constexpr double least_infinite = 1e120;

/// Squares this many times the noise's variance, or four standard deviations, are not of it.
inline constexpr double loud_variance = 16;

/// Observations at one point, with y measured from the target.
struct Cell {
  double x = 0;
  double stage = 0;
  double count = 0;
  double mean = 0;
  double scatter = 0;  // sum of squares about the mean
  double above = 0;    // how many were not negative

  [[nodiscard]] static Cell of(double x, double stage, double y) {
    return {x, stage, 1, y, 0, y >= 0 ? 1.0 : 0.0};
  }

  [[nodiscard]] double sum() const { return count * mean; }
  [[nodiscard]] double squares() const { return scatter + count * mean * mean; }
  [[nodiscard]] double rms() const { return std::sqrt(squares() / count); }
  [[nodiscard]] double with_sign(double sign) const { return sign > 0 ? above : count - above; }
  [[nodiscard]] bool mixed() const { return above > 0 && above < count; }
  [[nodiscard]] bool infinite() const { return std::abs(mean) > least_infinite; }

  /// Whether it is too far from the target to be a mere draw of this noise.
  [[nodiscard]] bool louder_than(double noise) const { return rms() > 3 * noise; }

  /// Whether stored numbers could be those of a cell.
  [[nodiscard]] bool sound() const {
    return stage >= 0 && count >= 1 && count <= largest_integer && std::isfinite(mean) &&
           scatter >= 0 && above >= 0 && above <= count;
  }

  /// At most 1: what brings the sum of squares within reason, for this noise in a run of `total`
  /// observations. It tames an overshoot, yet leaves a rare outcome whole once the run is long.
  [[nodiscard]] double damping(double noise, double total) const {
    const double reason = noise * noise * (loud_variance * count + total / 2);
    return squares() > reason ? reason / squares() : 1;
  }

  /// Returns the residual from the earlier observations, scaled to about the noise's variance.
  double add(double y) {
    const double gap = y - mean, share = 1 / (count += 1);
    mean += gap * share;
    scatter += gap * gap * (1 - share);
    above += static_cast<double>(y >= 0);
    return gap * (1 - share / 2);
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

[[nodiscard]] inline double total_count(const Cells& cells) {
  double count = 0;
  for (const Cell& cell : cells) count += cell.count;
  return count;
}

/// The variance within the cells.
[[nodiscard]] inline double pooled_variance(const Cells& cells) {
  double scatter = 0;
  for (const Cell& cell : cells) scatter += cell.scatter;
  return scatter / std::max(total_count(cells) - static_cast<double>(cells.size()), 1.0);
}

/// A side is -1 for low x and +1 for high. Rank 0 is the outermost site.
[[nodiscard]] inline const Cell& from_end(const Cells& sorted, int side, std::size_t rank = 0) {
  return sorted[side < 0 ? rank : sorted.size() - 1 - rank];
}

/// Whether g is clearly farther from the target at `site` than at `other`.
[[nodiscard]] inline bool farther(const Cell& site, const Cell& other) {
  const auto variance = [](const Cell& c) { return c.scatter / (c.count * c.count); };
  const double gap = std::abs(site.mean) - std::abs(other.mean);
  return site.louder_than(other.rms()) || gap > 4 * std::sqrt(variance(site) + variance(other));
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

/// Shows cells to a checkpoint's visitor as a table, with one array for each member. Columns that
/// differ in length leave a cell that is not sound.
template <class Visitor>
void visit_cells(Visitor& field, const std::string& table, Cells& cells) {
  bool ragged = false;
  const auto column = [&](const char* name, double Cell::* member) {
    std::vector<double> values;
    values.reserve(cells.size());
    for (const Cell& cell : cells) values.push_back(cell.*member);
    field((table + name).c_str(), values);
    ragged = ragged || (member != &Cell::x && values.size() != cells.size());
    cells.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) cells[i].*member = values[i];
  };
  column("_x", &Cell::x);
  column("_stage", &Cell::stage);
  column("_count", &Cell::count);
  column("_mean", &Cell::mean);
  column("_scatter", &Cell::scatter);
  column("_above", &Cell::above);
  if (ragged) cells.emplace_back();
}

}  // namespace rmcore::detail
