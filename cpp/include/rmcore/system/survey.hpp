// What a stage has shown about the linear model, as the rules for probing need it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/system/curvature.hpp"
#include "rmcore/system/fit.hpp"
#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// Scouts that miss by this part leave the probes' slope wrong by about a twentieth.
inline constexpr double allowed_shortfall = 0.4;

struct Survey {
  Vector bend;
  Shortfall shortfall;
  double signal;  // the faintest response, in standard errors
  bool far;       // the root is surely not within the frame

  explicit Survey(const Fit& fit)
      : bend(bends(fit, caution)),
        shortfall(system::shortfall(fit)),
        signal(fit.basis.ratio(fit.size() - 1)),
        far(largest(fit.newton.move) > 1) {
    for (std::size_t i = 0; i < fit.size(); ++i) {
      const double noise = fit.sd(i) * (near_strength + 3 / std::sqrt(fit.level.count));
      far = far || std::abs(fit.level.y[i]) > std::hypot(noise, near_floors * fit.floor[i]);
    }
  }

  /// The scouts surely respond less than the model says.
  [[nodiscard]] bool saturated() const { return shortfall.value > beyond_doubt(); }

  /// They surely respond more.
  [[nodiscard]] bool steepening() const { return -shortfall.value > beyond_doubt(); }

  [[nodiscard]] bool bent() const { return !far && largest(bend) > slight_bend; }

  [[nodiscard]] bool linear() const {
    return std::abs(shortfall.value) + shortfall.error < allowed_shortfall && !bent();
  }

 private:
  static constexpr double caution = 1.25;      // times the error that chance gives the largest bend
  static constexpr double sure_errors = 2.3;   // one false alarm in a hundred stages
  static constexpr double slight_bend = 0.12;  // which probes twice as wide could still afford
  /// A level counts as near within this part of the noise, or without noise of 0.4 responses.
  static constexpr double near_strength = 0.2;
  static constexpr double near_floors = 0.4 / model_error;

  [[nodiscard]] double beyond_doubt() const {
    return std::max(allowed_shortfall, sure_errors * shortfall.error);
  }
};

}  // namespace rmcore::detail::system
