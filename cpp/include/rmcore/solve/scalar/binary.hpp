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
    // No shape here is quite the true one, which shows the more, the more runs there are.
    trust_ = 1 - 0.22 * (yes + no) / (yes + no + 300);
    flat = 0.06 *
           (std::exp(trust_ * (any_level - ceiling_)) + std::exp(trust_ * (on_target - ceiling_)));
    flat_chance_ = (yes + 1) / (yes + no + 2);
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
    Weighted means;
    for (const Candidate& curve : curves_)
      means.emplace_back(chance(curve, around_.offset(x)), curve.weight);
    auto found = quantiles(std::move(means), std::array{0.5, tail, 1 - tail});
    for (double& chance : found) chance = std::lerp(outcomes_.low, outcomes_.high, chance);
    return found;
  }

  /// The mutual information between a run at x and the root, told apart by the direction and by
  /// which of a few quantiles it lies between.
  [[nodiscard]] double information(double x) const {
    const double at = around_.offset(x);
    std::array<Summary, 2 * (cuts.size() + 3) + 1> classes{};
    classes.back() = {flat, flat_chance_ * flat};
    for (const Candidate& curve : curves_) {
      classes[curve.group].count += curve.weight;
      classes[curve.group].mean += curve.weight * chance(curve, at);
    }
    const auto entropy = [](const Summary& group) {
      const double p = std::clamp(group.mean / group.count, 1e-9, 1 - 1e-9);
      return group.count > 0 ? -group.count * (p * std::log(p) + (1 - p) * std::log1p(-p)) : 0;
    };
    Summary all;
    double within = 0;
    for (const Summary& group : classes) {
      all.count += group.count;
      all.mean += group.mean;
      within += entropy(group);
    }
    return entropy(all) - within;
  }

  /// The point this many typical widths of the curve from the root's median.
  [[nodiscard]] double widths_out(double widths) const {
    return around_.point(around_.offset(root_quantile(0.5)) + widths * width_);
  }

 private:
  static constexpr std::array cuts{0.04, 0.25, 0.5, 0.75, 0.96};
  static constexpr std::size_t shapes = 10, rooted_shapes = 6;
  static constexpr double reach = 12, per_unit = 4;  // of the table, in logits
  using Row = std::array<double, shapes>;

  struct Shape {
    double floor, ceiling, prior;
    double skew = 0;   // +1 or -1 for Gumbel's curve, whose long tail is at the top or the bottom
    double shift = 0;  // puts the root, if any, at a logit of zero

    [[nodiscard]] double chance(double logit) const {
      const double odds = std::exp(-(skew < 0 ? -1 : 1) * (logit + shift));
      return std::lerp(floor, ceiling,
                       skew == 0  ? 1 / (1 + odds)
                       : skew > 0 ? std::exp(-odds)
                                  : -std::expm1(-odds));
    }

    void centre_on(double target) {
      const double share = (target - floor) / (ceiling - floor);
      shift = skew == 0 ? std::log(share / (1 - share))
                        : -skew * std::log(-std::log(skew > 0 ? share : 1 - share));
    }
  };
  struct Trial {
    double at, yes, no;
  };
  struct Candidate {
    double at, slope, weight;
    std::size_t shape, group;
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
    const double rootless = 0.012;
    // A forced choice between two is guessed right half the time.
    const double guess = target > 0.6 ? 0.5 : floor(0.6), miss = target < 0.4 ? 0.5 : ceiling(0.6);
    shapes_ = {{{floor(lapse), ceiling(lapse), 0.35},
                {floor(lapse), ceiling(lapse), 0.15, +1},
                {floor(lapse), ceiling(lapse), 0.15, -1},
                {guess, ceiling(0.02), target > 0.6 ? 0.5 : 0.07},
                {floor(0.02), miss, target < 0.4 ? 0.12 : 0.07},
                {floor(0.2), ceiling(0.2), 0.08},
                {moved(0.01), ceiling(lapse), rootless},
                {moved(1.2), ceiling(lapse), rootless},
                {floor(lapse), moved(-0.01), rootless},
                {floor(lapse), moved(-1.2), rootless}}};
    for (Shape& shape : std::span(shapes_).first(rooted_shapes)) {
      shape.centre_on(target);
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
    const double ratio = 1.6;
    for (const double direction : directions_) {
      double peak = 0;
      for (double width = widest_ * ratio; width / ratio > narrowest_;) {
        width /= ratio;
        // The prior of the width's logarithm falls off slowly toward steep curves.
        const double relative = width / widest_ * (closed_ ? 4.0 : 2);
        const double weight = std::sqrt(relative) / (1 + std::pow(relative, 2.5)) / 9;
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
          sums[s] =
              weight * shapes_[s].prior * std::exp(std::max(trust_ * (sums[s] - ceiling_), -500.0));
        }
        use(slope, sums);
        peak = std::max(peak, std::ranges::max(sums));
        if (std::ranges::max(sums) < 0.003 * peak) break;
      }
    }
  }

  [[nodiscard]] double chance(const Candidate& curve, double at) const {
    return shapes_[curve.shape].chance(curve.slope * (at - curve.at));
  }

  // Gives each curve its share of the posterior and its class, and drops those that have none.
  void weigh_curves() {
    std::array<double, cuts.size()> edges{};
    for (std::size_t k = 0; k < cuts.size(); ++k) edges[k] = around_.offset(root_quantile(cuts[k]));
    double sum = 0;
    for (Candidate& curve : curves_) {
      const auto next = std::ranges::lower_bound(nodes_, curve.at, {}, &Node::at);
      const auto span = [&](auto other) {
        return std::min(std::abs(other->at - curve.at), (nodes_.back().at - nodes_.front().at));
      };
      const auto side = [&](auto other) {
        const double rise = std::log(other->density[0] / next->density[0]);
        return span(other) * std::min(0.5, 1 / std::abs(rise));
      };
      sum += curve.weight *= (next == nodes_.begin() ? 0 : side(next - 1)) +
                             (next + 1 == nodes_.end() ? 0 : side(next + 1));
      const auto between =
          static_cast<std::size_t>(std::ranges::lower_bound(edges, curve.at) - edges.begin());
      curve.group =
          2 * (curve.group == 0 ? between : cuts.size() + curve.group) + (curve.slope > 0 ? 1 : 0);
    }
    for (Candidate& curve : curves_) {
      curve.weight *= (1 - flat) / sum;
      width_ -= curve.weight * std::log(std::abs(curve.slope)) / (1 - flat);
    }
    width_ = std::exp(width_);
    std::erase_if(curves_, [](const Candidate& curve) { return !(curve.weight > 1e-4); });
  }

  [[nodiscard]] Node node(double at) {
    Node result{at, {1e-280, 1e-280, 1e-280}};
    const double here = prior(at);
    each_curve(at, [&](double slope, const Row& weights) {
      for (std::size_t s = 0; s < shapes; ++s) {
        const bool stays_above = shapes_[s].floor > outcomes_.share(0);
        const std::size_t kind = s < rooted_shapes ? 0 : stays_above == (slope > 0) ? 1 : 2;
        result.density[kind] += here * weights[s];
        curves_.push_back({at, slope, here * weights[s], s, kind});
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
    weigh_curves();
  }

  Outcomes outcomes_;
  Transform around_;
  std::array<Shape, shapes> shapes_{};
  std::vector<std::array<Row, 2>> table_;  // the logarithms of the chances of yes and of no
  std::vector<Trial> trials_;
  std::vector<Node> nodes_;
  std::vector<Candidate> curves_;
  Vector directions_;
  double trust_ = 1, flat_chance_ = 0, width_ = 0;
  double ceiling_ = 0, widest_ = 0, narrowest_ = 0, origin_ = 0, scale_ = 0;
  bool closed_ = false;
};

}  // namespace rmcore::detail::scalar
