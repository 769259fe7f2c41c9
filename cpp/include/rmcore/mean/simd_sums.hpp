// SIMD sums of blocks. Eight terms are added as a tree, and the trees without rounding. The order
// of the additions is the same for every vector width, and so are the bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/lanes.hpp"
#include "rmcore/mean/deviations.hpp"
#include "rmcore/mean/kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

using lanes::Native;
using means::Sums;
using means::Wide;

inline constexpr std::size_t native_width = lanes::width<Native>;

template <class L>
struct Term {
  L value;
  L square;
};

/// The sum of `term(i)` for `count` values of i, a power of two.
template <std::size_t count, class MakeTerm>
RMCORE_INLINE auto tree(const MakeTerm& term, std::size_t first = 0) {
  if constexpr (count == 1) {
    return term(first);
  } else {
    const auto left = tree<count / 2>(term, first);
    const auto right = tree<count / 2>(term, first + count / 2);
    return Term{left.value + right.value, left.square + right.square};
  }
}

/// Sums `term(x, w)` over two blocks. A last partial group is filled up with `padding`, which
/// must make a term of zero, and with weights of zero.
template <class MakeTerm>
RMCORE_INLINE Sums<double> sum_terms(const double* x, const double* w, std::size_t n,
                                     double padding, const MakeTerm& term) {
  constexpr std::size_t chains = 8;
  constexpr std::size_t group = 8 * chains;
  Sums<Native> sums[chains / native_width]{};
  double last_x[group];
  double last_w[group];
  for (std::size_t left = n; left > 0; left -= group, x += group, w += group) {
    if (left < group) {
      for (std::size_t i = 0; i < group; ++i) last_x[i] = padding, last_w[i] = 0;
      for (std::size_t i = 0; i < left; ++i) last_x[i] = x[i], last_w[i] = w[i];
      x = last_x, w = last_w, left = group;
    }
    for (std::size_t part = 0; part < chains / native_width; ++part) {
      const auto total = tree<8>([&](std::size_t i) {
        const std::size_t at = i * chains + part * native_width;
        return term(lanes::load<Native>(x + at), lanes::load<Native>(w + at));
      });
      accumulate(sums[part].values, total.value);
      accumulate(sums[part].squares, total.square);
    }
  }

  const auto across_chains = [&](Wide<Native> Sums<Native>::* field) {
    double high[chains];
    double low[chains];
    for (std::size_t part = 0; part < chains / native_width; ++part) {
      lanes::store(high + part * native_width, (sums[part].*field).high);
      lanes::store(low + part * native_width, (sums[part].*field).low);
    }
    Wide<double> total;
    for (std::size_t chain = 0; chain < chains; ++chain) {
      accumulate(total, high[chain]);
      total.low += low[chain];
    }
    return means::exact_sum(total.high, total.low);
  };
  return {across_chains(&Sums<Native>::values), across_chains(&Sums<Native>::squares)};
}

inline Sums<double> sum_deviations(const double* x, const double* w, std::size_t n, double centre) {
  if (w != nullptr) {
    return sum_terms(x, w, n, centre, [centre](Native sample, Native weight) {
      const Native deviation = lanes::select(weight == 0, Native{}, sample - centre);
      return Term{weight * deviation, weight * deviation * deviation};
    });
  }
  if (centre == 0) {
    return sum_terms(x, x, n, 0,
                     [](Native sample, Native) { return Term{sample, sample * sample}; });
  }
  return sum_terms(x, x, n, centre, [centre](Native sample, Native) {
    const Native deviation = sample - centre;
    return Term{deviation, deviation * deviation};
  });
}

inline means::WeightSummary sum_weights(const double* w, std::size_t n) {
  Native least{};
  Native most{};
  const Sums<double> sums = sum_terms(w, w, n, 0, [&](Native weight, Native) {
    least = lanes::min(least, weight);
    most = lanes::max(most, weight);
    return Term{weight, weight * weight};
  });
  means::WeightSummary summary{sums, 0, 0};
  for (std::size_t lane = 0; lane < native_width; ++lane) {
    summary.least = lanes::min(summary.least, lanes::get(least, lane));
    summary.most = lanes::max(summary.most, lanes::get(most, lane));
  }
  return summary;
}

inline bool has_nan(const double* x, std::size_t n) {
  const auto is_nan = [](auto value) { return value != value; };  // NOLINT(misc-redundant-*)
  constexpr std::size_t group = 4 * native_width;
  std::size_t i = 0;
  for (; i + group <= n; i += group) {
    const auto at = [&](std::size_t part) {
      return is_nan(lanes::load<Native>(x + i + part * native_width));
    };
    if (lanes::any((at(0) | at(1)) | (at(2) | at(3)))) return true;
  }
  for (; i < n; ++i) {
    if (is_nan(x[i])) return true;
  }
  return false;
}

/// Adds `height` rows to one vector of columns. Returns a bit for each that it left alone.
template <class L, std::size_t height>
RMCORE_INLINE unsigned add_to_columns(double* planes, std::size_t columns, std::size_t column,
                                      const means::RowGroup& group) {
  const auto old = [&](std::size_t plane) {
    return lanes::load<L>(planes + plane * columns + column);
  };
  const auto sample = [&](std::size_t row) { return lanes::load<L>(group.rows[row] + column); };
  const L scale = old(1);
  const auto sum_about = [&](L centre) {
    return tree<height>([&](std::size_t row) {
      const L deviation = sample(row) * scale - centre;
      const L weighted = group.weights[row] * deviation;
      return Term{weighted, weighted * deviation};
    });
  };

  L centre = old(0);
  if (group.is_first) {
    const auto trial = sum_about(sample(0));
    centre = means::best_centre(sample(0), trial.value, trial.square, group.total_weight);
  }
  const auto added = sum_about(centre);
  Sums<L> sums{{old(2), old(3)}, {old(4), old(5)}};
  sums.values += added.value;
  sums.squares += added.square;

  const auto sound =
      means::is_sound(centre, sums.values.high, sums.squares.high, group.total_weight);
  const auto commit = [&](const auto& choose) {
    const auto put = [&](std::size_t plane, L value) {
      lanes::store(planes + plane * columns + column, choose(value, old(plane)));
    };
    if (group.is_first) put(0, centre);
    put(2, sums.values.high), put(3, sums.values.low);
    put(4, sums.squares.high), put(5, sums.squares.low);
  };
  if (lanes::all(sound)) {
    commit([](L value, L) { return value; });
    return 0;
  }
  // Columns that have only ever held zeros are common, as are those that a NaN has settled.
  L size = lanes::abs(old(0)) + lanes::abs(old(2)) + old(4);
  for (std::size_t row = 0; row < height; ++row) size += lanes::abs(sample(row));
  const auto settled = size == 0 || !(old(0) == old(0));
  commit([&](L value, L before) { return lanes::select(sound, value, before); });
  return lanes::set_lanes(!(sound || settled));
}

template <std::size_t height>
std::size_t add_rows_of(double* planes, std::size_t columns, const means::RowGroup group,
                        std::uint16_t* unsound) {
  std::size_t listed = 0;
  const auto list = [&](std::size_t column, unsigned bits) {
    for (; bits != 0; bits >>= 1, ++column) {
      if ((bits & 1) != 0) unsound[listed++] = static_cast<std::uint16_t>(column);
    }
  };
  std::size_t column = 0;
  for (; column + native_width <= columns; column += native_width) {
    list(column, add_to_columns<Native, height>(planes, columns, column, group));
  }
  for (; column < columns; ++column) {
    list(column, add_to_columns<double, height>(planes, columns, column, group));
  }
  return listed;
}

inline std::size_t add_rows(double* planes, std::size_t columns, const means::RowGroup& group,
                            std::uint16_t* unsound) {
  if (group.size == 1) return add_rows_of<1>(planes, columns, group, unsound);
  means::RowGroup full = group;
  for (std::size_t row = group.size; row < means::RowGroup::capacity; ++row) {
    full.rows[row] = group.rows[0];
    full.weights[row] = 0;
  }
  return add_rows_of<means::RowGroup::capacity>(planes, columns, full, unsound);
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
