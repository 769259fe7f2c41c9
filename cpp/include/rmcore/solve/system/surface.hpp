// The local regression of several equations on several unknowns: a response surface.
//
//   y = level + slopes z + curvature(z) + noise
//
// Cells lose weight with their distance |z| from the frame's centre. The second-order terms have a
// Gaussian prior whose size is chosen by marginal likelihood. So where g is straight the axial
// points count toward the level too, and where it is curved the level comes from the centre alone.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/system/frame.hpp"
#include "rmcore/statistics/least_squares.hpp"
#include "rmcore/statistics/summary.hpp"

namespace rmcore::detail::system {

class Surface {
 public:
  Vector level;   // less the target
  Matrix slopes;  // a row for each axis
  Matrix bends;   // the second-order term of each axis, unshrunk
  Vector bend_variances;
  Matrix slope_covariance;  // of an equation's slopes, over its noise's variance
  Matrix noise;             // the covariance of one run, shrunk toward its diagonal
  Cholesky noise_factor;
  Matrix residuals;  // a row for each cell, scaled to the noise of one run
  Vector weights;    // of those rows
  std::vector<std::size_t> cells;
  Matrix places;  // their coordinates
  double runs = 0, freedom = 0, prior_freedom = 0;
  bool infinite_centre = false;
  std::vector<Vector> wild;  // the last stage's points whose runs were infinite or far noisier

  Surface(const Study& study, const Frame& frame)
      : d_(frame.size()), m_(study.problem.target.size()) {
    const std::vector<Row> rows = nearby_rows(study, frame);
    if (rows.size() < d_ + 2) return;
    // Differences from one cell keep a constant statistic exactly constant.
    const Values reference = study.data.mean(rows.back().cell);
    fit_ = LeastSquares(terms(), m_);
    residuals = Matrix(rows.size(), m_);
    places = Matrix(rows.size(), d_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::ranges::copy(study.data.mean(rows[i].cell), residuals[i].begin());
      add_scaled(residuals[i], -1, reference);
      weights.push_back(rows[i].kernel * study.data.count(rows[i].cell));
      fit_.add(weights[i], Values(rows[i].basis), Values(residuals[i]));
      runs += weights[i];
      cells.push_back(rows[i].cell);
      std::copy_n(rows[i].basis.begin() + 1, d_, places[i].begin());
    }
    // With few cells, a bend is told from noise at too high a price, and counts as noise.
    const bool few =
        !study.exact && static_cast<double>(rows.size()) < 2.0 * static_cast<double>(1 + 2 * d_);
    weakest_ = (few ? 3.0 : 1e-3) * runs / static_cast<double>(rows.size());
    solve(weakest_);
    for (std::size_t k = 0; k <= d_; ++k) {
      if (!fit_.factor().keeps(k)) return;
    }
    bends = coefficients(1 + d_);
    for (std::size_t k = 0; k < d_; ++k)
      bend_variances.push_back(covariance(1 + d_ + k)[1 + d_ + k]);
    measure_noise(rows, reference);
    choose_prior(study.problem, frame);

    slopes = coefficients(1);
    slope_covariance = Matrix(d_, d_);
    for (std::size_t k = 0; k < d_; ++k)
      std::ranges::copy_n(covariance(1 + k).begin() + 1, static_cast<std::ptrdiff_t>(d_),
                          slope_covariance[k].begin());
    for (std::size_t j = 0; j < m_; ++j) {
      level.push_back(fit_.coefficients()(j, 0) + (reference[j] - study.problem.target[j]));
    }
  }

  [[nodiscard]] bool found() const {
    return !level.empty() && std::isfinite(dot(level, level) + dot(noise.values, Vector(m_ * m_)));
  }

  /// The variance of the fitted mean at z, over that of one run.
  [[nodiscard]] double variance_at(Values z) const {
    Vector row = basis(z);
    return fit_.variance(row);
  }

  [[nodiscard]] Vector mean_at(Values z) const {
    Vector row = basis(z);
    row[0] = 0;
    Vector mean = fit_.coefficients() * row;
    add_scaled(mean, 1, level);
    return mean;
  }

  struct Effect {
    double size, error;
  };

  /// The slope in a direction, in units of the noise, less what noise alone would give it.
  [[nodiscard]] Effect effect(Values along) const {
    const Vector whitened = noise_factor.whitened(along * slopes);
    const double variance = dot(along, slope_covariance * along);
    return {std::sqrt(std::max(dot(whitened, whitened) - static_cast<double>(m_) * variance, 0.0)),
            std::sqrt(variance)};
  }

 private:
  static constexpr std::size_t most_crossed = 6;  // unknowns for which products are fitted too

  struct Row {
    std::size_t cell;
    double kernel;
    Vector basis;
    bool central;
  };

  [[nodiscard]] std::size_t terms() const {
    return 1 + 2 * d_ + (d_ <= most_crossed ? d_ * (d_ - 1) / 2 : 0);
  }

  [[nodiscard]] Vector basis(Values z) const {
    Vector row{1};
    row.reserve(terms());
    row.insert(row.end(), z.begin(), z.end());
    for (const double value : z) row.push_back(value * value);
    for (std::size_t k = 0; k < d_ && d_ <= most_crossed; ++k) {
      for (std::size_t l = 0; l < k; ++l) row.push_back(z[k] * z[l]);
    }
    return row;
  }

  // The window widens, if it must, to take in a whole set of axial points.
  std::vector<Row> nearby_rows(const Study& study, const Frame& frame) {
    const std::vector<Transform> around = frame.transforms(study.problem);
    const Matrix to_axes = inverse(frame.axes);
    const std::size_t latest = study.data.latest_stage();
    std::vector<Transform> sizes;
    sizes.reserve(d_);
    for (std::size_t j = 0; j < d_; ++j)
      sizes.emplace_back(frame.centre[j], study.problem.low[j], study.problem.high[j]);
    std::vector<Row> rows;
    Vector offsets(d_), outer;
    for (std::size_t cell = 0; cell < study.data.size(); ++cell) {
      for (std::size_t j = 0; j < d_; ++j) offsets[j] = around[j].offset(study.data.x(cell)[j]);
      Vector z = offsets * to_axes;
      const double distance = dot(z, z);
      infinite_centre = infinite_centre || (!study.data.finite(cell) && distance < 0.05);
      if (!study.data.finite(cell) && distance > 0.2 && cell >= latest) wild.push_back(z);
      if (!study.data.finite(cell) || !(distance < 1e4)) continue;
      if (distance > 0.2) outer.push_back(distance);
      bool central = distance <= 0.2;
      for (std::size_t j = 0; j < d_ && central; ++j)
        central = std::abs(sizes[j].offset(study.data.x(cell)[j])) < 0.3 * sizes[j].unit();
      rows.push_back({cell, distance, std::move(z), central});
    }
    std::ranges::sort(outer);
    const double least = outer.empty() ? 1 : outer[std::min(2 * d_, outer.size()) - 1];
    const double width = square(2.6) * std::max(least, 1.0);
    std::erase_if(rows, [&](const Row& row) { return row.kernel > 3 * width; });
    std::vector<Summary> central(m_);
    for (const Row& row : rows) {
      for (std::size_t j = 0; j < m_ && row.central && study.data.count(row.cell) > 1; ++j) {
        central[j].scatter += study.data.scatter(row.cell)[j];
        central[j].freedom += study.data.count(row.cell) - 1;
      }
    }
    for (Row& row : rows) {
      // Far out the noise may explode, and would then hide all else.
      double excess = 1;
      for (std::size_t j = 0; j < m_ && !row.central && central[j].freedom > 10; ++j) {
        const double own = study.data.scatter(row.cell)[j] / study.data.count(row.cell);
        if (central[j].scatter > 0) excess = std::max(excess, own / central[j].variance() / 4.0);
      }
      if (excess > 6.0 && row.cell >= latest) wild.push_back(row.basis);
      row.kernel = 1 / (1 + square(square(row.kernel / width))) / excess;
      row.basis = basis(row.basis);
    }
    return rows;
  }

  void solve(double precision) {
    Vector precisions(terms(), precision);
    std::fill_n(precisions.begin(), 1 + d_, 0.0);
    fit_.solve(precisions);
  }

  [[nodiscard]] Matrix coefficients(std::size_t first) const {
    Matrix rows(d_, m_);
    for (std::size_t k = 0; k < d_; ++k) {
      for (std::size_t j = 0; j < m_; ++j) rows(k, j) = fit_.coefficients()(j, first + k);
    }
    return rows;
  }

  [[nodiscard]] Vector covariance(std::size_t term) const {
    Vector column(terms());
    column[term] = 1;
    fit_.factor().solve(column);
    return column;
  }

  void measure_noise(const std::vector<Row>& rows, Values reference) {
    const Matrix by_term = fit_.coefficients().transposed();
    noise = Matrix(m_, m_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Vector row = rows[i].basis;
      add_scaled(residuals[i], -1, row * by_term);
      const double kept = std::max(1 - weights[i] * fit_.variance(row), 1e-3);  // by its leverage
      for (std::size_t j = 0; j < m_; ++j)
        add_scaled(noise[j].first(j + 1), weights[i] * residuals(i, j), residuals[i]);
      for (double& value : residuals[i]) value *= std::sqrt(weights[i] / rows[i].kernel / kept);
      freedom += rows[i].kernel * kept;
      weights[i] *= kept;
    }

    // A statistic that is a mix of others, in its noise and its slopes alike, adds nothing.
    const Matrix responses = gram(coefficients(1).transposed());
    Matrix total = noise;
    add_scaled(total.values, 1, responses.values);
    const Cholesky independent(total);
    const auto m = static_cast<double>(m_);
    const auto kept = [&](std::size_t j) {
      return m_ == d_ || freedom < m + 2 || independent.keeps(j);
    };
    prior_freedom = 0.5 * m * square(std::min(m / freedom, 3.0));
    for (std::size_t j = 0; j < m_; ++j) {
      for (std::size_t l = 0; l < j; ++l) {
        noise(l, j) = noise(j, l) =
            kept(j) && kept(l) ? noise(j, l) / (freedom + prior_freedom) : 0;
      }
      // Without noise, what is left is rounding.
      const double rounding =
          responses(j, j) > 0 ? 1e-8 * responses(j, j) + square(1e-16 * reference[j]) : 0;
      noise(j, j) = kept(j) ? noise(j, j) / freedom + rounding : 0;
    }
    // A covariance that is estimated from few runs makes other values look larger than they are.
    const double full = freedom / (freedom + prior_freedom) * (m - 1) /
                        std::max(freedom + prior_freedom - m + 1, 0.3 * m);
    Matrix cautious = noise;
    for (double& value : cautious.values) value *= (1 + 2.0 / freedom) * (1 + full);
    noise_factor.factor(cautious);
  }

  // The prior leaves room for g to bend over the size of each unknown, however straight it looks.
  void choose_prior(const SolveProblem& problem, const Frame& frame) {
    const Vector units = frame.units(problem);
    const Matrix responses = noise_factor.whitened(coefficients(1));
    double reach = 0;
    for (std::size_t j = 0; j < d_; ++j) reach = std::max(reach, frame.extent(j) / units[j]);
    const double least_variance = square(0.3 * reach) * dot(responses.values, responses.values) /
                                  static_cast<double>(d_ * m_);
    const double strongest = std::min(runs, 1 / least_variance);
    const Matrix cross = noise_factor.whitened(fit_.cross().transposed()).transposed();
    const auto explained = [&] {
      const Matrix projected = fit_.factor().whitened(cross);
      return dot(projected.values, projected.values);
    };
    const auto m = static_cast<double>(m_);
    const double most = explained(), spare = static_cast<double>(weights.size() - d_ - 1);
    std::pair<double, double> best{-infinity<>, weakest_};
    double precision = weakest_;
    while (precision < strongest) {
      solve(precision);
      const double misfit = m * freedom + std::max(most - explained(), 0.0);
      best =
          std::max(best, {m * (fit_.log_occam_factor() - spare / 2 * std::log(misfit)), precision});
      precision *= 5;
    }
    solve(best.second);
  }

  std::size_t d_, m_;
  LeastSquares fit_;
  double weakest_ = 0;  // the least precision of the bends' prior
};

}  // namespace rmcore::detail::system
