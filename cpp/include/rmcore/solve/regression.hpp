// Weighted least squares on the cells of a window, with variances that assume little of the noise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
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
    stage_count_ = 0;
    count_ = squares_ = above_ = 0;
    for (auto cell = first; cell < last; ++cell) {
      const double d = chart.offset(cell->x) * per_radius;
      const double taper = std::min(1.5 * (1 - d * d), 1.0);
      if (!(taper > 0)) continue;
      const double weight = taper * cell->damping(setting_.noise, setting_.total);
      rows_.push_back({&*cell, static_cast<std::size_t>(cell->stage), d, weight});
      stage_count_ = std::max(stage_count_, rows_.back().stage + 1);
      count_ += weight * cell->count;
      squares_ += weight * cell->squares();
      above_ += weight * cell->above;
    }
    return count_ >= 2 * parameters && squares_ > 0;
  }

  /// Forms the normal equations for the terms `terms_at(d)`. Fails if the points do not spread.
  template <class TermsAt>
  [[nodiscard]] bool set_terms(const TermsAt& terms_at) {
    stages_.assign(stage_count_, {});
    normal_ = {};
    right_ = {};
    for (Row& row : rows_) {
      const double count = row.weight * row.cell->count;
      row.terms = terms_at(row.d);
      normal_.add_outer(count, row.terms);
      add_scaled(right_, count * row.cell->mean, row.terms);
      Stage& stage = stages_[row.stage];
      stage.count += count;
      stage.sum += count * row.cell->mean;
      add_scaled(stage.terms, count, row.terms);
    }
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
    FitErrors errors;
    errors.freedom = count_ - parameters;
    double scatter = 0;
    for (const Row& row : rows_) scatter += row.weight * squared_residuals(row);
    errors.variance = scatter / errors.freedom;

    const Terms<3> to_level = inverse_ * level, to_slope = inverse_ * slope;
    const auto add_noise = [&](double variance, const Terms<3>& lever) {
      const double on_level = dot(to_level, lever), on_slope = dot(to_slope, lever);
      errors.level_variance += variance * on_level * on_level;
      errors.covariance += variance * on_level * on_slope;
      errors.slope_variance += variance * on_slope * on_slope;
    };
    const double few = 10 / (balance * balance), unbiased = count_ / errors.freedom;
    for (Stage& stage : stages_) stage.residual = stage.variance = 0;
    for (const Row& row : rows_) {
      const double count = row.cell->count;
      const double each =
          (unbiased * squared_residuals(row) + few * errors.variance) / (count + few);
      const double variance = row.weight * row.weight * count * each;
      Stage& stage = stages_[row.stage];
      Terms<3> lever = row.terms;
      add_scaled(lever, -discount_, stage.terms);
      add_noise(variance, lever);
      stage.residual += row.weight * count * residual(row);
      stage.variance += variance;
    }
    add_noise(ridge_ * errors.variance, {0, 0, 1});

    measure_inflation(errors);
    if (errors.inflation == 1) return errors;
    const double common = (errors.inflation - 1) * (1 - discount_) * (1 - discount_);
    for (const Stage& stage : stages_) add_noise(common * stage.variance, stage.terms);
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
    Terms<3> terms{};  // their weighted mean
  };

  [[nodiscard]] double squared_residuals(const Row& row) const {
    const double miss = residual(row);
    return row.cell->scatter + row.cell->count * miss * miss;
  }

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
