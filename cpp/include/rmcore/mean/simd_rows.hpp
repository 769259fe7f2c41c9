// SIMD across the elements of vector samples. Each lane is a series of its own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/constants.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/simd_sums.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

/// Calls `visit(L{}, column)` with whole vectors, then with single numbers for the rest.
template <class Visit>
RMCORE_INLINE void for_columns(std::size_t columns, const Visit& visit) {
  std::size_t column = 0;
  for (; column + native_width <= columns; column += native_width) visit(Native{}, column);
  for (; column < columns; ++column) visit(0.0, column);
}

template <std::size_t height, class L>
RMCORE_INLINE means::Deviations<L> with_rows(means::Deviations<L> of, std::size_t column,
                                             const means::RowGroup& group) {
  const auto added = tree<height>([&](std::size_t row) RMCORE_INLINE_LAMBDA {
    const L deviation = lanes::load<L>(group.rows[row] + column) * of.scale - of.centre;
    const L weighted = group.weights[row] * deviation;
    return Term{weighted, weighted * deviation};
  });
  accumulate(of.sums.values, added.value);
  accumulate(of.sums.squares, added.square);
  return of;
}

/// Adds the rows to one vector of columns, about a new centre where that is needed. Returns a bit
/// for each that it left alone.
template <std::size_t height, class L>
unsigned add_and_recentre(means::Planes<double> planes, std::size_t column,
                          const means::RowGroup& group) {
  const means::Deviations<L> old = planes.load<L>(column);
  const means::Deviations<L> next = with_rows<height>(old, column, group);
  const auto sound = is_sound(next, group.weight_after);
  // Columns that have only ever held zeros are common, as are those that a NaN has settled.
  L size = lanes::abs(old.centre) + lanes::abs(old.sums.values.high) + old.sums.squares.high;
  for (std::size_t row = 0; row < height; ++row) {
    size += lanes::abs(lanes::load<L>(group.rows[row] + column));
  }
  const auto is_number = old.centre <= detail::infinity<>;
  const auto wanting = lanes::both(lanes::both(size != 0, is_number), lanes::negated(sound));
  means::Deviations<L> result = select(sound, next, old);
  unsigned left_alone = lanes::set_lanes(wanting);
  if (left_alone != 0) {
    const L centre = best_centre(next, group.weight_after);
    const auto again =
        with_rows<height>(recentred(old, group.weight_before, centre), column, group);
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
  if (group.weight_before.high == 0) {  // the first sample is the first centre
    for_columns(planes.columns, [&]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
      const L x = lanes::load<L>(group.rows[0] + column);
      lanes::store(planes.at(planes.centre, column), lanes::select(lanes::is_finite(x), x, L{}));
    });
  }
  std::size_t listed = 0;
  for_columns(planes.columns, [&]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
    const means::Deviations<L> next = with_rows<height>(planes.load<L>(column), column, group);
    if (lanes::all(is_sound(next, group.weight_after))) return planes.store(column, next.sums);
    for (unsigned bits = add_and_recentre<height, L>(planes, column, group); bits != 0;
         bits >>= 1U) {
      if ((bits & 1U) != 0) unsound[listed++] = static_cast<std::uint16_t>(column);
      ++column;
    }
  });
  for (std::size_t column = 0; group.tidies && column < planes.columns; ++column) {
    const auto [values, squares] = planes.load<double>(column).sums;
    planes.store<double>(column, {tidied(values), tidied(squares)});
  }
  return listed;
}

/// In two passes, since the processor cannot overlap the turns of one loop with so long a chain.
inline void evaluate(means::Statistic statistic, means::Planes<const double> of,
                     const means::Divisors& divisors, double* out) {
  double lows[means::most_strip_columns];
  for_columns(of.columns,
              [=, &lows, by = divisors]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
                const Wide<L> top = dividend(statistic, of.load<L>(column).sums, by);
                lanes::store(out + column, top.high);
                lanes::store(lows + column, top.low);
              });
  for_columns(of.columns,
              [=, &lows, by = divisors]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
                const Wide<L> top{lanes::load<L>(out + column), lanes::load<L>(lows + column)};
                lanes::store(out + column, means::evaluate(statistic, top, of.load<L>(column), by));
              });
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
