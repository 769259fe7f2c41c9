// The search while the goal is far outside the frame. A step is tried at one point before the
// design moves there, and Broyden's update lets one set of axial points serve several steps.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/solve/system/frame.hpp"
#include "rmcore/solve/system/goal.hpp"
#include "rmcore/solve/system/surface.hpp"

namespace rmcore::detail::system {

/// How far a mean is from the target. Far off, the noise is a poor yardstick: it is another at the
/// goal, and the model's misfit dwarfs it. So a far statistic counts by its relative error.
class Distance {
 public:
  Distance() = default;

  /// The goal's own measure.
  explicit Distance(Matrix covariance) : covariance_(std::move(covariance)) {}

  Distance(const SolveProblem& problem, const Frame& frame, const Surface& surface) {
    const Values level = surface.level;
    const Matrix& noise = surface.noise;
    const double runs = surface.runs;
    const Matrix effects =
        (Matrix::diagonal(frame.units(problem)) * inverse(frame.axes) * surface.slopes)
            .transposed();
    // Unknowns with bounds are mostly rates and scales, to which statistics respond as powers.
    const bool powers = problem.bounded();
    const std::size_t m = level.size();
    for (std::size_t j = 0; j < m; ++j) {
      const double target = problem.target[j], mean = target + level[j];
      const double error = std::sqrt(noise(j, j) / runs),
                   lesser = std::min(std::abs(mean), std::abs(target));
      // Few runs may understate the noise, so they must be clear of zero by a whole run's.
      const bool clear = lesser > 3 * (runs > 30 && !problem.fit ? error : std::sqrt(noise(j, j)));
      const bool far_above =
          runs > 30 && std::abs(mean) > std::max(2 * std::abs(target), 3 * error);
      const bool logged = powers && mean * target > 0 && (clear || far_above);
      const double knee = logged ? 0.3 * lesser
                                 : 2 * std::max({std::abs(mean), std::abs(target), error,
                                                 0.5 * std::sqrt(dot(effects[j], effects[j]))});
      knees_.push_back(knee > 0 ? knee : 1);
    }
    const Vector errors = residual(problem, level);
    const double misfit = 0.1 * dot(errors, errors) / static_cast<double>(m);
    covariance_ = Matrix(m, m);
    for (std::size_t j = 0; j < m; ++j) {
      covariance_(j, j) = misfit + noise(j, j) * square(derivative(problem, level, j));
    }
  }

  [[nodiscard]] Vector residual(const SolveProblem& problem, Values level) const {
    Vector errors(level.begin(), level.end());
    for (std::size_t j = 0; j < knees_.size(); ++j) {
      const double target = problem.target[j];
      const double exact =
          std::asinh((target + level[j]) / knees_[j]) - std::asinh(target / knees_[j]);
      errors[j] = std::abs(exact) > 1e-6 ? exact : level[j] * derivative(problem, level, j);
    }
    return errors;
  }

  [[nodiscard]] double derivative(const SolveProblem& problem, Values level, std::size_t j) const {
    return knees_.empty() ? 1 : 1 / std::hypot(problem.target[j] + level[j], knees_[j]);
  }

  [[nodiscard]] Cholesky metric() const { return Cholesky(covariance_); }

  void archive(auto& field) { field(knees_, covariance_); }
  [[nodiscard]] bool valid(std::size_t m) const {
    return (knees_.empty() || knees_.size() == m) && covariance_.rows == m &&
           covariance_.columns == m;
  }

 private:
  Vector knees_;  // where each statistic's asinh turns from straight to logarithmic
  Matrix covariance_;
};

class Search {
 public:
  double radius = 1;  // of the trust region, in the frame's units
  Vector trial;       // the point being tried; empty if there is none

  /// Starts from a new surface.
  void begin(const SolveProblem& problem, const Frame& frame, const Surface& surface,
             Distance distance) {
    distance_ = std::move(distance);
    const Cholesky metric = distance_.metric();
    Matrix slopes = surface.slopes;
    noise_ = 0;
    for (std::size_t j = 0; j < slopes.columns; ++j) {
      const double factor = distance_.derivative(problem, surface.level, j);
      for (std::size_t k = 0; k < slopes.rows; ++k) slopes(k, j) *= factor;
      noise_ += surface.noise(j, j) * square(factor * metric.reciprocals()[j]);
    }
    noise_ = std::min(noise_, static_cast<double>(slopes.columns));
    const Matrix to_axes = inverse(frame.axes);
    const LinearModel model(metric, slopes, distance_.residual(problem, surface.level));
    slopes_ = to_axes * model.slopes;
    level_ = model.level;
    first_ = squared_distance();
    // Errors in the slopes damp a step as a ridge would.
    Matrix damping(frame.size(), frame.size());
    add_scaled(damping.values, noise_ * 0.5, surface.slope_covariance.values);
    // A long step along a direction that shows no response would be led by noise alone.
    const Matrix unseen = Response(surface, 0.0).unseen;
    for (std::size_t k = 0; k < unseen.rows; ++k)
      damping.add_outer(0.1 * dot(model.level, model.level), unseen[k], unseen[k]);
    damping_ = to_axes * damping * to_axes.transposed();
    updates_ = misses_ = 0;
    // The surface holds as far as its axes reach.
    const Vector units = frame.units(problem);
    for (std::size_t j = 0; j < frame.size(); ++j)
      radius = std::max(radius, 2.0 * frame.extent(j) / units[j]);
  }

  [[nodiscard]] double squared_distance() const { return dot(level_, level_); }

  [[nodiscard]] Step step(const SolveProblem& problem, const Frame& frame) const {
    Matrix components = frame.axes;
    const Vector units = frame.units(problem);
    for (std::size_t at = 0; at < components.values.size(); ++at)
      components.values[at] /= units[at % frame.size()];
    LinearModel model(Cholesky(), {}, {});
    model.slopes = frame.axes * slopes_;
    model.level = level_;
    return GaussNewton(problem, frame, model, frame.axes * damping_ * frame.axes.transposed())
        .step(components, std::min(radius, problem.bounded() ? 2.0 : 1e9));
  }

  /// Returns the runs that it takes to tell whether the step gained.
  double propose(const SolveProblem& problem, const Frame& frame, const Step& step) {
    trial = frame.point(problem, step.offsets);
    gain_ = step.gain;
    return runs_to_judge(step);
  }

  [[nodiscard]] double runs_to_judge(const Step& step) const {
    return 16.0 * noise_ / static_cast<double>(level_.size()) * squared_distance() /
           square(step.gain);
  }

  enum class Outcome : std::uint8_t { go_on, gained, failed };

  /// Moves the frame to the trial if the mean there, less the target, is nearer.
  Outcome judge(const SolveProblem& problem, Frame& frame, Values level) {
    const std::vector<Transform> around = frame.transforms(problem);
    const Vector units = frame.units(problem), point = std::exchange(trial, {});
    Vector offsets(frame.size()), weighted(frame.size());
    for (std::size_t j = 0; j < frame.size(); ++j) {
      offsets[j] = around[j].offset(point[j]);
      weighted[j] = offsets[j] / square(units[j]);
    }
    const double length = std::sqrt(dot(offsets, weighted));
    const Vector found = distance_.metric().whitened(distance_.residual(problem, level));
    const double agreement = (squared_distance() - dot(found, found)) / gain_;
    if (!(agreement > 0)) {
      if (updates_ > 0) return Outcome::gained;
      radius = length / 3;
      return ++misses_ < 3 ? Outcome::go_on : Outcome::failed;
    }

    Vector surprise = found;
    add_scaled(surprise, -1, level_);
    add_scaled(surprise, -1, offsets * slopes_);
    slopes_.add_outer(1 / square(length), weighted, surprise);
    level_ = found;
    const Vector stretch = frame.move(problem, point);
    for (std::size_t j = 0; j < frame.size(); ++j) {
      for (double& value : slopes_[j]) value /= stretch[j];
      for (std::size_t l = 0; l < frame.size(); ++l) damping_(j, l) /= stretch[j] * stretch[l];
    }
    radius = agreement > 0.6    ? std::max(radius, 2.0 * length)
             : agreement < 0.25 ? length / 2
                                : radius;
    return agreement > 0.5 && ++updates_ < 5.0 ? Outcome::go_on : Outcome::gained;
  }

  [[nodiscard]] double progress() const { return squared_distance() / first_; }
  [[nodiscard]] bool moved() const { return updates_ > 0; }

  void archive(auto& field) {
    field(radius, trial, distance_, slopes_, damping_, level_, noise_, first_, gain_, updates_,
          misses_);
  }

  [[nodiscard]] bool valid(std::size_t d, std::size_t m) const {
    return trial.empty() ||
           (trial.size() == d && distance_.valid(m) && slopes_.rows == d && slopes_.columns == m &&
            damping_.rows == d && damping_.columns == d && level_.size() == m);
  }

 private:
  Distance distance_;
  Matrix slopes_, damping_;  // by unknown, and whitened
  Vector level_;
  double noise_ = 0;  // the expected squared size of one run's whitened noise
  double first_ = 0, gain_ = 0, updates_ = 0, misses_ = 0;
};

}  // namespace rmcore::detail::system
