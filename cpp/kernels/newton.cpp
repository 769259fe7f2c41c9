#include "kernels/newton.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/newton/batch.hpp"

namespace rmcore::kernels {

template <>
const NewtonKernels& compiled<NewtonKernels, Isa::RMCORE_KERNEL_ISA>() {
  using newton_steps::solve_group, newton_steps::step_all;
  static constexpr NewtonKernels table{solve_group<Polynomial>, solve_group<Tanh>, step_all<false>,
                                       step_all<true>};
  return table;
}

}  // namespace rmcore::kernels
