// The noise that solve adds to a builtin target.
#pragma once

#include <cstdint>
#include <span>

namespace rmcore::kernels {

struct SolveKernels {
  /// Standard normals number `first` and on, of the one sequence that `seed` names.
  void (*normals)(std::uint64_t seed, std::uint64_t first, std::span<double> values);
};

}  // namespace rmcore::kernels
