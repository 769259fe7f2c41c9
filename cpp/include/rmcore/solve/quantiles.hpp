// Critical values for two-sided intervals.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rmcore::detail {

/// The z with P(|Z| <= z) = confidence for a standard normal Z.
[[nodiscard]] inline double normal_critical(double confidence) {
  // Newton's method on log P(|Z| > z), which is concave, from a start above the answer.
  const double log_tail = std::log1p(-confidence);
  double z = std::sqrt(-2 * log_tail);
  for (int step = 0; step < 5; ++step) {
    const double tail = std::erfc(z / std::numbers::sqrt2);
    const double density = std::sqrt(2 / std::numbers::pi) * std::exp(-z * z / 2);
    z += (std::log(tail) - log_tail) * tail / density;
  }
  return z;
}

/// The Student's t value with the same tail as the normal value z, for at least 2 degrees of
/// freedom. It is within 1% at 95% confidence, and errs on the wide side beyond.
[[nodiscard]] inline double student_critical(double z, double freedom) {
  const double v = std::clamp(freedom, 2.0, 1e12);
  const double shifted = v - 2.0 / 3 + 0.1 / v;
  return std::sqrt(v * std::expm1(z * z * (v - 5.0 / 6) / (shifted * shifted)));
}

}  // namespace rmcore::detail
