// A local minimum shows as a bad fit, so a fit that is bad looks elsewhere while its budget lasts.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "rmcore/solve/system/search.hpp"
#include "rmcore/statistics/distributions.hpp"

namespace rmcore::detail::system {

class Restarts {
 public:
  [[nodiscard]] bool scattering() const { return scattering_; }

  /// While it is looking elsewhere, the best minimum so far.
  [[nodiscard]] Frame best_or(const Frame& current) const { return away_ ? best_ : current; }

  /// At a minimum: returns whether to leave it, to scatter or for the better one now in `frame`.
  bool consider(const Study& study, Frame& frame, const Surface& surface, const Step& step,
                bool stalled) {
    if (finished_) return false;
    const auto m = static_cast<double>(surface.level.size()), d = static_cast<double>(frame.size());
    const Matrix covariance = distance_covariance(study.problem, surface);
    const Cholesky metric =
        study.problem.observed_cov.empty() ? surface.noise_factor : Cholesky(covariance);
    const Vector left = LinearModel(metric, surface.slopes, surface.level).at(step.z);
    const double spare = std::max(m - d, 1.0), misfit = dot(left, left) / spare;
    // A rough surface overstates the misfit, so only a gross one is acted on at once.
    const bool settled = step.length < 0.7 && surface.freedom > m;
    const bool bad = f_tail(misfit / (settled ? 1.3 : 5.0), spare, surface.freedom) < 1e-3;
    if (!bad && !stalled) {
      away_ = away_ && misfit > 3;
      return false;
    }
    if (!(misfit >= best_misfit_)) {
      best_ = frame;
      best_misfit_ = misfit;
    }
    distance_ = Distance(study.problem, frame, surface);
    away_ = scattering_ = ++tries_ <= 6.0 && study.data.total() < 0.6 * study.budget;
    finished_ = !scattering_;
    if (finished_) frame = best_;
    if (scattering_ && std::fmod(tries_, 2) == 1 &&
        leave_plateau(study.problem, frame, surface, std::sqrt(dot(left, left))))
      scattering_ = false;
    return true;
  }

  /// Points spread over the bounds, or over a few times each unknown's size where it has none.
  [[nodiscard]] Stage scatter(const Study& study, const Frame& frame) const {
    const SolveProblem& problem = study.problem;
    const std::size_t d = frame.size();
    const Frame origin(problem, problem.start);
    Stage stage;
    stage.size = static_cast<std::uint64_t>(4.0) * d;
    for (std::uint64_t k = 0; k < stage.size; ++k) {
      Vector x(d);
      for (std::size_t j = 0; j < d; ++j) {
        // A Kronecker sequence, which goes on where the last scatter left it.
        const double index = static_cast<double>(k) + tries_ * static_cast<double>(stage.size);
        const double u =
            0.02 + 0.96 * std::fmod(index * std::pow(2, static_cast<double>(j + 1) /
                                                            static_cast<double>(d + 1)),
                                    1.0);
        const double low = problem.low[j], high = problem.high[j];
        const double middle = k % 2 == 0 ? origin.centre[j] : frame.centre[j];
        const Transform around(middle, low, high);
        const double size =
            around.linear() ? std::max(std::abs(middle), 10 * origin.extent(j)) : around.unit();
        x[j] = std::isfinite(high - low) ? std::lerp(low, high, u)
                                         : around.point(4.0 * (u - 0.5) * size);
      }
      stage.add_leg(x, 1);
    }
    return stage;
  }

  /// The best point of the scatter.
  [[nodiscard]] Vector choose(const Study& study) {
    scattering_ = false;
    const Observations& data = study.data;
    const Cholesky metric = distance_.metric();
    std::pair<double, std::size_t> best{infinity<>, data.size() - 1};
    for (std::size_t cell = data.latest_stage(); cell < data.size(); ++cell) {
      Vector level(data.mean(cell).begin(), data.mean(cell).end());
      add_scaled(level, -1, study.problem.target);
      const Vector errors = metric.whitened(distance_.residual(study.problem, level));
      if (dot(errors, errors) < best.first) best = {dot(errors, errors), cell};
    }
    return {data.x(best.second).begin(), data.x(best.second).end()};
  }

  void archive(auto& field) {
    field(best_, best_misfit_, distance_, tries_, scattering_, away_, finished_);
  }

  [[nodiscard]] bool valid(std::size_t d, std::size_t m) const {
    return (tries_ == 0 && !scattering_ && !away_) ? best_misfit_ == infinity<>
                                                   : best_.valid(d) && distance_.valid(m);
  }

 private:
  // An unknown that has strayed to where it changes little goes half the way back to its start.
  static bool leave_plateau(const SolveProblem& problem, Frame& frame, const Surface& surface,
                            double misfit) {
    const Frame origin(problem, problem.start);
    const Matrix to_axes = inverse(frame.axes);
    Vector point = frame.centre;
    for (std::size_t j = 0; j < frame.size(); ++j) {
      const Transform around(point[j], problem.low[j], problem.high[j]);
      const double unit = around.linear() ? frame.units(problem)[j] : around.unit();
      const double back = around.offset(origin.centre[j]);
      const bool idle = surface.effect(to_axes[j]).size * unit < misfit;
      if (idle && std::abs(back) > (around.linear() ? 0.5 : 1) * unit)
        point[j] = around.point(back * 0.5);
    }
    if (point == frame.centre) return false;
    frame = Frame(problem, point);
    return true;
  }

  Frame best_;
  double best_misfit_ = infinity<>, tries_ = 0;
  Distance distance_;
  bool scattering_ = false, away_ = false, finished_ = false;
};

}  // namespace rmcore::detail::system
