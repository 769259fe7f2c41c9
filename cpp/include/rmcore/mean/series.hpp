// Adds many samples to one series, a block at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/mean/batch.hpp"
#include "rmcore/mean/moments.hpp"

namespace rmcore::means {

/// So few samples are quicker one by one.
inline constexpr std::size_t few_samples = 8;

/// A guess from the first few samples, which spares the first block a second pass.
inline double first_centre(const double* x) {
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 1; i < few_samples; ++i) {
    sum += x[i] - x[0];
    squares += (x[i] - x[0]) * (x[i] - x[0]);
  }
  const double centre = best_centre(ShiftedSums<double>{x[0], 1, {{sum}, {squares}}}, few_samples);
  return std::isfinite(centre) ? centre : 0;
}

/// Adds a block about the present centre or else a better one, if that is well conditioned.
inline bool try_add_block(Moments& moments, const Kernels& kernels, const Block& block,
                          const Sums<double>& weight_sums) {
  const double* x = block.x;
  const std::size_t n = block.size;
  Weights weights = moments.weights;
  if (block.w == nullptr) {
    weights.add_ones(n);
  } else if (!weights.try_add(weight_sums, n)) {
    return false;
  }
  const auto with_block = [&](ShiftedSums<double> old) {
    const Sums<double> sums = kernels.sum_deviations(x, block.w, n, old.centre);
    old.sums.values += sums.values;
    old.sums.squares += sums.squares;
    return old;
  };
  ShiftedSums<double> next = moments.shifted;
  if (!moments.is_finite()) {  // only another such sample can change it
    for (std::size_t i = 0; i < n && !std::isnan(next.centre); ++i) {
      if (!std::isfinite(x[i]) && (block.w == nullptr || block.w[i] != 0)) next.centre += x[i];
    }
  } else if (!weights.empty()) {
    ShiftedSums<double> old = next;
    if (moments.weights.empty()) old.centre = first_centre(x);
    next = with_block(old);
    const double total = weights.total.high;
    if (!is_well_conditioned(next, total) && !(is_zero(next) && kernels.all_within(x, n, 0, 0))) {
      const double centre = best_centre(next, total);
      if (!std::isfinite(centre)) return false;
      next = with_block(recentred(old, moments.weights.total, centre));
      if (!is_well_conditioned(next, total)) return false;
    }
  }
  moments = {weights, next};
  return true;
}

/// Halves a block until it is well conditioned, or has so few samples that they go one by one, as
/// all do that need a scale. Its weights are scaled.
inline void add_block(Moments& moments, const Kernels& kernels, const Block& block,
                      const Sums<double>* weight_sums = nullptr) {
  const auto [x, w, n, gaps] = block;
  if (n <= few_samples || moments.shifted.scale != 1) {
    for (std::size_t i = 0; i < n; ++i)
      w == nullptr ? moments.add(x[i]) : moments.add_scaled(x[i], w[i]);
    return;
  }
  Sums<double> sums;
  if (w != nullptr) sums = weight_sums ? *weight_sums : kernels.sum_deviations(w, nullptr, n, 0);
  if (try_add_block(moments, kernels, block, sums)) return;
  const std::size_t half = n / 2;
  add_block(moments, kernels, {x, w, half});
  add_block(moments, kernels, {x + half, w == nullptr ? nullptr : w + half, n - half});
}

inline void add_weighted(Moments& moments, BlockReader& reader, const Block& block) {
  const std::size_t n = block.size;
  const double* w = block.w;
  const auto scale_and_sum = [&] {
    if (const double scale = moments.weights.scale; scale != 1 || w != block.w || w == nullptr) {
      for (std::size_t i = 0; i < n; ++i)
        reader.scratch[i] = (block.w == nullptr ? 1 : block.w[i]) * scale;
      w = reader.scratch;
    }
    return reader.kernels.sum_deviations(w, nullptr, n, 0);
  };
  Sums<double> sums = scale_and_sum();
  const double reach = moments.weights.total.high + sums.values.high;
  if (!(reach >= Weights::least_total && reach <= Weights::most_total)) {
    moments.make_room_for(block.w == nullptr ? 1 : *std::max_element(block.w, block.w + n));
    sums = scale_and_sum();
  }
  add_block(moments, reader.kernels, {block.x, w, n}, &sums);
}

/// Turns steps into weights, for as long as they are below 1 and the weights stay in range.
inline void add_stepped(Moments& moments, BlockReader& reader, const Block& block) {
  const double* steps = reader.steps(moments.weights.count, block.size);
  double* weights = reader.scratch;
  for (std::size_t first = 0; first < block.size;) {
    moments.step(block.x[first], steps[first]);
    DoubleDouble<double> total = moments.weights.total;
    double added = 0;  // kept apart for a few samples, so that the total's rounding cannot drift
    double so_far = total.high;
    std::size_t last = ++first;
    for (; last < block.size && steps[last] < 1 && so_far <= Weights::most_before_step; ++last) {
      weights[last] = so_far * (steps[last] / (1 - steps[last]));
      so_far += weights[last];
      added += weights[last];
      if (last % 16 == 0) so_far = (total += std::exchange(added, 0)).high;
    }
    add_block(moments, reader.kernels, {block.x + first, weights + first, last - first});
    first = last;
  }
}

/// Adds rows `first` to `last` of one column.
inline void add_series(Moments& moments, BlockReader& reader, std::size_t column, std::size_t first,
                       std::size_t last) {
  for (std::size_t row = first; row < last; row += block_size) {
    const Block block =
        reader.compressed(reader.read({row, column, std::min(block_size, last - row)}));
    if (block.size == 0) continue;
    if (reader.batch.steps) {
      add_stepped(moments, reader, block);
    } else if (block.w != nullptr || !moments.weights.all_ones()) {
      add_weighted(moments, reader, block);
    } else {
      add_block(moments, reader.kernels, block);
    }
  }
}

}  // namespace rmcore::means
