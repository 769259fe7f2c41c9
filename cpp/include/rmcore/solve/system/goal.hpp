// The goal: the least weighted distance to the target, which for as many equations as unknowns is
// a root. Gauss-Newton steps toward it, within the bounds and a trust region.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/solve/system/frame.hpp"
#include "rmcore/solve/system/surface.hpp"

namespace rmcore::detail::system {

/// The covariance that the distance is measured by: that of the data, and of the fitted level.
[[nodiscard]] inline Matrix distance_covariance(const SolveProblem& problem,
                                                const Surface& surface) {
  if (problem.observed_cov.empty()) return surface.noise;
  Matrix covariance = problem.observed_covariance();
  add_scaled(covariance.values, 1 / surface.runs, surface.noise.values);
  return covariance;
}

/// A linear model of the residual in the frame's coordinates, whitened.
struct LinearModel {
  Matrix slopes;
  Vector level;

  LinearModel(const Cholesky& metric, Matrix by_axis, Vector at_centre)
      : slopes(metric.whitened(std::move(by_axis))), level(metric.whitened(std::move(at_centre))) {}

  [[nodiscard]] Vector at(Values z) const {
    Vector residual = z * slopes;
    add_scaled(residual, 1, level);
    return residual;
  }
};

struct Step {
  Vector z, offsets;
  Vector on_bound;    // -1 or +1 for each unknown in the active set
  double length = 0;  // in axes
  double gain = 0;    // the fall in the squared distance that the model foresees
  bool cut = false;   // by the trust region
};

class GaussNewton {
 public:
  /// `damping` is added to the normal equations.
  GaussNewton(const SolveProblem& problem, const Frame& frame, const LinearModel& model,
              const Matrix& damping)
      : problem_(problem),
        frame_(frame),
        model_(model),
        normal_(gram(model.slopes)),
        gradient_(model.slopes * model.level) {
    add_scaled(normal_.values, 1, damping.values);
  }

  [[nodiscard]] Step step() const { return constrained(normal_); }

  /// The Levenberg-Marquardt step no longer than `radius`, when axis k has the components in row k.
  [[nodiscard]] Step step(const Matrix& components, double radius) const {
    const auto too_long = [&](const Step& step) {
      const Vector scaled = step.z * components;
      return !(dot(scaled, scaled) <= radius * radius);
    };
    Step best = step();
    if (!too_long(best)) return best;
    const Matrix penalty = gram(components);
    const Vector pull = inverse(components) * gradient_;
    double enough = std::log(std::sqrt(dot(pull, pull)) / radius), too_little = enough - 40;
    const auto damped = [&](double log_factor) {
      Matrix normal = normal_;
      add_scaled(normal.values, std::exp(log_factor), penalty.values);
      return constrained(normal);
    };
    for (int halving = 0; halving < 9; ++halving) {
      const double middle = (enough + too_little) / 2;
      (too_long(damped(middle)) ? too_little : enough) = middle;
    }
    best = damped(enough);
    best.cut = true;
    return best;
  }

 private:
  // An unknown that would pass a bound joins the active set, and is held on the bound.
  [[nodiscard]] Step constrained(const Matrix& normal) const {
    const std::size_t d = frame_.size();
    const std::vector<Transform> around = frame_.transforms(problem_);
    const Matrix by_unknown = frame_.axes.transposed();
    const Cholesky factor(normal);
    Step step{gradient_, {}, Vector(d)};
    factor.solve(step.z);
    for (double& value : step.z) value = -value;
    std::vector<Vector> held;  // directions in which z gave way, each scaled to unit energy
    for (std::size_t j = 0; j < d;) {
      const double offset = dot(by_unknown[j], step.z), x = around[j].point(offset);
      const int side = x < problem_.low[j] ? -1 : x > problem_.high[j] ? +1 : 0;
      if (side == 0 || step.on_bound[j] != 0) {
        ++j;
        continue;
      }
      Vector way(by_unknown[j].begin(), by_unknown[j].end());
      factor.solve(way);
      for (const Vector& earlier : held) add_scaled(way, -dot(earlier, by_unknown[j]), earlier);
      const double give = std::sqrt(std::max(dot(way, by_unknown[j]), 1e-300));
      for (double& value : way) value /= give;
      add_scaled(step.z,
                 (around[j].offset(side < 0 ? problem_.low[j] : problem_.high[j]) - offset) / give,
                 way);
      held.push_back(std::move(way));
      step.on_bound[j] = side;
      j = 0;
    }
    step.offsets = step.z * frame_.axes;
    step.length = std::sqrt(dot(step.z, step.z));
    const Vector left = model_.at(step.z);
    step.gain = dot(model_.level, model_.level) - dot(left, left);
    return step;
  }

  const SolveProblem& problem_;
  const Frame& frame_;
  const LinearModel& model_;
  Matrix normal_;
  Vector gradient_;
};

/// Which directions the equations are seen to respond to.
struct Response {
  Matrix unseen;   // rows of unit directions in z that do not stand out from the noise
  double weakest;  // the least response, in its own standard errors, beyond what noise would give

  Response(const Surface& surface, double score) {
    const std::size_t d = surface.slopes.rows;
    const Matrix root =
        Spectrum(surface.slope_covariance).map([](double v) { return 1 / std::sqrt(v); });
    const Spectrum spectrum(gram(root * surface.noise_factor.whitened(surface.slopes)));
    const double chance = std::sqrt(static_cast<double>(surface.slopes.columns - d + 1));
    weakest = std::sqrt(std::max(std::ranges::min(spectrum.values), 0.0)) - chance;
    unseen = Matrix(0, d);
    for (std::size_t k = 0; k < d; ++k) {
      if (spectrum.values[k] > square(score + chance)) continue;
      const Vector direction = spectrum.vectors[k] * root;
      for (const double value : direction)
        unseen.values.push_back(value / std::sqrt(dot(direction, direction)));
      ++unseen.rows;
    }
  }
};

}  // namespace rmcore::detail::system
