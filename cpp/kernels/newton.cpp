#include "kernels/newton.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/newton/batch_kernel.hpp"

namespace rmcore::kernels {

template <>
const NewtonKernels& compiled<NewtonKernels, Isa::RMCORE_KERNEL_ISA>() {
  using newton_steps::BlockKernel, newton_steps::solve_range;
  static constexpr NewtonKernels table{solve_range<Polynomial>, solve_range<Tanh>,
                                       BlockKernel<false>::step, BlockKernel<true>::step};
  return table;
}

}  // namespace rmcore::kernels
