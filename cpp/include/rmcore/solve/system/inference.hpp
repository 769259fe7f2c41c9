// The estimate of several unknowns with its covariance, or the reason why there is none.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/solve/report.hpp"
#include "rmcore/solve/system/goal.hpp"
#include "rmcore/statistics/distributions.hpp"
#include "rmcore/statistics/summary.hpp"

namespace rmcore::detail::system {

class Inference {
 public:
  Inference(const Study& study, const Frame& frame, const Surface& surface, SolveReport& report)
      : problem_(study.problem),
        frame_(frame),
        surface_(surface),
        report_(report),
        d_(frame.size()),
        m_(surface.level.size()),
        metric_(distance_covariance(problem_, surface)),
        model_(metric_, surface.slopes, surface.level),
        step_(GaussNewton(problem_, frame, model_, Matrix(d_, d_)).step()) {}

  void write(const Study& study, bool stalled) {
    const Surface& surface = surface_;
    SolveReport& report = report_;
    report.last = frame_.centre;
    report.slope = (inverse(frame_.axes) * surface.slopes).transposed().values;
    const Response response(surface, 2.0);
    if (surface.infinite_centre) {
      report.status = Status::non_finite;
    } else if (problem_.fit && report.noiseless && problem_.observed_cov.empty()) {
      report.status = Status::needs_covariance;
      report.final = true;
    } else if (response.unseen.rows > 0) {
      explain_unseen(study, response, stalled);
    } else if (step_.length > 2 || (!problem_.fit && misses_target(study))) {
      report.status = why_short(stalled);
    } else if (surface.freedom > 1.5) {
      set_estimate(study, response);
      if (report.noiseless && stalled && !problem_.fit && vague_) report.fail(Status::no_root);
    }
  }

 private:
  [[nodiscard]] bool on_bound() const { return dot(step_.on_bound, step_.on_bound) > 0; }

  [[nodiscard]] bool misses_target(const Study& study) const {
    return (on_bound() && off_target(model_.at(step_.z))) ||
           (!report_.noiseless && !crosses(study));
  }

  [[nodiscard]] Status why_short(bool stalled) const {
    if (!stalled || problem_.fit) return Status::budget_too_small;
    return near_bound() ? Status::no_root_in_bounds : Status::no_root;
  }

  [[nodiscard]] bool near_bound() const {
    for (std::size_t j = 0; j < d_; ++j) {
      const double room =
          std::min(frame_.centre[j] - problem_.low[j], problem_.high[j] - frame_.centre[j]);
      if (room < frame_.extent(j)) return true;
    }
    return false;
  }

  [[nodiscard]] bool off_target(Values residual) const {
    const auto m = static_cast<double>(m_);
    const double variance = surface_.variance_at(Vector(d_)) + (problem_.fit ? 1 : 0);
    return f_tail(dot(residual, residual) / m / variance, m, surface_.freedom) < 1e-3;
  }

  // For each axis, the step in z that makes up for its bend.
  [[nodiscard]] Matrix undone_bends() const {
    return metric_.whitened(surface_.bends) *
           Cholesky(gram(model_.slopes)).solved(model_.slopes.transposed());
  }

  // An equation that only tends to its target has a slope on one side alone. So each must be seen
  // to pass its target on either side, and so must the mixes of them that bend or respond least.
  [[nodiscard]] bool crosses(const Study& study) const {
    // A curved valley bends too, but its frame is thin, and a slight step across undoes the bend.
    const Matrix offsets = undone_bends() * frame_.axes;
    double sag = 0;
    for (std::size_t at = 0; at < d_ * d_; ++at)
      sag = std::max(sag, std::abs(offsets.values[at]) / frame_.extent(at % d_));
    if (sag < 0.25) return true;
    const auto both_ways = [&](Values mix, double score) {
      return passes(study, mix, -1, score) && passes(study, mix, +1, score);
    };
    if (!both_ways(faintest_mix(), 0.8)) return false;
    if (sag < 0.55 && frame_.thinness() < 0.12) return true;
    Matrix mixes = Matrix::diagonal(Vector(m_, 1.0));
    const Matrix bent = surface_.noise_factor.solved(surface_.bends);
    for (std::size_t k = 0; k < d_; ++k) {
      if (!(dot(bent[k], surface_.bends[k]) >
            square(std::sqrt(m_) + 2) * surface_.bend_variances[k]))
        continue;
      mixes.values.insert(mixes.values.end(), bent[k].begin(), bent[k].end());
      ++mixes.rows;
    }
    for (std::size_t row = 0; row < mixes.rows; ++row) {
      if (!both_ways(mixes[row], 2.2)) return false;
    }
    return true;
  }

  [[nodiscard]] Vector faintest_mix() const {
    const Spectrum responses(gram(model_.slopes));
    const auto least = std::ranges::min_element(responses.values) - responses.values.begin();
    Vector mix = responses.vectors[static_cast<std::size_t>(least)] * surface_.slopes;
    surface_.noise_factor.solve(mix);
    return mix;
  }

  [[nodiscard]] bool passes(const Study& study, Values mix, int side, double score) const {
    const Vector slopes = surface_.slopes * mix;
    const double level = dot(mix, surface_.level), target = dot(mix, problem_.target);
    const double variance = dot(mix, surface_.noise * mix);
    double sum = 0, squares = 0;
    for (std::size_t i = 0; i < surface_.cells.size(); ++i) {
      const double rise = level + dot(slopes, surface_.places[i]),
                   weighted = surface_.weights[i] * rise / variance;
      if (!(side * rise > 0)) continue;
      sum += weighted * (dot(mix, study.data.mean(surface_.cells[i])) - target);
      squares += weighted * rise;
    }
    if (sum > score * std::sqrt(squares)) return true;
    // A bound may leave no room to show it. Then it must only not fall short of the fitted rise.
    return near_bound() && squares - sum <= 2 * std::sqrt(squares);
  }

  void explain_unseen(const Study& study, const Response& response, bool stalled) {
    // The axes grow along a direction that changes nothing, but that takes some stages.
    constexpr double enough_stages = 8;
    if (study.data.stage(study.data.size() - 1) < enough_stages) return;
    const bool none = response.unseen.rows == d_;
    if (!none && !problem_.fit && off_target(model_.level)) {
      report_.status = why_short(stalled);
    } else {
      report_.status = none ? Status::no_dependence : Status::unidentified;
    }
    if (!none) name_directions(response.unseen * frame_.axes);
  }

  // Reduces them to echelon form, so that each names as few unknowns as it can.
  void name_directions(Matrix directions) {
    const auto size = [&](std::size_t k, std::size_t j) {
      return std::abs(directions(k, j)) / frame_.extent(j);
    };
    const Matrix to_axes = inverse(frame_.axes),
                 slopes = surface_.noise_factor.whitened(surface_.slopes);
    const auto idle = [&](std::size_t j) {
      const Vector effect = to_axes[j] * slopes;
      return dot(effect, effect) <
             dot(to_axes[j], surface_.slope_covariance * to_axes[j]) * square(std::sqrt(m_) + 3);
    };
    const auto largest = [&](std::size_t k) {
      std::size_t best = 0;
      for (std::size_t j = 0; j < d_; ++j) best = size(k, j) > size(k, best) ? j : best;
      return best;
    };
    for (std::size_t k = 0; k < directions.rows; ++k) {
      const std::size_t pivot = largest(k);
      for (std::size_t l = 0; l < directions.rows; ++l) {
        if (l != k)
          add_scaled(directions[l], -directions(l, pivot) / directions(k, pivot), directions[k]);
      }
    }
    for (std::size_t k = 0; k < directions.rows; ++k) {
      // An unknown that changes nothing by itself is named by itself.
      const std::size_t pivot = largest(k);
      std::size_t named = pivot;
      for (std::size_t j = 0; j < d_; ++j)
        named = idle(j) && size(k, j) > 0.5 * size(k, pivot) ? j : named;
      if (idle(named)) {
        for (std::size_t j = 0; j < d_; ++j) directions(k, j) *= j == named ? 1 : 0;
      }
      const double least = 0.25 * size(k, largest(k));
      double first = 0;
      for (std::size_t j = 0; j < d_; ++j) {
        if (first == 0 && size(k, j) >= least) first = directions(k, j);
        report_.free.push_back(size(k, j) >= least ? directions(k, j) / first : 0);
      }
    }
  }

  // The covariance is a sandwich: each cell's residual is put through the estimator as if it were
  // an error in the data. Where the weights were learned, they are those without that cell.
  void set_estimate(const Study& study, const Response& response) {
    const bool learned = problem_.observed_cov.empty();
    const Matrix normal = gram(model_.slopes);
    const Matrix gain = Cholesky(normal).solved(model_.slopes.transposed()).transposed();
    Matrix one_run(d_, d_);
    Summary misfits;
    double squared_weights = 0;
    for (std::size_t i = 0; i < surface_.weights.size(); ++i) {
      const Vector error =
          metric_.whitened(Vector(surface_.residuals[i].begin(), surface_.residuals[i].end()));
      const Vector shift = gain * error, absorbed = shift * model_.slopes;
      const double misfit = std::max(dot(error, error) - dot(absorbed, absorbed), 0.0);
      const double own =
          std::min(surface_.weights[i], 1.0) * misfit / (surface_.freedom + surface_.prior_freedom);
      const double inflation = learned ? 1 / square(std::max(1 - own, 0.05)) : 1;
      one_run.add_outer(surface_.weights[i] * inflation, shift, shift);
      misfits.merge({surface_.weights[i], misfit * inflation});
      squared_weights += square(surface_.weights[i]);
    }
    for (double& value : one_run.values) value /= misfits.count;
    const double level_variance = surface_.variance_at(step_.z);
    const Vector left = model_.at(step_.z);

    // Errors in the slopes and in the weights move the estimate as far as a misfit is left.
    Matrix covariance(d_, d_), simulation(d_, d_);
    add_scaled(simulation.values, level_variance, one_run.values);
    add_scaled(covariance.values, level_variance, one_run.values);
    if (problem_.fit) {
      const Matrix unbiased = inverse(normal) * surface_.slope_covariance * inverse(normal);
      const double noise = learned ? dot(left, left) : noise_along(left);
      add_scaled(simulation.values, noise, unbiased.values);
      add_scaled(simulation.values, learned ? dot(left, left) / surface_.freedom : 0,
                 one_run.values);
      const Matrix data = learned ? one_run : inverse(normal);
      add_scaled(covariance.values, 1, data.values);
      add_scaled(covariance.values, (learned ? 2.0 : 1) * noise, unbiased.values);
      test_fit(left, level_variance, misfits, learned);
    }

    const double cells = std::min(square(misfits.count) / squared_weights, surface_.freedom);
    const double freedom = 1 / ((learned ? 1 / cells : 0) + 2.0 / square(response.weakest + 1));
    double critical = student_critical(normal_critical(study.confidence), freedom);
    if (study.stopping) critical *= 1 + 1.5 / freedom;
    set_intervals(covariance, simulation, critical, response.weakest);
  }

  // The variance of one run's noise along a whitened direction.
  [[nodiscard]] double noise_along(Values direction) const {
    const Matrix whitened = metric_.whitened(metric_.whitened(surface_.noise).transposed());
    return dot(direction, whitened * direction);
  }

  void set_intervals(const Matrix& covariance, const Matrix& simulation, double critical,
                     double weakest) {
    const std::vector<Transform> around = frame_.transforms(problem_);
    Matrix axes = frame_.axes;
    for (std::size_t at = 0; at < d_ * d_; ++at) {
      const Transform& transform = around[at % d_];
      axes.values[at] *= transform.stretch(transform.point(step_.offsets[at % d_]));
    }
    Matrix in_unknowns = axes.transposed() * covariance * axes;
    for (std::size_t j = 0; j < d_; ++j) {
      for (std::size_t l = 0; l < j; ++l) in_unknowns(l, j) = in_unknowns(j, l);
    }
    report_.covariance = in_unknowns.values;
    const Matrix in_offsets = frame_.axes.transposed() * covariance * frame_.axes;
    const Matrix simulated = axes.transposed() * simulation * axes;
    double excess = 0;
    bool settled = true;
    const Matrix undone = undone_bends();
    const double bent =
        weakest < 1000 ? 1 : std::min(std::sqrt(dot(undone.values, undone.values)), 1.0);
    for (std::size_t j = 0; j < d_; ++j) {
      const auto at = [&](double offset) {
        return std::clamp(around[j].point(offset), problem_.low[j], problem_.high[j]);
      };
      const double offset = step_.offsets[j], side = step_.on_bound[j];
      // Without noise, the last step is what is in doubt; and the frame, if the root is singular.
      const double half =
          critical * std::sqrt(in_offsets(j, j)) +
          (report_.noiseless && !problem_.fit ? 2 * std::abs(offset) + 4 * bent * frame_.extent(j) +
                                                    epsilon<> * std::abs(frame_.centre[j])
                                              : 0);
      report_.root[j] = side == 0 ? at(offset) : side < 0 ? problem_.low[j] : problem_.high[j];
      report_.low[j] = std::min(at(offset - half), report_.root[j]);
      report_.high[j] = std::max(at(offset + half), report_.root[j]);
      report_.standard_error[j] = std::sqrt(report_.covariance[j * d_ + j]);
      report_.simulation_error[j] = std::sqrt(simulated(j, j));
      excess =
          std::max(excess, simulated(j, j) / (report_.covariance[j * d_ + j] - simulated(j, j)));
      const double size = std::max(std::abs(report_.root[j]), 1e-6 * size_of_start(problem_, j));
      const double unit = std::max(size, problem_.fit ? report_.standard_error[j] : 0);
      vague_ = vague_ || half > 1e-3 * std::max(size, 1e-3 * size_of_start(problem_, j));
      settled = settled && frame_.extent(j) < (problem_.fit ? 1e-5 : 1e-7) * unit;
    }
    report_.on_bound = step_.on_bound;
    report_.last = report_.root;
    report_.status = Status::converged;
    report_.final = report_.noiseless && settled;
    // A fit ends once the simulation's error is a tenth of the data's.
    constexpr double tenth = 0.1;
    if (problem_.fit && !report_.final) {
      const bool enough =
          !report_.noiseless && excess >= 0 && surface_.freedom > static_cast<double>(m_ + 10);
      report_.evaluations_needed =
          enough ? std::ceil(surface_.runs * std::max(excess / square(tenth) - 1, 0.0))
                 : surface_.runs;
    }
  }

  // The misfit that is left, against those that single runs would leave.
  void test_fit(Values left, double level_variance, const Summary& misfits, bool learned) {
    const Matrix covariance = distance_covariance(problem_, surface_);
    const Vector residual = surface_.mean_at(step_.z);
    double spare = -static_cast<double>(d_);
    bool impossible = false;
    for (std::size_t j = 0; j < m_; ++j) {
      spare += metric_.keeps(j) ? 1 : 0;
      double variance = covariance(j, j) * (learned ? 1 + level_variance : 1);
      if (variance == 0) {  // a statistic that is constant, or a mix of others
        for (std::size_t i = 0; i < surface_.weights.size(); ++i)
          variance += surface_.weights[i] * square(surface_.residuals(i, j)) / misfits.count;
      }
      const bool equal = std::abs(residual[j]) <= 1e-7 * std::abs(problem_.target[j]);
      impossible = impossible || (variance == 0 && !equal);
      report_.fitted[j] = problem_.target[j] + residual[j];
      report_.residual_error[j] = std::sqrt(variance);
      report_.residuals[j] = variance == 0 && equal ? 0 : -residual[j] / std::sqrt(variance);
    }
    if (spare < 1 && !impossible) return;
    // Their mean and variance are matched by a scaled chi-square.
    const double mean = learned ? misfits.mean * (1 + level_variance) : spare;
    const double shape =
        learned ? std::clamp(2 * square(misfits.mean) * misfits.count / misfits.scatter, 0.5, spare)
                : spare;
    report_.p_value = impossible ? 0
                                 : f_tail(dot(left, left) / mean, shape,
                                          learned ? shape * surface_.freedom : infinity<>);
  }

  const SolveProblem& problem_;
  const Frame& frame_;
  const Surface& surface_;
  SolveReport& report_;
  std::size_t d_, m_;
  Cholesky metric_;
  LinearModel model_;
  Step step_;
  bool vague_ = false;  // without noise, so wide an interval means that the steps never closed in
};

/// `stalled` says that steps have stopped gaining.
inline void infer(const Study& study, const Frame& frame, const Surface& surface, bool stalled,
                  SolveReport& report) {
  Inference(study, frame, surface, report).write(study, stalled);
}

}  // namespace rmcore::detail::system
