// The kernels, for the instruction set that this file is compiled for.
#pragma once

#include <cstddef>
#include <cstring>

#include "rmcore/mean/gap_kernels.hpp"
#include "rmcore/mean/scan_kernels.hpp"
#include "rmcore/mean/sum_kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

inline constexpr means::Kernels kernels{sum_deviations, all_within, compress,   expand,  add_rows,
                                        evaluate,       scan_sums,  scan_steps, scan_row};

/// Reads `n` numbers of type T that lie `stride` bytes apart, aligned or not.
template <class T>
void convert(const std::byte* from, std::ptrdiff_t stride, std::size_t n, double* to) {
  const auto read = [=](std::size_t i, std::ptrdiff_t bytes) {
    T value;
    std::memcpy(&value, from + static_cast<std::ptrdiff_t>(i) * bytes, sizeof value);
    return static_cast<double>(value);
  };
  constexpr auto packed = static_cast<std::ptrdiff_t>(sizeof(T));
  if (stride == packed) {  // a constant, so that the loop vectorizes
    for (std::size_t i = 0; i < n; ++i) to[i] = read(i, packed);
  } else {
    means::move_each(
        n, [=](std::size_t i) { return read(i, stride); },
        [=](std::size_t i, double x) { to[i] = x; });
  }
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
