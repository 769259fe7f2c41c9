// Which directions the equations tell apart: the singular values of the responses, in errors.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "rmcore/system/factor.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/spectrum.hpp"

namespace rmcore::detail::system {

/// A response must stand so many standard errors above noise before a root rests on it.
inline constexpr double proving_excess = 2.8;
/// A step can be taken back, so it needs less, and less again if there is no other way on.
inline constexpr double stepping_excess = 1.3;
inline constexpr double guessing_excess = 0.6;

/// Moving along column k of `direction` shifts the whitened observations by `strength[k]` along
/// column k of `unit`. The best measured comes first.
struct Basis {
  Matrix direction;
  Matrix unit;
  Vector strength;
  Vector error;  // the standard error of each strength

  [[nodiscard]] double ratio(std::size_t k) const { return strength[k] / error[k]; }

  /// How many directions stand `excess` standard errors above what noise alone would give.
  [[nodiscard]] std::size_t rank(double excess) const {
    // The largest singular value of n by n noise is about 2 sqrt(n) - 1.
    std::size_t rank = strength.size();
    for (double left = 1; rank > 0; --rank, ++left) {
      if (ratio(rank - 1) > 2 * std::sqrt(left) - 1 + excess) break;
    }
    return rank;
  }
};

/// `response` is whitened, and the errors along each of its rows have the covariance `spread`.
[[nodiscard]] inline Basis decompose(const Matrix& response, const Matrix& spread) {
  const std::size_t size = response.size;
  const Matrix standardize = transpose(inverse_cholesky(spread));
  const Matrix scores = response * standardize;
  Basis basis{standardize * eigen(gram(scores)).vectors, {}, Vector(size), Vector(size)};
  for (std::size_t k = 0; k < size; ++k) {
    basis.error[k] = 1 / norm(basis.direction[k]);
    scale(basis.direction[k], basis.error[k]);
  }
  basis.unit = response * basis.direction;
  for (std::size_t k = 0; k < size; ++k) {
    basis.strength[k] = norm(basis.unit[k]);
    if (basis.strength[k] > 0) scale(basis.unit[k], 1 / basis.strength[k]);
  }
  return basis;
}

}  // namespace rmcore::detail::system
