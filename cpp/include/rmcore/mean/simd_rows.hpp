// SIMD across the elements of vector samples. Each lane is a series of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "rmcore/mean/simd_scans.hpp"
#include "rmcore/mean/simd_sums.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

/// Calls `visit(L{}, column)` with whole vectors, then with single numbers for the rest.
template <class Visit>
RMCORE_INLINE void for_columns(std::size_t columns, const Visit& visit) {
  std::size_t column = 0;
  for (; column + native_width <= columns; column += native_width) visit(Native{}, column);
  for (; column < columns; ++column) visit(0.0, column);
}

/// Adds `height` rows to one vector of columns, about a new centre where that is needed. Returns a
/// bit for each that it left alone.
template <class L, std::size_t height>
RMCORE_INLINE unsigned add_to_columns(means::Planes<double> planes, std::size_t column,
                                      const means::RowGroup& group) {
  const auto sample = [&](std::size_t row) { return lanes::load<L>(group.rows[row] + column); };
  const auto with_rows = [&](means::Deviations<L> of) {
    const auto added = tree<height>([&](std::size_t row) {
      const L deviation = sample(row) * of.scale - of.centre;
      const L weighted = group.weights[row] * deviation;
      return Term{weighted, weighted * deviation};
    });
    of.sums.values += added.value;
    of.sums.squares += added.square;
    return of;
  };

  const bool is_first = group.weight_before.high == 0;
  means::Deviations<L> old = planes.load<L>(column);
  if (is_first) {
    old.centre = lanes::select(lanes::is_finite(sample(0)), sample(0), L{});
    lanes::store(planes.at(planes.centre, column), old.centre);
  }
  const means::Deviations<L> next = with_rows(old);
  const auto sound = is_sound(next, group.weight_after);
  if (lanes::all(sound)) {
    planes.store(column, next.sums);
    return 0;
  }

  // Columns that have only ever held zeros are common, as are those that a NaN has settled.
  L size = lanes::abs(old.centre) + lanes::abs(old.sums.values.high) + old.sums.squares.high;
  for (std::size_t row = 0; row < height; ++row) size += lanes::abs(sample(row));
  const auto is_number = old.centre <= std::numeric_limits<double>::infinity();
  const auto wanting = lanes::both(lanes::both(size != 0, is_number), lanes::negated(sound));
  means::Deviations<L> result = select(sound, next, old);
  unsigned left_alone = lanes::set_lanes(wanting);
  if (left_alone != 0) {
    const L centre = best_centre(next, group.weight_after);
    const means::Deviations<L> again = with_rows(recentred(old, group.weight_before, centre));
    const auto mended = lanes::both(wanting, is_sound(again, group.weight_after));
    result = select(mended, again, result);
    left_alone &= ~lanes::set_lanes(mended);
  }
  lanes::store(planes.at(planes.centre, column), result.centre);
  planes.store(column, result.sums);
  return left_alone;
}

/// Fills the group up to the next power of two with rows of no weight.
template <std::size_t height = 1>
std::size_t add_rows(means::Planes<double> planes, const means::RowGroup& rows,
                     std::uint16_t* unsound) {
  if constexpr (height < means::RowGroup::capacity) {
    if (rows.size > height) return add_rows<2 * height>(planes, rows, unsound);
  }
  means::RowGroup group = rows;
  for (std::size_t row = group.size; row < height; ++row) {
    group.rows[row] = group.rows[0];
    group.weights[row] = 0;
  }
  std::size_t listed = 0;
  for_columns(planes.columns, [&]<class L>(L, std::size_t column) {
    for (unsigned bits = add_to_columns<L, height>(planes, column, group); bits != 0; bits >>= 1U) {
      if ((bits & 1U) != 0) unsound[listed++] = static_cast<std::uint16_t>(column);
      ++column;
    }
  });
  return listed;
}

inline void evaluate(means::Statistic statistic, means::Planes<const double> of,
                     const means::Divisors& divisors, double* out) {
  for_columns(of.columns, [=, by = divisors]<class L>(L, std::size_t column) {
    lanes::store(out + column, means::evaluate(statistic, of.load<L>(column), by));
  });
}

/// `take(sum, sample)` changes a sum and returns the mean.
template <class Take>
RMCORE_INLINE bool scan_row(const double* x, std::size_t n, means::RowSums& sums, double* out,
                            const Take& take) {
  bool is_finite = true;
  for_columns(n, [&]<class L>(L, std::size_t column) {
    const L sample = lanes::load<L>(x + column);
    Wide<L> sum{lanes::load<L>(sums.high + column), lanes::load<L>(sums.low + column)};
    const auto is_constant = sample == lanes::load<L>(sums.constant + column);
    const L mean = take(sum, sample);
    lanes::store(sums.high + column, sum.high);
    lanes::store(sums.low + column, sum.low);
    const L differ = lanes::splat<L>(means::not_a_number);
    lanes::store(sums.constant + column, lanes::select(is_constant, sample, differ));
    lanes::store(out + column, lanes::select(is_constant, sample, mean));
    is_finite &= lanes::all(lanes::is_finite(sum.high));
  });
  return is_finite;
}

inline bool sum_row(const double* x, std::size_t n, double count, means::RowSums& sums,
                    double* out) {
  return scan_row(x, n, sums, out, [count]<class L>(Wide<L>& sum, L sample) {
    return (sum += sample).high / count;
  });
}

inline bool step_row(const double* x, std::size_t n, double step, means::RowSums& sums,
                     double* out) {
  return scan_row(x, n, sums, out, [step]<class L>(Wide<L>& mean, L sample) {
    const L size = lanes::splat<L>(step);
    mean = stepped(mean, size, 1 - size, size * sample);
    return mean.high;
  });
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
