// Coordinates about a centre: each unknown's own, or its logarithm or logit if it has bounds.
//
// Parameters with a bound mostly act as factors, so the logarithm straightens the valleys along
// which they trade off against each other.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

using Box = std::span<const Bounds<>>;

/// The distance to the nearer bound.
[[nodiscard]] inline double room(double x, Bounds<> bounds) {
  return std::min(x - bounds.low, bounds.high - x);
}

/// Offsets agree with differences in x near the centre. Refers to its box.
class Atlas {
 public:
  /// An unknown that is probed much farther than its room keeps its own coordinate: the logarithm
  /// would be all curvature there.
  Atlas(const Vector& centre, View extents, Box box) : box_(box) {
    for (std::size_t i = 0; i < centre.size(); ++i) {
      const bool curved = extents[i] <= 1.2 * system::room(centre[i], box[i]);
      charts_.emplace_back(centre[i], curved ? box[i].low : -infinity<>,
                           curved ? box[i].high : infinity<>);
      reach_.push_back(curved ? Bounds<>{}
                              : Bounds<>{box[i].low - centre[i], box[i].high - centre[i]});
    }
  }

  [[nodiscard]] double room(std::size_t i) const {
    return system::room(charts_[i].centre(), box_[i]);
  }

  /// True also without bounds, where the room is infinite.
  [[nodiscard]] bool curved(std::size_t i) const {
    return reach_[i].low == -infinity<> && reach_[i].high == infinity<>;
  }

  /// Whether some unknown is probed farther than its room.
  [[nodiscard]] bool hemmed_in() const {
    return std::ranges::any_of(
        reach_, [](Bounds<> reach) { return std::isfinite(system::room(0, reach)); });
  }

  /// The offsets of the bounds. A logarithm puts them infinitely far away.
  [[nodiscard]] Bounds<> reach(std::size_t i) const { return reach_[i]; }

  [[nodiscard]] Vector offset(View x) const {
    Vector result(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) result[i] = charts_[i].offset(x[i]);
    return result;
  }

  /// Whatever the bounds.
  [[nodiscard]] double coordinate(std::size_t i, double offset) const {
    return charts_[i].point(offset);
  }

  /// An unknown that would not end strictly within its bounds stays at the centre.
  [[nodiscard]] Vector point(View offset) const {
    Vector x(offset.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = coordinate(i, offset[i]);
      if (!(system::room(x[i], box_[i]) > 0)) x[i] = charts_[i].centre();
    }
    return x;
  }

 private:
  Box box_;
  std::vector<Chart> charts_;
  std::vector<Bounds<>> reach_;
};

}  // namespace rmcore::detail::system
