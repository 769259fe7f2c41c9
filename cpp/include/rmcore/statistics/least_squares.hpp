// Weighted least squares for any number of responses, with a Gaussian prior on each coefficient.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "rmcore/statistics/decompositions.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

/// Holds the normal equations, so one pass over the data serves many priors.
class LeastSquares {
 public:
  LeastSquares() = default;
  LeastSquares(std::size_t terms, std::size_t responses)
      : gram_(terms, terms), cross_(responses, terms) {}

  void clear() {
    std::ranges::fill(gram_.values, 0.0);
    std::ranges::fill(cross_.values, 0.0);
  }

  /// Spans of a fixed extent let the compiler unroll this.
  template <std::size_t Terms, std::size_t Responses>
  void add(double weight, std::span<const double, Terms> terms,
           std::span<const double, Responses> responses) {
    const auto add_row = [&](double* row, double factor, std::size_t size) {
      for (std::size_t j = 0; j < size; ++j) row[j] += factor * terms[j];
    };
    for (std::size_t i = 0; i < terms.size(); ++i) {
      add_row(&gram_.values[i * terms.size()], weight * terms[i], i + 1);
    }
    for (std::size_t i = 0; i < responses.size(); ++i) {
      add_row(&cross_.values[i * terms.size()], weight * responses[i], terms.size());
    }
  }

  /// `precisions` are the reciprocals of the priors' variances. Their means are zero.
  void solve(Values precisions) {
    factor_.factor(gram_, precisions);
    coefficients_ = cross_;
    for (std::size_t i = 0; i < cross_.rows; ++i) factor_.solve(coefficients_[i]);
    shrinkage_ = {};
    for (std::size_t j = 0; j < precisions.size(); ++j) {
      if (precisions[j] > 0 && factor_.keeps(j)) {
        shrinkage_.multiply(precisions[j] * square(factor_.reciprocals()[j]));
      }
    }
  }

  /// A row for each response.
  [[nodiscard]] const Matrix& coefficients() const { return coefficients_; }

  /// The weighted sums of each response times each term.
  [[nodiscard]] const Matrix& cross() const { return cross_; }

  /// The posterior variance of this combination of the coefficients. It overwrites `terms`.
  [[nodiscard]] double variance(std::span<double> terms) const {
    factor_.whiten(terms);
    return dot(terms, terms);
  }

  /// The logarithm of Occam's factor: the share of the prior's volume that the data leave. It is
  /// the part of one response's marginal likelihood that does not depend on the residuals.
  [[nodiscard]] double log_occam_factor() const { return shrinkage_.value() / 2; }

  [[nodiscard]] const Cholesky& factor() const { return factor_; }

 private:
  Matrix gram_, cross_, coefficients_;
  Cholesky factor_;
  LogProduct shrinkage_;
};

}  // namespace rmcore::detail
