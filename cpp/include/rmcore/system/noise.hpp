// The long-run covariance of the observations, from the scatter of batch means.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "rmcore/system/factor.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// Accumulates the deviations of batches from their stage's mean.
class Scatter {
 public:
  /// If the noise is known to have a memory, a correlation between batches needs no further proof.
  explicit Scatter(std::size_t size, bool has_memory = false)
      : squares_(size), lagged_(size), proof_(has_memory ? 0 : 1.5) {}

  /// Starts a series of consecutive batches, each of which counts by `weight`.
  void begin(double weight) {
    weight_ = weight;
    series_ += weight;
    follows_ = false;
  }

  /// Takes a batch's deviation times the square root of its length.
  void take(Vector deviation) {
    for (std::size_t i = 0; i < deviation.size(); ++i)
      squares_[i] += weight_ * square(deviation[i]);
    if (follows_) {
      const Vector& previous = batches_.back().deviation;
      for (std::size_t i = 0; i < deviation.size(); ++i)
        lagged_[i] += weight_ * deviation[i] * previous[i];
      total_ += weight_;
      squared_weights_ += square(weight_);
    }
    follows_ = true;
    batches_.push_back({weight_, std::move(deviation)});
  }

  [[nodiscard]] double dof() const { return total_ > 0 ? square(total_) / squared_weights_ : 0; }

  /// The same for one variance, which outliers or a long memory make less certain.
  [[nodiscard]] double dof(std::size_t i) const {
    if (!(squares_[i] > 0)) return dof();
    double concentration = 0;
    for (const auto& [weight, deviation] : batches_) {
      concentration += square(weight * square(deviation[i]) / squares_[i]);
    }
    return std::min(2 / concentration, dof()) / (inflation(i) > 1 ? 3 : 1);
  }

  /// How many times the variance of a long mean exceeds what independent batches would give.
  /// Neighbouring batches correlate when they are short beside the noise's memory.
  [[nodiscard]] double inflation(std::size_t i) const {
    if (!(squares_[i] > 0 && total_ > 0)) return 1;
    // Deviations from a stage's own mean correlate a little negatively.
    const double correlation = lagged_[i] / squares_[i] + series_ / (total_ + series_);
    if (correlation * std::sqrt(dof()) < proof_) return 1;
    const double kept = std::min(correlation, 0.9);  // more could not be told from a drift
    return (1 + kept) / (1 - kept);
  }

  /// For one observation.
  [[nodiscard]] Matrix covariance() const {
    const std::size_t size = squares_.size();
    if (total_ == 0) return Matrix(size);
    std::vector<Outer> terms;
    terms.reserve(batches_.size());
    for (const auto& [weight, deviation] : batches_) {
      terms.push_back({weight / total_, deviation.data(), deviation.data()});
    }
    Vector factors(size);
    for (std::size_t i = 0; i < size; ++i) factors[i] = std::sqrt(inflation(i));
    return scaled_both_ways(sum_of(terms, size), factors);
  }

 private:
  struct Batch {
    double weight;
    Vector deviation;
  };

  std::vector<Batch> batches_;
  Vector squares_;
  Vector lagged_;
  double proof_;          // the standard errors by which a correlation must exceed zero
  bool follows_ = false;  // the series already has a batch
  double weight_ = 0;
  double series_ = 0;  // the sum of their weights
  double total_ = 0;   // of the batches' weights, but for the first of each series
  double squared_weights_ = 0;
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
  Matrix result = inverse_cholesky(correlation);
  for (std::size_t j = 0; j < size; ++j) scale(result[j], 1 / sd[j]);
  return result;
}

}  // namespace rmcore::detail::system
