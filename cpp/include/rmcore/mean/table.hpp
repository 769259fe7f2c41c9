// Samples where they lie in memory, in any layout and number type: a row for each sample, and a
// column for each element of a vector sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

namespace rmcore::means {

/// Where each cell is, in bytes from the first.
struct Layout {
  std::size_t rows = 0;
  std::size_t columns = 1;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
  /// If the columns are not evenly spaced, they come in equally long runs that start here.
  std::span<const std::ptrdiff_t> run_starts{};

  [[nodiscard]] bool is_row_major() const { return std::abs(column_stride) < std::abs(row_stride); }

  [[nodiscard]] std::size_t run_length() const {
    return run_starts.empty() ? columns : columns / run_starts.size();
  }

  [[nodiscard]] std::ptrdiff_t offset(std::size_t row, std::size_t column) const {
    std::ptrdiff_t start = static_cast<std::ptrdiff_t>(row) * row_stride;
    if (!run_starts.empty()) {
      start += run_starts[column / run_length()];
      column %= run_length();
    }
    return start + static_cast<std::ptrdiff_t>(column) * column_stride;
  }
};

/// A rectangle of doubles. Its strides count doubles.
template <class Number>
struct Tile {
  Number* data;
  std::size_t rows;
  std::size_t columns;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
};

using Convert = void (*)(const std::byte* from, std::ptrdiff_t stride, std::size_t n, double* to);

struct Table {
  const std::byte* data = nullptr;
  Layout layout;
  Convert convert = nullptr;
  bool holds_doubles = false;  // aligned and in native byte order, so usable in place

  explicit operator bool() const { return convert != nullptr; }

  /// `n` cells downwards from this one, in place if possible and otherwise in `buffer`.
  const double* down(std::size_t row, std::size_t column, std::size_t n, double* buffer) const {
    return read(data + layout.offset(row, column), layout.row_stride, n, buffer);
  }

  /// The same, to the right.
  const double* across(std::size_t row, std::size_t column, std::size_t n, double* buffer) const {
    if (layout.run_starts.empty()) {
      return read(data + layout.offset(row, column), layout.column_stride, n, buffer);
    }
    const std::size_t run = layout.run_length();
    for (std::size_t done = 0; done < n;) {
      const std::size_t piece = std::min(n - done, run - (column + done) % run);
      convert(data + layout.offset(row, column + done), layout.column_stride, piece, buffer + done);
      done += piece;
    }
    return buffer;
  }

  /// The same, for a rectangle.
  Tile<const double> tile(std::size_t row, std::size_t column, std::size_t rows,
                          std::size_t columns, double* buffer) const {
    constexpr std::ptrdiff_t size = sizeof(double);
    if (holds_doubles && layout.run_starts.empty() && layout.row_stride % size == 0 &&
        layout.column_stride % size == 0) {
      return {reinterpret_cast<const double*>(data + layout.offset(row, column)), rows, columns,
              layout.row_stride / size, layout.column_stride / size};
    }
    const bool is_tall = rows > columns;  // each line costs a call, so the long ones are taken
    const std::size_t length = is_tall ? rows : columns;
    for (std::size_t line = 0; line < (is_tall ? columns : rows); ++line) {
      double* to = buffer + line * length;
      const double* from =
          is_tall ? down(row, column + line, length, to) : across(row + line, column, length, to);
      if (from != to) std::copy_n(from, length, to);
    }
    const auto stride = static_cast<std::ptrdiff_t>(length);
    return {buffer, rows, columns, is_tall ? 1 : stride, is_tall ? stride : 1};
  }

 private:
  const double* read(const std::byte* from, std::ptrdiff_t stride, std::size_t n,
                     double* buffer) const {
    if (holds_doubles && stride == sizeof(double)) return reinterpret_cast<const double*>(from);
    convert(from, stride, n, buffer);
    return buffer;
  }
};

}  // namespace rmcore::means
