// The moments of adjacent elements of vector samples, laid out so that SIMD can run across them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/mean/series.hpp"

namespace rmcore::means {

class Strip {
 public:
  static constexpr std::size_t most_columns = most_strip_columns;

  explicit Strip(std::size_t columns)
      : columns_(columns), storage_(Fields::fields * Fields::stride_for(columns)), weights_(1) {
    std::fill_n(planes().at(Fields::scale, 0), columns, 1.0);
  }

  [[nodiscard]] std::size_t columns() const { return columns_; }

  /// The weights of each column, or just one entry while they all agree.
  [[nodiscard]] const std::vector<Weights>& weights() const { return weights_; }

  [[nodiscard]] Moments operator[](std::size_t column) const {
    return {weights_[shares_weights() ? 0 : column], planes().load<double>(column)};
  }

  /// Writes a statistic of each column.
  void get(Statistic statistic, const Kernels& kernels, double* out) const {
    if (shares_weights()) {
      return kernels.evaluate(statistic, planes(), weights_[0].divisors(statistic), out);
    }
    for (std::size_t column = 0; column < columns_; ++column) {
      out[column] = (*this)[column].get(statistic);
    }
  }

  /// Calls `change(moments, column)` for each column, until one returns false.
  template <class Change>
  bool change_each(const Change& change) {
    const bool was_shared = shares_weights();
    const Weights old = weights_[0];
    for (std::size_t column = 0; column < columns_; ++column) {
      Moments moments = (*this)[column];
      if (was_shared) moments.weights = old;
      if (!change(moments, column)) return false;
      put(column, moments.deviations);
      if (shares_weights() && column > 0 && moments.weights != weights_[0]) {
        weights_.resize(columns_, Weights(weights_[0]));
      }
      weights_[shares_weights() ? 0 : column] = moments.weights;
    }
    return true;
  }

  void merge(const Strip& other) {
    change_each([&](Moments& moments, std::size_t column) {
      moments.merge(other[column]);
      return true;
    });
  }

  /// Adds rows `first` to `last` of this strip's columns, which start at `column` in the job.
  bool add(Reader& reader, std::size_t column, std::size_t first, std::size_t last) {
    if (suits_rows(reader.job(), last - first)) first = add_by_rows(reader, column, first, last);
    if (last - first < 4) {  // too few to read column by column
      while (first < last && reader.fault == Fault::none) add_uneven_row(reader, column, first++);
    }
    // All the columns take a block of rows in turn, while it is in the cache.
    for (std::size_t row = first; row < last && reader.fault == Fault::none; row += block_size) {
      change_each([&](Moments& moments, std::size_t own) {
        return add_series(moments, reader, column + own, row, std::min(last, row + block_size));
      });
    }
    return reader.fault == Fault::none;
  }

 private:
  using Fields = Planes<double>;

  [[nodiscard]] Planes<double> planes() { return {storage_.data(), columns_}; }
  [[nodiscard]] Planes<const double> planes() const { return {storage_.data(), columns_}; }
  [[nodiscard]] bool shares_weights() const { return weights_.size() == 1; }

  void put(std::size_t column, const Deviations<double>& deviations) {
    *planes().at(Fields::centre, column) = deviations.centre;
    *planes().at(Fields::scale, column) = deviations.scale;
    planes().store(column, deviations.sums);
  }

  [[nodiscard]] bool suits_rows(const Job& job, std::size_t rows) const {
    if (!shares_weights() || job.mask || job.weights.layout.columns > 1) return false;
    // Each series has a fixed cost to go by columns, and each row one to go by rows.
    return rows < 48 || (columns_ >= 24 && job.samples.layout.is_row_major());
  }

  /// Returns the row at which it stopped: `last`, or one with a NaN that is not to propagate.
  std::size_t add_by_rows(Reader& reader, std::size_t column, std::size_t first, std::size_t last) {
    const Job& job = reader.job();
    alignas(64) double buffers[RowGroup::capacity][most_columns];
    RowGroup group{};
    Weights after = weights_[0];
    const auto flush = [&] {
      add_group(reader.kernels(), group, after);
      group.size = 0;
    };
    const double* factors = nullptr;  // the steps or the weights of a block of rows
    std::size_t row = first;
    for (; row < last; ++row) {
      const std::size_t in_block = (row - first) % block_size;
      if (in_block == 0) {
        const std::size_t n = std::min(block_size, last - row);
        if (job.weights) factors = job.weights.down(row, 0, n, reader.spare_weights);
        if (job.steps && job.nan_policy != NanPolicy::omit) factors = reader.steps(after.count, n);
      }
      const double* x = job.samples.across(row, column, columns_, buffers[group.size]);
      if (job.nan_policy != NanPolicy::propagate && reader.kernels().has_nan(x, columns_)) break;
      double factor = factors == nullptr ? 1 : factors[in_block];
      if (job.steps && factors == nullptr) {  // never ask for a step that no sample may take
        if (const double* step = reader.steps(after.count, 1)) factor = *step;
      }
      if (!is_valid_weight(factor)) reader.fail(Fault::weight);
      if (reader.fault != Fault::none) break;

      const bool is_ordinary = job.steps ? after.empty() || (factor < 1 && after.has_room_to_grow())
                                         : after.has_room_for(factor);
      if (!is_ordinary) {
        flush();
        change_each([&](Moments& moments, std::size_t own) {
          job.steps ? moments.step(x[own], factor) : moments.add(x[own], factor);
          return true;
        });
        after = weights_[0];
        continue;
      }
      const double weight = job.steps ? after.weight_for(factor) : factor * after.scale;
      weight == 1 && after.all_ones() ? after.add_ones(1) : after.add(weight);
      if (weight == 0) continue;
      group.rows[group.size] = x;
      group.weights[group.size] = weight;
      if (++group.size == RowGroup::capacity) flush();
    }
    flush();
    return row;
  }

  /// A row in which each element may have a weight, a step or a gap of its own.
  void add_uneven_row(Reader& reader, std::size_t column, std::size_t row) {
    const Job& job = reader.job();
    const bool has_one_weight = job.weights.layout.columns == 1;
    const double* x = job.samples.across(row, column, columns_, reader.spare_samples);
    const double* mask =
        job.mask ? job.mask.across(row, column, columns_, reader.spare_samples + columns_)
                 : nullptr;
    const double* w = job.weights
                          ? job.weights.across(row, has_one_weight ? 0 : column,
                                               has_one_weight ? 1 : columns_, reader.spare_weights)
                          : nullptr;
    change_each([&](Moments& moments, std::size_t own) {
      const double weight = w == nullptr ? 1 : w[has_one_weight ? 0 : own];
      if (weight < 0) return reader.fail(Fault::weight);
      if (mask != nullptr && mask[own] != 0) return true;
      if (job.nan_policy != NanPolicy::propagate && std::isnan(x[own])) {
        return job.nan_policy == NanPolicy::omit || reader.fail(Fault::nan);
      }
      if (job.steps) {
        const double* step = reader.steps(moments.weights.count, 1);
        if (step != nullptr) moments.step(x[own], *step);
        return step != nullptr;
      }
      if (!is_valid_weight(weight)) return reader.fail(Fault::weight);
      w == nullptr ? moments.add(x[own]) : moments.add(x[own], weight);
      return true;
    });
  }

  void add_group(const Kernels& kernels, RowGroup& group, const Weights& after) {
    if (group.size > 0) {
      group.weight_before = weights_[0].total;
      group.weight_after = after.total.high;
      group.tidies =
          after.count / terms_between_tidying != weights_[0].count / terms_between_tidying;
      std::uint16_t unsound[most_columns];
      const std::size_t listed = kernels.add_rows(planes(), group, unsound);
      for (const std::size_t column : std::span(unsound, listed)) {
        Moments moments = (*this)[column];
        for (std::size_t row = 0; row < group.size; ++row) {
          moments.add_scaled(group.rows[row][column], group.weights[row]);
        }
        put(column, moments.deviations);
      }
    }
    weights_[0] = after;
  }

  std::size_t columns_;
  std::vector<double> storage_;
  std::vector<Weights> weights_;
};

/// Empty strips for vector samples with this many elements.
inline std::vector<Strip> strips_for(std::size_t columns) {
  std::vector<Strip> strips;
  for (std::size_t first = 0; first < columns; first += Strip::most_columns) {
    strips.emplace_back(std::min(Strip::most_columns, columns - first));
  }
  return strips;
}

/// `others` are as wide as `strips`, and not the same objects.
inline void merge(std::span<Strip> strips, std::span<const Strip> others) {
  for (std::size_t i = 0; i < strips.size(); ++i) strips[i].merge(others[i]);
}

}  // namespace rmcore::means
