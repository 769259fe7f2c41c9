// How a run ended. The values are stored in checkpoints and pickles, so they never change.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "rmcore/requirements.hpp"

namespace rmcore {

enum class Status : std::uint8_t {
  converged = 0,
  completed = 1,           // took every step, with no tolerance that could prove the estimate
  running = 2,             // not ended yet
  invalid_argument = 3,    // the start or an option makes no sense
  max_iterations = 4,      // ran out of steps before meeting the tolerance
  diverged = 5,            // the iterates or the observations ran away
  stalled = 6,             // the steps died out while the observations were still off zero
  non_finite = 7,          // the target gave NaN or infinity where a number was needed
  no_root = 8,             // searched as far as possible without finding a zero
  no_root_in_bounds = 9,   // the target keeps one sign up to the bounds
  pole = 10,               // the sign changes through infinity
  jump = 11,               // the sign changes across a discontinuity
  underflow = 12,          // the target is zero only because it is too small to represent
  no_dependence = 13,      // the observations were not seen to depend on x
  budget_too_small = 14,   // the evaluations ran out before a root was pinned down
  tolerance_not_met = 15,  // a root and an interval, but a wider one than was asked for
  unidentified = 16,       // the equations leave a combination of the unknowns free
  shared_noise = 17,       // the observations of one call shared a random draw
  unconfirmed = 18,        // the data point to a root, but one of the two signs is not sure
  not_repeatable = 19,     // the target gave different values at one x
  needs_covariance = 20,   // a simulator without noise says nothing of the data's error
};

/// The name of the status, as it is spelt in the code.
[[nodiscard]] constexpr std::string_view to_string(Status status) {
  constexpr std::array names{"converged",         "completed",      "running",
                             "invalid_argument",  "max_iterations", "diverged",
                             "stalled",           "non_finite",     "no_root",
                             "no_root_in_bounds", "pole",           "jump",
                             "underflow",         "no_dependence",  "budget_too_small",
                             "tolerance_not_met", "unidentified",   "shared_noise",
                             "unconfirmed",       "not_repeatable", "needs_covariance"};
  static_assert(names.size() == static_cast<std::size_t>(Status::needs_covariance) + 1);
  const auto index = static_cast<std::size_t>(status);
  return index < names.size() ? names[index] : "unknown";
}

/// Whether a run that ended this way reports a root. Otherwise its root is NaN.
[[nodiscard]] constexpr bool has_root(Status status) {
  return status == Status::converged || status == Status::completed ||
         status == Status::tolerance_not_met || status == Status::unconfirmed;
}

}  // namespace rmcore
