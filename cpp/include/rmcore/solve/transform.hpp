// The parameter transform: the logarithm of an unknown with one bound, the logit of one with two.
#pragma once

#include <algorithm>
#include <cmath>

#include "rmcore/constants.hpp"

namespace rmcore::detail {

/// Offsets are zero at the centre and have the units of x there, so they keep full precision near
/// it. With no finite bound they are plain differences.
class Transform {
 public:
  explicit Transform(double centre = 0, double low = -infinity<>, double high = infinity<>)
      : centre_(centre),
        low_(low),
        high_(high),
        below_(1 / (centre - low)),
        above_(1 / (high - centre)) {}

  [[nodiscard]] double centre() const { return centre_; }
  [[nodiscard]] bool linear() const { return below_ + above_ == 0; }

  /// The offset over which the logarithm or the logit changes by 1.
  [[nodiscard]] double unit() const { return 1 / (below_ + above_); }

  /// A point on a bound is far out, but not infinitely.
  [[nodiscard]] double offset(double x) const {
    const double gap = x - centre_;
    if (linear()) return gap;
    const auto log_ratio = [](double change, double ratio) {
      return change > -0.5 ? std::log1p(change) : std::log(std::max(ratio, 1e-300));
    };
    const double left = below_ > 0 ? log_ratio(gap * below_, (x - low_) * below_) : 0;
    const double right = above_ > 0 ? log_ratio(-gap * above_, (high_ - x) * above_) : 0;
    return (left - right) * unit();
  }

  [[nodiscard]] double point(double offset) const {
    if (linear()) return centre_ + offset;
    const double logarithm = std::clamp(offset / unit(), -300.0, 300.0);
    const double ratio = std::exp(logarithm), scale = below_ + above_ * ratio;
    if (logarithm < -1 && below_ > 0) return low_ + ratio / (below_ * scale * unit());
    if (logarithm > 1 && above_ > 0) return high_ - 1 / (above_ * scale * unit());
    return centre_ + std::expm1(logarithm) / scale;
  }

  /// How far x moves for each unit of offset, at x.
  [[nodiscard]] double stretch(double x) const {
    return (1 + (x - centre_) * below_) * (1 - (x - centre_) * above_);
  }

 private:
  double centre_, low_, high_;
  double below_, above_;  // the reciprocals of the room on each side
};

}  // namespace rmcore::detail
