#include "kernels/robbins_monro.hpp"

#include "kernels/dispatch.hpp"

namespace rmcore::kernels {

template <>
const RobbinsMonroKernels& compiled<RobbinsMonroKernels, Isa::RMCORE_KERNEL_ISA>() {
  using run_steps::advance_builtin;
  static constexpr RobbinsMonroKernels table{advance_builtin<Polynomial>, advance_builtin<Tanh>,
                                             advance_builtin<Samples>, run_steps::advance};
  return table;
}

}  // namespace rmcore::kernels
