// A Newton step within a trust region and the bounds, and the test of where it led.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "rmcore/bounds.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/noise.hpp"
#include "rmcore/system/stage.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

/// The offset within `box` that is nearest, in frames, to `move`. It slides along a side, where
/// shortening the whole move would jam against it.
[[nodiscard]] inline Vector within_bounds(Vector move, const Matrix& frame, Box box) {
  const Matrix rows = transpose(frame);
  Vector pushes(move.size());  // Dykstra's alternating projections
  for (int sweep = 0; sweep < 200; ++sweep) {
    double change = 0;
    for (std::size_t i = 0; i < move.size(); ++i) {
      const double length = norm(rows[i]);
      const double free = dot(rows[i], move) / length - pushes[i];
      const double push = std::clamp(free, box[i].low / length, box[i].high / length) - free;
      add(move, (push - pushes[i]) / length, rows[i]);
      change = std::max(change, std::abs(push - pushes[i]));
      pushes[i] = push;
    }
    if (change <= 1e-9 * largest(move)) break;
  }
  Vector shift = frame * move;
  for (std::size_t i = 0; i < move.size(); ++i) {
    shift[i] = std::clamp(shift[i], box[i].low, box[i].high);
  }
  return shift;
}

/// Each equation counts by the part of its `distance` that it gains, so one that is far off cannot
/// rule the rest.
[[nodiscard]] inline Matrix progress_weights(const Fit& fit, View distance) {
  constexpr double as_good_as_met = 0.15;  // of the response to a frame
  Vector floor = row_extents(fit.response);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    floor[i] = std::hypot(fit.floor[i], as_good_as_met * floor[i], distance[i]);
  }
  return whitener(fit.noise, fit.noise_dof, floor);
}

/// The Levenberg-Marquardt move: at most `radius` frames along each column, and `strides` in each
/// unknown. Where the equations leave a choice, it changes the unknowns least.
[[nodiscard]] inline Vector damped_move(const Fit& fit, const Newton& newton, double radius,
                                        View strides) {
  const Matrix in_strides = in_units(fit.frame, strides);
  const auto trusted = [&](View move) {
    return largest(move) <= radius && largest(in_strides * move) <= 1;
  };
  const bool full_rank = newton.rank == fit.size();
  Vector move = scaled(-1, newton.undo * fit.lack);
  if (full_rank && trusted(move)) return move;

  const Matrix weights = progress_weights(fit, fit.lack);
  const Matrix response =
      weights * fit.response * newton.undo * (full_rank ? fit.response : fit.felt);
  const Matrix normal = gram(response);
  const Vector descent = scaled(-1, transpose(response) * (weights * fit.lack));
  if (largest(descent) == 0) return Vector(fit.size());
  Matrix penalty = gram(in_strides);
  for (std::size_t j = 0; j < fit.size(); ++j) penalty(j, j) += 1 / square(radius);

  // Bisects the logarithm of the damping, for about the least that the move can be trusted with.
  double high = std::max(norm(descent) * radius, largest(normal.values) * square(radius));
  double low = 1e-9 * std::min(high, largest(normal.values));
  for (int left = 8; left >= 0; --left) {
    const double damping = left > 0 ? std::sqrt(low * high) : high;
    Matrix damped = normal;
    add(damped.values, damping, penalty.values);
    move = inverse(std::move(damped)) * descent;
    (trusted(move) ? high : low) = damping;
  }
  return move;
}

/// One step changes an unknown's room by a factor of about 2.5 at most.
[[nodiscard]] inline Bounds<> step_range(const Atlas& atlas, std::size_t i) {
  if (atlas.curved(i)) return {-0.9 * atlas.room(i), 0.9 * atlas.room(i)};
  return {0.6 * atlas.reach(i).low, 0.6 * atlas.reach(i).high};
}

/// A step under trial.
class Step {
 public:
  Step() = default;

  Step(const Fit& fit, const Newton& newton, View bends, double radius)
      : from_(fit.centre), residual_(fit.residual), count_(fit.level.count) {
    Vector strides(fit.size());
    std::vector<Bounds<>> box;
    for (std::size_t i = 0; i < fit.size(); ++i) {
      box.push_back(step_range(fit.atlas, i));
      constexpr double tolerable_bend = 0.6;  // of the step, where the bend grows with its length
      const double straight = std::max(tolerable_bend / bends[i], 0.5);
      strides[i] = fit.extents[i] * std::min(1.5 * radius, straight);
      if (fit.atlas.curved(i)) strides[i] = std::min(strides[i], box[i].high);
    }
    weights_ = progress_weights(fit, residual_);
    shift_ = within_bounds(damped_move(fit, newton, radius, strides), fit.frame, box);
    extents_ = fit.extents;
    const Vector move = fit.to_frame * shift_;
    change_ = fit.response * move;
    length_ = largest(move);
    undo_ = in_units(fit.frame * newton.undo, fit.extents);
    weighted_blur_ = blur(weights_, fit.noise);
    undone_blur_ = blur(undo_, fit.noise);
  }

  [[nodiscard]] const Vector& from() const { return from_; }
  [[nodiscard]] Vector to(Box box) const { return Atlas(from_, extents_, box).point(shift_); }
  /// In frames.
  [[nodiscard]] double length() const { return length_; }

  /// Whether it is long enough to test the model, and to be more than a correction.
  [[nodiscard]] bool is_stride() const { return length_ > 0.3; }

  void shorten(double factor) {
    scale(shift_, factor);
    scale(change_, factor);
    length_ *= factor;
  }

  struct Outcome {
    bool accepted = true;
    bool progress = false;  // clearly nearer to the root
    double surprise = 0;    // the move that would undo the model's certain error, over the step
  };

  /// A step stands if the model foresaw its effect or the equations are no worse for it. Neither
  /// test depends on their order or units.
  [[nodiscard]] Outcome judge(const Cell& level) const {
    if (!level.usable()) return {false};
    if (!(length_ > 0)) return {};
    const double noise = std::sqrt(1 / count_ + 1 / level.count);
    const double doubt = 2 * noise * undone_blur_;
    const double error = norm(undo_ * difference(difference(level.y, residual_), change_)) - doubt;
    const double distance = norm(undo_ * change_);
    const double surprise = error > negligible_error ? error / distance : 0;
    const bool foreseen = surprise <= most_surprise;
    const double gain = norm(weights_ * residual_) - norm(weights_ * level.y);
    const bool harmless = length_ < shortest_retreat;
    return {foreseen || gain > -noise * weighted_blur_ || harmless,
            distance > doubt && (foreseen || gain > 0), surprise};
  }

  void record(Tape& tape) {
    for (Vector* part : {&from_, &extents_, &shift_}) tape.vector(*part);
    for (Vector* part : {&residual_, &change_}) tape.vector(*part);
    for (Matrix* part : {&weights_, &undo_}) tape.matrix(*part);
    for (double* part : {&length_, &weighted_blur_, &undone_blur_, &count_}) tape.number(*part);
  }

 private:
  static constexpr double negligible_error = 0.1;  // in extents of the frame
  static constexpr double most_surprise = 0.75;    // a step that is off by less still gains
  static constexpr double shortest_retreat = 0.2;  // a shorter step stays among the same probes

  Vector from_;
  Vector extents_;  // of the frame, which decide the coordinates of `shift_`
  Vector shift_;
  Vector residual_;  // at `from_`
  Vector change_;    // of the residual, as foreseen
  Matrix weights_;   // put the equations on one scale
  Matrix undo_;      // from a change of the residual to one of the unknowns, in extents
  double length_ = 0;
  double weighted_blur_ = 0;  // the noise of one observation, after `weights_`
  double undone_blur_ = 0;    // and after `undo_`
  double count_ = 0;          // of the observations behind `residual_`
};

}  // namespace rmcore::detail::system
