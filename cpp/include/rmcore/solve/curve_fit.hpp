// Fits the local curve to one window, and judges whether it suits the observations there.
#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>

#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/regression.hpp"
#include "rmcore/solve/small_matrix.hpp"

namespace rmcore::detail {

/// The points that a curve is fitted to, and a guess at its k for a unit of offset.
struct Window {
  double centre = 0, radius = 0, bend = 0;
};

/// Two or three integers leave no shape to get wrong.
[[nodiscard]] inline bool has_shape(const Domain& domain, double radius) {
  return !domain.integer() || radius >= 3;
}

/// Keeps references to its arguments.
class CurveFit {
 public:
  CurveFit(Regression& regression, const Domain& domain)
      : regression_(&regression), domain_(&domain) {}

  /// Nothing if the window shows no zero well inside it, or the curve plainly does not suit it.
  [[nodiscard]] std::optional<LocalCurve> operator()(const Window& window) {
    if (shape(window) == nullptr) return std::nullopt;
    const auto tangent = curve_.find_zero(*domain_, regression_->setting().direction);
    if (!tangent || !(std::abs(curve_.zero) < farthest_zero)) return std::nullopt;
    if (has_shape(*domain_, window.radius) && !suits_centre()) return std::nullopt;
    curve_.errors = regression_->errors(tangent->level, tangent->slope, curve_.balance);
    return curve_.errors.level_variance > 0 ? std::optional(curve_) : std::nullopt;
  }

  /// The curve with no zero or errors yet, or null. It lasts until the next fit.
  [[nodiscard]] const LocalCurve* shape(const Window& window) {
    curve_ = {domain_->chart(window.centre, window.radius), window.radius};
    curve_.best_bend = limit_bend(window.bend * window.radius);
    if (!regression_->select(curve_.chart, window.radius)) return nullptr;
    curve_.count = regression_->count();
    // Gauss-Newton steps in k. Starting from the last stage's k, one is usually enough.
    for (int step = 0; step < 3; ++step) {
      if (!improve_bend()) return nullptr;
      if (std::abs(curve_.best_bend - curve_.bend) < 0.7) break;
    }
    return &curve_;
  }

 private:
  static constexpr double farthest_zero = 0.7;  // of the radius

  bool improve_bend() {
    const double bend = curve_.bend = curve_.best_bend;
    if (!regression_->set_terms([bend](double d) { return basis(d, bend); })) return false;

    // A prior on k. A mean seldom bends much over a rise that is small beside the noise, and
    // where one sign is rare it bends as a rare probability does: by the skewness of the signs.
    const double line = regression_->line(), rise = line / std::sqrt(regression_->mean_square());
    const double share = (regression_->above() + 2) / (curve_.count + 4);
    const double skewness = (1 - 2 * share) / std::sqrt(share * (1 - share));
    const double charted = curve_.chart.bend() * curve_.radius;
    const double expected = limit_bend(0.8 * skewness * rise);
    // Its tails are heavy: the more the last estimate surprised it, the less it holds.
    const double surprise = bend - expected, slack = surprise * surprise;
    const double doubt =
        (3 + skewness * skewness / 2) * rise * rise + charted * charted + slack * slack;
    const double ridge = std::min(1 / (rise * rise * std::min(doubt, 4.0)), 1e9 * curve_.count);
    if (!regression_->solve(ridge, -line * surprise)) return false;

    curve_.coefficients = regression_->coefficients();
    const double step = std::clamp(curve_.coefficients[2] / curve_.coefficients[1], -1.5, 1.5);
    curve_.best_bend = limit_bend(bend + step);
    curve_.unexpected_bend =
        std::abs(curve_.best_bend - expected - charted / 2) - std::abs(charted) / 2;
    return std::isfinite(curve_.best_bend);
  }

  // The third of the observations nearest to the zero must have both signs, and agree with the
  // curve within three standard errors. Otherwise the window is too wide for this shape.
  // They also give the balance of the signs.
  bool suits_centre() {
    const auto rows = regression_->rows();
    const double zero = curve_.zero;
    auto right = std::ranges::lower_bound(rows, zero, {}, &Regression::Row::d), left = right;
    double count = 0, above = 0, squares = 0, miss = 0;
    while (count < 0.35 * curve_.count && right - left < std::ssize(rows)) {
      const bool rightward =
          left == rows.begin() || (right != rows.end() && right->d - zero < zero - (left - 1)->d);
      const Regression::Row& row = rightward ? *right++ : *--left;
      count += row.cell->count;
      above += row.cell->above;
      squares += row.cell->squares();
      miss += row.cell->count * regression_->residual(row);
    }
    const double rarer = std::min(above, count - above);
    const double share = (rarer + 1) / (count + 2), evenness = 4 * share * (1 - share);
    curve_.balance = std::cbrt(evenness * evenness);
    return rarer > 0 && miss * miss <= 9 * regression_->setting().inflation * squares;
  }

  Regression* regression_;
  const Domain* domain_;

  LocalCurve curve_;  // the fit in hand
};

}  // namespace rmcore::detail
