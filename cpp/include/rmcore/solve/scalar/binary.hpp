// The posterior of the root from few yes-or-no outcomes, by their own likelihood.
//
// The chance of a yes is a logistic curve in the transformed x, between a floor and a ceiling. The
// posterior is summed over a grid of its width, its direction and those two, some of which never
// let it reach the target. A chance that ignores x is one more rival.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/scalar/domain.hpp"
#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/solve/scalar/signs.hpp"

namespace rmcore::detail::scalar {

class BinaryPosterior {
 public:
  double flat = 0;                 // the chance that g ignores x
  std::array<double, 2> beyond{};  // that its curve stops short of the target, at low and at high x

  BinaryPosterior(const Signs& signs, const Outcomes& outcomes, const Domain& domain)
      : outcomes_(outcomes), around_(domain.transform(signs.crossing())) {
    const double target = outcomes.share(0);
    tabulate(target);
    double yes = 0, no = 0;
    for (const Sample& level : signs.levels) {
      const double share = std::clamp(outcomes.share(level.mean), 0.0, 1.0);
      trials_.push_back({around_.offset(level.x), level.count * share, level.count * (1 - share)});
      yes += trials_.back().yes;
      no += trials_.back().no;
    }
    const double any_level = std::lgamma(yes + 1) + std::lgamma(no + 1) - std::lgamma(yes + no + 2);
    const double on_target = yes * std::log(target) + no * std::log1p(-target);
    // Likelihoods are taken over that of the isotonic fit, which none of the curves can exceed.
    for (const Block& block : signs.blocks) {
      const double p = std::clamp(outcomes.share(signs.direction * block.mean), 1e-9, 1 - 1e-9);
      ceiling_ += block.count * (p * std::log(p) + (1 - p) * std::log1p(-p));
    }
    flat = 0.1 * (std::exp(any_level - ceiling_) + std::exp(on_target - ceiling_)) / 2;
    directions_ = {signs.direction};
    if (ceiling_ - any_level < 9.0) directions_.push_back(-signs.direction);
    integrate(signs, domain);
  }

  /// The x below which the root lies with this chance, or an infinity. A flat g counts half on
  /// each side.
  [[nodiscard]] double quantile(double chance) const {
    double left = chance - beyond[0] - flat / 2;
    if (left <= 0) return -infinity<>;
    for (std::size_t i = 0; i + 1 < nodes_.size(); ++i) {
      const double mass = area(i, 0);
      if (left > mass) {
        left -= mass;
        continue;
      }
      const double rise = std::log(nodes_[i + 1].density[0] / nodes_[i].density[0]);
      const double share =
          std::abs(rise) < 1e-6 ? left / mass : std::log1p(left / mass * std::expm1(rise)) / rise;
      return around_.point(std::lerp(nodes_[i].at, nodes_[i + 1].at, std::clamp(share, 0.0, 1.0)));
    }
    return infinity<>;
  }

  /// The same, given that there is a root.
  [[nodiscard]] double root_quantile(double chance) const {
    return quantile(beyond[0] + flat / 2 + chance * (1 - flat - beyond[0] - beyond[1]));
  }

  /// Quantiles of the mean at x, less the target.
  [[nodiscard]] std::array<double, 3> mean_at(double x, double tail) const {
    std::vector<std::pair<double, double>> means;
    double total = 0;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const double span =
          nodes_[std::min(i + 1, nodes_.size() - 1)].at - nodes_[i - (i > 0 ? 1 : 0)].at;
      each_curve(nodes_[i].at, [&](double slope, const Row& weights) {
        for (std::size_t s = 0; s < shapes; ++s) {
          means.emplace_back(shapes_[s].chance(slope * (around_.offset(x) - nodes_[i].at)),
                             weights[s] * span * prior(nodes_[i].at));
          total += means.back().second;
        }
      });
    }
    std::ranges::sort(means);
    std::array<double, 3> found{0.5, tail, 1 - tail};
    for (double& chance : found) {
      auto next = means.begin();
      for (double left = chance * total; next + 1 != means.end() && (left -= next->second) > 0;)
        ++next;
      chance = std::lerp(outcomes_.low, outcomes_.high, next->first);
    }
    return found;
  }

 private:
  static constexpr std::size_t shapes = 8, rooted_shapes = 4;
  static constexpr double reach = 12, per_unit = 4;  // of the table, in logits
  using Row = std::array<double, shapes>;

  struct Shape {
    double floor, ceiling, prior;
    double shift = 0;  // puts the root, if any, at a logit of zero

    [[nodiscard]] double chance(double logit) const {
      return floor + (ceiling - floor) / (1 + std::exp(-logit - shift));
    }
  };
  struct Trial {
    double at, yes, no;
  };
  struct Node {
    double at;
    std::array<double, 3> density;  // with a root there; with none, and short at low x; at high x
  };

  void tabulate(double target) {
    const double logit = std::log(target / (1 - target));
    const auto moved = [&](double by) { return 1 / (1 + std::exp(-logit - by)); };
    const auto floor = [&](double share) { return share * target; };
    const auto ceiling = [&](double share) { return 1 - share * (1 - target); };
    constexpr double lapse = 0.002;
    const double rootless = 0.015;
    shapes_ = {{{floor(lapse), ceiling(lapse), 0.55},
                {floor(0.6), ceiling(lapse), 0.15},
                {floor(lapse), ceiling(0.6), 0.15},
                {floor(0.25), ceiling(0.25), 0.15},
                {moved(0.1), ceiling(lapse), rootless},
                {moved(1.2), ceiling(lapse), rootless},
                {floor(lapse), moved(-0.1), rootless},
                {floor(lapse), moved(-1.2), rootless}}};
    for (Shape& shape : std::span(shapes_).first(rooted_shapes)) {
      shape.shift = std::log((target - shape.floor) / (shape.ceiling - target));
    }
    table_.resize(static_cast<std::size_t>(2 * reach * per_unit) + 1);
    for (std::size_t i = 0; i < table_.size(); ++i) {
      for (std::size_t s = 0; s < shapes; ++s) {
        const double p = shapes_[s].chance(static_cast<double>(i) / per_unit - reach);
        table_[i][0][s] = std::log(p);
        table_[i][1][s] = std::log1p(-p);
      }
    }
  }

  // Between two bounds it is the arcsine law. Otherwise each decade from the start is as likely.
  [[nodiscard]] double prior(double at) const {
    return closed_ ? 1 / std::cosh((at - origin_) / scale_)
                   : 1 / (1 + std::abs(at - origin_) / scale_);
  }

  // Gives `use` each slope worth counting for a curve at this place, with its shapes' weights.
  template <class Use>
  void each_curve(double place, const Use& use) const {
    const double ratio = 1.6, tilt = std::pow(ratio, -0.5);
    for (const double direction : directions_) {
      double peak = 0, weight = (1 - tilt) / 2;
      for (double width = widest_; width > narrowest_; width /= ratio, weight *= tilt) {
        Row sums{};
        const double slope = direction / width;
        for (const Trial& trial : trials_) {
          const double index =
              (std::clamp(slope * (trial.at - place), -reach, reach - 1e-9) + reach) * per_unit;
          const auto below = static_cast<std::size_t>(static_cast<int>(index));
          const double share = index - static_cast<double>(below);
          for (std::size_t outcome = 0; outcome < 2; ++outcome) {
            const double count = outcome == 0 ? trial.yes : trial.no;
            if (count < 1e-9) continue;
            const double upper = count * share, lower = count - upper;
            const Row &first = table_[below][outcome], &second = table_[below + 1][outcome];
            for (std::size_t s = 0; s < shapes; ++s)
              sums[s] += lower * first[s] + upper * second[s];
          }
        }
        for (std::size_t s = 0; s < shapes; ++s) {
          sums[s] = weight * shapes_[s].prior * std::exp(std::max(sums[s] - ceiling_, -500.0));
        }
        use(slope, sums);
        peak = std::max(peak, std::ranges::max(sums));
        if (std::ranges::max(sums) < 0.003 * peak) break;
      }
    }
  }

  [[nodiscard]] Node node(double at) const {
    Node result{at, {1e-280, 1e-280, 1e-280}};
    const double here = prior(at);
    each_curve(at, [&](double slope, const Row& weights) {
      for (std::size_t s = 0; s < shapes; ++s) {
        const bool stays_above = shapes_[s].floor > outcomes_.share(0);
        result.density[s < rooted_shapes            ? 0
                       : stays_above == (slope > 0) ? 1
                                                    : 2] += here * weights[s];
      }
    });
    return result;
  }

  // Between nodes a density is taken as exponential.
  [[nodiscard]] double area(std::size_t i, std::size_t kind) const {
    const double left = nodes_[i].density[kind], right = nodes_[i + 1].density[kind];
    const double rise = std::log(right / left);
    return (nodes_[i + 1].at - nodes_[i].at) *
           (std::abs(rise) < 1e-6 ? left : (right - left) / rise);
  }

  // Starts from a few of the points observed, and halves the gap with the most mass.
  void integrate(const Signs& signs, const Domain& domain) {
    closed_ = std::isfinite(domain.bound(-1) + domain.bound(+1));
    origin_ =
        around_.offset(closed_ ? domain.bound(-1) / 2 + domain.bound(+1) / 2 : domain.start());
    scale_ = closed_            ? 2 * around_.unit()
             : around_.linear() ? 4 * domain.first_step()
                                : around_.unit();
    const double first = trials_.front().at, last = trials_.back().at;
    const double span = std::max(last - first, scale_ / 2);
    const std::size_t size = trials_.size();
    const double middle = trials_[size * 3 / 4].at - trials_[size / 4].at;
    const double gap = signs.crossed()
                           ? around_.offset(signs.level(+1)->x) - around_.offset(signs.level(-1)->x)
                           : span;
    widest_ = std::min(closed_ ? around_.unit() * 1.5 : span, std::max(30 * middle, 4 * gap));
    narrowest_ = std::max(std::min(gap, widest_) / 8, 1e-7 * widest_);

    Vector places{first - 2 * span, last + 2 * span, -gap / 2, gap / 2};
    for (std::size_t k = 0; k <= 6; ++k) places.push_back(trials_[(size - 1) * k / 6].at);
    std::ranges::sort(places);
    places.erase(std::unique(places.begin(), places.end()), places.end());
    for (const double at : places) nodes_.push_back(node(at));
    constexpr std::size_t most_nodes = 48;
    while (nodes_.size() < most_nodes) {
      std::pair<double, std::size_t> heaviest{0, 0};
      double total = 0;
      for (std::size_t i = 0; i + 1 < nodes_.size(); ++i) {
        const double mass = (nodes_[i + 1].at - nodes_[i].at) *
                            std::max(nodes_[i].density[0], nodes_[i + 1].density[0]);
        heaviest = std::max(heaviest, {mass, i});
        total += mass;
      }
      if (heaviest.first < 0.14 * total) break;
      const auto left = nodes_.begin() + static_cast<std::ptrdiff_t>(heaviest.second);
      nodes_.insert(left + 1, node(left->at / 2 + (left + 1)->at / 2));
    }

    // The prior of the place has unit mass over the range that is integrated.
    const auto integral = [&](double at) {
      const double u = (at - origin_) / scale_;
      return scale_ *
             (closed_ ? std::atan(std::sinh(u)) : std::copysign(std::log1p(std::abs(u)), u));
    };
    flat *= integral(nodes_.back().at) - integral(nodes_.front().at);
    double total = flat;
    for (std::size_t i = 0; i + 1 < nodes_.size(); ++i) {
      total += area(i, 0);
      for (std::size_t side = 0; side < 2; ++side) beyond[side] += area(i, side + 1);
    }
    total += beyond[0] + beyond[1];
    for (double* mass : {&flat, &beyond[0], &beyond[1]}) *mass /= total;
    for (Node& each : nodes_) each.density[0] = std::max(each.density[0] / total, 1e-280);
  }

  Outcomes outcomes_;
  Transform around_;
  std::array<Shape, shapes> shapes_{};
  std::vector<std::array<Row, 2>> table_;  // the logarithms of the chances of yes and of no
  std::vector<Trial> trials_;
  std::vector<Node> nodes_;
  Vector directions_;
  double ceiling_ = 0, widest_ = 0, narrowest_ = 0, origin_ = 0, scale_ = 0;
  bool closed_ = false;
};

}  // namespace rmcore::detail::scalar
