// SIMD sums of blocks. Eight terms are added as a tree, and the trees without rounding. The order
// of the additions is the same for every vector width, and so are the bits.
#pragma once

#include <cstddef>
#include <utility>

#include "rmcore/constants.hpp"
#include "rmcore/lanes.hpp"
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

template <class L>
Term(L, L) -> Term<L>;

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

/// The vector at `at` among `n` numbers that are followed by endless `padding`.
template <std::size_t... lane>
RMCORE_INLINE Native load_padded(const double* x, std::size_t at, std::size_t n, double padding,
                                 std::index_sequence<lane...> /*lanes*/) {
  if (at + native_width <= n) return lanes::load<Native>(x + at);
  if (at >= n) return lanes::splat<Native>(padding);
  return Native{(at + lane < n ? x[at + lane] : padding)...};
}

/// Sums `term(x, w)` over two blocks. A last partial group is filled up with `padding`, which
/// must make a term of zero, and with weights of zero.
template <class MakeTerm>
RMCORE_INLINE Sums<double> sum_terms(const double* x, const double* w, std::size_t n,
                                     double padding, const MakeTerm& term) {
  constexpr std::size_t chains = 8;
  constexpr std::size_t group = 8 * chains;
  Sums<Native> sums[chains / native_width]{};
  const auto add_group = [&](const auto& load) RMCORE_INLINE_LAMBDA {
    for (std::size_t part = 0; part < chains / native_width; ++part) {
      const auto total = tree<8>([&](std::size_t i) RMCORE_INLINE_LAMBDA {
        const std::size_t at = i * chains + part * native_width;
        return term(load(x, at, padding), load(w, at, 0));
      });
      accumulate(sums[part].values, total.value);
      accumulate(sums[part].squares, total.square);
    }
  };
  for (; n >= group; n -= group, x += group, w += group) {
    add_group([](const double* from, std::size_t at, double)
                  RMCORE_INLINE_LAMBDA { return lanes::load<Native>(from + at); });
  }
  if (n > 0) {
    add_group([n](const double* from, std::size_t at, double rest) RMCORE_INLINE_LAMBDA {
      return load_padded(from, at, n, rest, std::make_index_sequence<native_width>{});
    });
  }

  const auto across_chains = [&](Wide<Native> Sums<Native>::* field) RMCORE_INLINE_LAMBDA {
    Wide<double> each[chains];
    RMCORE_UNROLL
    for (std::size_t i = 0; i < chains; ++i) {
      const Wide<Native>& part = sums[i / native_width].*field;
      each[i] = {lanes::get(part.high, i % native_width), lanes::get(part.low, i % native_width)};
    }
    const auto joined = [](Wide<double> a, Wide<double> b) RMCORE_INLINE_LAMBDA {
      a.low += b.low;
      accumulate(a, b.high);
      return a;
    };
    return tidied(joined(joined(joined(each[0], each[4]), joined(each[2], each[6])),
                         joined(joined(each[1], each[5]), joined(each[3], each[7]))));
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

/// `test` takes a lane and gives a mask.
template <class Test>
RMCORE_INLINE bool all_of(const double* x, std::size_t n, const Test& test) {
  constexpr std::size_t group = 4 * native_width;
  std::size_t i = 0;
  for (; i + group <= n; i += group) {
    const auto at = [&](std::size_t part) {
      return test(lanes::load<Native>(x + i + part * native_width));
    };
    using lanes::both;
    if (!lanes::all(both(both(at(0), at(1)), both(at(2), at(3))))) return false;
  }
  for (; i < n; ++i) {
    if (!test(x[i])) return false;
  }
  return true;
}

inline bool has_nan(const double* x, std::size_t n) {
  return !all_of(x, n, [](auto each) { return each <= detail::infinity<>; });
}

inline bool are_positive_and_finite(const double* w, std::size_t n) {
  return all_of(w, n, [](auto each) { return lanes::both(each > 0, lanes::is_finite(each)); });
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
