// Adds many samples to one series, a block at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/mean/job.hpp"
#include "rmcore/mean/moments.hpp"

namespace rmcore::means {

/// So few samples are quicker one by one.
inline constexpr std::size_t few_samples = 8;

inline bool is_valid(const WeightSummary& summary) {
  // An overflow also makes the sum NaN, so a large weight must be looked at again once scaled.
  return summary.least >= 0 && is_valid_weight(summary.most) &&
         (!std::isnan(summary.sums.values.high) || summary.most > Weights::most_total);
}

/// A guess from the first few samples.
inline double first_centre(const double* x) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 1; i < few_samples; ++i) {
    sum += x[i] - x[0];
    squares += (x[i] - x[0]) * (x[i] - x[0]);
  }
  return best_centre(Deviations<double>{x[0], 1, {{sum}, {squares}}}, few_samples);
}

inline Deviations<double> with_block(Deviations<double> deviations, Reader& reader, Block block) {
  if (deviations.scale != 1) {
    for (std::size_t i = 0; i < block.size; ++i) {
      reader.spare_samples[i] = block.x[i] * deviations.scale;
    }
    block.x = reader.spare_samples;
  }
  const Sums<double> sums =
      reader.kernels().sum_deviations(block.x, block.w, block.size, deviations.centre);
  deviations.sums.values += sums.values;
  deviations.sums.squares += sums.squares;
  return deviations;
}

/// Adds a block about the present centre or else a better one, if that proves sound. Its weights
/// are scaled, and `weight_sums` are theirs.
inline bool try_add_block(Moments& moments, Reader& reader, Block block,
                          const Sums<double>& weight_sums) {
  const auto [x, w, n] = block;
  Weights weights = moments.weights;
  if (w == nullptr) {
    weights.add_ones(n);
  } else if (!weights.try_add(weight_sums, n)) {
    return false;
  }

  if (weights.empty()) {  // weights of zero only count
    moments.weights = weights;
    return true;
  }

  Deviations<double> deviations = moments.deviations;
  if (moments.is_finite()) {
    const double total = weights.total.high;
    Deviations<double> old = deviations;
    if (moments.weights.empty()) old.centre = first_centre(x);
    deviations = with_block(old, reader, block);
    const auto is_zero_sample = [](double each) { return each == 0; };
    if (!is_sound(deviations, total) &&
        !(is_zero(deviations) && std::all_of(x, x + n, is_zero_sample))) {
      const double centre = best_centre(deviations, total);
      if (!std::isfinite(centre)) return false;
      deviations = with_block(recentred(old, moments.weights.total, centre), reader, block);
      if (!is_sound(deviations, total)) return false;
    }
  } else if (!std::isnan(deviations.centre)) {
    for (std::size_t i = 0; i < n; ++i) {
      if (!std::isfinite(x[i]) && (w == nullptr || w[i] != 0)) deviations.centre += x[i];
    }
  }
  moments = {weights, deviations};
  return true;
}

/// Halves a block that is not sound, down to the few samples that call for a new scale or are not
/// finite.
inline void add_block(Moments& moments, Reader& reader, Block block,
                      const Sums<double>* weight_sums = nullptr) {
  const auto [x, w, n] = block;
  if (n <= few_samples) {
    for (std::size_t i = 0; i < n; ++i) {
      w == nullptr ? moments.add(x[i]) : moments.add_scaled(x[i], w[i]);
    }
    return;
  }
  Sums<double> sums;
  if (w != nullptr) sums = weight_sums ? *weight_sums : reader.kernels().sum_weights(w, n).sums;
  if (try_add_block(moments, reader, block, sums)) return;
  const std::size_t part = n / 2;
  add_block(moments, reader, {x, w, part});
  add_block(moments, reader, {x + part, w == nullptr ? nullptr : w + part, n - part});
}

inline bool add_weighted(Moments& moments, Reader& reader, Block block) {
  const Kernels& kernels = reader.kernels();
  double* scaled = reader.spare_weights;
  if (block.w == nullptr) {
    std::fill_n(scaled, block.size, 1.0);
    block.w = scaled;
  }
  WeightSummary summary = kernels.sum_weights(block.w, block.size);
  if (!is_valid(summary)) return reader.fail(Fault::weight);
  moments.make_room_for(summary.most);
  if (const double scale = moments.weights.scale; scale != 1) {
    for (std::size_t i = 0; i < block.size; ++i) scaled[i] = block.w[i] * scale;
    block.w = scaled;
    summary = kernels.sum_weights(scaled, block.size);
    if (!is_valid(summary)) return reader.fail(Fault::weight);
  }
  add_block(moments, reader, block, &summary.sums);
  return true;
}

/// Turns steps into weights, for as long as they are below 1 and the weights stay in range.
inline bool add_stepped(Moments& moments, Reader& reader, Block block) {
  const double* steps = reader.steps(moments.weights.count, block.size);
  if (steps == nullptr) return false;
  double* weights = reader.spare_weights;
  for (std::size_t first = 0; first < block.size;) {
    moments.step(block.x[first], steps[first]);
    Wide<double> total = moments.weights.total;
    double added = 0;  // kept apart for a few samples, so that the total's rounding cannot drift
    double so_far = total.high;
    std::size_t last = ++first;
    for (; last < block.size && steps[last] < 1 && so_far <= Weights::most_before_step; ++last) {
      weights[last] = so_far * (steps[last] / (1 - steps[last]));
      so_far += weights[last];
      added += weights[last];
      if (last % 16 == 0) so_far = (total += std::exchange(added, 0)).high;
    }
    add_block(moments, reader, {block.x + first, weights + first, last - first});
    first = last;
  }
  return true;
}

/// Adds rows `first` to `last` of one column. On a fault it returns false, having added some.
inline bool add_series(Moments& moments, Reader& reader, std::size_t column, std::size_t first,
                       std::size_t last) {
  for (std::size_t row = first; row < last; row += block_size) {
    const Block block = reader.read(row, column, std::min(block_size, last - row));
    if (reader.fault != Fault::none) return false;
    if (block.size == 0) continue;
    if (reader.job().steps) {
      if (!add_stepped(moments, reader, block)) return false;
    } else if (block.w != nullptr || !moments.weights.all_ones()) {
      if (!add_weighted(moments, reader, block)) return false;
    } else {
      add_block(moments, reader, block);
    }
  }
  return true;
}

}  // namespace rmcore::means
