// Writes every intermediate mean of a job, on several threads if it is large. How the work is cut
// up depends on its shape alone, so the bits do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <span>
#include <thread>
#include <type_traits>
#include <vector>

#include "rmcore/mean/column_scan.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::means {

/// Where the means go. It has the shape of the samples and does not overlap them.
template <class T>
struct Output {
  T* data;
  Layout layout;

  /// Has `compute(Tile<double>)` fill a rectangle within a run of columns, in place if possible.
  /// A single column is always handed over with a stride of 1.
  template <class Compute>
  bool write(std::size_t row, std::size_t column, std::size_t rows, std::size_t columns,
             const Compute& compute) const {
    constexpr auto size = static_cast<std::ptrdiff_t>(sizeof(T));
    const Tile<T> tile{data + layout.offset(row, column) / size, rows, columns,
                       layout.row_stride / size, layout.column_stride / size};
    if constexpr (std::is_same_v<T, double>) {
      if (columns > 1 || tile.row_stride == 1) return compute(tile);
    }
    alignas(64) double means[block_size];
    if (!compute(Tile<double>{means, rows, columns, 1, static_cast<std::ptrdiff_t>(rows)})) {
      return false;
    }
    for (std::size_t own = 0; own < columns; ++own) {
      T* to = tile.data + static_cast<std::ptrdiff_t>(own) * tile.column_stride;
      move_each(
          rows, [&](std::size_t i) { return static_cast<T>(means[own * rows + i]); },
          [=](std::size_t i, T mean) {
            to[static_cast<std::ptrdiff_t>(i) * tile.row_stride] = mean;
          });
    }
    return true;
  }
};

template <class T>
class Scan {
 public:
  /// `initial` has a start for each column, or one for all, or is empty.
  Scan(const Job& job, std::span<const double> initial, const Output<T>& output,
       const Execution& execution)
      : job_(job), initial_(initial), output_(output), execution_(execution) {}

  [[nodiscard]] Fault run() {
    if (rows_ == 0 || columns_ == 0) return Fault::none;
    poll();
    const bool is_cut = !job_.steps && columns_ <= group_width && rows_ > 2 * least_chunk;
    if (is_cut) find_means_before_chunks();
    const bool by_tiles = suits_tiles();
    const std::size_t height = is_cut ? chunk_rows_ : rows_;
    const std::size_t width = std::min(columns_, by_tiles ? tile_width() : group_width);
    const std::size_t groups = (columns_ + width - 1) / width;
    const std::size_t tasks = groups * ((rows_ + height - 1) / height);
    const auto run_task = [&](std::size_t task) {
      const std::size_t first = task / groups * height;
      const std::size_t last = std::min(rows_, first + height);
      const std::size_t left = task % groups * width;
      const std::size_t n = std::min(width, columns_ - left);
      Reader reader(job_);
      if (by_tiles && try_by_tiles(reader, first, last, left, n)) return;
      for (std::size_t done = 0; done < n; done += group_width) {
        by_columns(reader, first, last, left + done, std::min(group_width, n - done));
      }
    };
    if (tasks == 1) {
      run_task(0);
    } else {
      parallel_for(tasks, static_cast<double>(height * width),
                   {execution_.threads, [this] { poll(); }}, run_task);
    }
    return fault_;
  }

 private:
  static constexpr std::size_t least_chunk = std::size_t{1} << 18U;
  static constexpr std::size_t rows_between_polls = 2 * block_size;
  /// Adjacent columns share cache lines, so this many take a block of rows in turn.
  static constexpr std::size_t group_width = 32;
  /// Below this length a series costs more to set up than SIMD along it would save.
  static constexpr std::size_t short_series = 256;

  /// A few long columns can share out their chunks once the mean before each is known.
  void find_means_before_chunks() {
    const std::size_t chunks = (rows_ + chunk_rows_ - 1) / chunk_rows_;
    before_.resize(chunks * columns_);
    const auto numbers = static_cast<double>(chunk_rows_ * columns_);
    parallel_for(chunks - 1, numbers / 2, execution_, [&](std::size_t chunk) {
      Reader reader(job_);
      for (std::size_t row = chunk * chunk_rows_; row < (chunk + 1) * chunk_rows_;
           row += block_size) {
        for (std::size_t column = 0; column < columns_; ++column) {
          Moments& moments = before_[(chunk + 1) * columns_ + column];
          if (!add_series(moments, reader, column, row, row + block_size)) return stop(reader);
        }
      }
    });
    for (std::size_t i = columns_; i < before_.size(); ++i) before_[i].merge(before_[i - columns_]);
  }

  [[nodiscard]] ColumnScan start(std::size_t row, std::size_t column) const {
    Moments before = before_.empty() ? Moments{} : before_[row / chunk_rows_ * columns_ + column];
    if (!initial_.empty()) before = Moments::starting_at(initial_[column % initial_.size()]);
    return {job_, column, row, before};
  }

  [[nodiscard]] bool suits_tiles() const {
    if (job_.weights || job_.mask || !output_.layout.run_starts.empty()) return false;
    // Steps wait for one another, so they need more columns. With gaps each would need its own.
    if (job_.steps && (job_.nan_policy == NanPolicy::omit || columns_ < 4)) return false;
    return columns_ > 1 && (rows_ < short_series || job_.samples.layout.is_row_major());
  }

  /// A tile holds a block, and follows the way in which the samples lie.
  [[nodiscard]] std::size_t tile_width() const {
    if (job_.samples.layout.is_row_major()) return ColumnSums::capacity;
    return std::min(ColumnSums::capacity, block_size / std::bit_ceil(rows_));
  }

  /// Gives up at a fault, or at a number that needs care.
  bool try_by_tiles(Reader& reader, std::size_t first, std::size_t last, std::size_t left,
                    std::size_t width) {
    ColumnSums sums;
    const std::size_t lanes = std::min(width + 3, ColumnSums::capacity);  // with spare ones
    for (double* field : {sums.high, sums.low, sums.count, sums.constant}) {
      std::fill_n(field, lanes, 0.0);
    }
    if (first == 0 && initial_.empty()) {
      std::copy_n(job_.samples.across(0, left, width, reader.spare_samples), width, sums.constant);
    } else {
      for (std::size_t own = 0; own < width; ++own) {
        if (!start(first, left + own).hand_over(sums, own)) return false;
      }
    }
    const std::size_t height = std::bit_floor(std::min(block_size / width, short_series));
    for (std::size_t row = first; row < last && !is_stopped_; row += height) {
      const std::size_t n = std::min(height, last - row);
      const double* steps = job_.steps ? reader.steps(row, n) : nullptr;
      if (reader.fault != Fault::none) return false;
      if (steps != nullptr && row == 0 && initial_.empty()) {  // the first sample starts the mean
        std::copy_n(steps, n, reader.spare_weights);
        reader.spare_weights[0] = 1;
        steps = reader.spare_weights;
      }
      const auto samples = job_.samples.tile(row, left, n, width, reader.spare_samples);
      const auto compute = [&](Tile<double> means) {
        return reader.kernels().scan_tile({samples, means, steps, job_.nan_policy}, sums);
      };
      if (!output_.write(row, left, n, width, compute)) return false;
      if ((row + height) % rows_between_polls == 0) poll();
    }
    return true;
  }

  void by_columns(Reader& reader, std::size_t first, std::size_t last, std::size_t left,
                  std::size_t width) {
    std::vector<ColumnScan> scans;
    scans.reserve(width);
    for (std::size_t own = 0; own < width; ++own) scans.push_back(start(first, left + own));
    const std::size_t height = width > 4 ? 256 : block_size;
    for (std::size_t row = first; row < last && !is_stopped_; row += height) {
      const std::size_t n = std::min(height, last - row);
      for (std::size_t own = 0; own < width; ++own) {
        const auto compute = [&](Tile<double> out) {
          return scans[own].advance(reader, row, n, out.data);
        };
        if (!output_.write(row, left + own, n, 1, compute)) return stop(reader);
      }
      if ((row + height) % rows_between_polls == 0) poll();
    }
  }

  void stop(const Reader& reader) {
    fault_ = reader.fault;
    is_stopped_ = true;
  }

  /// A task can be long, so it polls by itself, and the others must hear of a cancellation.
  void poll() {
    if (!execution_.poll || std::this_thread::get_id() != caller_) return;
    try {
      execution_.poll();
    } catch (...) {
      is_stopped_ = true;
      throw;
    }
  }

  const Job& job_;
  std::span<const double> initial_;
  const Output<T>& output_;
  const Execution& execution_;
  std::size_t rows_ = job_.samples.layout.rows;
  std::size_t columns_ = job_.samples.layout.columns;
  // Threads that meet in a fresh huge page each clear it, so long outputs get longer chunks.
  std::size_t chunk_rows_ = least_chunk * std::clamp<std::size_t>(rows_ / (16 * least_chunk), 1, 8);
  std::vector<Moments> before_;  // for each chunk and column, if the columns are cut
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<Fault> fault_ = Fault::none;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace rmcore::means
