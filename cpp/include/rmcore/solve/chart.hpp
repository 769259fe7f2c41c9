// A coordinate about a point: x itself, its logarithm with one bound, or its logit with two.
#pragma once

#include <algorithm>
#include <cmath>

#include "rmcore/constants.hpp"

namespace rmcore::detail {

/// Offsets are measured from the centre, so that none of its precision is lost, and are scaled to
/// agree there with steps in x.
class Chart {
 public:
  Chart() = default;
  Chart(double centre, double low, double high)
      : centre_(centre),
        low_(low),
        high_(high),
        to_low_(nearness(centre - low)),
        to_high_(nearness(high - centre)),
        unit_(straight() ? 1 : 1 / (to_low_ + to_high_)) {}

  [[nodiscard]] double centre() const { return centre_; }

  [[nodiscard]] double offset(double x) const {
    const double step = x - centre_;
    if (straight()) return step;
    const double change = step * (to_low_ + to_high_);
    // log is faster than log1p, and loses little unless the change is small.
    if (std::abs(change) < 1e-4) return unit_ * std::log1p(change / room_above(x));
    return unit_ * std::log(room_below(x) / room_above(x));
  }

  [[nodiscard]] double point(double offset) const {
    if (straight()) return centre_ + offset;
    const double u = std::clamp(offset / unit_, -200.0, 200.0);
    const double weight = to_low_ + std::exp(u) * to_high_;
    if (u < -1 && to_low_ > to_high_) {
      return low_ + std::exp(u) * (1 + to_high_ / to_low_) / weight;
    }
    if (u > 1 && to_high_ > to_low_) return high_ - (1 + to_low_ / to_high_) / weight;
    return centre_ + std::expm1(u) / weight;
  }

  /// The same, but short of where the logarithm would lead far beyond a straight step.
  [[nodiscard]] double wing(double offset) const {
    const double limit = 1.3 * std::abs(offset);
    return std::clamp(point(offset), centre_ - limit, centre_ + limit);
  }

  /// The change in x for a unit of offset.
  [[nodiscard]] double stretch(double x) const { return room_below(x) * room_above(x); }

  /// The offset over which the logarithm or the logit changes by 1. Infinite with no bound.
  [[nodiscard]] double unit() const { return straight() ? infinity<> : unit_; }

  /// The second derivative of x in the offset, at the centre.
  [[nodiscard]] double bend() const { return to_low_ - to_high_; }

 private:
  [[nodiscard]] static double nearness(double room) {
    return room < 1e100 ? 1 / std::max(room, 1e-300) : 0;
  }
  [[nodiscard]] bool straight() const { return to_low_ + to_high_ == 0; }

  // The distances from x to the bounds, as shares of the centre's.
  [[nodiscard]] double room_below(double x) const { return to_low_ > 0 ? (x - low_) * to_low_ : 1; }
  [[nodiscard]] double room_above(double x) const {
    return to_high_ > 0 ? (high_ - x) * to_high_ : 1;
  }

  double centre_ = 0, low_ = 0, high_ = 0, to_low_ = 0, to_high_ = 0, unit_ = 1;
};

}  // namespace rmcore::detail
