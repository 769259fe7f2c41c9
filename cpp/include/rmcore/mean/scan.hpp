// Writes every intermediate mean of a job. The kernels carry only a sum. Numbers that they cannot
// handle, the huge, the tiny and the non-finite, send the rest of a series through `Moments`.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <span>
#include <thread>
#include <type_traits>
#include <vector>

#include "rmcore/mean/series.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::means {

/// Where the means go. It has the shape of the samples and does not overlap them.
template <class T>
struct Output {
  T* data;
  Layout layout;
};

/// Scans one column from row `first` on, after the samples that made `before`.
class ColumnScan {
 public:
  ColumnScan(const Job& job, std::size_t column, std::size_t first, const Moments& before)
      : column_(column), first_(first), moments_(before), count_(before.weights.count) {
    const auto& [centre, scale, sums] = before.deviations;
    const Weights& weights = before.weights;
    if (weights.empty()) return;
    last_ = before.value();
    is_careful_ = !before.is_finite() || scale != 1;
    is_constant_ = sums.squares.high == 0;
    if (job.steps) {
      carry_ = {{last_}, {}};
    } else {
      const int shift = -std::ilogb(weights.scale);
      carry_ = {times_power_of_two(Wide<double>{centre} * weights.total + sums.values, shift),
                times_power_of_two(weights.total, shift)};
    }
  }

  /// Writes the means of the next `n` rows, which start at `row`. Returns false on a fault.
  bool advance(Reader& reader, std::size_t row, std::size_t n, double* means) {
    const Block block = reader.read(row, column_, n, false);
    if (reader.fault != Fault::none) return false;
    double kept_means[block_size + 1];
    kept_means[0] = last_;
    double* out = block.size == n ? means : kept_means + 1;
    if (block.size > 0) {
      if (block.w != nullptr && !has_valid_weights(block)) return reader.fail(Fault::weight);
      const double* steps = reader.job().steps ? reader.steps(count_, block.size) : nullptr;
      if (reader.fault != Fault::none) return false;
      if (is_careful_) {
        scan_carefully(block, steps, out);
      } else if (!try_scan(reader.kernels(), block, steps, out)) {
        is_careful_ = true;
        return add_series(moments_, reader, column_, first_, row) && advance(reader, row, n, means);
      }
      count_ += block.size;
      last_ = out[block.size - 1];
    }
    if (block.size < n) {  // a row that was left out repeats the mean before it
      const std::uint16_t* kept = reader.kept_so_far();
      for (std::size_t i = 0; i < n; ++i) means[i] = kept_means[kept[i]];
    }
    return true;
  }

 private:
  static bool has_valid_weights(Block block) {
    bool valid = true;
    for (std::size_t i = 0; i < block.size; ++i) valid &= is_valid_weight(block.w[i]);
    return valid;
  }

  bool try_scan(const Kernels& kernels, Block block, const double* steps, double* out) {
    const auto [x, w, n] = block;
    const bool is_start = std::isnan(last_);
    if (steps == nullptr) {
      if (w != nullptr && may_underflow(block)) return false;
      if (!kernels.scan_sums(x, w, n, carry_, out)) return false;
    } else {
      const std::size_t skip = is_start ? 1 : 0;  // the first sample starts the mean
      if (is_start) carry_.sum = {x[0]};
      if (!std::isfinite(x[0])) return false;
      if (!kernels.scan_steps(x + skip, steps + skip, n - skip, carry_, out + skip)) return false;
    }
    // The mean of equal numbers is that number, which a rounded sum need not give.
    const double first = is_start ? x[0] : last_;
    for (std::size_t i = 0; is_constant_ && i < n; ++i) {
      is_constant_ = x[i] == first;
      if (is_constant_) out[i] = first;
    }
    return true;
  }

  /// Whether a weighted sample could lose digits that the sum so far does not hide.
  [[nodiscard]] bool may_underflow(Block block) const {
    constexpr double tiny = 0x1p-900;
    if (std::abs(carry_.sum.high) >= tiny) return false;
    for (std::size_t i = 0; i < block.size; ++i) {
      if (block.x[i] != 0) return std::abs(block.w[i] * block.x[i]) < tiny;
    }
    return false;
  }

  void scan_carefully(Block block, const double* steps, double* out) {
    const auto [x, w, n] = block;
    for (std::size_t i = 0; i < n; ++i) {
      if (!moments_.is_finite()) {  // only another such sample can change it
        if (!std::isfinite(x[i]) && (!steps || steps[i] != 0)) moments_.deviations.centre += x[i];
      } else if (steps != nullptr) {
        moments_.step(x[i], steps[i]);
      } else {
        w == nullptr ? moments_.add(x[i]) : moments_.add(x[i], w[i]);
      }
      out[i] = moments_.value();
    }
  }

  std::size_t column_;
  std::size_t first_;
  Moments moments_;  // up to row `first_`, until the scan turns careful
  std::uint64_t count_;
  Carry carry_;
  double last_ = not_a_number;
  bool is_careful_ = false;
  bool is_constant_ = true;
};

template <class T>
bool write_means(ColumnScan& scan, Reader& reader, std::size_t row, std::size_t column,
                 std::size_t n, const Output<T>& output) {
  constexpr auto size = static_cast<std::ptrdiff_t>(sizeof(T));
  T* to = output.data + output.layout.offset(row, column) / size;
  const std::ptrdiff_t stride = output.layout.row_stride / size;
  if constexpr (std::is_same_v<T, double>) {
    if (stride == 1) return scan.advance(reader, row, n, to);
  }
  alignas(64) double means[block_size];
  if (!scan.advance(reader, row, n, means)) return false;
  for (std::size_t i = 0; i < n; ++i) {
    to[static_cast<std::ptrdiff_t>(i) * stride] = static_cast<T>(means[i]);
  }
  return true;
}

/// `initial` has a start for each column, or one for all, or is empty.
template <class T>
[[nodiscard]] Fault scan(const Job& job, std::span<const double> initial, const Output<T>& output,
                         const Execution& execution) {
  const std::size_t rows = job.samples.layout.rows;
  const std::size_t columns = job.samples.layout.columns;
  if (rows == 0 || columns == 0) return Fault::none;
  std::atomic<Fault> fault = Fault::none;

  // A few long columns are cut into chunks, and a first pass finds the mean before each.
  constexpr std::size_t long_chunk = std::size_t{1} << 18;
  const bool is_cut = !job.steps && columns <= 32 && rows > 2 * long_chunk;
  const std::size_t chunk_rows = is_cut ? long_chunk : rows;
  const std::size_t chunks = (rows + chunk_rows - 1) / chunk_rows;
  std::vector<Moments> before(is_cut ? chunks * columns : 0);
  if (is_cut) {
    const auto numbers = static_cast<double>(chunk_rows * columns);
    parallel_for(chunks - 1, numbers / 2, execution, [&](std::size_t chunk) {
      Reader reader(job);
      for (std::size_t row = chunk * chunk_rows; row < (chunk + 1) * chunk_rows;) {
        for (std::size_t column = 0; column < columns; ++column) {
          Moments& moments = before[(chunk + 1) * columns + column];
          if (!add_series(moments, reader, column, row, row + block_size)) fault = reader.fault;
        }
        row += block_size;
      }
    });
    if (fault != Fault::none) return fault;
    for (std::size_t i = columns; i < before.size(); ++i) before[i].merge(before[i - columns]);
  }

  // Adjacent columns share cache lines, so a task takes several, a block of rows at a time.
  const std::size_t width = std::min(columns, is_cut ? columns : rows < 256 ? 256 : 32);
  const std::size_t groups = (columns + width - 1) / width;
  const std::size_t height = width > 4 ? 256 : block_size;
  const auto numbers = static_cast<double>(chunk_rows * width);
  // A task can be long, so it polls by itself, and the others must hear of a cancellation.
  std::atomic<bool> is_cancelled = false;
  const auto caller = std::this_thread::get_id();
  const auto poll = [&] {
    if (!execution.poll || std::this_thread::get_id() != caller) return;
    try {
      execution.poll();
    } catch (...) {
      is_cancelled = true;
      throw;
    }
  };
  parallel_for(chunks * groups, numbers, {execution.threads, poll}, [&](std::size_t task) {
    const std::size_t chunk = task / groups;
    const std::size_t first = chunk * chunk_rows;
    const std::size_t last = std::min(rows, first + chunk_rows);
    const std::size_t left = task % groups * width;
    std::vector<ColumnScan> scans;
    scans.reserve(width);
    for (std::size_t column = left; column < std::min(columns, left + width); ++column) {
      Moments start = is_cut ? before[chunk * columns + column] : Moments{};
      if (!initial.empty()) start = Moments::starting_at(initial[column % initial.size()]);
      scans.emplace_back(job, column, first, start);
    }
    Reader reader(job);
    for (std::size_t row = first; row < last && !is_cancelled; row += height) {
      for (std::size_t own = 0; own < scans.size(); ++own) {
        const std::size_t n = std::min(height, last - row);
        if (!write_means(scans[own], reader, row, left + own, n, output)) {
          fault = reader.fault;
          is_cancelled = true;
          return;
        }
      }
      if ((row - first + height) % (8 * block_size) == 0) poll();
    }
  });
  return fault;
}

}  // namespace rmcore::means
