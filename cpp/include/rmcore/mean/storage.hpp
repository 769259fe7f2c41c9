// Moments as a row of doubles. Pickles hold these rows, so their meaning never changes.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "rmcore/mean/moments.hpp"

namespace rmcore::means {

inline constexpr std::size_t stored_size = 14;

/// Beyond it a count is no longer exact as a double.
inline constexpr std::uint64_t most_samples = std::uint64_t{1} << 53U;

inline std::array<double, stored_size> to_stored(const Moments& moments) {
  const auto& [count, weight_scale, w, ww, pairs] = moments.weights;
  const auto& [centre, scale, sums] = moments.shifted;
  const auto& [d, dd] = sums;
  const auto n = static_cast<double>(count);
  return {n,         weight_scale, w.high, w.low,  ww.high, ww.low,  pairs.high,
          pairs.low, centre,       scale,  d.high, d.low,   dd.high, dd.low};
}

/// Nothing if no mean could have stored these numbers.
inline std::optional<Moments> from_stored(std::span<const double, stored_size> row) {
  const auto is_count = [](double x) { return x >= 0 && x <= most_samples && x == std::floor(x); };
  const auto is_scale = [](double x) {
    int exponent = 0;
    return std::frexp(x, &exponent) == 0.5;
  };
  const auto is_sum = [&](std::size_t i) { return std::isfinite(row[i] + row[i + 1]); };
  const auto is_size = [&](std::size_t i) { return is_sum(i) && row[i] >= 0; };
  if (!(is_count(row[0]) && is_scale(row[1]) && is_size(2) && is_size(4) && is_size(6) &&
        is_scale(row[9]) && is_sum(10) && is_size(12))) {
    return std::nullopt;
  }
  const auto pair = [&](std::size_t i) { return DoubleDouble<double>{row[i], row[i + 1]}; };
  return Moments{{static_cast<std::uint64_t>(row[0]), row[1], pair(2), pair(4), pair(6)},
                 {row[8], row[9], {pair(10), pair(12)}}};
}

}  // namespace rmcore::means
