// The loops over blocks of doubles, as a table: the drivers work with any instruction set's copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "rmcore/mean/statistics.hpp"
#include "rmcore/mean/table.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore {

/// What a NaN sample does: make the mean NaN, get left out, or fail the call.
enum class NanPolicy : std::uint8_t { propagate, omit, refuse };

}  // namespace rmcore

namespace rmcore::means {

/// The most numbers in a block. A few blocks fit in the first-level cache.
inline constexpr std::size_t block_size = 2048;

/// The most elements of a vector sample that are stored together.
inline constexpr std::size_t most_strip_columns = 512;

/// Calls `write(i, read(i))` for each i below n. A loop that only moves numbers about, and cannot
/// use SIMD, runs far faster if it reads a few ahead: loads then never wait for a store's address.
template <class Read, class Write>
RMCORE_INLINE void move_each(std::size_t n, Read read, Write write) {
  const auto move_group = [&]<std::size_t... k>(std::size_t i, std::index_sequence<k...>) {
    const decltype(read(i)) held[] = {read(i + k)...};
    (write(i + k, held[k]), ...);
  };
  constexpr std::size_t group = 8;
  std::size_t i = 0;
  for (; i < n - n % group; i += group) move_group(i, std::make_index_sequence<group>{});
  for (; i < n; ++i) write(i, read(i));
}

struct WeightSummary {
  Sums<double> sums;
  double least;
  double most;
};

/// Consecutive vector samples, to be added to the deviations of their elements.
struct RowGroup {
  static constexpr std::size_t capacity = 8;

  const double* rows[capacity];
  double weights[capacity];  // scaled, and above zero
  std::size_t size;
  Wide<double> weight_before;
  double weight_after;
  bool tidies;  // whether it is time to normalize the sums
};

/// The deviations of adjacent series, stored field by field.
template <class Number>
struct Planes {
  enum Field : std::uint8_t { centre, scale, sum, sum_low, squares, squares_low, fields };

  Number* data;
  std::size_t columns;

  /// Only large planes could compete for the same cache sets.
  static constexpr std::size_t stride_for(std::size_t width) {
    return width < 64 ? width : row_length(width);
  }

  [[nodiscard]] RMCORE_INLINE Number* at(Field field, std::size_t column) const {
    return data + field * stride_for(columns) + column;
  }

  template <class L>
  [[nodiscard]] RMCORE_INLINE Deviations<L> load(std::size_t column) const {
    using lanes::load;
    return {load<L>(at(centre, column)),
            load<L>(at(scale, column)),
            {{load<L>(at(sum, column)), load<L>(at(sum_low, column))},
             {load<L>(at(squares, column)), load<L>(at(squares_low, column))}}};
  }

  template <class L>
  RMCORE_INLINE void store(std::size_t column, const Sums<L>& sums) const {
    lanes::store(at(sum, column), sums.values.high);
    lanes::store(at(sum_low, column), sums.values.low);
    lanes::store(at(squares, column), sums.squares.high);
    lanes::store(at(squares_low, column), sums.squares.low);
  }
};

/// The running sums, or under a schedule the means, of adjacent series.
struct ColumnSums {
  static constexpr std::size_t capacity = 256;

  double high[capacity];
  double low[capacity];
  double count[capacity];
  double constant[capacity];  // the value of every sample so far, or NaN once they differ
};

/// The next samples of those series, and where their means go.
struct TileScan {
  Tile<const double> samples;
  Tile<double> means;
  const double* steps;  // one for each row, or null; not where NaN is omitted
  NanPolicy nan_policy;
};

/// Which rows of a block were not left out: a bit for each, four to an entry.
struct Kept {
  std::uint8_t fours[block_size / 4];
};

/// What a running mean carries from one block to the next.
struct Carry {
  Wide<double> sum;  // of weighted samples, or under a schedule the mean itself
  Wide<double> weight;
};

struct Kernels {
  /// Sums w * d and w * d^2, where d = x - centre. Null weights are all 1.
  Sums<double> (*sum_deviations)(const double* x, const double* w, std::size_t n, double centre);
  WeightSummary (*sum_weights)(const double* w, std::size_t n);
  bool (*has_nan)(const double* x, std::size_t n);
  bool (*are_positive_and_finite)(const double* w, std::size_t n);
  /// Lists the columns that would not stay sound, which it leaves alone, and returns their number.
  std::size_t (*add_rows)(Planes<double> planes, const RowGroup& group, std::uint16_t* unsound);
  void (*evaluate)(Statistic statistic, Planes<const double> of, const Divisors& by, double* out);
  /// These write each mean so far. They return false if a number was too large or not finite.
  bool (*scan_sums)(const double* x, const double* w, std::size_t n, Carry& carry, double* means);
  bool (*scan_steps)(const double* x, const double* a, std::size_t n, Carry& carry, double* means);
  bool (*scan_tile)(const TileScan& scan, ColumnSums& sums);
  /// Copies the x whose `gaps` are not NaN, perhaps in place, and returns their number.
  std::size_t (*close_gaps)(const double* x, const double* gaps, std::size_t n, Kept& kept,
                            double* to);
  /// Undoes that: a gap repeats the number before it, which may be `x[-1]`.
  void (*reopen_gaps)(const double* x, const Kept& kept, std::size_t n, double* to);
};

}  // namespace rmcore::means
