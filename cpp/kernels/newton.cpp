#include "kernels/newton.hpp"

#include "kernels/dispatch.hpp"
#include "rmcore/newton/batch.hpp"

namespace rmcore::kernels {
namespace {

template <class Target>
constexpr NewtonKernel<Target> kernel{
    [](const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options,
       std::size_t first,
       std::size_t end) { newton_steps::TextbookKernel{}(target, batch, options, first, end); }};

}  // namespace

template <>
const NewtonKernel<Polynomial>& compiled<NewtonKernel<Polynomial>, Isa::RMCORE_KERNEL_ISA>() {
  return kernel<Polynomial>;
}

template <>
const NewtonKernel<Tanh>& compiled<NewtonKernel<Tanh>, Isa::RMCORE_KERNEL_ISA>() {
  return kernel<Tanh>;
}

}  // namespace rmcore::kernels
