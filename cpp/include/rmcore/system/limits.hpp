// How far probes may move each unknown.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/constants.hpp"
#include "rmcore/system/atlas.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/survey.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

class Limits {
 public:
  Limits() = default;
  Limits(View start, Box box) : linear_(start.size(), infinity<>), relief_(start.size(), 1) {
    for (std::size_t i = 0; i < start.size(); ++i) {
      const double decades_away = 1e15 * std::max(std::abs(start[i]), 1.0);
      ever_.push_back(std::min(widest_part * (box[i].high - box[i].low), decades_away));
    }
  }

  /// The most that each unknown is ever moved.
  [[nodiscard]] const Vector& ever() const { return ever_; }

  /// Holds each unknown to the extent at which its bend is tolerable. A limit that is not
  /// confirmed wears off faster and faster. Returns whether some extent must shrink.
  bool revise(const Fit& fit, const Survey& survey) {
    // Pairs cancel the bend, and leave about its square in the slope. While a response is faint or
    // the root is far, noise does more harm than that.
    const double allowed =
        std::max(2 / std::max(survey.signal, 3.0), survey.far ? 0.5 : allowed_bend);
    bool shrinks = false;
    for (std::size_t i = 0; i < fit.size(); ++i) {
      double part = std::max(std::sqrt(allowed / survey.bend[i]), deepest_cut);
      if (met_infinity(fit, i)) part = std::min(part, 0.4);
      // Probes that outreach their room were a bet that the bound is no singularity.
      if (!fit.atlas.curved(i) && survey.bend[i] > 0.25) {
        part = std::min(part, std::max(0.8 * fit.atlas.room(i) / fit.extents[i], 0.25));
      }
      shrinks = shrinks || part < 1;
      relief_[i] = std::clamp(part < 1 ? 1 : std::pow(relief_[i], 1.5), least_relief, most_relief);
      linear_[i] = std::min(linear_[i] * relief_[i], part * fit.extents[i]);
    }
    return shrinks;
  }

  /// Keeps up with a frame whose rows were divided by `units`.
  void rescale(View units) {
    for (std::size_t i = 0; i < units.size(); ++i) linear_[i] /= units[i];
  }

  /// For a stage at `next`.
  [[nodiscard]] Vector at(View next, Box box, const Fit& fit, const Survey& survey) const {
    const Matrix directions = in_units(fit.frame * fit.basis.direction, fit.extents);
    const Vector responses = row_extents(fit.response);
    Vector limits(fit.size());
    for (std::size_t i = 0; i < fit.size(); ++i) {
      double limit = std::min(linear_[i], ever_[i]);
      double variance = 0;  // the least that one observation could leave, in extents
      for (std::size_t k = 0; k < fit.size(); ++k) {
        const double strength = std::max(fit.basis.strength[k], 2 * fit.basis.error[k]);
        variance += square(directions(i, k) / strength);
        // Effects that cancel each other must leave a double some digits.
        const double cancelling = 1e8 * responses[k] / std::abs(fit.jacobian(k, i));
        if (responses[k] > 0) limit = std::min(limit, cancelling);
      }
      // A model is often singular at a bound. Probes keep within their room, unless that leaves
      // them too weak to show anything.
      const double space = room(next[i], box[i]);
      // An extent of sqrt(variance) times the present one would have a strength of about 1.
      const bool unseen = !fit.full_rank() && survey.bend[i] == 0 &&
                          (fit.extents[i] > space || 0.22 * std::sqrt(variance) > 1);
      const double within_room = (survey.signal < 6 ? 0.7 : 0.5) * space;
      const bool harmless_bound = !fit.atlas.curved(i) && survey.bend[i] == 0;
      const double barely_felt =
          (harmless_bound ? 0.35 : 0.15) * std::sqrt(variance) * fit.extents[i];
      limits[i] = unseen ? limit : std::min(limit, std::max(within_room, barely_felt));
    }
    return limits;
  }

  void record(Tape& tape) {
    for (Vector* values : {&linear_, &relief_, &ever_}) tape.vector(*values);
  }

 private:
  static constexpr double widest_part = 0.24;  // of the bounds, so that scouts too fit within them
  static constexpr double allowed_bend = 0.45;
  static constexpr double deepest_cut = 0.33;  // in one stage, since a bend is measured roughly
  static constexpr double least_relief = 1.17;
  static constexpr double most_relief = 16;

  [[nodiscard]] static bool met_infinity(const Fit& fit, std::size_t i) {
    return std::ranges::any_of(fit.neighbours.front().probes, [&](const Chord& chord) {
      return chord.infinite() && std::abs(chord.reach[i]) > fit.extents[i] / 2;
    });
  }

  Vector linear_;  // from curvature
  Vector relief_;  // the factor by which each of those eases in a stage
  Vector ever_;
};

}  // namespace rmcore::detail::system
