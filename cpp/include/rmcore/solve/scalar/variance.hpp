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
  double steadiness = 0;  // the degrees of freedom that their heavy tails leave to that scatter
  bool reported = false;
  double growth = 0;  // of the variance's logarithm with the distance, if that is seen

  /// Only cells within `reach` count. Their `residuals`, where an earlier fit has given any, add
  /// to what the repeats say of the trend.
  VarianceFunction(const Samples& samples, Values distances, std::span<const Residual> residuals,
                   double noise, double reach)
      : unit_(noise * noise) {
    reported = std::ranges::any_of(samples, [](const Sample& s) { return s.reported > 0; });
    struct Evidence {
      double distance, squares, freedom;
      const Sample* sample;
    };
    std::vector<Evidence> cells;
    double total = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Sample& sample = samples[i];
      const bool fitted = !residuals.empty() && residuals[i].weight > 0 && sample.drift == 0;
      if (sample.infinite() || sample.wild > 0 || std::abs(distances[i]) > reach ||
          (sample.freedom == 0 && !fitted))
        continue;
      const double squares =
          sample.scatter + (fitted ? sample.count * square(residuals[i].value) : 0);
      cells.push_back({distances[i], squares / unit_, sample.freedom + (fitted ? 1 : 0), &sample});
      total += cells.back().freedom;
    }
    std::ranges::stable_sort(cells, {},
                             [](const Evidence& cell) { return std::abs(cell.distance); });
    constexpr double core = 0.92;
    std::size_t kept = 0;
    double used = 0;
    for (; kept < cells.size() && used < core * total; ++kept) {
      used += cells[kept].freedom;
      radius_ = std::max(radius_, std::abs(cells[kept].distance));
    }
    cells.resize(kept);

    // Fisher scoring for a gamma regression, discounted since the tails may be heavy.
    const double discount = 0.4;
    for (int step = 0; step < 3 && used > 5 && !reported; ++step) {
      Summary by_freedom, by_squares;
      for (const Evidence& cell : cells) {
        by_freedom.merge({cell.freedom, place(cell.distance)});
        const double size = cell.squares * std::exp(-trend_ * place(cell.distance));
        if (size > 0) by_squares.merge({size, place(cell.distance)});
      }
      if (by_squares.count == 0) break;
      const double score = discount * used * (by_squares.mean - by_freedom.mean) - trend_;
      const double information = discount * by_freedom.scatter + 1;
      trend_ += std::clamp(score / information, -1.0, 1.0);
      growth = trend_ * trend_ * information > 2.0 ? trend_ / radius_ : 0;
    }
    for (const Evidence& cell : cells) {
      scatter += cell.sample->scatter / unit_ / (*this)(*cell.sample, cell.distance);
      freedom += cell.sample->freedom;
    }
    double spread = 0;
    for (const Evidence& cell : cells) {
      const double own = cell.sample->scatter / unit_ / (*this)(*cell.sample, cell.distance);
      spread += square(own / scatter - cell.sample->freedom / freedom);
    }
    steadiness = std::min(2 / spread, freedom);
    shock_ = scatter > 0 ? 4.0 * std::max(spread * freedom - 2, 0.0) * scatter / freedom : 0;
  }

  [[nodiscard]] double operator()(const Sample& sample, double distance) const {
    if (sample.reported >= 0) return std::max(sample.reported / unit_, 0.5);
    const double smooth = trend_ == 0 ? 1 : std::exp(trend_ * place(distance));
    if (sample.wild > 0) return std::max(smooth, sample.wild / unit_);
    if (std::abs(distance) <= radius_ || sample.freedom == 0) return smooth;
    return std::max(smooth, (sample.scatter / unit_ - shock_) / sample.freedom);
  }

 private:
  [[nodiscard]] double place(double distance) const {
    return std::clamp(distance / radius_, -1.5, 1.5);
  }

  double unit_;
  double radius_ = 1e-100, trend_ = 0;
  double shock_ = 0;  // the scatter that an outlier or two may add, by the kurtosis near the root
};

}  // namespace rmcore::detail::scalar
