#include "kernels/solve.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/random.hpp"

namespace rmcore::kernels {
namespace {

void normals(std::uint64_t seed, std::uint64_t first, std::span<double> values) {
  random::Normals source(seed, 0, 1, first);
  for (double& value : values) value = *source.next();
}

}  // namespace

template <>
const SolveKernels& compiled<SolveKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr SolveKernels table{normals};
  return table;
}

}  // namespace rmcore::kernels
