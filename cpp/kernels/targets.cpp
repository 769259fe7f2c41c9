#include "kernels/targets.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/tiles.hpp"

namespace rmcore::kernels {
namespace {

template <class Target>
void evaluate(const Target& target, Column x, const double* normals, std::span<double> y) {
  using L = lanes::Native;
  lanes::for_each_vector(y.size(), [&](std::size_t first, std::size_t count) {
    L values = target.template at<L>(first, count)(x.load<L>(first, count));
    if (normals != nullptr) {
      values +=
          target.noise.template load<L>(first, count) * lanes::load<L>(normals + first, count);
    }
    lanes::store(&y[first], values, count);
  });
}

}  // namespace

template <>
const TargetKernels& compiled<TargetKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr TargetKernels table{evaluate<Polynomial>, evaluate<Tanh>, random::fill};
  return table;
}

}  // namespace rmcore::kernels
