// The linear model at a centre: slopes from the probes of nearby stages, level from their centres.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/basis.hpp"
#include "rmcore/system/evidence.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/noise.hpp"
#include "rmcore/system/sag.hpp"
#include "rmcore/system/stage.hpp"

namespace rmcore::detail::system {

/// Even without noise, the model is trusted only to this part of an equation's response.
inline constexpr double model_error = 0.02;

/// A simulator may well round this many times worse than one operation does.
inline constexpr double rounding_margin = 256;

/// The way to the model's root, using only the directions that stand out from the noise.
struct Newton {
  std::size_t rank = 0;
  Matrix undo;  // from a change in the observations to the move, in frames, that explains it
  Vector move;
};

class Fit {
 public:
  /// Refers to `stages`. Nothing is fitted if none of those near `at` has a finite level.
  Fit(std::span<const Stage> stages, const Matrix& basis_frame, Vector at, View target, Box box)
      : centre(std::move(at)),
        frame(basis_frame),
        to_frame(inverse(frame)),
        extents(row_extents(frame)),
        atlas(centre, extents, box),
        neighbours(gather(stages, atlas, to_frame)) {
    if (neighbours.empty()) return;
    fit_noise();
    fit_slopes();
    fit_floor(target);
    fit_directions();
    sags = fit_sags(neighbours, to_frame, response, spread, extents);
    fit_level();
    newton = solve(stepping_excess);
    fit_lack(target, box);
  }

  Vector centre;
  Matrix frame;
  Matrix to_frame;
  Vector extents;  // how far the frame moves each unknown
  Atlas atlas;
  std::vector<Neighbour> neighbours;

  Matrix noise;  // the long-run covariance of one observation
  double noise_dof = 0;
  bool has_memory = false;  // batches scatter far more than single observations would make them
  Vector rounding;          // of each equation
  Vector floor;             // what each equation is uncertain by, even without noise
  Matrix whiten;

  Matrix response;  // the Jacobian times the frame
  Matrix spread;    // the covariance of the errors along a row of it, for unit noise
  Matrix felt;      // `response` without the columns that are mere noise
  Matrix jacobian;
  Basis basis;
  std::vector<Sag> sags;

  Cell level;       // the pooled centres, with x in frames; its count is the effective one
  Vector residual;  // the model's value at the centre
  Vector
      lack;  // what a step should remove: the residual, or far from the root its logarithmic form
  Newton newton;

  [[nodiscard]] std::size_t size() const { return centre.size(); }
  [[nodiscard]] double sd(std::size_t equation) const {
    return std::sqrt(noise(equation, equation));
  }
  [[nodiscard]] bool exact() const { return largest(noise.values) == 0; }
  [[nodiscard]] bool full_rank() const { return newton.rank == size(); }

  /// What the move would leave of the residual.
  [[nodiscard]] Vector unreachable() const {
    return combine(1, residual, 1, response * newton.move);
  }

  /// With the directions that stand `excess` standard errors above noise.
  [[nodiscard]] Newton solve(double excess) const {
    const std::size_t rank = basis.rank(excess);
    std::vector<Outer> terms(rank);
    for (std::size_t k = 0; k < rank; ++k) {
      terms[k] = {1 / basis.strength[k], basis.direction[k].data(), basis.unit[k].data()};
    }
    Matrix undo = sum_of(terms, size()) * whiten;
    Vector move = scaled(-1, undo * residual);
    return {rank, std::move(undo), std::move(move)};
  }

  /// The scatter of the batches after `map`, each stage counting by `weight`.
  template <class Weight, class Map>
  [[nodiscard]] Scatter scatter(Weight weight, Map map) const {
    Scatter result(size(), has_memory);
    for (const Neighbour& near : neighbours) {
      result.begin(weight(near));
      for (const Cell& batch : near.stage->batches()) {
        if (batch.count == 0) continue;
        Vector deviation = difference(batch.y, near.level.y);
        if (batch.x != near.level.x && jacobian.size > 0) {  // the caller moved the points
          add(deviation, -1, jacobian * difference(batch.x, near.level.x));
        }
        scale(deviation, std::sqrt(batch.count));
        result.take(map(std::move(deviation)));
      }
    }
    return result;
  }

 private:
  /// Below this ratio of long-run to plain variance, batches of any length outlast the memory.
  static constexpr double memory_ratio = 3;

  void fit_noise() {
    const Scatter batches =
        scatter([](const Neighbour& near) { return near.closeness * near.level.count; },
                [](Vector deviation) { return deviation; });
    noise = batches.covariance();
    noise_dof = batches.dof();

    // A centre on a plateau shows no noise, but probes that reach beyond it do.
    Vector squares(size());
    double dof = 0;
    for (const Neighbour& near : neighbours) {
      for (const Cell& probe : near.stage->probes()) {
        add(squares, 1, probe.scatter);
        dof += std::max(probe.count - 1, 0.0);
      }
    }
    Vector variances(size());
    for (std::size_t i = 0; i < size(); ++i) {
      has_memory = has_memory || (dof > 0 && noise(i, i) > memory_ratio * squares[i] / dof);
      if (noise(i, i) == 0 && dof > 0) noise(i, i) = squares[i] / dof;
      for (const Chord& chord : neighbours.front().probes) {
        if (chord.count > 0) {
          variances[i] = std::max(variances[i], square(model_error * chord.rise[i]));
        }
      }
      variances[i] += noise(i, i);
    }
    for (Neighbour& near : neighbours) {
      for (Chord& chord : near.probes) chord.discount(variances);
      for (Chord& chord : near.scouts) chord.discount(variances);
    }
  }

  /// Weighted least squares.
  void fit_slopes() {
    constexpr double ridge = 1e-9;  // leaves a direction without probes a huge error
    std::vector<Outer> moments;
    std::vector<Outer> squared_moments;
    std::vector<Outer> products;
    for (const Neighbour& near : neighbours) {
      for (const Chord& chord : near.probes) {
        const double weight = near.closeness * chord.relevance();
        if (weight == 0) continue;
        const double* half = chord.half.data();
        moments.push_back({weight * chord.count, half, half});
        squared_moments.push_back({square(weight) * chord.count, half, half});
        products.push_back({weight * chord.count, chord.rise.data(), half});
      }
    }
    const Matrix solver = inverse(plus_identity(sum_of(moments, size()), ridge));
    response = sum_of(products, size()) * solver;
    spread =
        gram(transpose(solver * cholesky(plus_identity(sum_of(squared_moments, size()), ridge))));
    jacobian = response * to_frame;
  }

  void fit_floor(View target) {
    const Neighbour& newest = neighbours.front();
    rounding.resize(size());
    floor = row_extents(response);
    for (std::size_t i = 0; i < size(); ++i) {
      double magnitude = std::abs(newest.level.y[i]) + std::abs(target[i]);
      for (std::size_t j = 0; j < size(); ++j) {
        magnitude += std::abs(jacobian(i, j)) * (std::abs(centre[j]) + extents[j]);
      }
      // A response no larger than the curvature beside it could be that curvature's next term.
      for (const Chord& chord : newest.probes) {
        if (chord.count == 0 || noise(i, i) > 0) continue;
        floor[i] =
            std::max(floor[i], std::abs(chord.ends[0].y[i] - chord.rise[i] - newest.level.y[i]));
      }
      rounding[i] = 2 * epsilon<> * magnitude;
      floor[i] = magnitude > 0 ? model_error * floor[i] + rounding_margin * rounding[i] : 1;
    }
    whiten = whitener(noise, noise_dof, floor);
  }

  void fit_directions() {
    const Matrix whitened = whiten * response;
    basis = decompose(whitened, spread);
    felt = response;
    const double by_chance = std::sqrt(static_cast<double>(size())) + 1.0;
    for (std::size_t j = 0; j < size(); ++j) {
      if (norm(whitened[j]) < by_chance * std::sqrt(spread(j, j))) scale(felt[j], 0);
    }
  }

  /// Pools the centres. One is left out as far as curvature between it and the present centre
  /// could bias the pool by a part of its standard error.
  void fit_level() {
    constexpr double likely_bend = 0.25;     // half of what the limits on the frame allow
    constexpr double tolerated_bias = 0.03;  // in standard errors, for each of up to 20 stages
    double available = 0;
    for (const Neighbour& near : neighbours) available += near.level.count;
    level = {Vector(size()), Vector(size())};
    for (Neighbour& near : neighbours) {
      double misfit = 0;
      for (std::size_t k = 0; k < size(); ++k) {
        misfit += likely_bend * basis.strength[k] * square(dot(near.offset, basis.direction[k]));
      }
      const double bias = misfit * near.level.count / std::sqrt(available);
      near.share = near.level.count / (1 + square(bias / tolerated_bias));
      if (near.share > 0) level.absorb(near.offset, near.level.y, near.share);
      if (exact()) break;
    }
    double variance = 0;
    for (Neighbour& near : neighbours) {
      near.share /= level.count;
      variance += square(near.share) / near.level.count;
    }
    level.count = 1 / variance;
    residual = difference(level.y, response * level.x);
  }

  /// Unknowns with bounds mostly act as factors, and then the logarithm of a mean is nearer to
  /// linear than the mean. A step on the logarithms keeps moments that are all far too small, or
  /// too large, in proportion, where it would otherwise chase the highest of them.
  void fit_lack(View target, Box box) {
    lack = residual;
    const auto is_bounded = [](Bounds<> bounds) { return std::isfinite(room(0, bounds)); };
    if (std::ranges::none_of(box, is_bounded)) return;
    for (std::size_t i = 0; i < size(); ++i) {
      const double mean = residual[i] + target[i];
      const double error = sd(i) / std::sqrt(level.count);
      const double excess = residual[i] / target[i];
      if (excess > -1 && std::isfinite(excess) &&
          std::min(std::abs(mean), std::abs(residual[i])) > error) {
        lack[i] = mean * std::log1p(excess);
      }
    }
  }
};

}  // namespace rmcore::detail::system
