#include "kernels/schedules.hpp"

#include "kernels/dispatch.hpp"

namespace rmcore::kernels {

template <>
const ScheduleKernels& compiled<ScheduleKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr ScheduleKernels table{fill_steps};
  return table;
}

}  // namespace rmcore::kernels
