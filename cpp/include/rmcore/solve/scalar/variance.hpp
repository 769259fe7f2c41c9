// How the noise changes with x: as g reports it, or log-linearly through the repeated runs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail::scalar {

/// Variances are in units of a given noise. Weighing each cell by its own scatter would bias the
/// root where the noise is skewed, so only the far cells, which count for little, are.
class VarianceFunction {
 public:
  double scatter = 0, freedom = 0;  // of the repeated runs near the root, over their variances
  bool reported = false;

  VarianceFunction(const Samples& samples, Values distances, double noise) : unit_(noise * noise) {
    reported = std::ranges::any_of(samples, [](const Sample& s) { return s.reported > 0; });
    std::vector<std::pair<double, std::size_t>> repeated;
    double total = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (samples[i].freedom == 0 || samples[i].infinite()) continue;
      repeated.emplace_back(std::abs(distances[i]), i);
      total += samples[i].freedom;
    }
    std::ranges::sort(repeated);
    constexpr double core = 0.92;
    std::size_t kept = 0;
    for (; kept < repeated.size() && freedom < core * total; ++kept) {
      freedom += samples[repeated[kept].second].freedom;
      radius_ = std::max(radius_, repeated[kept].first);
    }
    repeated.resize(kept);

    // Fisher scoring for a gamma regression, discounted since the tails may be heavy.
    constexpr double discount = 0.15, enough = 20;
    for (int step = 0; step < 4 && freedom > enough && !reported; ++step) {
      Summary by_freedom, by_scatter;
      for (const auto& [ignored, i] : repeated) {
        by_freedom.merge({samples[i].freedom, place(distances[i])});
        const double size = samples[i].scatter / unit_ * std::exp(-trend_ * place(distances[i]));
        if (size > 0) by_scatter.merge({size, place(distances[i])});
      }
      const double score = discount * freedom * (by_scatter.mean - by_freedom.mean) - trend_;
      trend_ += std::clamp(score / (discount * by_freedom.scatter + 1), -1.0, 1.0);
    }
    for (const auto& [ignored, i] : repeated) {
      scatter += samples[i].scatter / unit_ / (*this)(samples[i], distances[i]);
    }
  }

  [[nodiscard]] double operator()(const Sample& sample, double distance) const {
    // An error that is estimated from one run's few events may be zero by chance.
    if (sample.reported >= 0) return std::max(sample.reported / unit_, 0.5);
    const double smooth = trend_ == 0 ? 1 : std::exp(trend_ * place(distance));
    return std::abs(distance) > radius_ ? std::max(smooth, sample.variance() / unit_) : smooth;
  }

 private:
  [[nodiscard]] double place(double distance) const {
    return std::clamp(distance / radius_, -1.5, 1.5);
  }

  double unit_;
  double radius_ = 1e-100, trend_ = 0;
};

}  // namespace rmcore::detail::scalar
