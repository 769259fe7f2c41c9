#include "kernels/mean.hpp"

#include <bit>
#include <cstdint>
#include <cstring>

#include "kernels/dispatch.hpp"
#include "rmcore/mean/simd.hpp"

namespace rmcore::kernels {
namespace {

/// NumPy reads any byte but zero as True.
struct Boolean {
  std::uint8_t byte;

  explicit operator double() const { return static_cast<std::int32_t>(byte != 0); }
};

struct Half {
  std::uint16_t bits;

  /// Moved into a float's fields, the number is right but for the bias of its exponent.
  explicit operator double() const {
    const std::uint32_t fields = (bits & 0x7FFFU) << 13U;
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(fields) * 0x1p112F);
    const std::uint32_t top = fields >= (0x7C00U << 13U) ? 0x7F800000U : 0;
    return std::bit_cast<float>(finite | top | (bits & 0x8000U) << 16U);
  }
};

/// A 64-bit integer as two halves that each fill a double's fraction. Before AVX-512 there is no
/// SIMD instruction for this conversion.
template <bool is_signed>
struct Integer64 {
  std::uint64_t bits;

  explicit operator double() const {
    constexpr std::uint64_t bias = is_signed ? lanes::sign_bit : 0;
    const auto high =
        std::bit_cast<double>((bits ^ bias) >> 32U | std::bit_cast<std::uint64_t>(0x1p84));
    const auto low =
        std::bit_cast<double>((bits & 0xFFFFFFFFU) | std::bit_cast<std::uint64_t>(0x1p52));
    return (high - (0x1p84 + static_cast<double>(bias) + 0x1p52)) + low;
  }
};

template <class T>
struct Swapped {
  unsigned char bytes[sizeof(T)];

  explicit operator double() const {
    unsigned char reversed[sizeof(T)];
    for (std::size_t i = 0; i < sizeof(T); ++i) reversed[i] = bytes[sizeof(T) - 1 - i];
    T value;
    std::memcpy(&value, reversed, sizeof value);
    return static_cast<double>(value);
  }
};

/// The converter for the first of these types that has this size.
template <class T, class... Others>
means::Convert of_size(std::size_t size, bool is_swapped) {
  if (size == sizeof(T)) return is_swapped ? mean_simd::convert<Swapped<T>> : mean_simd::convert<T>;
  if constexpr (sizeof...(Others) > 0) return of_size<Others...>(size, is_swapped);
  return nullptr;
}

means::Convert converter(char kind, std::size_t size, bool is_swapped) {
  switch (kind) {
    case 'f':
      return of_size<double, float, Half, long double>(size, is_swapped);
    case 'i':
      return of_size<Integer64<true>, std::int32_t, std::int16_t, std::int8_t>(size, is_swapped);
    case 'u':
      return of_size<Integer64<false>, std::uint32_t, std::uint16_t, std::uint8_t>(size,
                                                                                   is_swapped);
    case 'b':
      return mean_simd::convert<Boolean>;
    default:
      return nullptr;
  }
}

}  // namespace

template <>
const MeanKernels& compiled<MeanKernels, Isa::RMCORE_KERNEL_ISA>() {
  static constexpr MeanKernels table{mean_simd::kernels, converter};
  return table;
}

}  // namespace rmcore::kernels
