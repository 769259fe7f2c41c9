// What a method is given, and the stage of points that it asks for in return.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "rmcore/solve/observations.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

struct Study {
  const SolveProblem& problem;
  const Observations& data;
  double confidence;
  double budget;
  double batch;   // the fewest evaluations worth a stage
  bool random;    // g is known to draw random numbers
  bool exact;     // it is not, and each point that was repeated gave the same value
  bool stopping;  // the interval's own width may end the run
  double restart = not_a_number<>;  // where the search for one unknown began anew, if it has
};

/// Legs, each of which repeats one point. They go round, so any number of points may be asked for.
class Stage {
 public:
  std::uint64_t size = 1;  // the observations that close it

  Stage() = default;
  explicit Stage(std::uint64_t observations) : size(observations) {}

  void add_leg(Values x, double repeats) {
    points_.insert(points_.end(), x.begin(), x.end());
    ends_.push_back((ends_.empty() ? 0 : ends_.back()) + repeats);
  }

  /// Fills `x` with rows of d entries, from the point with this index on.
  void points(std::uint64_t index, std::span<double> x, std::size_t d) const {
    auto place = static_cast<double>(index % static_cast<std::uint64_t>(ends_.back()));
    auto leg = static_cast<std::size_t>(std::ranges::upper_bound(ends_, place) - ends_.begin());
    for (std::size_t at = 0; at + d <= x.size(); at += d) {
      for (std::size_t j = 0; j < d; ++j) x[at + j] = points_[leg * d + j];
      ++place;
      if (place >= ends_[leg]) ++leg;
      if (leg < ends_.size()) continue;
      place = 0;
      leg = 0;
    }
  }

  [[nodiscard]] bool holds(Values x) const {
    for (std::size_t at = 0; at < points_.size(); at += x.size()) {
      if (std::ranges::equal(x, Values(points_).subspan(at, x.size()))) return true;
    }
    return false;
  }

  /// Moves every point part of the way to `x`.
  void retreat(Values x, double share, bool integer) {
    for (std::size_t at = 0; at < points_.size(); ++at) {
      points_[at] = std::lerp(points_[at], x[at % x.size()], share);
      if (integer) points_[at] = std::round(points_[at]);
    }
  }

  void archive(auto& field) { field(size, points_, ends_); }

  [[nodiscard]] bool valid(const SolveProblem& problem) const {
    const std::size_t d = problem.start.size();
    for (std::size_t at = 0; at < points_.size(); ++at) {
      const double x = points_[at];
      if (!(std::isfinite(x) && problem.low[at % d] <= x && x <= problem.high[at % d]))
        return false;
    }
    return size > 0 && !ends_.empty() && points_.size() == ends_.size() * d &&
           std::ranges::all_of(ends_, [](double end) { return end >= 1 && end < 0x1p63; }) &&
           std::ranges::is_sorted(ends_);
  }

 private:
  Vector points_, ends_;  // a leg's end counts the points up to and including its own
};

}  // namespace rmcore::detail
