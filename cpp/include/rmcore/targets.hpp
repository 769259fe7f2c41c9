// Builtin targets. Each describes a batch of problems: `at<L>(first, count)` gives the function of
// the problems that fill one lane type from `first` on, of which `count` exist.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "rmcore/column.hpp"
#include "rmcore/elementary.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore {

template <class L>
struct ValueAndSlope {
  L value;
  L slope;
};

inline namespace RMCORE_ISA {

template <class L>
struct PolynomialLanes {
  const Column* coefficients;
  std::size_t degree;
  std::size_t first;
  std::size_t count;
  std::uint64_t idle;  // a bit for each power whose coefficient changes nothing

  [[nodiscard]] RMCORE_INLINE L coefficient(std::size_t power) const {
    return coefficients[power].template load<L>(first, count);
  }

  /// Horner's rule, less its additions of 0 and its product with 1. They would lengthen the chain
  /// from one iterate to the next.
  RMCORE_INLINE L operator()(L x) const {
    if (degree == 0) return coefficient(0);
    const auto is_idle = [&](std::size_t power) { return (idle >> power % 64 & 1U) != 0; };
    L value = is_idle(degree) ? x : coefficient(degree) * x;
    for (std::size_t power = degree - 1; power > 0; --power) {
      if (!is_idle(power)) value = value + coefficient(power);
      value = value * x;
    }
    return value + coefficient(0);
  }

  [[nodiscard]] RMCORE_INLINE ValueAndSlope<L> with_slope(L x) const {
    L value = coefficient(degree);
    if (degree == 0) return {value, L{}};
    L slope = value;
    for (std::size_t power = degree - 1; power > 0; --power) {
      value = value * x + coefficient(power);
      slope = slope * x + value;
    }
    return {value * x + coefficient(0), slope};
  }
};

template <class L>
struct TanhLanes {
  L root;
  L scale;

  RMCORE_INLINE L operator()(L x) const { return with_slope(x).value; }

  [[nodiscard]] RMCORE_INLINE ValueAndSlope<L> with_slope(L x) const {
    const L z = (x - root) / scale;
    const L e = lanes::expm1(lanes::min(lanes::splat<L>(700), 2.0 * lanes::abs(z)));
    const L sum = e + 2;
    // Written as 1 - tanh^2, the slope would cancel to nothing in the tails.
    return {lanes::copysign(e / sum, z), 4 * ((e + 1) / sum) / (sum * scale)};
  }
};

template <class L>
struct SamplesLanes {
  const double* data;
  std::size_t problems;  // how many there are in each row of the data
  std::size_t count;

  RMCORE_INLINE L operator()(L x, std::int64_t k) const {
    const double* row = data + static_cast<std::size_t>(k - 1) * problems;
    return x - (problems == 1 ? lanes::splat<L>(*row) : lanes::load<L>(row, count));
  }
};

}  // namespace RMCORE_ISA

/// At least one coefficient, lowest power first. `noise` is the standard deviation of the Gaussian
/// noise that the Robbins-Monro batch driver adds.
struct Polynomial {
  std::span<const Column> coefficients;
  Column noise{};

  template <class L>
  [[nodiscard]] RMCORE_INLINE PolynomialLanes<L> at(std::size_t first, std::size_t count) const {
    const std::size_t degree = coefficients.size() - 1;
    std::uint64_t idle = 0;
    for (std::size_t power = 1; power <= degree && degree < 64; ++power) {
      const auto [each, shared] = coefficients[power];
      idle |= std::uint64_t{each == nullptr && shared == (power == degree ? 1 : 0)} << power;
    }
    return {coefficients.data(), degree, first, count, idle};
  }
};

/// tanh((x - root) / scale)
struct Tanh {
  Column root{};
  Column scale{1.0};
  Column noise{};

  template <class L>
  [[nodiscard]] RMCORE_INLINE TanhLanes<L> at(std::size_t first, std::size_t count) const {
    return {root.load<L>(first, count), scale.load<L>(first, count)};
  }
};

/// x - data[k] at step k, for Robbins-Monro. Each step has a row of `problems` samples, or one
/// sample that all problems share.
struct Samples {
  std::span<const double> data;
  std::size_t problems = 1;

  template <class L>
  [[nodiscard]] RMCORE_INLINE SamplesLanes<L> at(std::size_t first, std::size_t count) const {
    return {data.data() + (problems == 1 ? 0 : first), problems, count};
  }
};

}  // namespace rmcore
