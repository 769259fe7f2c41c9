// The loops over blocks of doubles, as a table: the drivers work with any instruction set's copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "rmcore/mean/statistics.hpp"

namespace rmcore::means {

/// The most numbers in a block. A few blocks fit in the first-level cache.
inline constexpr std::size_t block_size = 2048;

/// The most columns that are taken side by side. Arrays of this length are an odd number of cache
/// lines, so those that follow one another do not compete for the same sets.
inline constexpr std::size_t panel_width = 504;

/// Calls `write(i, read(i))` for each i below n. A loop that only moves numbers about runs far
/// faster if it reads a few ahead: loads then never wait for a store's address.
template <class Read, class Write>
RMCORE_INLINE void move_each(std::size_t n, Read read, Write write) {
  const auto move_group = [&]<std::size_t... k>(std::size_t i, std::index_sequence<k...>) {
    const decltype(read(i)) held[] = {read(i + k)...};
    (write(i + k, held[k]), ...);
  };
  std::size_t i = 0;
  for (; i < n - n % 8; i += 8) move_group(i, std::make_index_sequence<8>{});
  for (; i < n; ++i) write(i, read(i));
}

/// Consecutive vector samples, to be added to the sums of their elements.
struct RowGroup {
  static constexpr std::size_t capacity = 8;

  const double* rows[capacity];
  double weights[capacity];  // scaled, and above zero
  std::size_t size;
  DoubleDouble<double> weight_before;
  double weight_after;
};

/// The shifted sums of adjacent columns, stored field by field.
template <class Number>
struct Planes {
  static constexpr std::size_t fields = 6;

  Number* data;
  std::size_t columns;

  template <class L>
  [[nodiscard]] RMCORE_INLINE ShiftedSums<L> load(std::size_t column) const {
    const auto at = [&](std::size_t field) RMCORE_INLINE_LAMBDA {
      return lanes::load<L>(data + field * columns + column);
    };
    return {at(0), at(1), {{at(2), at(3)}, {at(4), at(5)}}};
  }

  template <class L>
  RMCORE_INLINE void store(std::size_t column, const Sums<L>& sums) const {
    lanes::store(data + 2 * columns + column, sums.values.high);
    lanes::store(data + 3 * columns + column, sums.values.low);
    lanes::store(data + 4 * columns + column, sums.squares.high);
    lanes::store(data + 5 * columns + column, sums.squares.low);
  }

  template <class L>
  RMCORE_INLINE void store(std::size_t column, const ShiftedSums<L>& shifted) const {
    lanes::store(data + column, shifted.centre);
    lanes::store(data + columns + column, shifted.scale);
    store(column, shifted.sums);
  }
};

/// What a running mean carries from one block to the next.
template <class L = double>
struct Carry {
  DoubleDouble<L> sum;     // of weighted samples, or under a schedule the mean itself
  DoubleDouble<L> weight;  // zero until the mean has started
};

/// The same for adjacent columns without weights.
struct CarryPlanes {
  double high[panel_width];
  double low[panel_width];
  double count[panel_width];
  double constant[panel_width];  // the value of every sample so far, or NaN
};

struct Kernels {
  /// Sums w * d and w * d^2, where d = x - centre. Null weights are all 1.
  Sums<double> (*sum_deviations)(const double* x, const double* w, std::size_t n, double centre);
  /// False for NaN.
  bool (*all_within)(const double* x, std::size_t n, double low, double high);
  /// Copies the x whose `gaps` are not NaN, perhaps in place, and returns their number.
  std::size_t (*compress)(const double* x, const double* gaps, std::size_t n, double* to);
  /// Undoes that for the numbers after `last`. A gap repeats the number before it.
  void (*expand)(const double* last, const double* gaps, std::size_t n, double* to);
  /// Lists the columns that need care, which it leaves alone, and returns their number.
  std::size_t (*add_rows)(Planes<double> planes, const RowGroup& group, std::uint16_t* skipped);
  void (*evaluate)(Statistic statistic, Planes<const double> of, Divisors by, double* out);
  /// These write each mean so far. They return false if a number was too large or not finite.
  bool (*scan_sums)(const double* x, const double* w, std::size_t n, Carry<>& carry, double* means);
  bool (*scan_steps)(const double* x, const double* a, std::size_t n, Carry<>& carry,
                     double* means);
  /// Takes a sample of each column, with gaps or a step or neither. Returns false, and changes
  /// nothing, if a sum could overflow.
  bool (*scan_row)(const double* x, const double* gaps, const double* step, std::size_t n,
                   CarryPlanes& carry, double* means);
};

}  // namespace rmcore::means
