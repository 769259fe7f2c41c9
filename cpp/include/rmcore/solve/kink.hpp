// Widens a curve's interval where the observations hint at a kink at the root.
//
// A smooth curve cuts a kink's corner, and so puts the root too far onto the shallow side. The
// rival is two straight lines that meet at the root. Any point where their corner can sit on the
// target is then a root that cannot be ruled out.
#pragma once

#include <algorithm>
#include <cmath>

#include "rmcore/constants.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/curve_fit.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/quantiles.hpp"
#include "rmcore/solve/regression.hpp"
#include "rmcore/solve/small_matrix.hpp"

namespace rmcore::detail {

/// Two lines with their corner at a given offset. It keeps a reference to the regression, which
/// has its cells selected.
class Corner {
 public:
  Corner(Regression& regression, double balance, double z)
      : regression_(&regression), balance_(balance), z_(z) {}

  /// Moves the corner from `at`, in strides, to where `level_score` is `wanted`. NaN if the lines
  /// cannot be fitted on the way.
  [[nodiscard]] double seek(double at, double wanted, double stride) {
    double now = level_score(at);
    const double side = now < wanted ? 1 : -1;
    while (std::abs(at) < farthest) {
      const double next = level_score(at + side * stride);
      if (!(side * (next - wanted) < 0)) return at + side * stride * (wanted - now) / (next - now);
      at += side * stride;
      now = next;
      stride *= 1.3;
    }
    return at;
  }

  /// By how many standard errors the right line is steeper than the left.
  [[nodiscard]] double sharpness(double at) { return fit(at) ? score({0, 0, 1}) : not_a_number<>; }

 private:
  static constexpr double farthest = 0.5;  // of the radius, so that each line has its points

  [[nodiscard]] bool fit(double at) {
    const auto terms = [at](double d) { return Terms<3>{1, d - at, std::abs(d - at)}; };
    return regression_->set_terms(terms) && regression_->solve(0, 0);
  }

  // On the normal scale, and signed as for an increasing g.
  [[nodiscard]] double score(const Terms<3>& term) {
    const FitErrors errors = regression_->errors(term, {}, balance_);
    const double value = regression_->setting().direction * dot(term, regression_->coefficients());
    return value / std::sqrt(errors.level_variance) * z_ / student_critical(z_, errors.freedom);
  }

  [[nodiscard]] double level_score(double at) {
    return fit(at) ? score({1, 0, 0}) : not_a_number<>;
  }

  Regression* regression_;
  double balance_, z_;
};

/// The point that an interval at level z must reach: the curve's own root if nothing hints at a
/// kink, or else the farthest corner on the steep side.
[[nodiscard]] inline double kink_reach(Regression& regression, const Domain& domain,
                                       const LocalCurve& curve, double z) {
  // A kink looks the same at every scale, so the earlier, wider wings help to show it.
  constexpr double wider = 2.2;
  // Scores of sharpness. Smooth runs often reach a hint, so it earns only part of the widening.
  constexpr double hint = 1.4, proof = 2.9, least_share = 0.4;
  // The kinks that stay hidden are those whose intervals miss most often. The rest make up for it.
  constexpr double higher_level = 1.15;

  const double root = curve.root(), radius = wider * curve.radius;
  CurveFit smooth(regression, domain);
  const LocalCurve* wide = smooth.shape({root, radius, curve.best_bend / curve.radius / 2});
  if (wide == nullptr || !(wide->unexpected_bend > 0)) return root;
  const double unexplained = std::min(wide->unexpected_bend / std::abs(wide->best_bend), 1.0);

  Corner corner(regression, curve.balance, z);
  // A corner seldom gains much by moving, so most runs need only this one fit.
  if (!(unexplained * std::abs(corner.sharpness(0)) > hint / 2)) return root;
  const double stride = std::max(curve.standard_error() / radius, 0.005);
  const double zero = corner.seek(0, 0, stride), sharpness = corner.sharpness(zero);
  const double belief = (unexplained * std::abs(sharpness) - hint) / (proof - hint);
  if (!(belief > 0)) return root;
  const double end = corner.seek(zero, std::copysign(higher_level * z, sharpness), stride);
  return std::isnan(end) ? root
                         : wide->point(end * std::lerp(least_share, 1.0, std::min(belief, 1.0)));
}

}  // namespace rmcore::detail
