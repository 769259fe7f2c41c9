// Reshaping the frame, whose columns are the directions and lengths of the probes.
//
// Every change is a symmetric stretch, so that a direction that the equations barely feel is
// shared among all the columns instead of making one of them long.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/system/design.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/noise.hpp"
#include "rmcore/system/spectrum.hpp"

namespace rmcore::detail::system {

inline constexpr double fastest_growth = 4;
inline constexpr double fastest_shrinking = 1.0 / 16;

/// A small part of each unknown's start, or of 1 if that is 0. It is only a first guess.
[[nodiscard]] inline Matrix first_frame(View start, Box box) {
  Matrix frame(start.size());
  for (std::size_t i = 0; i < start.size(); ++i) {
    const double range = box[i].high - box[i].low;
    const double guess = start[i] != 0 ? std::abs(start[i]) : std::min(range, 1.0);
    const double space = room(start[i], box[i]);
    frame(i, i) = std::isfinite(space) ? std::min(guess / 5, space / 3) : guess / 10;
    frame(i, i) = std::clamp(frame(i, i), 1 / largest_value, largest_value);
  }
  return frame;
}

/// The map that stretches each principal direction of `response` by
/// `factor(index, strength, direction)`. The strongest has index 0.
template <class Factor>
[[nodiscard]] Matrix stretch(const Matrix& response, Factor factor) {
  const Spectrum axes = eigen(gram(response));
  std::vector<Outer> changes;
  for (std::size_t k = 0; k < response.size; ++k) {
    const double change = factor(k, std::sqrt(std::max(axes.values[k], 0.0)), axes.vectors[k]) - 1;
    if (change != 0) changes.push_back({change, axes.vectors[k].data(), axes.vectors[k].data()});
  }
  return plus_identity(sum_of(changes, response.size), 1);
}

/// Lengthens the frame where the response is surely below `strength`, in standard deviations of
/// one observation, and shortens it where it is surely above. A direction that has not been felt
/// grows by at most `blind_growth`.
[[nodiscard]] inline Matrix equalized(const Fit& fit, double strength, double blind_growth) {
  const std::size_t size = fit.size();
  const std::size_t rank = fit.newton.rank;
  const double root_d = std::sqrt(static_cast<double>(size));
  // Far from the root, probes should change an equation by a good part of what it lacks.
  Vector floor(size);
  for (std::size_t i = 0; i < size; ++i) {
    const double distance = std::min(std::abs(fit.lack[i]), std::abs(fit.level.y[i]));
    const double lack = distance - 2 * fit.sd(i) / std::sqrt(fit.level.count);
    floor[i] = std::hypot(fit.floor[i], 0.33 * std::max(lack, 0.0) / strength);
  }
  const Matrix whiten = whitener(fit.noise, fit.noise_dof, floor);
  const double noise = blur(whiten, fit.noise) / root_d;
  // Noise alone scatters the strengths of equal responses by about this many errors.
  const double scatter = 1.25 * (root_d - 1) + 0.2;

  const Matrix growth = stretch(whiten * fit.felt, [&](std::size_t k, double seen, View along) {
    if (k >= rank) {
      const double hidden = std::max(noise * fit.basis.error[rank], seen / 2);
      return std::min(std::max(strength / hidden, 1.5), blind_growth);
    }
    const double error = noise * std::sqrt(quadratic(fit.spread, along));
    return std::clamp(strength / (seen + scatter * error), 1.0,
                      seen < 6 * error ? 2 : fastest_growth);
  });

  // A combination of equations with little noise, or none, is no reason to shorten anything.
  for (std::size_t i = 0; i < size; ++i) {
    floor[i] = fit.sd(i) > 0 ? std::hypot(floor[i], 0.2 * fit.sd(i)) : infinity<>;
  }
  const Matrix grown = whitener(fit.noise, fit.noise_dof, floor) * fit.felt * growth;
  const Matrix squeeze = stretch(grown, [&](std::size_t, double seen, View along) {
    const double certain =
        seen - scatter * noise * std::sqrt(quadratic(fit.spread, growth * along));
    return certain > strength ? std::max(std::pow(strength / certain, 0.7), fastest_shrinking) : 1;
  });
  return fit.frame * growth * squeeze;
}

/// Squeezes the frame until no column moves an unknown by more than about its limit.
[[nodiscard]] inline Matrix limited(Matrix frame, View limits) {
  Vector row(frame.size);
  for (std::size_t i = 0; i < frame.size; ++i) {
    for (std::size_t j = 0; j < frame.size; ++j) row[j] = frame(i, j);
    const double extent = largest(row);
    if (extent <= limits[i]) continue;
    scale(row, 1 / extent);
    scale(row, 1 / norm(row));
    add_outer(frame, std::max(limits[i] / extent, 1e-6) - 1, frame * row, row);
  }
  return frame;
}

}  // namespace rmcore::detail::system
