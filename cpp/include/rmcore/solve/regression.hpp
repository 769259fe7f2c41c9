// Weighted least squares on the cells of a window, with variances that assume little of the noise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/small_matrix.hpp"

namespace rmcore::detail {

/// What is known before the fit.
struct Setting {
  double direction = 1;
  double noise = 0;  // root mean square near the root
  double total = 0;  // observations in the run
  bool correlated = false;
  double inflation = 1;        // long-run variance over that of one observation, as last seen
  double least_inflation = 1;  // a lower bound on it
};

/// Fits three terms: a level, a slope and a departure from the straight line. Each step, from
/// `select` to `errors`, may be repeated. It keeps a reference to the cells, sorted by x.
class Regression {
 public:
  struct Row {
    const Cell* cell;
    std::size_t stage;
    double d, weight;  // d is the offset in units of the radius
    Terms<3> terms{};
    double miss = 0, scatter = 0;  // of the cell's mean and of its observations, about the fit
  };

  Regression(const Cells& cells, const Setting& setting) : cells_(&cells), setting_(setting) {
    rows_.reserve(cells.size());
  }

  /// Takes the cells within `radius`, with weights that taper off. Fails if they are too few.
  [[nodiscard]] bool select(const Chart& chart, double radius) {
    const auto first = std::ranges::lower_bound(*cells_, chart.point(-radius), {}, &Cell::x);
    const auto last = std::ranges::upper_bound(*cells_, chart.point(radius), {}, &Cell::x);
    const double per_radius = 1 / radius;
    rows_.clear();
    std::size_t last_stage = 0;
    double count = 0, squares = 0, above = 0;
    for (auto cell = first; cell < last; ++cell) {
      const double d = chart.offset(cell->x) * per_radius;
      const double taper = std::min(1.5 * (1 - d * d), 1.0);
      if (!(taper > 0)) continue;
      const double weight = taper * cell->damping(setting_.noise, setting_.total);
      const auto stage = static_cast<std::uint32_t>(cell->stage);
      last_stage = std::max<std::size_t>(last_stage, stage);
      count += weight * cell->count;
      squares += weight * cell->squares();
      above += weight * cell->above;
      Row& row = rows_.emplace_back();
      row.cell = &*cell;
      row.stage = stage;
      row.d = d;
      row.weight = weight;
    }
    stage_count_ = last_stage + 1;
    count_ = count;
    squares_ = squares;
    above_ = above;
    return count_ >= 2 * parameters && squares_ > 0;
  }

  /// Forms the normal equations for the terms `terms_at(d)`. Fails if the points do not spread.
  template <class TermsAt>
  [[nodiscard]] bool set_terms(const TermsAt& terms_at) {
    stages_.assign(stage_count_, {});
    Symmetric<3> normal;  // locals stay in registers, where members would go through memory
    Terms<3> right{};
    for (Row& row : rows_) {
      const Terms<3> terms = row.terms = terms_at(row.d);
      const double count = row.weight * row.cell->count, sum = count * row.cell->mean;
      normal.add_outer(count, terms);
      add_scaled(right, sum, terms);
      Stage& stage = stages_[row.stage];
      stage.count += count;
      stage.sum += sum;
      add_scaled(stage.terms, count, terms);
    }
    normal_ = normal;
    right_ = right;
    discount_stage_means();

    const double centroid = normal_.rows[0][1] / normal_.rows[0][0];
    const double spread = normal_.rows[1][1] - centroid * normal_.rows[0][1];
    line_ = (right_[1] - centroid * right_[0]) / spread;
    return spread > 1e-9 * normal_.rows[1][1];
  }

  /// Solves them with a prior on the third term, worth `ridge` observations, at `expected`.
  [[nodiscard]] bool solve(double ridge, double expected) {
    ridge_ = ridge;
    inverse_ = normal_;
    inverse_.rows[2][2] += ridge;
    if (!inverse_.invert()) return false;
    const Terms<3> right{right_[0], right_[1], right_[2] + ridge * expected};
    coefficients_ = inverse_ * right;
    return true;
  }

  /// A sandwich estimate for the combinations `level` and `slope` of the coefficients. Each cell
  /// has its own variance, drawn toward the pooled one if it holds few observations, or few of a
  /// rare sign.
  [[nodiscard]] FitErrors errors(const Terms<3>& level, const Terms<3>& slope, double balance) {
    const Terms<3> coefficients = coefficients_;
    double scatter = 0;
    for (Row& row : rows_) {
      row.miss = row.cell->mean - dot(coefficients, row.terms);
      row.scatter = row.cell->scatter + row.cell->count * row.miss * row.miss;
      scatter += row.weight * row.scatter;
    }
    const double freedom = count_ - parameters, pooled = scatter / freedom;

    const Terms<3> to_level = inverse_ * level, to_slope = inverse_ * slope;
    for (Stage& stage : stages_) {
      stage.residual = stage.variance = 0;
      stage.on_level = dot(to_level, stage.terms);
      stage.on_slope = dot(to_slope, stage.terms);
    }
    Terms<3> sums{};
    const auto add_noise = [&sums](double variance, double on_level, double on_slope) {
      add_scaled(sums, variance, {on_level * on_level, on_level * on_slope, on_slope * on_slope});
    };
    const double few = 10 / (balance * balance), unbiased = count_ / freedom, discount = discount_;
    for (const Row& row : rows_) {
      const double count = row.cell->count, weighted = row.weight * count;
      const double each = (unbiased * row.scatter + few * pooled) / (count + few);
      const double variance = row.weight * weighted * each;
      Stage& stage = stages_[row.stage];
      add_noise(variance, dot(to_level, row.terms) - discount * stage.on_level,
                dot(to_slope, row.terms) - discount * stage.on_slope);
      stage.residual += weighted * row.miss;
      stage.variance += variance;
    }
    add_noise(ridge_ * pooled, to_level[2], to_slope[2]);

    FitErrors errors{.freedom = freedom, .variance = pooled};
    measure_inflation(errors);
    if (const double common = (errors.inflation - 1) * (1 - discount) * (1 - discount);
        common != 0) {
      for (const Stage& stage : stages_) {
        add_noise(common * stage.variance, stage.on_level, stage.on_slope);
      }
    }
    errors.level_variance = sums[0];
    errors.covariance = sums[1];
    errors.slope_variance = sums[2];
    return errors;
  }

  [[nodiscard]] const Setting& setting() const { return setting_; }
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  [[nodiscard]] double count() const { return count_; }
  [[nodiscard]] double mean_square() const { return squares_ / count_; }
  [[nodiscard]] double above() const { return above_; }

  /// The slope with the third term left out.
  [[nodiscard]] double line() const { return line_; }
  [[nodiscard]] const Terms<3>& coefficients() const { return coefficients_; }

  [[nodiscard]] double residual(const Row& row) const {
    return row.cell->mean - dot(coefficients_, row.terms);
  }

 private:
  static constexpr double parameters = 3;

  struct Stage {
    double count = 0, sum = 0, residual = 0, variance = 0;
    Terms<3> terms{};                   // their weighted mean
    double on_level = 0, on_slope = 0;  // what that moves the two combinations by
  };

  // The slope is taken almost wholly from contrasts within stages. Noise that drifts cancels in
  // those, while between stages it is what moved the centre, and would pass for a slope. Only a
  // caller's own sweep has no such contrasts.
  void discount_stage_means() {
    double between = 0;
    for (Stage& stage : stages_) {
      if (!(stage.count > 0)) continue;
      const double per_count = 1 / stage.count;
      for (double& entry : stage.terms) entry *= per_count;
      between += stage.count * stage.terms[1] * stage.terms[1];
    }
    const double overall = normal_.rows[0][1] * normal_.rows[0][1] / normal_.rows[0][0];
    const bool swept = between - overall > 0.8 * (normal_.rows[1][1] - overall);
    discount_ = swept && !setting_.correlated ? 0 : 0.9;
    for (const Stage& stage : stages_) {
      if (!(stage.count > 0)) continue;
      normal_.add_outer(-discount_ * stage.count, stage.terms);
      add_scaled(right_, -discount_ * stage.sum, stage.terms);
    }
  }

  // Batch means, with runs of stages as the batches. They replace the variance of independent
  // noise if the serial test says so, or if they are three standard deviations too large for it.
  void measure_inflation(FitErrors& errors) const {
    const double length = std::min(10 * setting_.inflation, count_ / 6);
    const double per_variance = 1 / errors.variance;
    double observed = 0, expected = 0, unevenness = 0;
    Stage batch;
    for (std::size_t i = stages_.size(); i-- > 0;) {
      batch.count += stages_[i].count;
      batch.residual += stages_[i].residual;
      batch.variance += stages_[i].variance * per_variance;
      if (batch.count < length && i > 0) continue;
      observed += batch.residual * batch.residual * per_variance;
      expected += batch.variance;
      unevenness += batch.variance * batch.variance;
      batch = {};
    }
    const double batches = expected * expected / unevenness, freedom = batches - 1.5;
    if (!(batches > 2)) return;
    const double ratio = observed / expected * batches / freedom;
    const double spread = 2 / (9 * (batches - 1));  // of a chi-square ratio's cube root, squared
    const double usual = 1 - spread + 3 * std::sqrt(spread);
    if (!setting_.correlated && ratio < usual * usual * usual) return;
    // Batches that are short beside the noise's memory miss part of it.
    const double seen = std::max(ratio, setting_.least_inflation);
    errors.inflation = seen * (1 + std::min(8 * (seen - 1) * batches / count_, 1.0));
    errors.freedom = freedom;
  }

  const Cells* cells_;
  Setting setting_;

  std::vector<Row> rows_;
  std::size_t stage_count_ = 0;
  double count_ = 0, squares_ = 0, above_ = 0;

  std::vector<Stage> stages_;
  Symmetric<3> normal_;
  Terms<3> right_{};
  double discount_ = 0, line_ = 0;

  Symmetric<3> inverse_;
  Terms<3> coefficients_{};
  double ridge_ = 0;
};

}  // namespace rmcore::detail
