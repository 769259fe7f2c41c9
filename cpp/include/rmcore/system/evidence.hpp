// The stages near a centre, measured in the present frame, whose columns are offsets from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/system/atlas.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/stage.hpp"

namespace rmcore::detail::system {

/// A stage whose centre lies this many frames away counts by half, and three times as far not at
/// all.
inline constexpr double neighbourhood = 0.65;
/// A chord of more frames than this says nothing about the slope.
inline constexpr double longest_chord = 3;
/// Signs of curvature are pooled over this many stages. No more, so that a false alarm passes.
inline constexpr std::size_t recent_stages = 6;

/// A pair of probes or scouts.
struct Chord {
  Vector middle;      // the offset midway between them
  Vector reach;       // half of the way from one to the other
  Vector half = {};   // the same in frames
  Vector rise = {};   // half of the difference between their observations
  double count = 0;   // the rise has the variance of a mean of so many observations; 0 if unusable
  double length = 0;  // in frames
  std::span<const Cell> ends = {};

  Chord(std::span<const Cell> pair, const Atlas& atlas, const Matrix& to_frame)
      : middle(atlas.offset(pair[0].x)),
        reach(combine(0.5, middle, -0.5, atlas.offset(pair[1].x))),
        ends(pair) {
    add(middle, -1, reach);
    if (!pair[0].usable() || !pair[1].usable()) return;
    half = to_frame * reach;
    rise = combine(0.5, pair[0].y, -0.5, pair[1].y);
    count = 4 / (1 / pair[0].count + 1 / pair[1].count);
    length = norm(half);
  }

  [[nodiscard]] bool infinite() const { return ends[0].infinite + ends[1].infinite > 0; }

  /// The way from `centre` to its middle, less what is only rounding. Bounds can shift a pair.
  [[nodiscard]] Vector skew(View centre, View extents) const {
    Vector way = difference(middle, centre);
    for (std::size_t i = 0; i < way.size(); ++i) {
      if (std::abs(way[i]) < 1e-9 * extents[i]) way[i] = 0;
    }
    return way;
  }

  /// Its weight in the slopes. One that is longer than the frame has the larger bias.
  [[nodiscard]] double relevance() const {
    return count > 0 && length <= longest_chord ? 1 / square(square(std::max(length, 1.0))) : 0;
  }

  /// Whether it goes well beyond the present frame, but not much farther than its scouts would.
  [[nodiscard]] bool scouting() const { return length >= 1.5 && length <= 4; }

  /// Counts for less if it scatters more than `variances` allow, so that an outlier proves nothing.
  void discount(View variances) {
    const double dof = ends[0].count + ends[1].count - 2;
    if (count == 0 || dof < 1) return;
    const auto looks = static_cast<double>(2 * variances.size());
    const double by_chance = square(1 + std::sqrt(std::log(looks) / dof));
    double loudness = by_chance;
    for (std::size_t i = 0; i < variances.size(); ++i) {
      const double variance = (ends[0].scatter[i] + ends[1].scatter[i]) / dof;
      if (variance > loudness * variances[i] && variances[i] > 0) {
        loudness = variance / variances[i];
      }
    }
    count *= by_chance / loudness;
  }
};

/// A stage near enough to say something about the present centre.
struct Neighbour {
  const Stage* stage;
  std::size_t age;  // 0 for the newest stage
  Cell level;
  Vector middle;     // the offset of its centre
  Vector offset;     // the same in frames
  double closeness;  // from 1 down to 0
  std::vector<Chord> probes = {};
  std::vector<Chord> scouts = {};
  double share = 0;  // of the pooled level
};

/// The newest comes first. Only recent stages have their scouts.
[[nodiscard]] inline std::vector<Neighbour> gather(std::span<const Stage> stages,
                                                   const Atlas& atlas, const Matrix& to_frame) {
  std::vector<Neighbour> found;
  for (std::size_t age = 0; age < stages.size(); ++age) {
    const Stage& stage = stages[stages.size() - 1 - age];
    Cell level = stage.level();
    Vector middle = atlas.offset(level.x);
    Vector offset = to_frame * middle;
    const double distance = norm(offset) / neighbourhood;
    if (!level.usable() || !(distance <= 3)) continue;
    Neighbour near{&stage,
                   age,
                   std::move(level),
                   std::move(middle),
                   std::move(offset),
                   1 / (1 + square(square(distance)))};
    for (std::size_t j = 0; j < to_frame.size; ++j) {
      near.probes.emplace_back(stage.probes().subspan(2 * j, 2), atlas, to_frame);
      if (age < recent_stages) {
        near.scouts.emplace_back(stage.scouts().subspan(2 * j, 2), atlas, to_frame);
      }
    }
    found.push_back(std::move(near));
  }
  return found;
}

}  // namespace rmcore::detail::system
