#include "kernels/robbins_monro.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/robbins_monro/lockstep.hpp"

namespace rmcore::kernels {

template <>
const RobbinsMonroKernels& compiled<RobbinsMonroKernels, Isa::RMCORE_KERNEL_ISA>() {
  using Lockstep = RobbinsMonroLockstep;
  static constexpr RobbinsMonroKernels table{
      advance_runs<Polynomial>,
      advance_runs<Tanh>,
      advance_runs<Samples>,
      [](const RobbinsMonroJob& job, double* x) -> void* { return new Lockstep(job, x); },
      [](void* lockstep, const double* y, double size, double* x) {
        return static_cast<Lockstep*>(lockstep)->advance(y, size, x);
      },
      [](void* lockstep) { delete static_cast<Lockstep*>(lockstep); },
  };
  return table;
}

}  // namespace rmcore::kernels
