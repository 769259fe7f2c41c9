// Textbook Newton steps on a builtin target, for a range of a batch's problems.
#pragma once

#include <cstddef>

#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

template <class Target>
struct NewtonKernel {
  void (*run)(const Target&, const NewtonBatch&, const NewtonOptions<>&, std::size_t first,
              std::size_t end);
};

}  // namespace rmcore::kernels
