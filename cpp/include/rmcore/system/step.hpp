// A Newton step within a trust region and the bounds, and the test of where it led.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "design.hpp"
#include "fit.hpp"
#include "matrix.hpp"

namespace rmcore::detail::system {

inline constexpr double widest_radius = 4;  // frames

/// The nearest move to `move`, in frames, that takes no unknown more than 90% of its way to a
/// bound. It slides along a bound, where shortening the whole move would jam against it.
[[nodiscard]] inline Vector within_bounds(Vector move, const Matrix& frame, View from, Box box) {
  constexpr double part = 0.9;
  const Matrix rows = transpose(frame);
  Vector pushes(move.size());  // Dykstra's alternating projections
  for (int sweep = 0; sweep < 200; ++sweep) {
    double change = 0;
    for (std::size_t i = 0; i < move.size(); ++i) {
      const double length = norm(rows[i]);
      const double free = dot(rows[i], move) / length - pushes[i];
      const double push = std::clamp(free, part * (box[i].low - from[i]) / length,
                                     part * (box[i].high - from[i]) / length) -
                          free;
      add(move, (push - pushes[i]) / length, rows[i]);
      change = std::max(change, std::abs(push - pushes[i]));
      pushes[i] = push;
    }
    if (change <= 1e-9 * largest(move)) break;
  }
  Vector shift = frame * move;
  for (std::size_t i = 0; i < move.size(); ++i) {
    shift[i] = std::clamp(shift[i], part * (box[i].low - from[i]), part * (box[i].high - from[i]));
  }
  return shift;
}

/// The Levenberg-Marquardt move among the resolved directions, of at most `radius` frames in each.
[[nodiscard]] inline Vector damped_move(const Fit& fit, const Matrix& weights, View residual,
                                        double radius) {
  if (largest(fit.newton) <= std::min(radius, 4.0) && fit.basis.rank == fit.size())
    return fit.newton;
  Matrix span(fit.size());
  for (std::size_t n = 0; n < fit.basis.rank; ++n) {
    const std::size_t j = fit.basis.order[n];
    span(j, j) = 1;
  }
  const Matrix response = weights * fit.response * span;
  const Matrix across = transpose(response);
  const Matrix normal = across * response;
  const Vector descent = across * (weights * combine(-1, residual, 0, residual));
  Vector move(fit.size());
  if (largest(descent) == 0) return move;
  double high = norm(descent) / radius;
  double low = 1e-12 * std::min(high, largest(normal.values));
  for (int halving = 0; halving < 9; ++halving) {
    const double damping = halving < 8 ? std::sqrt(low * high) : high;
    Matrix damped = normal;
    for (std::size_t j = 0; j < fit.size(); ++j) damped(j, j) += damping;
    move = inverse(std::move(damped)) * descent;
    (largest(move) <= radius ? high : low) = damping;
  }
  return move;
}

/// A step under trial.
struct Step {
  Vector from;
  Vector shift;     // in the unknowns
  Vector move;      // the same in frames
  Vector residual;  // at `from`
  Vector change;    // of the residual, as predicted
  Matrix weights;   // put the equations on one scale
  Matrix undo;      // from a change of the residual to one of the unknowns, each in its own scale
  double weighted_blur = 0;  // the noise of one observation, after `weights`
  double undone_blur = 0;    // and after `undo`
  double count = 0;          // of the observations behind `residual`

  Step() = default;
  Step(const Fit& fit, const Matrix& frame, const Vector& centre, Box box, double radius)
      : from(centre),
        residual(difference(fit.level.y, fit.response * fit.offset)),
        count(fit.level.count) {
    Vector floor(fit.size());
    const Vector responses = row_extents(fit.response);
    for (std::size_t i = 0; i < fit.size(); ++i) {
      floor[i] = std::hypot(fit.floor[i], 0.2 * responses[i], 1.0 * residual[i]);
    }
    weights = whitener(fit.noise, fit.noise_dof, floor);
    shift = within_bounds(damped_move(fit, weights, residual, radius), frame, centre, box);
    move = fit.to_frame * shift;
    change = fit.response * move;

    Matrix scaled(fit.size());
    for (std::size_t n = 0; n < fit.basis.rank; ++n)
      add(scaled[fit.basis.order[n]], 1, frame[fit.basis.order[n]]);
    const Vector extents = row_extents(scaled);
    for (std::size_t j = 0; j < fit.size(); ++j) {
      for (std::size_t i = 0; i < fit.size(); ++i) {
        if (extents[i] > 0) scaled(i, j) /= extents[i];
      }
    }
    undo = scaled * fit.undo;
    const auto blur = [&](const Matrix& map) {
      return std::sqrt(std::max(dot((map * fit.noise).values, map.values), 0.0));
    };
    weighted_blur = blur(weights);
    undone_blur = blur(undo);
  }

  void shorten(double factor) {
    for (Vector* part : {&shift, &move, &change}) scale(*part, factor);
  }

  template <class Tape>
  void record(Tape& tape) {
    for (Vector* part : {&from, &shift, &move, &residual, &change}) tape.vector(*part);
    for (Matrix* part : {&weights, &undo}) tape.matrix(*part);
    for (double* part : {&weighted_blur, &undone_blur, &count}) tape.number(*part);
  }

  struct Outcome {
    bool accepted;
    bool progress;    // clearly nearer to the root
    double surprise;  // the model's certain error over the length of the move
  };

  [[nodiscard]] Outcome judge(const Cell& level) const {
    if (!level.usable()) return {false, false, 0};
    if (largest(move) == 0) return {true, false, 0};
    const double noise = std::sqrt(1 / count + 1 / level.count);
    const double error = norm(undo * difference(difference(level.y, residual), change));
    const double length = norm(undo * change);
    const double doubt = 2 * noise * undone_blur;
    const double surprise = error <= doubt + 0.1 ? 0 : (error - doubt) / length;
    const double gain = norm(weights * residual) - norm(weights * level.y);
    const bool accepted = surprise <= 0.7 || gain > -noise * weighted_blur;
    return {accepted, length > doubt && (surprise <= 0.7 || gain > 0), surprise};
  }
};

}  // namespace rmcore::detail::system
