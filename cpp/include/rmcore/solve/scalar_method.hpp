// The method for one unknown: a line through each stage's two points, and a step to its zero.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "problem.hpp"
#include "quantiles.hpp"

namespace rmcore {

/// The fitted mean of g over the points that the estimate rests on. Empty if there is no fit.
struct ResponseCurve {
  std::vector<double> x, y;
};

class ScalarMethod {
 public:
  ScalarMethod() = default;
  explicit ScalarMethod(const SolveProblem& problem)
      : low_(problem.low[0]), high_(problem.high[0]), integer_(problem.integer) {
    centre_ = std::isnan(problem.start[0]) ? low_ / 2 + high_ / 2 : problem.start[0];
    spread_ = centre_ == 0 ? 1 : std::abs(centre_) / 4;
  }

  static const char* fault(const SolveProblem& problem) {
    return problem.start.size() == 1 ? nullptr : "x0 must be one number";
  }

  [[nodiscard]] std::uint64_t stage_size() const { return size_; }

  void point(std::uint64_t index, std::span<double> x) const {
    x[0] = index % 2 ? std::min(centre_ + spread_, centre_ / 2 + high_ / 2)
                     : std::max(centre_ - spread_, centre_ / 2 + low_ / 2);
    if (integer_) x[0] = std::clamp(std::round(x[0]), std::ceil(low_), std::floor(high_));
  }

  void observe(std::span<const double> x, std::span<const double> y) {
    const double d = x[0] - centre_;
    const double terms[] = {1, d, y[0], d * d, d * y[0], y[0] * y[0]};
    for (std::size_t i = 0; i < 6; ++i) sums_[i] += terms[i];
  }

  bool next_stage() {
    const double n = sums_[0], d = sums_[1] / n, y = sums_[2] / n;
    const double dd = sums_[3] / n - d * d, dy = sums_[4] / n - d * y;
    slope_ = dy / dd;
    error_ = std::sqrt(std::max(sums_[5] / n - y * y - slope_ * dy, 0.0) / n) / std::abs(slope_);
    if (error_ < spread_ / 3) {
      const double step = std::clamp(d - y / slope_, -2 * spread_, 2 * spread_);
      centre_ = std::clamp(centre_ + step, centre_ / 2 + low_ / 2, centre_ / 2 + high_ / 2);
      spread_ = std::max({6 * error_, std::abs(step), spread_ / 2, integer_ ? 1.0 : 0.0});
    } else {
      spread_ *= 2;
    }
    size_ += size_ / 32 * 8 + 8;
    std::ranges::fill(sums_, 0.0);
    return true;
  }

  [[nodiscard]] Estimate estimate(double confidence) const {
    Estimate estimate(1);
    estimate.last[0] = centre_;
    if (!(error_ < spread_ / 3)) return estimate;
    const double half_width = detail::normal_critical(confidence) * error_;
    estimate.status = Status::converged;
    estimate.root[0] = centre_;
    estimate.low[0] = centre_ - half_width;
    estimate.high[0] = centre_ + half_width;
    estimate.standard_error[0] = error_;
    estimate.covariance[0] = error_ * error_;
    estimate.slope[0] = slope_;
    return estimate;
  }

  /// With y measured from the target.
  [[nodiscard]] ResponseCurve curve() const {
    if (std::isnan(slope_)) return {};
    return {{centre_ - spread_, centre_ + spread_}, {-slope_ * spread_, slope_ * spread_}};
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("domain_low", low_);
    field("domain_high", high_);
    field("domain_integer", integer_);
    field("centre", centre_);
    field("spread", spread_);
    field("slope", slope_);
    field("error", error_);
    field("size", size_);
    field("sums", sums_);
  }

  [[nodiscard]] bool valid(const SolveProblem&) const { return sums_.size() == 6 && size_ > 0; }

 private:
  double low_ = 0, high_ = 0;
  bool integer_ = false;
  double centre_ = 0, spread_ = 1, slope_ = detail::unknown, error_ = detail::unknown;
  std::uint64_t size_ = 8;
  std::vector<double> sums_ = std::vector<double>(6);
};

}  // namespace rmcore
