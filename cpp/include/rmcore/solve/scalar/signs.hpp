// What monotonicity alone says: which way g runs, where it crosses, and where its signs are sure.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/statistics/summary.hpp"

namespace rmcore::detail::scalar {

/// The noise of one run, and the degrees of freedom behind that figure.
struct Noise {
  double sd = 0, freedom = 0;
};

/// The isotonic regression of the observations. It pools sums, not signs, so its crossing belongs
/// to the mean and not to the median. A side is -1 for low x and +1 for high.
class Signs {
 public:
  Samples levels;             // one for each distinct x, in order
  std::vector<Block> blocks;  // their means rise
  double direction = 1;       // +1 if g rises with x
  Noise noise;                // near the crossing

  Signs() = default;

  /// With `exact`, any change of sign is believed, monotone or not.
  Signs(Samples samples, bool exact) {
    std::ranges::sort(samples, {}, [](const Sample& s) { return std::pair(s.x, s.stage); });
    for (Sample& sample : samples) {
      // Drift leaves a cell the worth of fewer independent runs.
      const double worth = 1 / (1 + sample.drift * sample.count);
      sample.count *= worth;
      if (levels.empty() || levels.back().x != sample.x) {
        levels.push_back(sample);
      } else {
        levels.back().merge(sample);
      }
    }
    if (exact) keep_around_a_change_of_sign();
    blocks = isotonic<Sample>(levels, 1);
    auto falling = isotonic<Sample>(levels, -1);
    if (misfit(falling) < misfit(blocks)) {
      blocks = std::move(falling);
      direction = -1;
    }
    split_ = std::ranges::count_if(blocks, [](const Block& block) { return block.mean < 0; });
    if (!exact) noise = noise_near_crossing();
  }

  /// Whether the fit takes the sign that belongs to this side. Zero counts as positive.
  [[nodiscard]] bool seen(int side) const {
    return side < 0 ? split_ > 0 : split_ < std::ssize(blocks);
  }
  [[nodiscard]] bool crossed() const { return seen(-1) && seen(+1); }

  /// The block this many out from the crossing, or null.
  [[nodiscard]] const Block* block(int side, std::ptrdiff_t out = 0) const {
    const std::ptrdiff_t at = side < 0 ? split_ - 1 - out : split_ + out;
    return at < 0 || at >= std::ssize(blocks) ? nullptr : &blocks[static_cast<std::size_t>(at)];
  }

  /// The level this many out from the crossing, or null.
  [[nodiscard]] const Sample* level(int side, std::size_t out = 0) const {
    const std::size_t below = seen(-1) ? block(-1)->last + 1 : 0;
    if (out >= (side < 0 ? below : levels.size() - below)) return nullptr;
    return &levels[side < 0 ? below - 1 - out : below + out];
  }

  [[nodiscard]] const Sample& end(int side) const {
    return side < 0 ? levels.front() : levels.back();
  }
  [[nodiscard]] const Block& end_block(int side) const {
    return side < 0 ? blocks.front() : blocks.back();
  }

  /// The middle of the gap in which the fit crosses; or else the end that is nearest the target.
  [[nodiscard]] double crossing() const {
    if (!crossed()) return end(seen(-1) ? +1 : -1).x;
    return level(-1)->x / 2 + level(+1)->x / 2;
  }

  /// The variance of one run in a block: its own, where that is known to be the larger.
  [[nodiscard]] double variance(const Block& block, double sd) const {
    const double reported = levels[block.first].reported;
    const double own = block.freedom >= 3 ? block.variance() : 0;
    return std::max({sd * sd, own, reported >= 0 ? reported : 0});
  }

  struct Place {
    double x, mean;  // the mean is the fit's, times the direction
  };

  /// The nearest place on this side up to which the likelihood ratio against a mean of zero
  /// amounts to `score` standard errors.
  [[nodiscard]] std::optional<Place> sure(int side, double sd, double score) const {
    double ratio = 0;
    std::size_t passed = 0;
    for (std::ptrdiff_t out = 0; const Block* next = block(side, out); ++out) {
      const double each = next->mean == 0 ? 0 : square(next->mean) / variance(*next, sd);
      for (std::size_t i = next->first; i <= next->last; ++i) {
        const Sample& at = *level(side, passed++);
        ratio += each * at.count;
        if (ratio >= score * score) return Place{at.x, next->mean};
      }
    }
    return std::nullopt;
  }

  /// How many standard errors the fit is from a constant.
  [[nodiscard]] double trend() const {
    if (blocks.size() < 2) return 0;
    double weights = 0, mean = 0, ratio = 0;
    for (const Block& block : blocks) {
      const double weight = block.count / std::max(variance(block, noise.sd), 1 / largest_value);
      const double gap = block.mean - mean;
      ratio += gap * gap * weight * (weights / (weights + weight));
      mean += gap * weight / (weights += weight);
    }
    return std::sqrt(ratio);
  }

 private:
  // Where the noise is known, a block's misfit counts in its own units. So one wild far cell does
  // not decide the direction.
  [[nodiscard]] static double misfit(const std::vector<Block>& fit) {
    double sum = 0;
    for (const Block& block : fit) sum += block.scatter;
    return sum;
  }

  void keep_around_a_change_of_sign() {
    const auto negative = [](const Sample& level) { return level.mean < 0; };
    const auto differ = [&](const Sample& a, const Sample& b) {
      return negative(a) != negative(b);
    };
    const auto change = std::ranges::adjacent_find(levels, differ);
    if (change == levels.end()) return;
    const auto next = std::adjacent_find(change + 1, levels.end(), differ);
    if (next != levels.end()) levels.erase(next + 1, levels.end());
  }

  // The residuals of the blocks nearest the crossing, since the noise may be another elsewhere.
  [[nodiscard]] Noise noise_near_crossing() const {
    constexpr double enough = 6;
    double available = 0;
    for (const Block& block : blocks) available += block.freedom;
    Summary pooled;
    for (std::ptrdiff_t out = 0; out < std::ssize(blocks); ++out) {
      for (const Block* next : {block(-1, out), block(+1, out)}) {
        if (next == nullptr || std::abs(next->mean) >= largest_value) continue;
        pooled.scatter += next->scatter;
        pooled.freedom += next->freedom;
      }
      if (pooled.freedom >= std::max(enough, available / 2)) break;
    }
    const Noise scattered{std::sqrt(pooled.variance()), pooled.freedom};

    Summary reported;
    for (std::size_t out = 0; out < levels.size() && reported.count < 1; ++out) {
      for (const Sample* next : {level(-1, out), level(+1, out)}) {
        if (next != nullptr && next->reported > 0 && next->reported < largest_value) {
          reported.merge({1, next->reported});
        }
      }
    }
    constexpr double trusted = 50, refuted = 3;
    const bool believed = reported.count > 0 && pooled.variance() < refuted * reported.mean;
    return believed ? Noise{std::sqrt(reported.mean), trusted} : scattered;
  }

  std::ptrdiff_t split_ = 0;  // the number of negative blocks
};

}  // namespace rmcore::detail::scalar
