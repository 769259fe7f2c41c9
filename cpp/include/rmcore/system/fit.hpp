// The linear model at a centre: slopes from the probes of nearby stages, level from their centres.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "basis.hpp"
#include "matrix.hpp"
#include "noise.hpp"
#include "stage.hpp"

namespace rmcore::detail::system {

/// Lengths below are in frames: x = centre + frame * z.
inline constexpr double farthest_centre = 1.5;
inline constexpr double longest_chord = 3;

/// A stage near enough to say something about the present centre.
struct Neighbour {
  const Stage* stage;
  std::size_t age;  // 0 for the newest stage
  Cell level;
  Vector offset;     // of its centre
  double closeness;  // from 1 down to 0
  double share = 0;  // of the pooled level
};

/// Three points in a line: a pair of probes and their centre.
struct Chord {
  std::size_t neighbour;
  std::size_t direction;
  Vector half;   // half of the way from one end to the other
  Vector rise;   // half of the difference between the observations at the ends
  Vector sag;    // their mean less the observation in the middle
  Vector skew;   // their midpoint less the middle point: zero, unless the caller moved the points
  double count;  // the rise has the variance of a mean of so many observations; 0 if unusable
  double sag_count;
  double loudness = 1;  // how many times its probes' variance surely exceeds the centre's
};

struct Fit {
  std::vector<Neighbour> neighbours;
  std::vector<Chord> chords;
  Matrix to_frame;  // the frame's inverse
  Matrix response;  // the Jacobian times the frame
  Matrix spread;    // covariance of the errors along a row of `response`, for unit noise
  Matrix jacobian;
  Matrix noise;
  double noise_dof = 0;
  Vector floor;
  Matrix whiten;
  Basis basis;
  Matrix undo;    // from observations to the move that explains them, in resolved directions
  Cell level;     // the pooled centres; its count is the effective one
  Vector offset;  // of the pooled centres
  Vector newton;  // from the present centre to the model's root

  [[nodiscard]] std::size_t size() const { return to_frame.size; }
  [[nodiscard]] bool noisy(std::size_t equation) const { return noise(equation, equation) > 0; }
  [[nodiscard]] bool exact() const { return largest(noise.values) == 0; }
};

inline void gather(Fit& fit, std::span<const Stage> stages, View centre) {
  for (std::size_t age = 0; age < stages.size(); ++age) {
    const Stage& stage = stages[stages.size() - 1 - age];
    Cell level = stage.level();
    Vector offset = fit.to_frame * difference(level.x, centre);
    const double distance = norm(offset);
    if (!level.usable() || !(distance <= farthest_centre)) continue;
    for (std::size_t j = 0; j < centre.size(); ++j) {
      const Cell& up = stage.probes()[2 * j];
      const bool one_sided = std::ranges::count(stage.one_sided, j) > 0;
      const Cell& down = one_sided ? level : stage.probes()[2 * j + 1];
      const Cell& middle = one_sided ? stage.probes()[2 * j + 1] : level;
      Vector half = fit.to_frame * combine(0.5, up.x, -0.5, down.x);
      const double sign = half[j] < 0 ? -1 : 1;
      scale(half, sign);
      const double count = up.usable() && down.usable() ? 4 / (1 / up.count + 1 / down.count) : 0;
      fit.chords.push_back({fit.neighbours.size(), j, std::move(half),
                            combine(sign / 2, up.y, -sign / 2, down.y),
                            difference(combine(0.5, up.y, 0.5, down.y), middle.y),
                            difference(combine(0.5, up.x, 0.5, down.x), middle.x), count,
                            count > 0 && middle.usable() ? 1 / (1 / count + 1 / middle.count) : 0});
    }
    const double closeness = 1 / (1 + square(square(2 * distance)));
    fit.neighbours.push_back({&stage, age, std::move(level), std::move(offset), closeness});
  }
}

/// Weighted least squares. A chord longer than the frame counts for less, as its bias is larger.
inline void fit_slopes(Fit& fit, std::size_t size) {
  constexpr double ridge = 1e-12;  // leaves a direction without probes a huge error
  Matrix moments(size, ridge);
  Matrix squared_moments(size, ridge);
  Matrix products(size);
  for (const Chord& chord : fit.chords) {
    const double length = norm(chord.half);
    if (chord.count == 0 || !(length <= longest_chord)) continue;
    const double weight =
        fit.neighbours[chord.neighbour].closeness / square(square(std::max(length, 1.0)));
    add_outer(moments, weight * chord.count, chord.half, chord.half);
    add_outer(squared_moments, square(weight) * chord.count, chord.half, chord.half);
    add_outer(products, weight * chord.count, chord.rise, chord.half);
  }
  const Matrix solver = inverse(moments);
  fit.response = products * solver;
  fit.spread = solver * squared_moments * solver;
  fit.jacobian = fit.response * fit.to_frame;
}

/// The scatter of the batches after `map`, each stage counting by `weight`.
template <class Weight, class Map>
[[nodiscard]] Scatter scatter_of(const Fit& fit, Weight weight, Map map) {
  Scatter scatter(fit.size());
  for (const Neighbour& near : fit.neighbours) {
    scatter.begin(weight(near));
    for (const Cell& batch : near.stage->batches()) {
      if (batch.count == 0) continue;
      Vector deviation = difference(batch.y, near.level.y);
      if (batch.x != near.level.x && fit.jacobian.size > 0) {
        add(deviation, -1, fit.jacobian * difference(batch.x, near.level.x));
      }
      scale(deviation, std::sqrt(batch.count));
      scatter.take(map(std::move(deviation)));
    }
  }
  return scatter;
}

inline void fit_noise(Fit& fit) {
  const Scatter scatter = scatter_of(
      fit, [](const Neighbour& near) { return near.closeness * near.level.count; },
      [](Vector deviation) { return deviation; });
  fit.noise = scatter.covariance();
  fit.noise_dof = scatter.dof();

  // A centre on a plateau shows no noise, but probes that reach beyond it do.
  Vector squares(fit.size());
  double dof = 0;
  for (const Cell& probe : fit.neighbours.front().stage->probes()) {
    add(squares, 1, probe.scatter);
    dof += std::max(probe.count - 1, 0.0);
  }
  for (std::size_t i = 0; i < fit.size(); ++i) {
    if (!fit.noisy(i) && dof > 0) fit.noise(i, i) = squares[i] / dof;
  }

  // Probes that scatter more than the centre count for less, so an outlier proves nothing.
  for (Chord& chord : fit.chords) {
    const auto pair = fit.neighbours[chord.neighbour].stage->probes().subspan(2 * chord.direction);
    dof = pair[0].count + pair[1].count - 2;
    if (chord.count == 0 || dof < 1) continue;
    const double chance =
        square(1 + std::sqrt(std::log(2.0 * static_cast<double>(fit.size())) / dof));
    for (std::size_t i = 0; i < fit.size(); ++i) {
      if (!fit.noisy(i)) continue;
      const double variance = (pair[0].scatter[i] + pair[1].scatter[i]) / dof;
      chord.loudness = std::max(chord.loudness, variance / fit.noise(i, i) / chance);
    }
    chord.count /= chord.loudness;
    chord.sag_count /= chord.loudness;
  }
}

/// What each equation is uncertain by even without noise: the linear model's error, and rounding.
[[nodiscard]] inline Vector noise_floor(const Fit& fit, const Matrix& frame, View centre,
                                        View target) {
  const Vector extents = row_extents(frame);
  Vector floor = row_extents(fit.response);
  for (std::size_t i = 0; i < fit.size(); ++i) {
    double magnitude = std::abs(fit.neighbours.front().level.y[i]) + std::abs(target[i]);
    for (std::size_t j = 0; j < fit.size(); ++j) {
      magnitude += std::abs(fit.jacobian(i, j)) * (std::abs(centre[j]) + extents[j]);
      const Chord& newest = fit.chords[j];
      if (!fit.noisy(i) && newest.sag_count > 0)
        floor[i] = std::max(floor[i], std::abs(newest.sag[i]));
    }
    floor[i] = magnitude > 0 ? 0.02 * floor[i] + 1e-13 * magnitude : 1;
  }
  return floor;
}

/// Pools the centres. One is left out as far as curvature between it and the present centre could
/// bias the pool, in standard errors.
inline void fit_level(Fit& fit, View centre) {
  double available = 0;
  for (const Neighbour& near : fit.neighbours) available += near.level.count;
  fit.level = {Vector(centre.begin(), centre.end()), Vector(fit.size())};
  for (Neighbour& near : fit.neighbours) {
    double misfit = 0;
    for (std::size_t j = 0; j < fit.size(); ++j) {
      misfit += 0.25 * fit.basis.strength[j] * square(near.offset[j]);
    }
    const double bias = misfit * near.level.count / std::sqrt(available);
    near.share = near.level.count / (1 + square(bias / 0.15));
    if (fit.exact() && fit.level.count > 0) near.share = 0;
    if (near.share > 0) fit.level.absorb(near.level.x, near.level.y, near.share);
  }
  double variance = 0;
  for (Neighbour& near : fit.neighbours) {
    near.share /= fit.level.count;
    variance += square(near.share) / near.level.count;
  }
  fit.level.count = 1 / variance;
  fit.offset = fit.to_frame * difference(fit.level.x, centre);
}

/// The fit has no neighbours, and nothing else, if no stage near `centre` has a finite level.
[[nodiscard]] inline Fit fit_model(std::span<const Stage> stages, const Matrix& frame, View centre,
                                   View target) {
  Fit fit;
  fit.to_frame = inverse(frame);
  gather(fit, stages, centre);
  if (fit.neighbours.empty()) return fit;
  fit_noise(fit);
  fit_slopes(fit, frame.size);
  fit.floor = noise_floor(fit, frame, centre, target);
  fit.whiten = whitener(fit.noise, fit.noise_dof, fit.floor);
  const Vector extents = row_extents(frame);
  Vector lengths(frame.size);
  for (std::size_t j = 0; j < frame.size; ++j) {
    for (std::size_t i = 0; i < frame.size; ++i) lengths[j] += square(frame(i, j) / extents[i]);
    lengths[j] = std::sqrt(lengths[j]);
  }
  fit.basis = orthogonalize(fit.whiten * fit.response, fit.spread, lengths);
  Matrix undo(frame.size);
  for (std::size_t k = 0; k < fit.basis.rank; ++k) {
    const std::size_t j = fit.basis.order[k];
    add_outer(undo, 1 / fit.basis.strength[j], fit.basis.mix[j], fit.basis.unit[j]);
  }
  fit.undo = undo * fit.whiten;
  fit_level(fit, centre);
  fit.newton = fit.undo * difference(fit.response * fit.offset, fit.level.y);
  return fit;
}

}  // namespace rmcore::detail::system
