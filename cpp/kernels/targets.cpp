#include "kernels/targets.hpp"

#include "kernels/dispatch.hpp"

namespace rmcore::kernels {
namespace {

template <class Target>
void evaluate(const Target& target, Column x, std::span<double> y) {
  using L = lanes::Native;
  for (std::size_t first = 0; first < y.size(); first += lanes::width<L>) {
    const std::size_t count = y.size() - first;
    lanes::store(&y[first], target.template at<L>(first, count)(x.load<L>(first, count)), count);
  }
}

}  // namespace

template <>
const TargetKernels& compiled<TargetKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr TargetKernels table{evaluate<Polynomial>, evaluate<Tanh>, random::fill};
  return table;
}

}  // namespace rmcore::kernels
