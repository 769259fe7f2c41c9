// Step sizes a_k for k = 1, 2, ... Any callable from k to a step serves as a schedule.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace rmcore {

/// gain / (k + offset)
struct Harmonic {
  double gain = 1;
  double offset = 0;

  [[nodiscard]] constexpr double operator()(std::int64_t k) const {
    return gain / (static_cast<double>(k) + offset);
  }
};

/// gain / (k + offset)^exponent
struct Power {
  double gain = 1;
  double exponent = 2.0 / 3;
  double offset = 0;

  [[nodiscard]] double operator()(std::int64_t k) const {
    return gain / std::pow(static_cast<double>(k) + offset, exponent);
  }
};

struct Constant {
  double step;

  [[nodiscard]] constexpr double operator()(std::int64_t /*k*/) const { return step; }
};

[[nodiscard]] constexpr bool is_valid_step(double step) {
  return step >= 0 && step <= std::numeric_limits<double>::max();
}

}  // namespace rmcore
