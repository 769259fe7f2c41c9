#include "kernels/mean.hpp"

#include <cstdint>

#include "kernels/dispatch.hpp"
#include "rmcore/mean/simd.hpp"

namespace rmcore::kernels {
namespace {

/// NumPy reads any byte but zero as True.
struct Boolean {
  std::uint8_t byte;

  explicit operator double() const { return static_cast<std::int32_t>(byte != 0); }
};

template <class... T>
means::Convert of_size(std::size_t size) {
  means::Convert found = nullptr;
  ((found = size == sizeof(T) ? mean_simd::convert<T> : found), ...);
  return found;
}

means::Convert converter(char kind, std::size_t size) {
  if (kind == 'f') return of_size<double, float>(size);
  if (kind == 'i') return of_size<std::int64_t, std::int32_t, std::int16_t, std::int8_t>(size);
  if (kind == 'u') return of_size<std::uint64_t, std::uint32_t, std::uint16_t, std::uint8_t>(size);
  return kind == 'b' ? mean_simd::convert<Boolean> : nullptr;
}

}  // namespace

template <>
const MeanKernels& compiled<MeanKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr MeanKernels table{mean_simd::kernels, converter};
  return table;
}

}  // namespace rmcore::kernels
