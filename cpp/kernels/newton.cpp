#include "kernels/newton.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/newton/batch_kernel.hpp"

namespace rmcore::kernels {

template <>
const NewtonKernels& compiled<NewtonKernels, Isa::RMCORE_KERNEL_ISA>() {
  using newton_steps::solve_range, newton_steps::step_table;
  static constexpr NewtonKernels table{solve_range<Polynomial>, solve_range<Tanh>,
                                       step_table<false>, step_table<true>};
  return table;
}

}  // namespace rmcore::kernels
