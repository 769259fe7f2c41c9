// The loops of Mean and running_mean, and the conversions of NumPy's number types to double.
#pragma once

#include <cstddef>

#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/table.hpp"

namespace rmcore::kernels {

struct MeanKernels {
  means::Kernels loops;
  /// For a dtype's kind and item size, or null if it is not a real number.
  means::Convert (*converter)(char kind, std::size_t size, bool is_swapped);
};

}  // namespace rmcore::kernels
