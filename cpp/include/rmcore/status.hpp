// How a run ended. The values are stored in checkpoints and pickles, so they never change.
#pragma once

#include <cstdint>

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
};

/// Whether a run that ended this way reports a root. Otherwise its root is NaN.
[[nodiscard]] constexpr bool has_root(Status status) {
  return status == Status::converged || status == Status::completed ||
         status == Status::tolerance_not_met;
}

}  // namespace rmcore
