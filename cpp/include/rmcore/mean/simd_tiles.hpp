// SIMD running means of adjacent series, each in a lane of its own, in any layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "rmcore/constants.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/simd_scans.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

/// No sum of samples below this can overflow.
inline constexpr double largest_tame_sample = 0x1p960;

enum class Recurrence : std::uint8_t { sum, sum_of_numbers, steps };

/// Takes the vector of columns from `column` on through some rows. Unless `is_packed`, its lanes
/// are moved one by one, and spare ones repeat the last column.
template <Recurrence recurrence, bool is_packed>
RMCORE_INLINE bool scan_lanes(const means::TileScan& scan, std::size_t column, std::ptrdiff_t first,
                              std::ptrdiff_t last, means::ColumnSums& sums) {
  using L = Chains;
  std::ptrdiff_t from[chain_width];
  std::ptrdiff_t to[chain_width];
  for (std::size_t lane = 0; lane < chain_width; ++lane) {
    const std::size_t own = is_packed ? column : lanes::min(column + lane, scan.means.columns - 1);
    from[lane] = static_cast<std::ptrdiff_t>(own) * scan.samples.column_stride;
    to[lane] = static_cast<std::ptrdiff_t>(own) * scan.means.column_stride;
  }
  const auto gather = [&]<std::size_t... lane>(const double* row, std::index_sequence<lane...>)
                          RMCORE_INLINE_LAMBDA { return L{row[from[lane]]...}; };

  means::Wide<L> sum{lanes::load<L>(sums.high + column), lanes::load<L>(sums.low + column)};
  L count = lanes::load<L>(sums.count + column);
  L constant = lanes::load<L>(sums.constant + column);
  lanes::Mask<L> is_wild{};
  for (std::ptrdiff_t row = first; row < last; ++row) {
    const double* x = scan.samples.data + row * scan.samples.row_stride;
    const L sample = is_packed ? lanes::load<L>(x + from[0])
                               : gather(x, std::make_index_sequence<chain_width>{});
    is_wild = lanes::either(is_wild, lanes::abs(sample) > largest_tame_sample);
    L repeated = sample;  // a gap stands in as more of the same
    L mean;
    if constexpr (recurrence == Recurrence::steps) {
      const L step = lanes::splat<L>(scan.steps[row]);
      sum = stepped(sum, step, 1 - step, step * sample);
      mean = sum.high;
    } else if constexpr (recurrence == Recurrence::sum) {
      accumulate(sum, sample);
      count += 1;
      mean = (sum.high + sum.low) / count;
    } else {
      const auto is_number = sample <= detail::infinity<>;
      constant = lanes::select(count == 0, sample, constant);
      repeated = lanes::select(is_number, sample, constant);
      accumulate(sum, lanes::select(is_number, sample, L{}));
      count += lanes::select(is_number, lanes::splat<L>(1), L{});
      mean = (sum.high + sum.low) / count;
    }
    // The mean of equal numbers is that number, which a rounded sum need not give.
    const auto is_constant = repeated == constant;
    mean = lanes::select(is_constant, constant, mean);
    constant = lanes::select(is_constant, constant, lanes::splat<L>(detail::not_a_number<>));

    double* out = scan.means.data + row * scan.means.row_stride;
    if (is_packed) lanes::store(out + to[0], mean);
    RMCORE_UNROLL
    for (std::size_t lane = is_packed ? 0 : chain_width; lane > 0; --lane) {  // spare ones first
      out[to[lane - 1]] = lanes::get(mean, lane - 1);
    }
  }
  sum = tidied(sum);
  lanes::store(sums.high + column, sum.high);
  lanes::store(sums.low + column, sum.low);
  lanes::store(sums.count + column, count);
  lanes::store(sums.constant + column, constant);
  // With tame samples only a NaN among them can spoil a sum, but steps above 1 can overflow.
  const bool allows_nan = recurrence == Recurrence::sum && scan.nan_policy == NanPolicy::propagate;
  return !lanes::any(is_wild) && (allows_nan || lanes::all(lanes::is_finite(sum.high)));
}

template <Recurrence recurrence>
bool scan_columns(const means::TileScan scan, means::ColumnSums& sums) {
  const std::size_t columns = scan.means.columns;
  const auto rows = static_cast<std::ptrdiff_t>(scan.means.rows);
  const bool is_packed = scan.samples.column_stride == 1 && scan.means.column_stride == 1;
  // Where rows lie end to end, spare lanes may run on into the next one. What they write there is
  // overwritten, since the columns are taken from the right.
  const auto width = static_cast<std::ptrdiff_t>(columns);
  const bool runs_on =
      width > 1 && scan.samples.row_stride == width && scan.means.row_stride == width;
  for (std::size_t vectors = (columns + chain_width - 1) / chain_width; vectors > 0; --vectors) {
    const std::size_t column = (vectors - 1) * chain_width;
    const bool is_whole = column + chain_width <= columns;
    const std::ptrdiff_t packed_rows = !is_packed ? 0 : is_whole ? rows : runs_on ? rows - 1 : 0;
    if (packed_rows > 0 && !scan_lanes<recurrence, true>(scan, column, 0, packed_rows, sums))
      return false;
    if (packed_rows < rows && !scan_lanes<recurrence, false>(scan, column, packed_rows, rows, sums))
      return false;
  }
  return true;
}

inline bool scan_tile(const means::TileScan& scan, means::ColumnSums& sums) {
  if (scan.steps != nullptr) return scan_columns<Recurrence::steps>(scan, sums);
  if (scan.nan_policy == NanPolicy::omit)
    return scan_columns<Recurrence::sum_of_numbers>(scan, sums);
  return scan_columns<Recurrence::sum>(scan, sums);
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
