// Writes every intermediate mean of a batch. Threads share out its columns.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "rmcore/mean/series_scan.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::means {

/// Where the means go. It has the shape of the samples, and may be them if they are not lent.
template <class T>
struct Output {
  T* data;
  Strides strides;

  /// Has `compute(double*)` fill a slice, in place if possible.
  template <class Compute>
  void write(Slice slice, const Compute& compute) const {
    T* to = data + strides.start_of(slice);
    const std::ptrdiff_t stride = strides.along(slice);
    if constexpr (std::is_same_v<T, double>) {
      if (stride == 1) return static_cast<void>(compute(to));
    }
    alignas(64) double means[block_size];
    if (!compute(means)) return;
    move_each(
        slice.size, [&](std::size_t i) { return static_cast<T>(means[i]); },
        [=](std::size_t i, T mean) { to[static_cast<std::ptrdiff_t>(i) * stride] = mean; });
  }
};

/// Goes row by row through the columns from `left` on, until one needs more care than that gives.
/// Returns that row, and leaves in `carry` what came before it.
template <class T>
std::size_t scan_across(BlockReader& reader, const Output<T>& output, std::size_t left,
                        std::size_t width, CarryPlanes& carry) {
  const Batch& batch = reader.batch;
  for (std::size_t row = 0; row < batch.rows; ++row) {
    const Slice slice{row, left, width, true};
    const Block block = reader.read(slice);
    if (batch.steps && block.gaps != nullptr) return row;
    const double* step = batch.steps ? reader.steps(row, 1) : nullptr;
    static constexpr double whole_way = 1;
    if (step != nullptr && carry.count[0] == 0) step = &whole_way;  // the first sample starts it
    if (step != nullptr && *step == 0) return row;                  // which must hide a NaN sample
    bool is_done = false;
    output.write(slice, [&](double* means) {
      return is_done = reader.kernels.scan_row(block.x, block.gaps, step, width, carry, means);
    });
    if (!is_done) return row;
  }
  return batch.rows;
}

/// `initial` has a start for each column, or one for all, or is empty.
template <class T>
void scan(const Batch& batch, std::span<const double> initial, const Output<T>& output,
          const Execution& execution) {
  const std::size_t rows = batch.rows;
  const std::size_t columns = batch.columns;
  if (rows == 0 || columns == 0) return;
  const bool is_across = !batch.weights && batch.is_quicker_across();
  // Adjacent columns share cache lines, so even going down several take a block of rows in turn.
  const std::size_t width = std::min<std::size_t>(columns, is_across ? panel_width : 32);
  const std::size_t tasks = (columns - 1) / width + 1;
  parallel_for(tasks, static_cast<double>(rows * width), execution, [&](std::size_t task) {
    const std::size_t left = task * width;
    const std::size_t n = std::min(width, columns - left);
    BlockReader reader(batch);
    CarryPlanes carry;
    for (std::size_t i = 0; i < n; ++i) {
      carry.high[i] = initial.empty() ? 0 : initial[initial.size() == 1 ? 0 : left + i];
      carry.low[i] = 0;
      carry.count[i] = initial.empty() ? 0 : 1;
      carry.constant[i] = initial.empty() ? detail::not_a_number<> : carry.high[i];
    }
    const std::size_t first = is_across ? scan_across(reader, output, left, n, carry) : 0;
    if (first == rows) return;
    std::vector<SeriesScan> series;
    series.reserve(n);
    for (std::size_t i = 0; i < n; ++i)
      series.emplace_back(carry, i, first, static_cast<bool>(batch.steps));
    const std::size_t stride = n > 4 && batch.samples.bytes.is_row_major() ? 256 : block_size;
    for (std::size_t row = first; row < rows; row += stride) {
      for (std::size_t i = 0; i < n; ++i) {
        const Slice slice{row, left + i, std::min(stride, rows - row)};
        output.write(slice,
                     [&](double* means) { return series[i].advance(reader, slice, means), true; });
      }
      if (tasks == 1 && execution.poll) execution.poll();  // the only task may be long
    }
  });
}

}  // namespace rmcore::means
