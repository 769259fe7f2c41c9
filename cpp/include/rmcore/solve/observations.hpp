// The one store of what was observed: cells of runs at one point, in the order of time.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

class Observations {
 public:
  /// An observation joins a cell at the same point among the last `reach` of its stage.
  void configure(std::size_t unknowns, std::size_t equations, std::size_t reach) {
    d_ = unknowns;
    m_ = equations;
    reach_ = reach;
  }

  [[nodiscard]] std::size_t size() const { return count_.size(); }
  [[nodiscard]] Values x(std::size_t cell) const { return {&x_[cell * d_], d_}; }
  [[nodiscard]] Values mean(std::size_t cell) const { return {&mean_[cell * m_], m_}; }
  [[nodiscard]] Values scatter(std::size_t cell) const { return {&scatter_[cell * m_], m_}; }
  [[nodiscard]] double count(std::size_t cell) const { return count_[cell]; }
  [[nodiscard]] double stage(std::size_t cell) const { return stage_[cell]; }
  [[nodiscard]] double total() const { return std::reduce(count_.begin(), count_.end()); }

  /// The first cell of the latest stage. There must be one.
  [[nodiscard]] std::size_t latest_stage() const {
    return static_cast<std::size_t>(std::ranges::lower_bound(stage_, stage_.back()) -
                                    stage_.begin());
  }

  /// The standard error of one run as g reported it, or NaN.
  [[nodiscard]] double error(std::size_t cell) const {
    return has_errors() ? error_[cell] : not_a_number<>;
  }
  [[nodiscard]] bool has_errors() const { return !error_.empty(); }

  [[nodiscard]] bool finite(std::size_t cell) const { return moderate(mean(cell)); }

  template <std::size_t Extent>
  void add(std::span<const double, Extent> x, std::span<const double, Extent> y, double error,
           double stage) {
    if (moderate(y) && std::isnan(error)) {
      const std::size_t first = size() - std::min(size(), reach_);
      for (std::size_t cell = size(); cell > first && stage_[cell - 1] == stage;) {
        --cell;
        if (!std::equal(x.begin(), x.end(), &x_[cell * x.size()]) || !finite(cell)) continue;
        const double share = 1 / ++count_[cell];
        for (std::size_t j = 0, at = cell * y.size(); j < y.size(); ++j, ++at) {
          const double gap = y[j] - mean_[at];
          note_repeat(gap == 0);
          mean_[at] += share * gap;
          scatter_[at] += (1 - share) * gap * gap;
        }
        return;
      }
    }
    if (size() >= capacity()) compress();
    if (has_errors() || !std::isnan(error)) {
      error_.resize(size(), not_a_number<>);
      error_.push_back(error);
    }
    x_.insert(x_.end(), x.begin(), x.end());
    mean_.insert(mean_.end(), y.begin(), y.end());
    scatter_.resize(mean_.size());
    count_.push_back(1);
    stage_.push_back(stage);
    compare_with_earlier(size() - 1);
  }

  enum class Repeats : std::uint8_t { none, equal, varied };

  /// What became of the points that were observed more than once.
  [[nodiscard]] Repeats repeats() const { return repeats_; }

  static constexpr double many_repeats = 24;

  /// Whether many of the latest runs are so small that their squares are lost.
  [[nodiscard]] bool underflows() const {
    const Values latest = Values(mean_).last(std::min(size(), std::size_t{64}) * m_);
    const auto tiny = [](double y) { return y != 0 && std::abs(y) < 1e-15 / largest_value; };
    return repeats_ == Repeats::varied &&
           4 * std::ranges::count_if(latest, tiny) > std::ssize(latest);
  }

  /// Whether repeats show that there is no noise. Counts, and answers of yes or no, often repeat
  /// by chance.
  [[nodiscard]] bool exact() const {
    if (repeats_ != Repeats::equal || has_errors()) return false;
    const auto whole = [](double y) { return y == std::floor(y); };
    const auto [low, high] = std::ranges::minmax(mean_);
    const auto extreme = [low = low, high = high](double y) { return y == low || y == high; };
    const bool discrete = std::ranges::all_of(mean_, whole) || std::ranges::all_of(mean_, extreme);
    return !discrete || equal_repeats_ >= many_repeats;
  }

  /// Merged cells no longer show that, so it is kept. Without it, the cells are the best guess.
  void archive(auto& field) { field(repeats_, equal_repeats_); }
  void rebuild() {
    repeats_ = Repeats::none;
    equal_repeats_ = total() - static_cast<double>(size());
    for (std::size_t cell = 0; cell < size(); ++cell) {
      if (count_[cell] > 1) note_repeat(std::ranges::max(scatter(cell)) == 0);
      compare_with_earlier(cell);
    }
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("cell_x", x_);
    field("cell_count", count_);
    field("cell_mean", mean_);
    field("cell_scatter", scatter_);
    field("cell_error", error_);
    field("cell_stage", stage_);
  }

  [[nodiscard]] bool valid() const {
    const auto within = [](const Vector& values, double low, double high) {
      return std::ranges::all_of(values, [=](double v) { return low <= v && v <= high; });
    };
    return x_.size() == size() * d_ && mean_.size() == size() * m_ &&
           scatter_.size() == mean_.size() && stage_.size() == size() &&
           (error_.empty() || error_.size() == size()) && within(count_, 1, largest_integer) &&
           within(stage_, 0, largest_integer) && std::ranges::is_sorted(stage_) &&
           within(mean_, -infinity<>, infinity<>) && within(scatter_, 0, infinity<>) &&
           std::ranges::all_of(x_, [](double v) { return std::isfinite(v); });
  }

 private:
  using Pair = std::pair<std::size_t, std::size_t>;

  template <std::size_t Extent>
  static bool moderate(std::span<const double, Extent> y) {
    return std::ranges::all_of(y, [](double value) { return std::abs(value) < largest_value; });
  }

  void note_repeat(bool equal) {
    repeats_ = std::max(repeats_, equal ? Repeats::equal : Repeats::varied);
    if (equal) ++equal_repeats_;
  }

  void compare_with_earlier(std::size_t cell) {
    constexpr std::size_t nearby = 64;
    for (std::size_t other = cell - std::min(cell, nearby);
         other < cell && repeats_ != Repeats::varied; ++other) {
      if (std::ranges::equal(x(cell), x(other)))
        return note_repeat(std::ranges::equal(mean(cell), mean(other)));
    }
  }

  [[nodiscard]] std::size_t capacity() const { return 512 + 128 * d_ + 16 * m_; }

  // Memory is bounded by merging the closer half of the pairs of neighbours. A merged cell stands
  // at the mean of its points, which is exact as far as g is straight between them.
  void compress() {
    std::vector<std::size_t> cells(size());
    std::iota(cells.begin(), cells.end(), std::size_t{0});
    Vector scale(d_);
    for (std::size_t j = 0; j < d_; ++j) scale[j] = spread(cells, j);
    std::vector<std::pair<double, Pair>> pairs;
    const auto infinite =
        std::stable_partition(cells.begin(), cells.end(), [&](auto i) { return finite(i); });
    pair_up({cells.begin(), infinite}, scale, pairs);
    pair_up({infinite, cells.end()}, scale, pairs);
    std::ranges::sort(pairs);
    for (const auto& pair : std::span(pairs).first(pairs.size() / 2)) merge(pair.second);

    std::size_t kept = 0;
    const std::array<std::pair<Vector*, std::size_t>, 6> columns{{{&x_, d_},
                                                                  {&mean_, m_},
                                                                  {&scatter_, m_},
                                                                  {&error_, has_errors()},
                                                                  {&stage_, 1},
                                                                  {&count_, 1}}};
    for (std::size_t cell = 0; cell < size(); ++cell) {
      if (count_[cell] == 0) continue;
      for (const auto& [column, width] : columns) {
        for (std::size_t j = 0; j < width; ++j) {
          (*column)[kept * width + j] = (*column)[cell * width + j];
        }
      }
      ++kept;
    }
    for (const auto& [column, width] : columns) column->resize(kept * width);
  }

  // Sorts the cells along one unknown, and returns their interquartile range.
  double spread(std::span<std::size_t> cells, std::size_t j) const {
    std::ranges::sort(cells, {}, [&](std::size_t i) { return std::pair(x(i)[j], i); });
    const double range = x(cells[cells.size() * 3 / 4])[j] - x(cells[cells.size() / 4])[j];
    return std::max(range, 1 / largest_value);
  }

  // Halves the cells along their widest side, as in a k-d tree, down to pairs.
  void pair_up(std::span<std::size_t> cells, Values scale,
               std::vector<std::pair<double, Pair>>& pairs) const {
    if (cells.size() < 2) return;
    std::pair<double, std::size_t> widest{0, 0};
    for (std::size_t j = 0; j < d_; ++j) {
      const auto [low, high] = std::ranges::minmax(cells, {}, [&](auto i) { return x(i)[j]; });
      widest = std::max(widest, {(x(high)[j] - x(low)[j]) / scale[j], j});
    }
    if (cells.size() == 2) return pairs.push_back({widest.first, std::minmax(cells[0], cells[1])});
    spread(cells, widest.second);
    const std::size_t half = (cells.size() + 2) / 4 * 2;
    pair_up(cells.first(half), scale, pairs);
    pair_up(cells.subspan(half), scale, pairs);
  }

  void merge(Pair pair) {
    const auto [from, to] = pair;
    const double share = count_[from] / (count_[from] + count_[to]);
    for (std::size_t j = 0; j < m_ && finite(to); ++j) {
      const double gap = mean(from)[j] - mean(to)[j];
      mean_[to * m_ + j] += share * gap;
      scatter_[to * m_ + j] += scatter(from)[j] + share * count_[to] * gap * gap;
    }
    for (std::size_t j = 0; j < d_; ++j) x_[to * d_ + j] += share * (x(from)[j] - x(to)[j]);
    if (has_errors()) {
      error_[to] = std::sqrt(std::lerp(square(error_[to]), square(error_[from]), share));
    }
    count_[to] += std::exchange(count_[from], 0.0);
  }

  std::size_t d_ = 1, m_ = 1, reach_ = 0;
  Repeats repeats_ = Repeats::none;
  double equal_repeats_ = 0;
  Vector x_, count_, mean_, scatter_, error_, stage_;
};

}  // namespace rmcore::detail
