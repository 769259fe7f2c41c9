// Writes every intermediate mean of a job, on several threads if it is large. How the work is cut
// up depends on its shape alone, so the bits do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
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

  /// Has `compute(double*)` fill `n` cells that lie `stride` bytes apart, in place if possible.
  template <class Compute>
  bool write(std::size_t row, std::size_t column, std::ptrdiff_t stride, std::size_t n,
             const Compute& compute) const {
    constexpr auto size = static_cast<std::ptrdiff_t>(sizeof(T));
    T* to = data + layout.offset(row, column) / size;
    if constexpr (std::is_same_v<T, double>) {
      if (stride == size) return compute(to);
    }
    alignas(64) double means[block_size];
    if (!compute(means)) return false;
    const std::ptrdiff_t step = stride / size;
    move_each(
        n, [&](std::size_t i) { return static_cast<T>(means[i]); },
        [=](std::size_t i, T mean) { to[static_cast<std::ptrdiff_t>(i) * step] = mean; });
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
    const bool is_cut = !job_.steps && columns_ <= 32 && rows_ > 2 * least_chunk;
    if (is_cut) find_means_before_chunks();
    const bool by_rows = !is_cut && suits_rows();
    const std::size_t height = is_cut ? chunk_rows_ : rows_;
    const std::size_t width = std::min(columns_, by_rows ? RowSums::capacity : 32);
    const std::size_t groups = (columns_ + width - 1) / width;
    const std::size_t tasks = groups * ((rows_ + height - 1) / height);
    const auto run_task = [&](std::size_t task) {
      const std::size_t row = task / groups * height;
      const std::size_t column = task % groups * width;
      const std::size_t n = std::min(width, columns_ - column);
      Reader reader(job_);
      if (by_rows && try_by_rows(reader, column, n)) return;
      // Adjacent columns share cache lines, so several take a block of rows in turn.
      for (std::size_t done = 0; done < n; done += 32) {
        by_columns(reader, row, std::min(rows_, row + height), column + done,
                   std::min<std::size_t>(32, n - done));
      }
    };
    parallel_for(tasks, static_cast<double>(height * width),
                 {execution_.threads, [this] { poll(); }}, run_task);
    return fault_;
  }

 private:
  static constexpr std::size_t least_chunk = std::size_t{1} << 18U;
  static constexpr std::size_t rows_between_polls = 2 * block_size;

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

  [[nodiscard]] bool suits_rows() const {
    const Layout& layout = job_.samples.layout;
    if (job_.weights || job_.mask || !output_.layout.run_starts.empty()) return false;
    if (job_.steps && job_.nan_policy == NanPolicy::omit) return false;  // may need fewer steps
    return columns_ >= 8 &&
           (rows_ < 32 || std::abs(layout.column_stride) < std::abs(layout.row_stride));
  }

  /// Gives up at a fault, or at the first sum that is not finite.
  bool try_by_rows(Reader& reader, std::size_t column, std::size_t n) {
    const Kernels& kernels = reader.kernels();
    RowSums sums;
    const double* first = job_.samples.across(0, column, n, reader.spare_samples);
    for (std::size_t i = 0; i < n; ++i) {
      sums.constant[i] = initial_.empty() ? first[i] : initial_[(column + i) % initial_.size()];
      sums.high[i] = job_.steps ? sums.constant[i] : 0;
      sums.low[i] = 0;
    }
    for (std::size_t row = 0; row < rows_ && !is_stopped_; ++row) {
      const std::size_t block = row - row % block_size;
      const double* steps =
          job_.steps ? reader.steps(block, std::min(block_size, rows_ - block)) : nullptr;
      if (reader.fault != Fault::none) return false;
      const double* x = job_.samples.across(row, column, n, reader.spare_samples);
      const auto compute = [&](double* means) {
        if (steps == nullptr)
          return kernels.sum_row(x, n, static_cast<double>(row + 1), sums, means);
        const bool is_start = row == 0 && initial_.empty();
        return kernels.step_row(x, n, is_start ? 1 : steps[row - block], sums, means);
      };
      if (!output_.write(row, column, output_.layout.column_stride, n, compute)) return false;
      if ((row + 1) % rows_between_polls == 0) poll();
    }
    return true;
  }

  void by_columns(Reader& reader, std::size_t first, std::size_t last, std::size_t left,
                  std::size_t width) {
    std::vector<ColumnScan> scans;
    scans.reserve(width);
    for (std::size_t column = left; column < left + width; ++column) {
      Moments start =
          before_.empty() ? Moments{} : before_[first / chunk_rows_ * columns_ + column];
      if (!initial_.empty()) start = Moments::starting_at(initial_[column % initial_.size()]);
      scans.emplace_back(job_, column, first, start);
    }
    const std::size_t height = width > 4 ? 256 : block_size;
    for (std::size_t row = first; row < last && !is_stopped_; row += height) {
      const std::size_t n = std::min(height, last - row);
      for (std::size_t own = 0; own < width; ++own) {
        const auto compute = [&](double* out) { return scans[own].advance(reader, row, n, out); };
        if (!output_.write(row, left + own, output_.layout.row_stride, n, compute)) {
          return stop(reader);
        }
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
