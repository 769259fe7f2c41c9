// The steps of a power law, which take long enough to need SIMD.
#pragma once

#include <cstdint>
#include <span>

#include "rmcore/schedules.hpp"

namespace rmcore::kernels {

struct ScheduleKernels {
  void (*fill_power)(Power schedule, std::int64_t k, std::span<double> steps);
};

}  // namespace rmcore::kernels
