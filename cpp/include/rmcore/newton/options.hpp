// What a caller gives to Newton's method, and what comes back.
#pragma once

#include <limits>

#include "rmcore/bounds.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

template <class T = double>
struct NewtonOptions {
  Bounds<T> bounds{};
  /// The root is found to within `atol + rtol * |root|`, or as closely as T allows.
  T atol = 0;
  T rtol = 4 * std::numeric_limits<T>::epsilon();
  /// Any x with `|f(x)| < ftol` also counts as a root. Zero turns this off.
  T ftol = 0;
  int max_iter = 1000;
};

template <class T = double>
struct [[nodiscard]] NewtonResult {
  T root;  ///< NaN unless converged.
  T last;  ///< The final iterate: after a failure, the pole, the jump or the closest approach.
  Status status;
  int iterations;  ///< Each evaluates f once.

  [[nodiscard]] constexpr bool converged() const { return status == Status::converged; }
};

}  // namespace rmcore
