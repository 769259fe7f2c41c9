// Many samples where they lie in memory, and the reader that hands them out as blocks of doubles.
// There is a row for each sample, and a column for each element of a vector sample.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/weights.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// What a NaN sample does: make the mean NaN, get left out, or fail the call.
enum class NanPolicy : std::uint8_t { propagate, omit, refuse };

namespace means {

/// Up to `block_size` cells, down a column or across a row.
struct Slice {
  std::size_t row;
  std::size_t column;
  std::size_t size;
  bool is_across = false;
};

struct Strides {
  std::ptrdiff_t row = 0;
  std::ptrdiff_t column = 0;

  [[nodiscard]] bool is_row_major() const { return std::abs(column) < std::abs(row); }
  [[nodiscard]] std::ptrdiff_t along(Slice slice) const { return slice.is_across ? column : row; }
  [[nodiscard]] std::ptrdiff_t start_of(Slice slice) const {
    return static_cast<std::ptrdiff_t>(slice.row) * row +
           static_cast<std::ptrdiff_t>(slice.column) * column;
  }
};

using Convert = void (*)(const std::byte* from, std::ptrdiff_t stride, std::size_t n, double* to);

struct MatrixView {
  const std::byte* data = nullptr;
  Strides bytes{};
  Convert convert = nullptr;
  bool lends_doubles = false;  // whether the cells are aligned doubles that may be used in place

  explicit operator bool() const { return convert != nullptr; }

  const double* read(Slice slice, double* buffer) const {
    const std::byte* from = data + bytes.start_of(slice);
    if (lends_doubles && bytes.along(slice) == sizeof(double))
      return reinterpret_cast<const double*>(from);
    convert(from, bytes.along(slice), slice.size, buffer);
    return buffer;
  }
};

/// Bad input sets `status` and the work goes on without it, so that no loop has a way to fail.
/// Whoever cannot rule that out works on a copy.
struct Batch {
  const Kernels* kernels;
  std::size_t rows;
  std::size_t columns;
  MatrixView samples;
  MatrixView weights{};  // with a column stride of zero if there is one for each row
  MatrixView mask{};     // nonzero where a sample is to be left out
  NanPolicy nan_policy = NanPolicy::propagate;
  /// Writes the steps from k = `first` on, and says whether they are valid. Not with weights.
  std::function<bool(std::int64_t first, std::span<double> steps)> steps{};

  mutable std::atomic<Status> status = Status::completed;
  mutable std::atomic<double> bad_weight = 0;

  /// Going down costs a fixed time for each column, and going across one for each row.
  [[nodiscard]] bool is_quicker_across() const {
    return rows < 48 ? rows < 8 * columns && columns > 1
                     : columns >= 24 && samples.bytes.is_row_major();
  }
};

struct Block {
  const double* x;
  const double* w;  // null if every weight is 1; across a row it may point to one for all
  std::size_t size;
  const double* gaps = nullptr;  // NaN where a sample is to be left out, or null if none is
};

/// Holds the buffers for one thread's share of a batch. They are few, to fit any thread's stack.
class BlockReader {
 public:
  explicit BlockReader(const Batch& source) : batch(source), kernels(*source.kernels) {}

  const Batch& batch;
  const Kernels& kernels;
  alignas(64) double scratch[block_size + 8];  // for the caller

  /// Samples that must be converted go to `buffer`, if there is one.
  Block read(Slice slice, double* buffer = nullptr) {
    const std::size_t n = slice.size;
    Block block{batch.samples.read(slice, buffer == nullptr ? x_ : buffer), nullptr, n};
    const bool heeds_nan = batch.nan_policy != NanPolicy::propagate &&
                           !kernels.all_within(block.x, n, -detail::infinity<>, detail::infinity<>);
    const bool omits = heeds_nan && batch.nan_policy == NanPolicy::omit;
    if (omits) block.gaps = block.x;
    if (const double* mask = batch.mask ? batch.mask.read(slice, gaps_) : nullptr;
        mask != nullptr && !kernels.all_within(mask, n, 0, 0)) {
      for (std::size_t i = 0; i < n; ++i) {
        const double unmasked = omits ? block.x[i] : 0;
        gaps_[i] = mask[i] != 0 ? detail::not_a_number<> : unmasked;
      }
      block.gaps = gaps_;
    }
    for (std::size_t i = 0; heeds_nan && !omits && i < n; ++i) {
      if (std::isnan(block.x[i]) && !is_gap(block, i)) batch.status = Status::non_finite;
    }
    if (batch.weights) block.w = read_weights(slice, block);
    return block;
  }

  [[nodiscard]] static bool is_gap(const Block& block, std::size_t i) {
    return block.gaps != nullptr && std::isnan(block.gaps[i]);
  }

  /// The same samples without those that are left out. The block's gaps stay as they are.
  Block compressed(const Block& block) {
    if (block.gaps == nullptr) return block;
    if (block.w != nullptr) kernels.compress(block.w, block.gaps, block.size, w_);
    double* to = block.gaps == x_ ? gaps_ : x_;
    return {to, block.w == nullptr ? nullptr : w_,
            kernels.compress(block.x, block.gaps, block.size, to)};
  }

  /// The `n` steps that follow `count` samples. Columns ask in turn, so the last are kept.
  const double* steps(std::uint64_t count, std::size_t n) {
    if (count == steps_after_ && n <= steps_held_) return w_;
    steps_after_ = count;
    steps_held_ = n;
    if (!batch.steps(static_cast<std::int64_t>(count + 1), {w_, n})) {
      batch.status = Status::invalid_argument;
      std::fill_n(w_, n, 0.0);
    }
    return w_;
  }

 private:
  /// A sample that is left out may have a missing weight, but not a negative one.
  const double* read_weights(Slice slice, const Block& block) {
    const bool is_shared = slice.is_across && batch.weights.bytes.column == 0;
    if (is_shared) slice.size = 1;
    const double* w = batch.weights.read(slice, w_);
    if (kernels.all_within(w, slice.size, 0, std::numeric_limits<double>::max())) return w;
    for (std::size_t i = 0; i < block.size; ++i) {
      const double weight = w[is_shared ? 0 : i];
      if (is_valid_weight(weight) || (is_gap(block, i) && !(weight < 0))) continue;
      batch.status = Status::invalid_argument;
      batch.bad_weight = weight;
      return nullptr;
    }
    return w;
  }

  alignas(64) double x_[block_size];
  double w_[block_size];  // weights or steps
  double gaps_[block_size];
  std::uint64_t steps_after_ = 0;
  std::size_t steps_held_ = 0;
};

}  // namespace means
}  // namespace rmcore
