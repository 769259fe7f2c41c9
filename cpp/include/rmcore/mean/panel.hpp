// The moments of adjacent elements of vector samples, laid out so that SIMD can run across them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/mean/series.hpp"

namespace rmcore::means {

class Panel {
 public:
  explicit Panel(std::size_t columns) : storage_(Planes<double>::fields * columns), weights_(1) {
    std::fill_n(storage_.data() + columns, columns, 1.0);  // the scales
  }

  [[nodiscard]] std::size_t columns() const { return storage_.size() / Planes<double>::fields; }

  /// The weights of each column, or just one entry while they all agree.
  [[nodiscard]] const std::vector<Weights>& weights() const { return weights_; }

  [[nodiscard]] Moments operator[](std::size_t column) const {
    return {weights_[shares_weights() ? 0 : column], planes().load<double>(column)};
  }

  /// Writes a statistic of each column.
  void get(Statistic statistic, const Kernels& kernels, double* out) const {
    if (shares_weights())
      return kernels.evaluate(statistic, planes(), weights_[0].divisors(statistic), out);
    for (std::size_t column = 0; column < columns(); ++column)
      out[column] = (*this)[column].get(statistic);
  }

  /// Calls `change(moments, column)` for each column.
  template <class Change>
  void change_each(const Change& change) {
    const bool was_shared = shares_weights();
    const Weights old = weights_[0];
    const Planes<double> sums = planes();
    for (std::size_t column = 0; column < sums.columns; ++column) {
      Moments moments{was_shared ? old : weights_[column], sums.load<double>(column)};
      change(moments, column);
      sums.store(column, moments.shifted);
      if (shares_weights() && column > 0 && moments.weights != weights_[0]) {
        weights_.resize(sums.columns, Weights(weights_[0]));
      }
      weights_[shares_weights() ? 0 : column] = moments.weights;
    }
  }

  /// `other` is as wide, and not the same object.
  void merge(const Panel& other) {
    change_each([&](Moments& moments, std::size_t column) { moments.merge(other[column]); });
  }

  /// Adds rows `first` to `last` of this panel's columns, which start at `left` in the batch.
  void add(BlockReader& reader, std::size_t left, std::size_t first, std::size_t last) {
    if (reader.batch.is_quicker_across()) first = add_across(reader, left, first, last);
    // All the columns take a block of rows in turn, while it is in the cache.
    for (std::size_t row = first; row < last; row += block_size) {
      change_each([&](Moments& moments, std::size_t own) {
        add_series(moments, reader, left + own, row, std::min(last, row + block_size));
      });
    }
  }

 private:
  [[nodiscard]] Planes<double> planes() { return {storage_.data(), columns()}; }
  [[nodiscard]] Planes<const double> planes() const { return {storage_.data(), columns()}; }
  [[nodiscard]] bool shares_weights() const { return weights_.size() == 1; }

  /// Returns the row at which it stopped: `last`, or one from which the columns' weights differ.
  std::size_t add_across(BlockReader& reader, std::size_t left, std::size_t row, std::size_t last) {
    const bool is_stepped = static_cast<bool>(reader.batch.steps);
    const bool has_weight_each = reader.batch.weights.bytes.column != 0;
    alignas(64) double buffers[RowGroup::capacity][panel_width];
    RowGroup group{};
    Weights after = weights_[0];
    for (; row < last; ++row) {
      const Block block = reader.read({row, left, columns(), true}, buffers[group.size]);
      const bool is_even = shares_weights() && block.gaps == nullptr && !has_weight_each;
      if (!is_even && last - row >= few_samples) break;
      const double factor = is_even && is_stepped ? *reader.steps(after.count, 1)
                            : block.w == nullptr  ? 1
                                                  : *block.w;
      const bool has_room = is_stepped ? after.empty() || (factor < 1 && after.has_room_to_grow())
                                       : after.has_room_for(factor);
      if (!is_even || !has_room) {
        add_group(reader.kernels, group, after);
        change_each([&](Moments& moments, std::size_t own) {
          if (BlockReader::is_gap(block, own)) return;
          const double x = block.x[own];
          if (is_stepped) return moments.step(x, *reader.steps(moments.weights.count, 1));
          block.w == nullptr ? moments.add(x) : moments.add(x, block.w[has_weight_each ? own : 0]);
        });
        after = weights_[0];
        continue;
      }
      const double weight = is_stepped ? after.weight_for(factor) : factor * after.scale;
      weight == 1 && after.all_ones() ? after.add_ones(1) : after.add(weight);
      if (weight == 0) continue;
      group.rows[group.size] = block.x;
      group.weights[group.size] = weight;
      if (++group.size == RowGroup::capacity) add_group(reader.kernels, group, after);
    }
    add_group(reader.kernels, group, after);
    return row;
  }

  /// Empties the group. `after` includes its weights.
  void add_group(const Kernels& kernels, RowGroup& group, const Weights& after) {
    group.weight_before = weights_[0].total;
    group.weight_after = after.total.high;
    std::uint16_t skipped[panel_width];
    const std::size_t listed = group.size == 0 ? 0 : kernels.add_rows(planes(), group, skipped);
    for (const std::size_t column : std::span(skipped, listed)) {
      Moments moments = (*this)[column];
      for (std::size_t row = 0; row < group.size; ++row)
        moments.add_scaled(group.rows[row][column], group.weights[row]);
      planes().store(column, moments.shifted);
    }
    const bool is_due =
        after.count / renormalization_period != weights_[0].count / renormalization_period;
    for (std::size_t column = 0; is_due && column < columns(); ++column) {
      const auto [values, squares] = planes().load<double>(column).sums;
      planes().store(column, Sums<double>{renormalized(values), renormalized(squares)});
    }
    weights_[0] = after;
    group.size = 0;
  }

  std::vector<double> storage_;
  std::vector<Weights> weights_;
};

}  // namespace rmcore::means
