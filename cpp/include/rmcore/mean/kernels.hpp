// The loops over blocks of doubles, as a table: the drivers work with any instruction set's copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/mean/wide.hpp"

namespace rmcore::means {

/// The most numbers in a block. A few blocks fit in the first-level cache.
inline constexpr std::size_t block_size = 2048;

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
  double total_weight;  // with these rows
  bool is_first;
};

/// The deviations of several series are stored field by field, in this many planes.
inline constexpr std::size_t deviation_planes = 6;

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
  /// Lists the columns that would not stay sound, which it leaves alone, and returns their number.
  std::size_t (*add_rows)(double* planes, std::size_t columns, const RowGroup& group,
                          std::uint16_t* unsound);
  /// These write each mean so far. They return false if a number was too large or not finite.
  bool (*scan_sums)(const double* x, const double* w, std::size_t n, Carry& carry, double* means);
  bool (*scan_steps)(const double* x, const double* a, std::size_t n, Carry& carry, double* means);
};

}  // namespace rmcore::means
