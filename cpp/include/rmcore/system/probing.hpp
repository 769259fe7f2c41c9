// How widely and how often to probe: enough to measure the slopes, and no more.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/solve/problem.hpp"
#include "rmcore/system/curvature.hpp"
#include "rmcore/system/design.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/frame.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

/// An equation with yes-or-no outcomes is linear only within about this strength.
inline constexpr double unproven_strength = 0.45;
/// Scouts that miss by this part leave the probes' slope wrong by about a twentieth.
inline constexpr double allowed_shortfall = 0.4;

/// What a stage has shown about the linear model.
struct Survey {
  Vector bend;
  Shortfall shortfall;
  bool far = false;  // the root is surely not within the frame

  explicit Survey(const Fit& fit)
      : bend(bends(fit, 1.25)),
        shortfall(system::shortfall(fit)),
        far(largest(fit.newton.move) > 1) {
    for (std::size_t i = 0; i < fit.size(); ++i) {
      const double noise = fit.sd(i) * (0.2 + 3 / std::sqrt(fit.level.count));
      far = far || std::abs(fit.level.y[i]) > std::hypot(noise, 20 * fit.floor[i]);
    }
  }

  [[nodiscard]] bool off_by(double value) const {
    return value > std::max(allowed_shortfall, 2.3 * shortfall.error);
  }
  [[nodiscard]] bool saturated() const { return off_by(shortfall.value); }
  [[nodiscard]] bool linear() const {
    return std::abs(shortfall.value) + 1.0 * shortfall.error < allowed_shortfall;
  }
};

/// A strength is the response to a probe, in standard deviations of one observation.
class Probing {
 public:
  Probing() = default;
  Probing(View start, Box box)
      : frame_(first_frame(start, box)),
        limits_(start.size(), unbounded),
        relief_(start.size(), 1),
        reach_(start.size()) {
    for (std::size_t i = 0; i < start.size(); ++i) {
      reach_[i] =
          std::min(0.24 * (box[i].high - box[i].low), 1e15 * std::max(std::abs(start[i]), 1.0));
    }
  }

  [[nodiscard]] const Matrix& frame() const { return frame_; }
  /// The part of a stage to spend away from its centre.
  [[nodiscard]] double share() const { return share_; }
  /// Whether some direction has been growing without a sign of curvature.
  [[nodiscard]] bool growing() const { return growing_; }
  /// How many times the faintest direction has grown without showing a response.
  [[nodiscard]] double blind_growth() const { return blind_growth_; }
  /// Whether the frame is still far from its size.
  [[nodiscard]] bool rescaling() const { return rescaling_; }
  /// The evaluations in a stage that would notice a response of the strength that is aimed at.
  [[nodiscard]] double noticing_size() const {
    const auto d = static_cast<double>(frame_.size);
    return std::min(70.0 * d, 440.0 + 10 * d) * std::min(square(unproven_strength / safe_), 1.0);
  }

  void widen() { frame_ = limited(frame_ * Matrix(frame_.size, 2), reach_); }

  /// Prepares for a stage at `next`, after which `pooled` evaluations will lie near it.
  void adapt(const Fit& fit, const Survey& survey, View next, Box box, double pooled) {
    const auto d = static_cast<double>(fit.size());
    const bool alarmed = limit_bends(fit, survey);
    revise_safe_strength(fit, survey);

    // The slopes' errors add d / signal^2 to the root's relative variance, where signal is a
    // response in standard errors. It is made to vanish slowly, and with it the probes' share.
    const double signal_squared =
        (20.0 + 4.0 * d) * std::pow(std::max(pooled / d / 100, 1.0), 0.25);
    const double need = signal_squared * d / pooled;  // share * strength^2
    const double share = std::clamp(std::cbrt(need / 9.0), 0.02, most_share);
    const double enough = std::sqrt(need / share);
    const bool faint = fit.basis.ratio(fit.size() - 1) < 4.0;
    const double safe = safe_ * (survey.far ? 2.25 : faint ? 1.4 : 1);
    const double generous = std::clamp(safe_ / unproven_strength / 1.5, 1.0, 2.0);
    aimed_ = std::min(safe, std::max(generous * enough, survey.far ? 1.0 : 0.0));
    // The faintest direction decides the error. Unless the root is far along the strong ones, much
    // stronger probes there would only use up its range.
    const double faintest = fit.basis.strength.back() + std::sqrt(d / 2) * fit.basis.error.back();
    double useful = std::max(2.0 * faintest, 0.25 * enough + 0.1);
    const Vector residual = fit.whiten * fit.residual;
    for (std::size_t k = 0; k < fit.newton.rank; ++k) {
      if (fit.basis.strength[k] > 2.0 * faintest)
        useful = std::max(useful, 0.5 * std::abs(dot(residual, fit.basis.unit[k])));
    }
    if (cramped_) aimed_ = std::min(aimed_, useful);

    Matrix frame = equalized(fit, aimed_, growing_ ? fastest_growth : 2);
    if (fit.exact() && fit.full_rank()) {
      scale(frame.values, std::clamp(largest(fit.newton.move), fastest_shrinking, 1.0));
    }
    // Extents that are a good part of the room follow it, as they would in the logarithm.
    Vector units(fit.size(), 1);
    for (std::size_t i = 0; i < fit.size(); ++i) {
      const double space = fit.atlas.room(i);
      if (fit.extents[i] < space && fit.extents[i] > 0.05 * space)
        units[i] = space / room(next[i], box[i]);
      limits_[i] /= units[i];
    }
    frame = in_units(std::move(frame), units);
    const Vector limits = limits_at(fit, survey, next, box);
    cramped_ = !std::ranges::equal(row_extents(frame), limits, [](double extent, double limit) {
      return extent < 0.7 * limit;
    });
    frame = limited(std::move(frame), limits);

    // What became of each measured direction tells how strong it will be.
    const Matrix back = inverse(frame) * in_units(frame_, units) * fit.basis.direction;
    if (!std::isfinite(norm(back.values))) return;
    double most = 0;
    double least = unbounded;
    double faintness = 0;
    double weakest = unbounded;
    for (std::size_t k = 0; k < fit.size(); ++k) {
      const double factor = 1 / norm(back[k]);
      most = std::max(most, factor);
      least = std::min(least, factor);
      const double strength = factor * std::max(fit.basis.strength[k], fit.basis.error[k]);
      faintness += square(enough / strength) / d;
      weakest = std::min(weakest, strength);
    }
    rescaling_ = (growing_ && most > 1.9) || least < 1.0 / 3;
    const bool proven = fit.basis.rank(proving_excess) == fit.size();
    blind_growth_ = proven ? 1 : std::max(blind_growth_ / norm(back[fit.size() - 1]), 1.0);
    growing_ = most > 1.4 && !alarmed;
    frame_ = std::move(frame);
    // Probes that cannot be strong enough make up for part of it with their number.
    const double wanted = std::max(share * std::pow(faintness, 0.7), 0.45 * need / square(weakest));
    share_ = std::clamp(wanted, share / square(generous), std::max(share, 0.5));
    if (survey.far || !fit.full_rank()) share_ = most_share;
  }

  void record(Tape& tape) {
    tape.matrix(frame_);
    for (Vector* values : {&limits_, &relief_, &reach_}) tape.vector(*values);
    for (double* value : {&safe_, &aimed_, &blind_growth_}) tape.number(*value);
    tape.bounded(share_, 0, most_share);
    for (bool* flag : {&cramped_, &growing_, &rescaling_}) tape.index(*flag, 2);
  }

 private:
  static constexpr double most_share = 0.6;

  /// Holds each unknown to the extent at which its bend is tolerable. A limit that is not
  /// confirmed wears off faster and faster. Returns whether some extent must shrink.
  bool limit_bends(const Fit& fit, const Survey& survey) {
    // Pairs cancel the bend, and leave about its square in the slope. While a response is faint or
    // the root is far, noise does more harm than that.
    const double signal = std::max(fit.basis.ratio(fit.size() - 1), 3.0);
    const double allowed = std::max({0.45, 2.0 / signal, survey.far ? 0.5 : 0});
    const double first_relief = 1.17;
    bool alarmed = false;
    for (std::size_t i = 0; i < fit.size(); ++i) {
      double part = std::max(std::sqrt(allowed / survey.bend[i]), 0.33);
      for (const Chord& chord : fit.neighbours.front().probes) {
        if (chord.infinite() && std::abs(chord.reach[i]) > fit.extents[i] / 2)
          part = std::min(part, 0.4);
      }
      // Probes that outreach their room were a bet that the bound is no singularity.
      if (!fit.atlas.curved(i) && survey.bend[i] > 0.25)
        part = std::min(part, std::max(0.8 * fit.atlas.room(i) / fit.extents[i], 0.25));
      alarmed = alarmed || part < 1;
      relief_[i] = std::clamp(part < 1 ? 1 : std::pow(relief_[i], 1.5), first_relief, 16.0);
      limits_[i] = std::min(limits_[i] * relief_[i], part * fit.extents[i]);
    }
    return alarmed;
  }

  /// Strong probes are allowed only as far as the scouts vouch for them.
  void revise_safe_strength(const Fit& fit, const Survey& survey) {
    const double tested = std::min(safe_, aimed_);
    if (survey.saturated()) {
      const double part = std::max(allowed_shortfall / survey.shortfall.value, 0.55);
      safe_ = std::max(tested * part, 0.17);
    } else if (survey.off_by(-survey.shortfall.value)) {
      safe_ = std::min(safe_, std::max(tested / 2, unproven_strength));
    } else if (survey.linear()) {
      const double proven = std::max(1.6 * safe_, fit.basis.strength.back() / 2);
      safe_ = std::max(safe_, std::min(proven, 2.5 * aimed_));
    }
  }

  [[nodiscard]] Vector limits_at(const Fit& fit, const Survey& survey, View next, Box box) const {
    const Matrix directions = in_units(fit.frame * fit.basis.direction, fit.extents);
    const Vector responses = row_extents(fit.response);
    Vector limits = limits_;
    for (std::size_t i = 0; i < fit.size(); ++i) {
      limits[i] = std::min(limits[i], reach_[i]);
      double variance = 0;  // the least that one observation could leave, in extents
      for (std::size_t k = 0; k < fit.size(); ++k) {
        variance +=
            square(directions(i, k) / std::max(fit.basis.strength[k], 2 * fit.basis.error[k]));
        // Effects that cancel each other must leave a double some digits.
        if (responses[k] > 0)
          limits[i] = std::min(limits[i], 1e8 * responses[k] / std::abs(fit.jacobian(k, i)));
      }
      // A model is often singular at a bound. Probes keep their distance, unless that leaves them
      // too weak to show anything.
      const double space = room(next[i], box[i]);
      const bool unseen = !fit.full_rank() && survey.bend[i] == 0 &&
                          (fit.extents[i] > space || 0.22 * std::sqrt(variance) > 1);
      if (unseen) continue;
      const double weakest = 0.15 * std::sqrt(variance) * fit.extents[i];
      limits[i] =
          std::min(limits[i],
                   std::max((fit.basis.ratio(fit.size() - 1) < 6.0 ? 0.7 : 0.5) * space, weakest));
    }
    return limits;
  }

  Matrix frame_;
  Vector limits_;  // on each unknown's extent, from curvature
  Vector relief_;  // the factor by which each limit eases in a stage
  Vector reach_;   // the most that each unknown is ever moved
  double safe_ = unproven_strength;
  double aimed_ = 1;  // the strength that the frame was made for
  double share_ = most_share;
  double blind_growth_ = 1;
  bool cramped_ = false;  // some unknown is near its limit
  bool growing_ = false;
  bool rescaling_ = false;
};

}  // namespace rmcore::detail::system
