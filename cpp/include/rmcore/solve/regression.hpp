// Weighted least squares for the local curve, with variances that assume little about the noise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/matrix3.hpp"

namespace rmcore::detail {

/// The points that a curve is fitted to, and a guess at its k for a unit of offset.
struct Window {
  double centre = 0, radius = 0, bend = 0;
};

/// What is known before the fit.
struct Setting {
  double direction = 1;
  double noise = 0;  // root mean square near the root
  double total = 0;  // observations in the run
  bool correlated = false;
  double inflation = 1;        // long-run variance over that of one observation, as last seen
  double least_inflation = 1;  // a lower bound on it
};

/// Fits any number of windows to the same cells, sorted by x. It keeps references to them.
class Regression {
 public:
  Regression(const Cells& cells, const Domain& domain, const Setting& setting)
      : cells_(&cells), domain_(&domain), setting_(setting) {
    rows_.reserve(cells.size());
  }

  /// Nothing if the window shows no zero well inside it, or the curve plainly does not suit it.
  [[nodiscard]] std::optional<LocalCurve> fit(const Window& window) {
    curve_ = {domain_->chart(window.centre, window.radius), window.radius};
    curve_.best_bend = std::clamp(window.bend * window.radius, -largest_bend, largest_bend);
    if (!gather()) return std::nullopt;
    // Gauss-Newton steps in k. Starting from the last stage's k, one is usually enough.
    for (int step = 0; step < 3; ++step) {
      if (!solve()) return std::nullopt;
      if (std::abs(curve_.best_bend - curve_.bend) < 0.7) break;
    }
    if (!find_zero() || !(tight_ || suits_centre())) return std::nullopt;
    measure_errors();
    return curve_.level_variance > 0 ? std::optional(curve_) : std::nullopt;
  }

 private:
  struct Row {
    const Cell* cell;
    std::size_t stage;
    double d, weight;
    Vector3 basis{};
    double residual = 0;
  };

  struct Stage {
    double count = 0, sum = 0, residual = 0, variance = 0;
    Vector3 basis{};  // the weighted mean, once solved
  };

  bool gather() {
    const auto first = std::ranges::lower_bound(*cells_, curve_.point(-1), {}, &Cell::x);
    const auto last = std::ranges::upper_bound(*cells_, curve_.point(+1), {}, &Cell::x);
    const double per_radius = 1 / curve_.radius;
    rows_.clear();
    stage_count_ = 0;
    squares_ = above_ = 0;
    for (auto cell = first; cell < last; ++cell) {
      const double d = curve_.chart.offset(cell->x) * per_radius;
      const double taper = std::min(1.5 * (1 - d * d), 1.0);
      if (!(taper > 0)) continue;
      const double weight = taper * cell->damping(setting_.noise, setting_.total);
      rows_.push_back({&*cell, static_cast<std::size_t>(cell->stage), d, weight});
      stage_count_ = std::max(stage_count_, rows_.back().stage + 1);
      curve_.count += weight * cell->count;
      squares_ += weight * cell->squares();
      above_ += weight * cell->above;
    }
    return curve_.count >= 6 && squares_ > 0;
  }

  bool solve() {
    curve_.bend = curve_.best_bend;
    stages_.assign(stage_count_, {});
    Symmetric3 normal;
    Vector3 right{};
    for (Row& row : rows_) {
      const double count = row.weight * row.cell->count;
      row.basis = basis(row.d, curve_.bend);
      normal.add_outer(count, row.basis);
      add_scaled(right, count * row.cell->mean, row.basis);
      Stage& stage = stages_[row.stage];
      stage.count += count;
      stage.sum += count * row.cell->mean;
      add_scaled(stage.basis, count, row.basis);
    }
    discount_stage_means(normal, right);

    const double centroid = normal.rows[0][1] / normal.rows[0][0];
    const double spread = normal.rows[1][1] - centroid * normal.rows[0][1];
    if (!(spread > 1e-9 * normal.rows[1][1])) return false;
    const double line = (right[1] - centroid * right[0]) / spread;

    // A prior on k. A mean seldom bends much over a rise that is small beside the noise, and
    // where one sign is rare it bends as a rare probability does: by the skewness of the signs.
    const double rise = line / std::sqrt(squares_ / curve_.count);
    const double share = (above_ + 2) / (curve_.count + 4);
    const double skewness = (1 - 2 * share) / std::sqrt(share * (1 - share));
    const double charted = curve_.chart.bend() * curve_.radius;
    const double expected = std::clamp(0.8 * skewness * rise, -largest_bend, largest_bend);
    // Its tails are heavy: the more the last estimate surprised it, the less it holds.
    const double surprise = curve_.bend - expected, slack = surprise * surprise;
    const double doubt =
        (6 + skewness * skewness / 2) * rise * rise + charted * charted + slack * slack;
    ridge_ = std::min(1 / (rise * rise * std::min(doubt, 4.0)), 1e9 * curve_.count);
    normal.rows[2][2] += ridge_;
    right[2] -= ridge_ * line * surprise;

    inverse_ = normal.inverse();
    curve_.coefficients = inverse_ * right;
    const double step = std::clamp(curve_.coefficients[2] / curve_.coefficients[1], -1.5, 1.5);
    curve_.best_bend = std::clamp(curve_.bend + step, -largest_bend, largest_bend);
    curve_.unexpected_bend =
        std::abs(curve_.best_bend - expected - charted / 2) - std::abs(charted) / 2;
    return std::isfinite(curve_.best_bend);
  }

  // The slope is taken almost wholly from contrasts within stages. Noise that drifts cancels in
  // those, while between stages it is what moved the centre, and would pass for a slope. Only a
  // caller's own sweep has no such contrasts.
  void discount_stage_means(Symmetric3& normal, Vector3& right) {
    double between = 0;
    for (Stage& stage : stages_) {
      if (!(stage.count > 0)) continue;
      const double per_count = 1 / stage.count;
      for (double& entry : stage.basis) entry *= per_count;
      between += stage.count * stage.basis[1] * stage.basis[1];
    }
    const double overall = normal.rows[0][1] * normal.rows[0][1] / normal.rows[0][0];
    const bool swept = between - overall > 0.8 * (normal.rows[1][1] - overall);
    discount_ = swept && !setting_.correlated ? 0 : 0.9;
    for (const Stage& stage : stages_) {
      if (!(stage.count > 0)) continue;
      normal.add_outer(-discount_ * stage.count, stage.basis);
      add_scaled(right, -discount_ * stage.sum, stage.basis);
    }
  }

  bool find_zero() {
    double& zero = curve_.zero;
    for (int step = 0; step < 4; ++step) {
      zero -= curve_.value(zero) / dot(curve_.coefficients, basis_slope(zero, curve_.bend));
    }
    if (!(std::abs(zero) < 0.7)) return false;
    at_zero_ = basis(zero, curve_.bend);
    along_ = basis_slope(zero, curve_.bend);
    tight_ = false;
    if (domain_->integer() && curve_.radius < 500 && !join_neighbours()) return false;
    curve_.slope = dot(curve_.coefficients, along_);
    return curve_.slope * setting_.direction > 0;
  }

  // Between two integers there is no g to bend, so the root is that of the line joining them.
  bool join_neighbours() {
    const double below = std::floor(curve_.root());
    if (below != domain_->clamp(below) || below + 1 != domain_->clamp(below + 1)) return false;
    const auto place = [&](double x) { return curve_.chart.offset(x) / curve_.radius; };
    at_zero_ = basis(place(below), curve_.bend);
    along_ = basis(place(below + 1), curve_.bend);
    add_scaled(along_, -1, at_zero_);
    const double share = -dot(curve_.coefficients, at_zero_) / dot(curve_.coefficients, along_);
    const double root = below + std::clamp(share, 0.0, 1.0);
    add_scaled(at_zero_, root - below, along_);
    for (double& entry : along_) entry *= curve_.radius * curve_.chart.stretch(root);
    curve_.zero = place(root);
    tight_ = curve_.radius < 3;
    return true;
  }

  // The third of the observations nearest to the zero must have both signs, agree with the curve,
  // and not be far quieter than the rest. Otherwise the window is too wide for this shape.
  // They also give the balance of the signs.
  bool suits_centre() {
    const double zero = curve_.zero;
    auto right = std::ranges::lower_bound(rows_, zero, {}, &Row::d), left = right;
    double count = 0, above = 0, squares = 0, miss = 0;
    while (count < 0.35 * curve_.count && right - left < std::ssize(rows_)) {
      const bool rightward =
          left == rows_.begin() || (right != rows_.end() && right->d - zero < zero - (left - 1)->d);
      const Row& row = rightward ? *right++ : *--left;
      count += row.cell->count;
      above += row.cell->above;
      squares += row.cell->squares();
      miss += row.cell->count * (row.cell->mean - dot(curve_.coefficients, row.basis));
    }
    const double rarer = std::min(above, count - above);
    const double share = (rarer + 1) / (count + 2), evenness = 4 * share * (1 - share);
    curve_.balance = std::cbrt(evenness * evenness);
    if (rarer == 0 || miss * miss > 9 * setting_.inflation * squares) return false;
    return squares_ / curve_.count < std::max(6.0, 0.4 * count / rarer) * squares / count;
  }

  // A sandwich estimate. Each cell has its own variance, drawn toward the pooled one if it holds
  // few observations, or few of a rare sign.
  void measure_errors() {
    const double count = curve_.count, unbiased = count / (count - 3);
    double scatter = 0;
    for (Row& row : rows_) {
      row.residual = row.cell->mean - dot(curve_.coefficients, row.basis);
      scatter += row.weight * (row.cell->scatter + row.cell->count * row.residual * row.residual);
    }
    const double pooled = curve_.variance = scatter / (count - 3);
    curve_.freedom = count - 3;

    const double few = 10 / (curve_.balance * curve_.balance);
    const Vector3 level = inverse_ * at_zero_, tilt = inverse_ * along_;
    const auto add_noise = [&](double variance, const Vector3& lever) {
      const double on_level = dot(level, lever), on_slope = dot(tilt, lever);
      curve_.level_variance += variance * on_level * on_level;
      curve_.covariance += variance * on_level * on_slope;
      curve_.slope_variance += variance * on_slope * on_slope;
    };
    for (const Row& row : rows_) {
      const Cell& cell = *row.cell;
      const double own = unbiased * (cell.scatter + cell.count * row.residual * row.residual);
      const double variance =
          row.weight * row.weight * cell.count * (own + few * pooled) / (cell.count + few);
      Stage& stage = stages_[row.stage];
      Vector3 lever = row.basis;
      add_scaled(lever, -discount_, stage.basis);
      add_noise(variance, lever);
      stage.residual += row.weight * cell.count * row.residual;
      stage.variance += variance;
    }
    add_noise(ridge_ * pooled, {0, 0, 1});

    measure_inflation();
    if (curve_.inflation == 1) return;
    const double common = (curve_.inflation - 1) * (1 - discount_) * (1 - discount_);
    for (const Stage& stage : stages_) add_noise(common * stage.variance, stage.basis);
  }

  // Batch means, with runs of stages as the batches. They replace the variance of independent
  // noise if the serial test says so, or if they are far too large for it.
  void measure_inflation() {
    const double length = std::min(10 * setting_.inflation, curve_.count / 6);
    double observed = 0, expected = 0, unevenness = 0;
    Stage batch;
    for (std::size_t i = stages_.size(); i-- > 0;) {
      batch.count += stages_[i].count;
      batch.residual += stages_[i].residual;
      batch.variance += stages_[i].variance / curve_.variance;
      if (batch.count < length && i > 0) continue;
      observed += batch.residual * batch.residual / curve_.variance;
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
    curve_.inflation = seen * (1 + std::min(8 * (seen - 1) * batches / curve_.count, 1.0));
    curve_.freedom = freedom;
  }

  const Cells* cells_;
  const Domain* domain_;
  Setting setting_;

  // Of the fit in hand.
  LocalCurve curve_;
  std::vector<Row> rows_;
  std::vector<Stage> stages_;
  std::size_t stage_count_ = 0;
  double squares_ = 0, above_ = 0, ridge_ = 0, discount_ = 0;
  Symmetric3 inverse_;
  Vector3 at_zero_{}, along_{};  // the basis and its slope
  bool tight_ = false;           // the window holds hardly more than two integers
};

}  // namespace rmcore::detail
