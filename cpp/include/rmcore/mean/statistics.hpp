// What a mean reports, from its sums, for one series or a vector of them.
#pragma once

#include <cstdint>

#include "rmcore/constants.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/mean/shifted_sums.hpp"

namespace rmcore::means {

/// The last two are right even where the variance itself overflows or underflows.
enum class Statistic : std::uint8_t { value, variance, standard_deviation, standard_error };

/// What the statistics need to know of the weights.
struct Divisors {
  DoubleDouble<double> total;
  DoubleDouble<double> pairs;  // zero if there is no variance yet
  double effective_count;
};

template <class L>
RMCORE_INLINE L evaluate(Statistic statistic, const ShiftedSums<L>& of, const Divisors& by) {
  const auto& [values, squares] = of.sums;
  const auto is_finite = lanes::is_finite(of.centre);
  const L unit = 1 / of.scale;
  if (statistic == Statistic::value) {
    DoubleDouble<L> mean = quotient(values, splat<L>(by.total));
    mean += of.centre;
    return lanes::select(is_finite, mean.high * unit, of.centre);
  }
  const L undefined = lanes::splat<L>(detail::not_a_number<>);
  if (by.pairs.high == 0) return undefined;
  const L raw = quotient(squares * splat<L>(by.total) - values * values, splat<L>(by.pairs)).high;
  const L scaled = lanes::select(is_finite, lanes::max(L{}, raw), undefined);
  if (statistic == Statistic::variance) return scaled * unit * unit;
  if (statistic == Statistic::standard_deviation) return lanes::sqrt(scaled) * unit;
  return lanes::sqrt(scaled / by.effective_count) * unit;
}

}  // namespace rmcore::means
