// The long-run covariance of the observations, from the scatter of batch means.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "rmcore/system/factor.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// Accumulates the deviations of batches from their stage's mean.
class Scatter {
 public:
  explicit Scatter(std::size_t size) : products_(size), lagged_(size), peaks_(size) {}

  /// Starts a series of consecutive batches, each of which counts by `weight`.
  void begin(double weight) {
    weight_ = weight;
    series_ += weight;
    previous_.clear();
  }

  /// Takes a batch's deviation times the square root of its length.
  void take(const Vector& deviation) {
    add_outer(products_, weight_, deviation, deviation);
    for (std::size_t i = 0; i < peaks_.size(); ++i) {
      const double term = weight_ * square(deviation[i]);
      if (term > 0)
        peaks_[i] = std::max(peaks_[i], term) *
                    std::sqrt(1 + square(std::min(peaks_[i], term) / std::max(peaks_[i], term)));
    }
    if (!previous_.empty()) {
      for (std::size_t i = 0; i < lagged_.size(); ++i) {
        lagged_[i] += weight_ * deviation[i] * previous_[i];
      }
      total_ += weight_;
      squares_ += square(weight_);
    }
    previous_ = deviation;
  }

  [[nodiscard]] double dof() const { return total_ > 0 ? square(total_) / squares_ : 0; }

  /// The same for one variance, which outliers or a long memory make less certain.
  [[nodiscard]] double dof(std::size_t i) const {
    if (!(peaks_[i] > 0)) return dof();
    const double robust = 2 * square(products_(i, i) / peaks_[i]);
    return std::min(robust, dof()) / (inflation(i) > 1 ? 3 : 1);
  }

  /// How many times the variance of a long mean exceeds what independent batches would give.
  /// Neighbouring batches correlate when they are short beside the noise's memory.
  [[nodiscard]] double inflation(std::size_t i) const {
    if (!(products_(i, i) > 0 && total_ > 0)) return 1;
    // Deviations from a stage's own mean correlate a little negatively.
    const double correlation = lagged_[i] / products_(i, i) + series_ / (total_ + series_);
    if (correlation * std::sqrt(dof()) < 1.5) return 1;
    return (1 + std::min(correlation, 0.9)) / (1 - std::min(correlation, 0.9));
  }

  /// For one observation.
  [[nodiscard]] Matrix covariance() const {
    Matrix result(products_.size);
    if (total_ == 0) return result;
    Vector factors(result.size);
    for (std::size_t i = 0; i < result.size; ++i) factors[i] = std::sqrt(inflation(i) / total_);
    for (std::size_t j = 0; j < result.size; ++j) {
      for (std::size_t i = 0; i < result.size; ++i) {
        result(i, j) = factors[i] * factors[j] * products_(std::max(i, j), std::min(i, j));
      }
    }
    return result;
  }

 private:
  Matrix products_;
  Vector lagged_;
  Vector peaks_;  // the root sum of squares of the terms of each variance
  Vector previous_;
  double weight_ = 0;
  double series_ = 0;  // the sum of their weights
  double total_ = 0;
  double squares_ = 0;
};

/// The map that gives noise of this covariance unit variance in every direction. Correlations are
/// believed only as far as `dof` supports them, and no equation is trusted below its `floor`.
[[nodiscard]] inline Matrix whitener(const Matrix& covariance, double dof, View floor) {
  const std::size_t size = covariance.size;
  const double belief = 1 - std::clamp(square(2 * static_cast<double>(size) / dof), 1e-12, 1.0);
  Vector sd(size);
  for (std::size_t i = 0; i < size; ++i) sd[i] = std::hypot(std::sqrt(covariance(i, i)), floor[i]);
  Matrix correlation(size, 1);
  for (std::size_t j = 0; j < size; ++j) {
    for (std::size_t i = 0; i < size; ++i) {
      if (i != j) correlation(i, j) = belief * covariance(i, j) / sd[i] / sd[j];
    }
  }
  Matrix result = inverse(cholesky(correlation));
  for (std::size_t j = 0; j < size; ++j) scale(result[j], 1 / sd[j]);
  return result;
}

}  // namespace rmcore::detail::system
