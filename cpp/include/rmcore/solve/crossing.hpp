// Where the observations change sign, and how sure that is, assuming only that g is monotone.
//
// All of it is worked out afresh from the sums at every stage, so a sign that was wrong by chance
// is undone as soon as other observations outweigh it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/problem.hpp"

namespace rmcore::detail {

/// Between neighbours that differ in size by this factor lies a cliff, not noise.
inline constexpr double cliff = 30;

/// Splits sites, sorted by x, into a side -1 on the left and a side +1 on the right. It keeps a
/// reference to them. `direction` is +1 for an increasing g and -1 for a decreasing one.
class Crossing {
 public:
  /// The zero of the monotone regression. Sites far louder than `noise` are damped.
  /// `hidden` is noise that the sites at the crossing may have been spared by luck.
  Crossing(const Cells& sites, double direction, double noise, double hidden)
      : Crossing(sites, direction) {
    // That zero lies where the running sum is least. Summing anew from each minimum keeps huge
    // values from swamping small ones.
    double since_minimum = 0;
    for (std::size_t i = 0; i < sites.size(); ++i) {
      since_minimum += direction * sites[i].sum() * shrinkage(sites[i], std::max(noise, hidden));
      if (since_minimum < 0 || (since_minimum == 0 && direction < 0)) {
        since_minimum = 0;
        split_ = i + 1;
      }
    }
    measure_noise();
    if (found() && noise_ < hidden) {
      noise_ = hidden;
      blurred_ = true;
    }
  }

  /// The narrowest change of sign. Without noise each one holds a root, however rough g is.
  [[nodiscard]] static Crossing narrowest(const Cells& sites) {
    Crossing crossing(sites, 1);
    // Zeros alone are no change of sign: they may be underflow.
    if (std::ranges::none_of(sites, [](const Cell& site) { return site.mean > 0; })) {
      crossing.split_ = sites.size();
      return crossing;
    }
    double width = infinity<>;
    for (std::size_t i = 1; i < sites.size(); ++i) {
      const Cell &left = sites[i - 1], &right = sites[i];
      if ((left.mean < 0) == (right.mean < 0) || right.x - left.x >= width) continue;
      width = right.x - left.x;
      crossing.split_ = i;
      crossing.direction_ = left.mean < 0 ? 1 : -1;
    }
    crossing.measure_noise();
    crossing.blurred_ = false;
    return crossing;
  }

  [[nodiscard]] double direction() const { return direction_; }
  [[nodiscard]] bool found() const { return count(-1) > 0 && count(+1) > 0; }

  /// Whether noise, not the spacing of the sites, now limits what is known.
  [[nodiscard]] bool blurred() const { return blurred_; }

  /// The root mean square of the observations near the crossing.
  [[nodiscard]] double noise() const { return noise_; }

  [[nodiscard]] std::size_t count(int side) const {
    return side < 0 ? split_ : sites_->size() - split_;
  }

  /// The sites of one side, by rank outward from the crossing.
  [[nodiscard]] const Cell& site(int side, std::size_t rank = 0) const {
    return (*sites_)[side < 0 ? split_ - 1 - rank : split_ + rank];
  }

  /// Where the line between the two nearest sites is zero.
  [[nodiscard]] double secant() const {
    const int side = std::abs(site(-1).mean) < std::abs(site(+1).mean) ? -1 : +1;
    const Cell &from = site(side), &to = site(-side);
    const double share = from.mean / (from.mean - to.mean);
    return from.x + (to.x - from.x) * (share > 0 ? std::min(share, 1.0) : 0);
  }

  /// The rank of the nearest site that the root is not beyond, by a test at level z.
  [[nodiscard]] std::optional<std::size_t> limit(int side, double z) const {
    Pool plain, by_distance;
    for (std::size_t rank = 0; rank < count(side); ++rank) {
      const Pool next = pool(side, site(side, rank));
      plain.add(next, 1);
      by_distance.add(next, std::abs(site(side, rank).x - centre_));
      if (plain.reaches(z) || by_distance.reaches(z)) return rank;
    }
    return std::nullopt;
  }

  /// The z-score, up to `enough`, that g takes this side's sign somewhere.
  [[nodiscard]] double evidence(int side, double enough) const {
    if (!found()) return 0;
    double best = 0;
    Pool inward, outward;
    for (std::size_t rank = count(side); rank-- > 0 && best < enough;) {
      if (inward.sum < 0) inward = {};
      inward.add(pool(side, site(side, rank)), 1);
      if (inward.reaches(best)) best = inward.score();
    }
    for (std::size_t rank = 0; rank < count(side) && best < enough; ++rank) {
      outward.add(pool(side, site(side, rank)), std::abs(site(side, rank).x - centre_));
      if (outward.reaches(best)) best = outward.score();
    }
    return std::min(best, enough);
  }

  /// The same from one test, of all sites past `root`, with full weight from `wing` on.
  [[nodiscard]] double evidence_past(double root, double wing) const {
    const double per_distance = 1 / (wing - root);
    Pool all;
    for (const Cell& next : *sites_) {
      const double weight = (next.x - root) * per_distance;
      if (weight > 0) all.add(pool(wing < root ? -1 : +1, next), std::min(weight, 1.0));
    }
    return all.score();
  }

 private:
  struct Pool {
    double sum = 0, variance = 0;

    void add(const Pool& other, double weight) {
      sum += weight * other.sum;
      variance += weight * weight * other.variance;
    }
    [[nodiscard]] bool reaches(double z) const { return sum > 0 && sum * sum > z * z * variance; }
    [[nodiscard]] double score() const { return reaches(0) ? sum / std::sqrt(variance) : 0; }
  };

  Crossing(const Cells& sites, double direction)
      : sites_(&sites), direction_(direction), total_(total_count(sites)) {}

  [[nodiscard]] double shrinkage(const Cell& next, double noise) const {
    const double damping = next.damping(noise, total_);
    return damping < 1 ? std::sqrt(damping) : 1;
  }

  // A site's variance is taken halfway between its own and that at the crossing: equal values on
  // a plateau are no proof that a rare one of the other sign does not outweigh them.
  [[nodiscard]] Pool pool(int side, const Cell& next) const {
    const double scale = shrinkage(next, noise_), mean = scale * next.mean;
    const double halfway = (scale * scale * next.squares() + next.count * noise_ * noise_) / 2;
    return {side * direction_ * mean * next.count, std::max(halfway, next.count * mean * mean)};
  }

  void measure_noise() {
    if (!found()) return;
    // Strays blur the crossing if they are among the nearest observations, or are not rare.
    constexpr double nearby = 24, rare = 0.01;
    double all_strays = 0;  // observations with the other side's sign
    for (const int side : {-1, +1}) {
      double seen = 0;
      for (std::size_t rank = 0; rank < count(side); ++rank) {
        const double strays = site(side, rank).with_sign(-side * direction_);
        blurred_ = blurred_ || (strays > 0 && seen < nearby);
        all_strays += strays;
        seen += site(side, rank).count;
      }
    }
    blurred_ = blurred_ || all_strays > rare * total_;
    centre_ = site(-1).x / 2 + site(+1).x / 2;
    // A variable with mean zero and values a and -b has variance ab, unless this is a cliff.
    const double left = site(-1).rms(), right = site(+1).rms();
    noise_ = std::min(std::sqrt(left) * std::sqrt(right), cliff * std::min(left, right));
    if (blurred_) noise_ = rms_of_nearest(total_ / 4);
  }

  [[nodiscard]] double rms_of_nearest(double enough) const {
    double seen = 0, squares = 0;
    std::size_t left = 0, right = 0;
    while ((seen < enough || left == 0 || right == 0) && left + right < sites_->size()) {
      const bool rightward =
          left == count(-1) ||
          (right < count(+1) && site(+1, right).x - centre_ < centre_ - site(-1, left).x);
      const Cell& next = rightward ? site(+1, right++) : site(-1, left++);
      double own = next.squares();
      // A site whose signs all agree with its side may be loud with signal, not noise.
      if (next.with_sign(rightward ? direction_ : -direction_) == next.count) {
        own = std::min(
            own, loud_variance * next.count * std::max(noise_ * noise_, squares / (seen + 1e-9)));
      }
      squares += own;
      seen += next.count;
    }
    return std::sqrt(squares / seen);
  }

  const Cells* sites_;
  double direction_;
  std::size_t split_ = 0;  // the first site on the right
  bool blurred_ = false;
  double total_, centre_ = 0, noise_ = 0;
};

}  // namespace rmcore::detail
