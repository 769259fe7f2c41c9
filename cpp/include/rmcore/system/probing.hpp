// How widely and how often to probe: enough to measure the slopes, and no more.
//
// A strength is the response to a probe, in standard deviations of one observation.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/constants.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/frame.hpp"
#include "rmcore/system/limits.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/survey.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

inline constexpr double most_probe_share = 0.6;

/// What the probes owe to `pooled` evaluations near the root. The slopes' errors add d / signal^2
/// to its relative variance, where the signal is a response in standard errors. That is made to
/// vanish slowly. Strong probes risk bias and many cost precision, so both dwindle together.
struct Need {
  double information;  // share * strength^2
  double share;
  double strength;

  Need(double d, double pooled)
      : information((20 + 4 * d) * std::pow(std::max(pooled / d / 100, 1.0), 0.25) * d / pooled),
        share(std::clamp(std::cbrt(information / 9), 0.02, most_probe_share)),
        strength(std::sqrt(information / share)) {}
};

class Probing {
 public:
  Probing() = default;
  Probing(View start, Box box) : frame_(first_frame(start, box)), limits_(start, box) {}

  [[nodiscard]] const Matrix& frame() const { return frame_; }
  /// The part of a stage to spend away from its centre.
  [[nodiscard]] double share() const { return share_; }
  /// Whether some direction has been growing without a sign of curvature.
  [[nodiscard]] bool growing() const { return growing_; }
  /// How many times the faintest direction has grown without showing a response.
  [[nodiscard]] double blind_growth() const { return blind_growth_; }
  /// Whether the frame is still far from its size.
  [[nodiscard]] bool rescaling() const { return rescaling_; }

  /// The evaluations in a stage that would notice a response before the probes outgrow it.
  [[nodiscard]] double noticing_size() const {
    const auto d = static_cast<double>(frame_.size);
    return std::min(70 * d, 440 + 10 * d) * std::min(square(unproven_strength / safe_), 1.0);
  }

  void widen() { frame_ = limited(frame_ * Matrix(frame_.size, 2), limits_.ever()); }

  /// Prepares for a stage at `next`, after which `pooled` evaluations will lie near it.
  void adapt(const Fit& fit, const Survey& survey, View next, Box box, double pooled) {
    const Need need(static_cast<double>(fit.size()), pooled);
    const bool too_wide = limits_.revise(fit, survey);
    revise_safe_strength(fit, survey);
    aimed_ = strength_for(fit, survey, need);

    Matrix frame = equalized(fit, aimed_, growing_ ? fastest_growth : 2);
    if (fit.exact() && fit.full_rank()) {  // nothing but the steps calls for any width
      scale(frame.values, std::clamp(largest(fit.newton.move), fastest_shrinking, 1.0));
    }
    const Vector units = change_of_room(fit, next, box);
    limits_.rescale(units);
    frame = in_units(std::move(frame), units);
    const Vector limits = limits_.at(next, box, fit, survey);
    const auto well_within = [](double extent, double limit) { return extent < 0.7 * limit; };
    cramped_ = !std::ranges::equal(row_extents(frame), limits, well_within);
    frame = limited(std::move(frame), limits);

    const Matrix measured = inverse(frame) * in_units(frame_, units) * fit.basis.direction;
    if (!std::isfinite(norm(measured.values))) return;
    Vector growth(fit.size());  // of each direction that the fit measured
    for (std::size_t k = 0; k < fit.size(); ++k) growth[k] = 1 / norm(measured[k]);
    rescaling_ = (growing_ && largest(growth) > full_growth) || std::ranges::min(growth) < deep_cut;
    growing_ = largest(growth) > clear_growth && !too_wide;
    const bool proven = fit.basis.rank(proving_excess) == fit.size();
    blind_growth_ = proven ? 1 : std::max(blind_growth_ * growth.back(), 1.0);
    share_ = survey.far || !fit.full_rank() ? most_probe_share : share_for(fit, growth, need);
    frame_ = std::move(frame);
  }

  void record(Tape& tape) {
    tape.matrix(frame_);
    limits_.record(tape);
    for (double* value : {&safe_, &aimed_, &blind_growth_}) tape.number(*value);
    tape.bounded(share_, 0, most_probe_share);
    for (bool* flag : {&cramped_, &growing_, &rescaling_}) tape.index(*flag, 2);
  }

 private:
  /// An equation with yes-or-no outcomes is linear only within about this strength.
  static constexpr double unproven_strength = 0.45;
  static constexpr double least_strength = 0.13;
  /// Changes of length in one stage. Unless it grew in the last one, a direction at most doubles.
  static constexpr double clear_growth = 1.4;
  static constexpr double full_growth = 1.9;
  static constexpr double deep_cut = 1.0 / 3;

  /// Strong probes are allowed only as far as the scouts vouch for them.
  void revise_safe_strength(const Fit& fit, const Survey& survey) {
    const double tested = std::min(safe_, aimed_);
    if (survey.saturated()) {
      const double part = std::max(allowed_shortfall / survey.shortfall.value, 0.55);
      safe_ = std::max(part * tested, least_strength);
    } else if (survey.steepening() || survey.bent()) {
      safe_ = std::min(safe_, std::max(tested / 2, unproven_strength));
    } else if (survey.linear()) {
      const double proven = std::max(1.6 * safe_, fit.basis.strength.back() / 2);
      safe_ = std::max(safe_, std::min(proven, 2.5 * aimed_));
    }
  }

  /// Equations that have proved linear can take fewer probes, so many times as strong.
  [[nodiscard]] double generosity() const {
    return std::clamp(safe_ / unproven_strength / 1.5, 1.0, 2.0);
  }

  [[nodiscard]] double strength_for(const Fit& fit, const Survey& survey, const Need& need) const {
    // A rough slope serves to find the way.
    const double daring = survey.far ? 2.25 : survey.signal < 4 ? 1.3 : 1;
    const double wanted = std::max(generosity() * need.strength, survey.far ? 1.0 : 0.0);
    const double strength = std::min(daring * safe_, wanted);
    if (!cramped_) return strength;

    // The faintest direction decides the error. Unless the root is far along the strong ones, much
    // stronger probes there would only use up its range.
    const double doubt = std::sqrt(static_cast<double>(fit.size()) / 2) * fit.basis.error.back();
    const double ample = 2 * (fit.basis.strength.back() + doubt);
    double useful = std::max(ample, 0.25 * need.strength + 0.1);
    const Vector residual = fit.whiten * fit.residual;
    for (std::size_t k = 0; k < fit.newton.rank; ++k) {
      if (fit.basis.strength[k] <= ample) continue;
      useful = std::max(useful, std::abs(dot(residual, fit.basis.unit[k])) / 2);
    }
    return std::min(strength, useful);
  }

  /// Probes that cannot be strong enough make up for part of it with their number.
  [[nodiscard]] double share_for(const Fit& fit, View growth, const Need& need) const {
    double faintness = 0;
    double weakest = infinity<>;
    for (std::size_t k = 0; k < fit.size(); ++k) {
      const double strength = growth[k] * std::max(fit.basis.strength[k], fit.basis.error[k]);
      faintness += square(need.strength / strength) / static_cast<double>(fit.size());
      weakest = std::min(weakest, strength);
    }
    const double wanted =
        std::max(need.share * std::pow(faintness, 0.7), 0.45 * need.information / square(weakest));
    return std::clamp(wanted, need.share / square(generosity()), std::max(need.share, 0.5));
  }

  /// What to divide each extent by, so that one that is a good part of its room stays so.
  [[nodiscard]] static Vector change_of_room(const Fit& fit, View next, Box box) {
    Vector units(fit.size(), 1);
    for (std::size_t i = 0; i < fit.size(); ++i) {
      const double space = fit.atlas.room(i);
      const bool follows = fit.extents[i] < space && fit.extents[i] > 0.05 * space;
      if (follows) units[i] = space / room(next[i], box[i]);
    }
    return units;
  }

  Matrix frame_;
  Limits limits_;
  double safe_ = unproven_strength;
  double aimed_ = 1;  // the strength that the frame was made for
  double share_ = most_probe_share;
  double blind_growth_ = 1;
  bool cramped_ = false;  // some unknown is near its limit
  bool growing_ = false;
  bool rescaling_ = false;
};

}  // namespace rmcore::detail::system
