// The local regression of g on the distance d from the root, averaged over what is not known of it.
//
//   y = a + b d (1 + c1 u + c2 u² + misfit u³) + kink |d| + noise,   u = d / window
//
// The c's and each cell's misfit have Gaussian priors, so a cell loses weight with its distance.
// One beyond the window is left to a broad density of its own. Each window, size of the noise and
// scale for x is weighed by its marginal likelihood, which makes the posterior a mix of Gaussians.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/scalar/domain.hpp"
#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/solve/scalar/variance.hpp"
#include "rmcore/statistics/distributions.hpp"
#include "rmcore/statistics/least_squares.hpp"

namespace rmcore::detail::scalar {

/// A rough line through the root, which gives the regression its centre and its units.
struct Pilot {
  double root, slope, noise;
  double reach;  // how far it holds, as an offset in the transform
};

/// In what g may be nearly straight.
enum class Scale : std::uint8_t {
  transformed,  // the logarithm or logit that the bounds suggest
  plain,
  bent,   // its exponential, as where the mean grows with the variance
  steps,  // the whole part of x, as where x is compared with a count
};

class Curve {
 public:
  /// The posterior's summary at the pilot's root.
  Pilot estimate{};
  double level_error = 0;  // the standard error of the mean there
  double slope_score = 0;  // the slope in its own standard errors
  double growth = 0;       // of the variance's logarithm with the offset
  double freedom = 0;      // of the noise
  Transform transform;     // that of the likeliest scale

  Curve(const Samples& samples, const Domain& domain, const Pilot& pilot,
        std::span<const Residual> residuals, bool two_valued)
      : domain_(domain),
        pilot_(pilot),
        around_(domain.transform(pilot.root)),
        length_(pilot.noise / std::abs(pilot.slope)) {
    Workspace work;
    prepare(samples, residuals, work);
    add_scale(Scale::transformed, 1, work);
    if (!around_.linear()) add_scale(Scale::plain, 0.5, work);
    // The chance of a yes bends as its variance does; a waiting time's mean half as fast.
    bend_ *= two_valued ? 0.9 : 0.5;
    if (bend_ != 0) add_scale(Scale::bent, 2.0, work);
    if (two_valued && !domain.integer() && length_ < 0.22 * std::sqrt(work.runs)) {
      add_scale(Scale::steps, 1.5, work);
    }
    summarise();
  }

  [[nodiscard]] bool found() const { return !components_.empty() && std::isfinite(estimate.root); }

  /// Whether the noise is taken as known, so that Student's t must allow for its error.
  [[nodiscard]] bool fixed_noise() const { return fixed_noise_; }

  /// The chance that the mean at x is past the target, in the direction of the pilot's slope.
  /// Steps count only if they are `doubted` no more than this, since they pull to a whole number.
  [[nodiscard]] double chance_above(double x, double doubted = 1) const {
    const bool smooth = 1 - stepped_ > doubted;
    double chance = 0;
    for (const Posterior& one : at(x)) {
      if (!(smooth && one.stepped))
        chance += one.weight * normal_cdf(one.mean / std::sqrt(one.variance));
    }
    return smooth ? chance / (1 - stepped_) : chance;
  }

  /// The mean at x, and its standard deviation.
  [[nodiscard]] std::array<double, 2> mean_at(double x) const {
    Summary mix;
    for (const Posterior& one : at(x)) mix.merge({one.weight, one.mean, one.weight * one.variance});
    return {mix.mean * std::copysign(pilot_.noise, pilot_.slope),
            std::sqrt(mix.scatter / mix.count) * pilot_.noise};
  }

  /// By how many standard errors the cells near the root on this side fall short of the fitted
  /// rise, at worst. A step, a kink or a mean that levels off shows so.
  [[nodiscard]] double shortfall(const Samples& samples, int side, double root) const {
    const std::vector<Residual> all = residuals(samples);
    const double error = level_error / std::abs(estimate.slope);
    std::vector<std::pair<double, Residual>> outward;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const double distance =
          side * (transform.offset(samples[i].x) - transform.offset(root)) / error;
      if (distance > 1 && distance < 14.0 && samples[i].drift == 0)
        outward.emplace_back(distance, all[i]);
    }
    std::ranges::stable_sort(outward, {}, [](const auto& cell) { return cell.first; });
    double worst = 0, sum = 0, information = 0;
    for (const auto& [distance, residual] : outward) {
      sum -= side * std::copysign(distance, estimate.slope) * residual.weight * residual.value;
      information += distance * distance * residual.weight;
      // Only cells that could show the rise can show its lack.
      if (information * square(level_error) > 2.0)
        worst = std::max(worst, sum / std::sqrt(information));
    }
    return worst;
  }

  /// From the likeliest curve.
  [[nodiscard]] std::vector<Residual> residuals(const Samples& samples) const {
    const Component& one = *std::ranges::max_element(components_, {}, &Component::weight);
    std::vector<Residual> all(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const double d = distance(one.scale, samples[i].x),
                   variance = variances_[i] * square(one.noise);
      if (samples[i].infinite() || !(std::abs(d) < one.window && misfit(d, one.window) < variance))
        continue;
      const double mean =
          dot(basis(d, one.window), one.coefficients) * std::copysign(pilot_.noise, pilot_.slope);
      all[i] = {samples[i].mean - mean, 1 / (variance * square(pilot_.noise))};
    }
    return all;
  }

 private:
  static constexpr std::size_t terms = 5;
  using Terms = std::array<double, terms>;
  // The priors, as shares of the line's own rise.
  static constexpr double bend_sd = 0.7, cubic_sd = 0.3, misfit_sd = 0.3, kink_sd = 0.5;
  static constexpr double kink_odds = 0.1;
  static constexpr double negligible = 6;  // in log-likelihood

  struct Component {
    double weight, window, noise;
    Scale scale;
    Terms coefficients;
    Cholesky precision;
  };
  struct Posterior {
    double weight, mean, variance;
    bool stepped;
  };
  // In units in which the pilot has slope 1 and noise 1. The fit is of what the pilot leaves over.
  struct Row {
    double x, y, variance, background, stage, drift;
    double distance = 0, residual = 0, misfit = 0;
    Terms basis{};
  };
  struct Workspace {
    std::vector<Row> rows;
    std::vector<const Row*> inside;
    LeastSquares fit{terms, 1};
    double runs = 0, scatter = 0, replicates = 0, best = -infinity<>;
    bool reported = false;
  };

  [[nodiscard]] double distance(Scale scale, double x) const {
    if (scale == Scale::plain) return (x - pilot_.root) / length_;
    const double d =
        around_.offset(scale == Scale::steps ? domain_.clamp(std::floor(x) + 0.5) : x) / length_;
    return scale == Scale::transformed || bend_ == 0
               ? d
               : std::expm1(std::min(bend_ * d, 30.0)) / bend_;
  }

  [[nodiscard]] static Terms basis(double d, double window) {
    const double u = d / window;
    return {1, d, d * u, d * u * u, std::abs(d)};
  }

  // Between whole numbers the mean is defined as straight, so the root's neighbours fit exactly.
  [[nodiscard]] double misfit(double d, double window) const {
    const double beyond =
        std::max(std::abs(d) - (domain_.integer() ? 1 / length_ : 0), 0.0) / window;
    return square(misfit_sd * d * beyond * beyond * beyond);
  }

  void prepare(const Samples& samples, std::span<const Residual> residuals, Workspace& work) {
    Vector distances(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      distances[i] = distance(Scale::transformed, samples[i].x);
    }
    const VarianceFunction variance(samples, distances, residuals, pilot_.noise,
                                    pilot_.reach / length_);
    bend_ = variance.growth;
    growth = variance.growth / length_;
    work.scatter = variance.scatter;
    work.replicates = variance.freedom;
    freedom = variance.steadiness;
    work.reported = variance.reported;
    work.rows.reserve(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Sample& sample = samples[i];
      variances_.push_back(variance(sample, distances[i]) / sample.count);
      if (sample.infinite()) continue;
      const double y = sample.mean / std::copysign(pilot_.noise, pilot_.slope);
      work.rows.push_back(
          {sample.x, y, variances_.back(), 0, sample.stage, sample.drift, distances[i]});
      work.runs += sample.count;
    }
    set_backgrounds(work.rows);
    fixed_noise_ = work.replicates > 40;
  }

  // Beyond the window a cell is foreseen from its inner neighbour alone: g has either levelled
  // off, or gone on in proportion. Both guesses have Cauchy's tails.
  static void set_backgrounds(std::vector<Row>& rows) {
    std::vector<Row*> outward;
    outward.reserve(rows.size());
    for (Row& row : rows) outward.push_back(&row);
    std::ranges::stable_sort(outward, {}, [](const Row* row) { return std::abs(row->distance); });
    // The Gaussian densities that these compete with leave out their constant.
    const auto cauchy = [](double gap, double width) {
      return std::sqrt(2 / std::numbers::pi) / (width + gap * (gap / width));
    };
    struct Plateau {
      double mean = 0, variance = 1, cells = 1, distance = 0;
    };
    std::array<Plateau, 2> sides{};
    for (Row* row : outward) {
      Plateau& last = sides[row->distance < 0 ? 0 : 1];
      const double gap = row->y - last.mean, own = row->variance + row->drift,
                   variance = own + last.variance;
      const double stays = std::min(last.cells / (last.cells + 1.5), 0.85);
      const double level = stays * std::exp(-gap * gap / variance / 2) / std::sqrt(variance);
      const double moved =
          (1 - stays) *
          (cauchy(gap, std::sqrt(variance) + 0.1 * std::abs(last.mean)) +
           cauchy(gap, std::sqrt(variance) + std::abs(row->distance - last.distance))) /
          2;
      row->background = std::log(std::max(level + moved, 1e-300));
      last = level > moved ? Plateau{last.mean + gap * last.variance / variance,
                                     last.variance * own / variance, last.cells + 1, row->distance}
                           : Plateau{row->y, own, 1, row->distance};
    }
  }

  // Windows grow geometrically, from a few standard errors to far beyond the data.
  void add_scale(Scale scale, double prior, Workspace& work) {
    double farthest = 0;
    for (Row& row : work.rows) {
      row.distance = distance(scale, row.x);
      row.residual = row.y - row.distance;
      farthest = std::max(farthest, std::abs(row.distance));
    }
    const double first =
        std::max(8.0 / std::sqrt(work.runs), domain_.integer() ? 1.5 / length_ : 0);
    const double last = std::max(8.0 * farthest, 4 * first);
    if (!(last < largest_value)) return;
    constexpr double most_windows = 16;
    const double ratio = std::max(2.2, std::pow(last / first, 1 / most_windows));
    double best = -infinity<>, noise = 1;
    for (double window = first / ratio; window < last;) {
      window *= ratio;
      const double share = std::log(prior * (window >= last ? 3.0 : 1));
      const double peak = add_window(scale, window, share, noise, work);
      best = std::max(best, peak);
      if (peak < best - 3 * negligible) break;
    }
  }

  // Walks a grid of noises both ways from `noise`, which it moves to the best. Returns the peak.
  double add_window(Scale scale, double window, double log_prior, double& noise, Workspace& work) {
    double outside = log_prior;
    work.inside.clear();
    for (Row& row : work.rows) {
      if (std::abs(row.distance) > window) {
        outside += row.background;
        continue;
      }
      row.basis = basis(row.distance, window);
      row.misfit = misfit(row.distance, window);
      work.inside.push_back(&row);
    }
    if (work.inside.size() < 2) return -infinity<>;
    if (fixed_noise_) {
      return add_noise(scale, window, std::sqrt(work.scatter / work.replicates), outside, work);
    }

    const double step =
        std::exp(1 / std::sqrt(work.replicates + static_cast<double>(work.rows.size())) * 1.2);
    const double start = noise;
    double peak = -infinity<>;
    for (const double factor : {step, 1 / step}) {
      double sd = factor > 1 ? start : start * factor;
      while (sd > (work.reported ? 0.999 : 0.05) && sd < 1e3) {
        // A reported error is most likely right, and never too large.
        const double doubt = !work.reported || sd < 1.001 ? 0 : std::log(0.03 / sd);
        const double evidence = add_noise(scale, window, sd, outside + doubt, work);
        if (evidence > peak) noise = sd;
        peak = std::max(peak, evidence);
        if (!(evidence > peak - negligible / 1.5) ||
            (evidence < peak && peak < work.best - negligible))
          break;
        sd *= factor;
      }
    }
    return peak;
  }

  double add_noise(Scale scale, double window, double sd, double evidence, Workspace& work) {
    LeastSquares& fit = work.fit;
    fit.clear();
    LogProduct weights;
    double squares = 0;
    const auto add = [&](double weight, const Terms& basis, double residual) {
      fit.add(weight, std::span(basis), std::span<const double, 1>(&residual, 1));
      squares += weight * residual * residual;
    };
    // A drift that a batch shares is a random effect: it takes back part of the batch's mean.
    Terms sums{};
    double total = 0, residuals = 0;
    for (std::size_t i = 0; i < work.inside.size(); ++i) {
      const Row& row = *work.inside[i];
      const double weight = 1 / (sd * sd * row.variance + row.misfit);
      weights.multiply(weight);
      add(weight, row.basis, row.residual);
      if (row.drift == 0) continue;
      add_scaled(sums, weight, row.basis);
      total += weight;
      residuals += weight * row.residual;
      if (i + 1 < work.inside.size() && work.inside[i + 1]->stage == row.stage) continue;
      const double kept = 1 / (1 + sd * sd * row.drift * total);
      weights.multiply(kept);
      add(-(1 - kept) / total, sums, residuals);
      sums = {};
      total = residuals = 0;
    }
    evidence += weights.value() / 2 - squares / 2 - work.replicates * std::log(sd) -
                work.scatter / (2 * sd * sd);

    double peak = -infinity<>;
    for (const bool kink : {false, true}) {
      if (kink && (peak < work.best - negligible || scale == Scale::steps || scale == Scale::bent ||
                   domain_.integer()))
        break;
      fit.solve(Terms{1e-4, 1e-2, 1 / square(bend_sd), 1 / square(cubic_sd),
                      kink ? 1 / square(kink_sd) : largest_value});
      const double weight = evidence + dot(fit.coefficients()[0], fit.cross()[0]) / 2 +
                            fit.log_occam_factor() + (kink ? std::log(kink_odds) : 0);
      peak = std::max(peak, weight);
      if (!(weight > work.best - negligible)) continue;
      work.best = std::max(work.best, weight);
      components_.push_back({weight, window, sd, scale, {}, fit.factor()});
      std::ranges::copy(fit.coefficients()[0], components_.back().coefficients.begin());
      components_.back().coefficients[1] += 1;
    }
    return peak;
  }

  void summarise() {
    if (components_.empty()) return;
    const Component& likeliest = *std::ranges::max_element(components_, {}, &Component::weight);
    const double best = likeliest.weight;
    transform = likeliest.scale == Scale::plain ? Transform(pilot_.root) : around_;
    std::erase_if(components_,
                  [&](const Component& one) { return one.weight < best - negligible; });
    double total = 0;
    for (Component& one : components_) total += one.weight = std::exp(one.weight - best);

    Summary slope, log_noise;
    double log_window = 0, level = 0, level_variance = 0, precisions = 0;
    for (Component& one : components_) {
      one.weight /= total;
      stepped_ += one.scale == Scale::steps ? one.weight : 0;
      Terms along{0, 1}, here{1};
      one.precision.whiten(along);
      one.precision.whiten(here);
      const double precision = one.weight / dot(along, along);
      precisions += precision;
      slope.merge({precision, one.coefficients[1]});
      log_noise.merge({one.weight, std::log(one.noise)});
      log_window += one.weight * std::log(one.window);
      level += one.weight * one.coefficients[0];
      level_variance += one.weight * std::log(dot(here, here));
    }
    level_error = std::exp(level_variance / 2) * pilot_.noise;
    slope_score = slope.mean * std::sqrt(precisions);
    const double reach = std::exp(log_window) * length_;
    if (!fixed_noise_) freedom = 1 / (2 * log_noise.scatter + 1e-9);
    const double offset = std::clamp(-level / slope.mean * length_, -reach, reach);
    estimate = {domain_.clamp(transform.point(offset)), slope.mean * pilot_.slope,
                std::exp(log_noise.mean) * pilot_.noise, reach};
  }

  // Past its window a monotone g is at least where it was at the edge. With a kink, whose place is
  // as uncertain as the root's, only the shallower slope can be relied on.
  [[nodiscard]] std::vector<Posterior> at(double x) const {
    const double below = domain_.integer() ? std::floor(x) : x;
    std::array<std::array<double, 2>, 4> distances{};
    for (const Scale scale : {Scale::transformed, Scale::plain, Scale::bent, Scale::steps}) {
      distances[static_cast<std::size_t>(scale)] = {distance(scale, below),
                                                    x > below ? distance(scale, below + 1) : 0};
    }
    std::vector<Posterior> posteriors;
    posteriors.reserve(components_.size());
    for (const Component& one : components_) {
      const auto [left, right] = distances[static_cast<std::size_t>(one.scale)];
      const auto inside = [&](double d) {
        return basis(std::clamp(d, -one.window, one.window), one.window);
      };
      Terms row = inside(left);
      if (x > below) {
        for (double& term : row) term *= 1 - (x - below);
        add_scaled(row, x - below, inside(right));
      }
      row[4] = one.coefficients[4] * row[1] > 0 ? -row[4] : row[4];
      const double mean = dot(row, one.coefficients);
      one.precision.whiten(row);
      posteriors.push_back({one.weight, mean, dot(row, row), one.scale == Scale::steps});
    }
    return posteriors;
  }

  Domain domain_;
  Pilot pilot_;
  Transform around_;
  double length_;  // over which the pilot's line rises by its noise
  double bend_ = 0, stepped_ = 0;
  bool fixed_noise_ = false;
  Vector variances_;  // of each sample's mean
  std::vector<Component> components_;
};

}  // namespace rmcore::detail::scalar
