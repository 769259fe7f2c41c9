// Tails and critical values of the normal, Student's t and F distributions.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "rmcore/requirements.hpp"

namespace rmcore::detail {

[[nodiscard]] inline double normal_cdf(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

/// The z with P(|Z| <= z) = confidence for a standard normal Z.
[[nodiscard]] inline double normal_critical(double confidence) {
  // Newton's method on log P(|Z| > z), which is concave, from a start above the answer.
  const double log_tail = std::log1p(-confidence);
  double z = std::sqrt(-2 * log_tail);
  for (int step = 0; step < 5; ++step) {
    const double tail = 2 * normal_cdf(-z);
    const double density = std::sqrt(2 / std::numbers::pi) * std::exp(-z * z / 2);
    z += (std::log(tail) - log_tail) * tail / density;
  }
  return z;
}

/// The Student's t value with the same tail as the normal value z. From 2 degrees of freedom it
/// is within 2% at 95% confidence; with fewer, or farther out, it errs on the wide side.
[[nodiscard]] inline double student_critical(double z, double freedom) {
  const double v = std::clamp(freedom, 1.0, 1e12);
  const double shifted = v - 2.0 / 3 + 0.1 / v - 0.04 / (v * v * v);
  const double t = std::sqrt(v * std::expm1(z * z * (v - 5.0 / 6) / (shifted * shifted)));
  // One degree is Cauchy's distribution.
  return v < 2 ? std::max(t, std::lerp(1 / std::tan(std::numbers::pi * normal_cdf(-z)), t, v - 1))
               : t;
}

/// The regularised incomplete beta function, from its hypergeometric series.
[[nodiscard]] inline double incomplete_beta(double a, double b, double x) {
  if (!(x > 0)) return 0;
  if (x > (a + 1) / (a + b + 2)) return 1 - incomplete_beta(b, a, 1 - x);
  double sum = 0, term = 1, k = 0;
  while (term > 1e-16 * sum) {
    sum += term;
    term *= x * (a + b + k) / (a + 1 + k);
    ++k;
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return sum / a * std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta);
}

/// P(F > f), given the degrees of freedom of its numerator and its denominator.
[[nodiscard]] inline double f_tail(double f, double above, double below) {
  const double capped = std::min(below, 1e5);  // the series takes about this many terms
  return incomplete_beta(capped / 2, above / 2, capped / (capped + above * f));
}

}  // namespace rmcore::detail
