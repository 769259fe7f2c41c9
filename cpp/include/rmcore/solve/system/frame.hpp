// Where the design stands: a centre, and an axis to each pair of axial points.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/transform.hpp"
#include "rmcore/statistics/decompositions.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail::system {

[[nodiscard]] inline double size_of_start(const SolveProblem& problem, std::size_t j) {
  return std::abs(problem.start[j]) > 0 ? std::abs(problem.start[j]) : 1;
}

/// Coordinates z count axes from the centre. Offsets, z times the axes, are in the transforms.
struct Frame {
  Vector centre;
  Matrix axes;  // a row for each

  Frame() = default;

  /// A tenth of each unknown's size, or of its room within the bounds.
  Frame(const SolveProblem& problem, Vector start) : centre(std::move(start)) {
    Vector steps(centre.size());
    for (std::size_t j = 0; j < centre.size(); ++j) {
      const double low = problem.low[j], high = problem.high[j];
      double& x = centre[j];
      if (std::isnan(x)) x = low / 2 + high / 2;
      const double size = std::min(x == 0 ? 1 : std::abs(x), high / 4 - low / 4);
      x += x == low ? size / 2 : x == high ? -size / 2 : 0;
      const double unit = Transform(x, low, high).unit();
      steps[j] = 0.1 * (std::isfinite(high - low) ? unit : std::min(size, unit));
    }
    axes = Matrix::diagonal(steps);
  }

  [[nodiscard]] std::size_t size() const { return centre.size(); }

  /// How far the axes reach along one unknown.
  [[nodiscard]] double extent(std::size_t j) const {
    double sum = 0;
    for (std::size_t k = 0; k < size(); ++k) sum += square(axes(k, j));
    return std::sqrt(sum);
  }

  /// A bound that is nearer than the axes reach is moved away, since the logarithm would stretch
  /// the little room before it beyond what a regression can follow.
  [[nodiscard]] std::vector<Transform> transforms(const SolveProblem& problem) const {
    std::vector<Transform> all;
    for (std::size_t j = 0; j < size(); ++j) {
      const double x = centre[j], reach = extent(j) * 1.3;
      const auto moved = [&](double bound) {
        return std::abs(bound - x) >= reach
                   ? bound
                   : x + reach * std::clamp(square(reach / (bound - x)), 1.0, 1e3) *
                             (bound < x ? -1 : 1);
      };
      all.emplace_back(x, moved(problem.low[j]), moved(problem.high[j]));
    }
    return all;
  }

  /// The point at these offsets, kept strictly within the bounds.
  [[nodiscard]] Vector point(const SolveProblem& problem, Vector offsets) const {
    const std::vector<Transform> around = transforms(problem);
    for (std::size_t j = 0; j < size(); ++j) {
      const double low = problem.low[j], high = problem.high[j], x = centre[j];
      double to = std::isnan(offsets[j]) ? x : around[j].point(offsets[j]);
      if (std::isfinite(low)) to = std::max(to, std::lerp(low, x, 0.05));
      if (std::isfinite(high)) to = std::min(to, std::lerp(high, x, 0.05));
      offsets[j] = low < to && to < high && std::abs(to) < largest_value ? to : x;
    }
    return offsets;
  }

  /// Moves the centre, and returns how much a step in each unknown's logarithm or logit grew.
  Vector move(const SolveProblem& problem, const Vector& to) {
    const std::vector<Transform> around = transforms(problem);
    Vector stretch(size());
    for (std::size_t j = 0; j < size(); ++j) {
      stretch[j] = std::max(around[j].stretch(to[j]), 1e-9);
      scale(j,
            std::min(stretch[j],
                     std::max(Transform(centre[j], problem.low[j], problem.high[j]).stretch(to[j]),
                              0.01)));
    }
    centre = to;
    return stretch;
  }

  void scale(std::size_t j, double factor) {
    for (std::size_t k = 0; k < size(); ++k) axes(k, j) *= factor;
  }

  /// Shortens the frame along the direction in which it reaches farthest in one unknown.
  void limit(std::size_t j, double most) {
    const double reach = extent(j);
    if (!(reach > most)) return;
    Vector direction(size());
    for (std::size_t k = 0; k < size(); ++k) direction[k] = axes(k, j) / reach;
    axes.add_outer(std::max(most / reach, 0.05) - 1, direction, direction * axes);
  }

  /// The change in each unknown that counts as a large one.
  [[nodiscard]] Vector units(const SolveProblem& problem) const {
    const std::vector<Transform> around = transforms(problem);
    Vector all(size());
    for (std::size_t j = 0; j < size(); ++j) {
      const double start = size_of_start(problem, j);
      const double own = around[j].linear() ? std::max(std::abs(centre[j]),
                                                       problem.start[j] == 0 ? 0 : 0.3 * start)
                                            : around[j].unit();
      all[j] = std::max(own, around[j].linear() ? 4 * extent(j) : 0);
    }
    return all;
  }

  /// The frame's least width, with each unknown measured by its extent.
  [[nodiscard]] double thinness() const {
    Frame scaled = *this;
    for (std::size_t j = 0; j < size(); ++j) scaled.scale(j, 1 / extent(j));
    const Matrix widths = inverse(scaled.axes);
    return 1 / std::sqrt(dot(widths.values, widths.values));
  }

  /// Keeps the axes long enough for floating point, and short enough for the bounds.
  void condition(const Study& study) {
    const SolveProblem& problem = study.problem;
    for (std::size_t j = 0; j < size(); ++j) {
      const double start = size_of_start(problem, j);
      const double most =
          std::min(1e13 * std::max(start, 1.0), (problem.high[j] - problem.low[j]) / 3);
      scale(j, std::min(std::max({extent(j), 1e-8 * std::abs(centre[j]),
                                  study.exact ? 1e-14 * start : 1e-100}),
                        most) /
                   extent(j));
    }
  }

  void archive(auto& field) { field(centre, axes); }

  [[nodiscard]] bool valid(std::size_t d) const {
    return size() == d && axes.rows == d && axes.columns == d;
  }
};

}  // namespace rmcore::detail::system
