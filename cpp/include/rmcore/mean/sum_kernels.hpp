// SIMD sums, down a column and across columns. A few terms are added plainly, and their totals
// without rounding. The order of the additions is the same for every vector width, and so are the
// bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rmcore/mean/kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

using lanes::Native;
using means::DoubleDouble;
using means::ShiftedSums;
using means::Sums;

inline constexpr std::size_t native_width = lanes::width<Native>;

/// Calls `visit(L{}, i)` with whole vectors, then with single numbers for the rest.
template <class Visit>
RMCORE_INLINE void for_each_lane(std::size_t n, const Visit& visit) {
  std::size_t i = 0;
  for (; i + native_width <= n; i += native_width) visit(Native{}, i);
  for (; i < n; ++i) visit(0.0, i);
}

struct Term {
  Native value;
  Native square;
};

/// The pairwise sum of `term(i)` for `count` values of i, a power of two.
template <std::size_t count, class MakeTerm>
RMCORE_INLINE Term pairwise(const MakeTerm& term, std::size_t first = 0) {
  if constexpr (count == 1) {
    return term(first);
  } else {
    const Term left = pairwise<count / 2>(term, first);
    const Term right = pairwise<count / 2>(term, first + count / 2);
    return {left.value + right.value, left.square + right.square};
  }
}

template <bool is_weighted>
RMCORE_INLINE Sums<double> sum_terms(const double* x, const double* w, std::size_t n,
                                     double centre) {
  constexpr std::size_t chains = 8;
  constexpr std::size_t group = 8 * chains;
  Sums<Native> sums[chains / native_width]{};
  const auto add_group = [&](const double* xs, const double* ws) RMCORE_INLINE_LAMBDA {
    for (std::size_t part = 0; part < chains / native_width; ++part) {
      const Term total = pairwise<8>([&](std::size_t i) RMCORE_INLINE_LAMBDA {
        const std::size_t at = i * chains + part * native_width;
        const Native deviation = lanes::load<Native>(xs + at) - centre;
        if constexpr (!is_weighted) return Term{deviation, deviation * deviation};
        const auto weight = lanes::load<Native>(ws + at);
        const Native counted = lanes::select(weight == 0, Native{}, deviation);
        return Term{weight * counted, weight * counted * counted};
      });
      accumulate(sums[part].values, total.value);
      accumulate(sums[part].squares, total.square);
    }
  };
  for (; n >= group; n -= group, x += group, w += group) add_group(x, w);
  if (n > 0) {  // filled up with terms of zero
    double last_x[group];
    double last_w[group];
    for (std::size_t i = 0; i < group; ++i) last_x[i] = centre, last_w[i] = 0;
    std::memcpy(last_x, x, n * sizeof(double));
    if (is_weighted) std::memcpy(last_w, w, n * sizeof(double));
    add_group(last_x, last_w);
  }
  Sums<double> total;
  const auto add_lane = [](DoubleDouble<double>& to, const DoubleDouble<Native>& from,
                           std::size_t i) {
    to.low += lanes::get(from.low, i);
    accumulate(to, lanes::get(from.high, i));
  };
  RMCORE_UNROLL
  for (std::size_t i = 0; i < chains; ++i) {
    add_lane(total.values, sums[i / native_width].values, i % native_width);
    add_lane(total.squares, sums[i / native_width].squares, i % native_width);
  }
  return {renormalized(total.values), renormalized(total.squares)};
}

inline Sums<double> sum_deviations(const double* x, const double* w, std::size_t n, double centre) {
  return w == nullptr ? sum_terms<false>(x, x, n, centre) : sum_terms<true>(x, w, n, centre);
}

inline bool all_within(const double* x, std::size_t n, double low, double high) {
  unsigned outside = 0;
  for_each_lane(n, [&]<class L>(L, std::size_t i) RMCORE_INLINE_LAMBDA {
    const L each = lanes::load<L>(x + i);
    outside |= lanes::set_lanes(lanes::both(each >= low, each <= high)) ^
               lanes::first_lanes(lanes::width<L>);
  });
  return outside == 0;
}

template <class L>
RMCORE_INLINE ShiftedSums<L> with_rows(ShiftedSums<L> of, std::size_t column,
                                       const means::RowGroup& group) {
  for (std::size_t first = 0; first < group.size; first += 4) {
    L values{};
    L squares{};
    for (std::size_t row = first; row < first + 4 && row < group.size; ++row) {
      const L deviation = lanes::load<L>(group.rows[row] + column) * of.scale - of.centre;
      values += group.weights[row] * deviation;
      squares += group.weights[row] * deviation * deviation;
    }
    accumulate(of.sums.values, values);
    accumulate(of.sums.squares, squares);
  }
  return of;
}

/// Adds the rows to one vector of columns, about a new centre where that is needed. Returns a bit
/// for each that it left alone.
template <class L>
unsigned add_and_recentre(means::Planes<double> planes, std::size_t column,
                          const means::RowGroup& group) {
  const ShiftedSums<L> old = planes.load<L>(column);
  const ShiftedSums<L> next = with_rows(old, column, group);
  const auto is_fine = is_well_conditioned(next, group.weight_after);
  // Columns that have only ever held zeros are common, as are those that a NaN has settled.
  L size = lanes::abs(old.centre) + lanes::abs(old.sums.values.high) + old.sums.squares.high;
  for (std::size_t row = 0; row < group.size; ++row) {
    size += lanes::abs(lanes::load<L>(group.rows[row] + column));
  }
  const auto is_number = old.centre <= detail::infinity<>;
  const auto wanting = lanes::both(lanes::both(size != 0, is_number), lanes::negated(is_fine));
  planes.store(column, select(is_fine, next, old));
  if (!lanes::any(wanting)) return 0;
  const L centre = best_centre(next, group.weight_after);
  const auto again = with_rows(recentred(old, group.weight_before, centre), column, group);
  const auto mended = lanes::both(wanting, is_well_conditioned(again, group.weight_after));
  planes.store(column, select(mended, again, planes.load<L>(column)));
  return lanes::set_lanes(wanting) & ~lanes::set_lanes(mended);
}

inline std::size_t add_rows(means::Planes<double> planes, const means::RowGroup& rows,
                            std::uint16_t* skipped) {
  const means::RowGroup group = rows;  // which no store can change
  std::size_t listed = 0;
  for_each_lane(planes.columns, [&]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
    ShiftedSums<L> sums = planes.load<L>(column);
    if (group.weight_before.high == 0) {  // the first sample is the first centre
      const L x = lanes::load<L>(group.rows[0] + column);
      sums.centre = lanes::select(lanes::is_finite(x), x, L{});
      planes.store(column, sums);
    }
    sums = with_rows(sums, column, group);
    if (lanes::all(is_well_conditioned(sums, group.weight_after)))
      return planes.store(column, sums.sums);
    for (unsigned bits = add_and_recentre<L>(planes, column, group); bits != 0;
         bits >>= 1U, ++column) {
      if ((bits & 1U) != 0) skipped[listed++] = static_cast<std::uint16_t>(column);
    }
  });
  return listed;
}

inline void evaluate(means::Statistic statistic, means::Planes<const double> of, means::Divisors by,
                     double* out) {
  for_each_lane(of.columns, [&]<class L>(L, std::size_t column) RMCORE_INLINE_LAMBDA {
    lanes::store(out + column, means::evaluate(statistic, of.load<L>(column), by));
  });
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
