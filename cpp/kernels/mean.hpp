// The loops of Mean and running_mean, and the conversions of NumPy's usual number types to double.
#pragma once

#include <cstddef>

#include "rmcore/mean/batch.hpp"

namespace rmcore::kernels {

struct MeanKernels {
  means::Kernels loops;
  /// For a dtype's kind and item size, or null if it is a rare one.
  means::Convert (*converter)(char kind, std::size_t size);
};

}  // namespace rmcore::kernels
