// What monotonicity alone says: which way g runs, where it crosses, and where its signs are sure.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/solve/scalar/domain.hpp"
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
  Signs(Samples samples, const Domain& domain, bool exact) {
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
    const bool changes = exact && keep_around_a_change_of_sign();
    const Samples tamed = exact ? levels : tame(domain);
    if (misfit(isotonic<Sample>(tamed, -1)) < misfit(isotonic<Sample>(tamed, +1))) direction = -1;
    if (changes) direction = levels.front().mean < 0 ? 1 : -1;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const double side = 2 * i + 1 < levels.size() ? -1 : +1;
      if (side * direction * levels[i].mean < 0) levels[i] = tamed[i];
    }
    fit();
    if (exact) return;
    if (!Outcomes::of(levels) && discount_wild_side()) fit();
    noise = noise_near_crossing();
  }

  /// The variance of one run at x, if it is far larger there than at the crossing; else zero.
  [[nodiscard]] double wild_variance(double x) const {
    const auto at = std::ranges::lower_bound(levels, x, {}, &Sample::x) - levels.begin();
    return wild_.empty() ? 0 : wild_[static_cast<std::size_t>(at)];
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

  /// A quiet block may owe that to a rare shock not yet seen. An interval must allow for it, but
  /// the search may hope, since it will meet the shock if there is one.
  enum class Stance : std::uint8_t { cautious, hopeful };

  /// The variance of one run in a block: its own, where that is known to be the larger.
  [[nodiscard]] double variance(const Block& block, double sd,
                                Stance stance = Stance::cautious) const {
    const double reported = levels[block.first].reported;
    const double own = block.freedom >= 3 ? block.variance() : 0;
    const double cautious = std::max({sd * sd, own, reported >= 0 ? reported : 0});
    if (stance == Stance::cautious || block.freedom < 2) return cautious;
    return std::min(cautious, block.variance() + 3.0 * square(block.mean));
  }

  struct Place {
    double x, mean;  // the mean is the fit's, times the direction
  };

  /// Gives `use` each level on this side, from the crossing out, with the fit there and the
  /// likelihood-ratio statistic against a mean of zero so far. It stops once that returns true.
  template <class Use>
  void accumulate(int side, double sd, Stance stance, const Use& use) const {
    double ratio = 0;
    std::size_t passed = 0;
    for (std::ptrdiff_t out = 0; const Block* next = block(side, out); ++out) {
      const double each = next->mean == 0 ? 0 : square(next->mean) / variance(*next, sd, stance);
      for (std::size_t i = next->first; i <= next->last; ++i) {
        const Sample& at = *level(side, passed++);
        ratio += each * at.count;
        if (use(Place{at.x, next->mean}, ratio)) return;
      }
    }
  }

  /// The nearest place on this side by which the evidence amounts to `score` standard errors.
  [[nodiscard]] std::optional<Place> sure(int side, double sd, double score,
                                          Stance stance = Stance::cautious) const {
    std::optional<Place> found;
    accumulate(side, sd, stance, [&](Place place, double ratio) {
      if (ratio >= score * score) found = place;
      return found.has_value();
    });
    return found;
  }

  /// How many standard errors the fit is from a constant.
  [[nodiscard]] double trend() const {
    if (blocks.size() < 2) return 0;
    const double floor =
        square(1e-12 * std::min(std::abs(blocks.back().mean - blocks.front().mean), 1e100)) +
        1e-300;
    double weights = 0, mean = 0, ratio = 0;
    for (const Block& block : blocks) {
      const double weight =
          block.count / std::max(variance(block, noise.sd, Stance::hopeful), floor);
      const double gap = block.mean - mean;
      ratio += gap * gap * weight * (weights / (weights + weight));
      mean += gap * weight / (weights += weight);
    }
    return std::sqrt(ratio);
  }

  /// Whether the levels differ by far more than their repeats do, in any order.
  [[nodiscard]] bool varies() const {
    Weighted repeats;
    for (const Sample& at : levels) {
      if (at.freedom > 0) repeats.emplace_back(at.variance(), at.freedom);
    }
    const auto [least, most] = std::ranges::minmax(levels, {}, &Sample::mean);
    return !repeats.empty() &&
           square(most.mean - least.mean) > 1e6 * quantiles(repeats, std::array{0.5})[0];
  }

 private:
  [[nodiscard]] static double misfit(const std::vector<Block>& fit) {
    double sum = 0;
    for (const Block& block : fit) sum += block.scatter;
    return sum;
  }

  void fit() {
    blocks = isotonic<Sample>(levels, direction);
    split_ = std::ranges::count_if(blocks, [](const Block& block) { return block.mean < 0; });
  }

  // Noise that grows toward one side is fitted by isotonic regression too. Where it is far above
  // that at the crossing, levels lose weight.
  bool discount_wild_side() {
    std::vector<Summary> squares;
    std::vector<std::size_t> owners;
    for (const Block& block : blocks) {
      const auto size = static_cast<double>(block.last - block.first + 1);
      for (std::size_t i = block.first; i <= block.last; ++i) {
        const double freedom = levels[i].freedom + (size - 1) / size;
        if (freedom == 0 || levels[i].infinite()) continue;
        const double scatter =
            levels[i].scatter + levels[i].count * square(direction * levels[i].mean - block.mean);
        squares.push_back({freedom, std::min(scatter / freedom, largest_value)});
        owners.push_back(i);
      }
    }
    const auto deviance = [](const std::vector<Block>& steps) {
      double sum = 0, mean = 0, total = 0;
      for (const Block& step : steps) {
        mean += std::abs(step.mean) * step.count;
        total += step.count;
      }
      for (const Block& step : steps)
        sum += step.count * std::log(std::abs(step.mean) + 1e-4 * mean / total);
      return sum;
    };
    if (squares.size() < 6) return false;
    auto steps = isotonic<Summary>(squares, +1), falling = isotonic<Summary>(squares, -1);
    if (deviance(falling) < deviance(steps)) steps = std::move(falling);
    Vector variances(levels.size());
    for (const Block& step : steps) {
      std::fill(
          variances.begin() + static_cast<std::ptrdiff_t>(step.first == 0 ? 0 : owners[step.first]),
          variances.end(), std::abs(step.mean));
    }
    double central = 0;
    for (const Sample* next : {level(-1), level(+1)}) {
      if (next != nullptr)
        central = std::max(central, variances[static_cast<std::size_t>(next - levels.data())]);
    }
    const double usual = 4.0 * central;
    if (!(central > 0 && std::ranges::max(variances) > usual)) return false;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const double worth = std::min(usual / variances[i], 1.0);
      levels[i].count *= worth;
      levels[i].scatter *= worth;
      wild_.push_back(worth < 1 ? variances[i] : 0);
    }
    return true;
  }

  // Far out the noise may be as huge as the mean. So that it cannot overturn the rest, a stretch
  // of the ladder whose values dwarf the usual ones loses weight.
  [[nodiscard]] Samples tame(const Domain& domain) const {
    Samples tamed = levels;
    if (Outcomes::of(levels)) return tamed;
    Weighted sizes;  // each level's, with its count
    for (std::size_t first = 0; first < levels.size();) {
      const double stretch = std::floor(domain.height(levels[first].x) + 0.5);
      std::size_t end = first;
      Summary size;
      for (; end < levels.size() && std::floor(domain.height(levels[end].x) + 0.5) == stretch;
           ++end) {
        size.merge({levels[end].count,
                    square(levels[end].mean) + levels[end].scatter / levels[end].count});
      }
      for (; first < end; ++first) sizes.emplace_back(size.mean, levels[first].count);
    }
    const double usual = std::max(quantiles(sizes, std::array{0.5})[0], 1e-280);
    for (std::size_t i = 0; i < levels.size(); ++i) {
      const double worth = std::max(12.0 * usual / sizes[i].first, 1e-280);
      if (!(worth < 1)) continue;
      tamed[i].count *= worth;
      tamed[i].scatter *= worth;
    }
    return tamed;
  }

  bool keep_around_a_change_of_sign() {
    const auto negative = [](const Sample& level) { return level.mean < 0; };
    const auto differ = [&](const Sample& a, const Sample& b) {
      return negative(a) != negative(b);
    };
    const auto change = std::ranges::adjacent_find(levels, differ);
    if (change == levels.end()) return false;
    const auto next = std::adjacent_find(change + 1, levels.end(), differ);
    if (next != levels.end()) levels.erase(next + 1, levels.end());
    return true;
  }

  // The residuals of the blocks nearest the crossing, since the noise may be another elsewhere.
  [[nodiscard]] Noise noise_near_crossing() const {
    constexpr double enough = 6, apart = 8;
    double available = 0;
    for (const Block& block : blocks) available += block.freedom;
    Summary pooled;
    double near_freedom = 0, nearest = 0;
    for (const Block* next : {block(-1), block(+1)}) {
      if (next != nullptr)
        nearest = std::max(nearest, std::min(std::abs(next->mean), largest_value / 2));
    }
    for (std::ptrdiff_t out = 0; out < std::ssize(blocks); ++out) {
      for (const Block* next : {block(-1, out), block(+1, out)}) {
        if (next == nullptr || std::abs(next->mean) >= largest_value) continue;
        // Far from the target, where g may be quiet or wild, the noise serves for want of any
        // other.
        const double size = std::abs(next->mean), sd = std::sqrt(next->variance());
        const bool wild = size > 3.0 * std::max(nearest, std::sqrt(pooled.variance()));
        const bool remote = out > 0 && (size > apart * sd || (wild && sd > 2 * nearest));
        if (remote && (near_freedom > 0 || sd > nearest)) continue;
        if (!remote && near_freedom == 0 && next->freedom > 0) pooled = {};
        pooled.scatter += next->scatter;
        pooled.freedom += next->freedom;
        near_freedom += remote ? 0 : next->freedom;
      }
      if (near_freedom >= std::max(enough, available / 2)) break;
    }
    const Noise scattered{std::sqrt(pooled.variance()), near_freedom};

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

  Vector wild_;
  std::ptrdiff_t split_ = 0;  // the number of negative blocks
};

}  // namespace rmcore::detail::scalar
