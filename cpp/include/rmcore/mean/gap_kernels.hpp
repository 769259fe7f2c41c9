// Takes the rows that are left out from a block, and puts them back among its running means. Gaps
// in real data come at random, so four rows at a time are moved by a table and not by branches.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/mean/kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

/// For each set of kept rows among four, where each double comes from. They are named by their
/// halves, as the AVX2 instruction needs.
inline constexpr struct Permutations {
  std::uint32_t compressing[16][8]{};
  std::uint32_t expanding[16][8]{};  // counted from the number that the first row shows

  constexpr Permutations() {
    for (unsigned kept = 0; kept < 16; ++kept) {
      for (unsigned half = 0, count = 0; half < 8; ++half) {
        if ((kept >> half / 2 & 1U) != 0) compressing[kept][count++] = half;
        expanding[kept][half] = (count + 1) / 2 * 2 - 2 * (kept & 1U) + half % 2;
      }
    }
  }
} permutations;

RMCORE_INLINE unsigned kept_among_four(const double* gaps) {
  using L = lanes::AtMost<4>::Type;
  unsigned kept = 0;
  for (std::size_t i = 0; i < 4; i += lanes::width<L>) {
    kept |= lanes::set_lanes(lanes::load<L>(gaps + i) <= detail::infinity<>) << i;
  }
  return kept;
}

RMCORE_INLINE std::size_t count_of_four(unsigned bits) {
  return std::uint64_t{0x4332322132212110} >> 4 * bits & 7U;
}

/// May read any of the four numbers at `from`.
RMCORE_INLINE void permute_four(const double* from, const std::uint32_t* halves, double* to) {
#if defined(RMCORE_X86_VECTORS) && defined(__AVX2__)
  const __m256i order = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(halves));
  const __m256 floats = _mm256_castpd_ps(_mm256_loadu_pd(from));
  _mm256_storeu_pd(to, _mm256_castps_pd(_mm256_permutevar8x32_ps(floats, order)));
#else
  const double held[] = {from[halves[0] / 2], from[halves[2] / 2], from[halves[4] / 2],
                         from[halves[6] / 2]};
  for (std::size_t i = 0; i < 4; ++i) to[i] = held[i];
#endif
}

inline std::size_t compress(const double* x, const double* gaps, std::size_t n, double* to) {
  std::size_t size = 0;
  means::move_each(
      n / 4, [=](std::size_t i) RMCORE_INLINE_LAMBDA { return kept_among_four(gaps + 4 * i); },
      [&](std::size_t i, unsigned kept) RMCORE_INLINE_LAMBDA {
        permute_four(x + 4 * i, permutations.compressing[kept], to + size);
        size += count_of_four(kept);
      });
  for (std::size_t i = n - n % 4; i < n; ++i) {
    if (gaps[i] <= detail::infinity<>) to[size++] = x[i];
  }
  return size;
}

inline void expand(const double* last, const double* gaps, std::size_t n, double* to) {
  std::size_t i = 0;
  for (; i + 4 <= n; i += 4) {
    const unsigned kept = kept_among_four(gaps + i);
    permute_four(last + (kept & 1U), permutations.expanding[kept], to + i);
    last += count_of_four(kept);
  }
  for (; i < n; ++i) to[i] = gaps[i] <= detail::infinity<> ? *++last : *last;
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
