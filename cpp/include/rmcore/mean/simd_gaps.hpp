// Takes the rows that are left out from a block, and puts them back among its running means. Gaps
// in real data come at random, so four rows at a time are moved by a table and not by branches.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/constants.hpp"
#include "rmcore/lanes.hpp"
#include "rmcore/mean/kernels.hpp"

namespace rmcore::inline RMCORE_ISA::mean_simd {

/// Where each of four doubles comes from. It names their halves, as the AVX2 instruction needs.
struct alignas(32) Picks {
  std::uint32_t halves[8];

  constexpr void set(unsigned to, unsigned from) {
    for (unsigned half = 0; half < 2; ++half) halves[2 * to + half] = 2 * from + half;
  }
};

/// For each set of kept rows among four.
inline constexpr struct Moves {
  Picks closing[16]{};
  Picks reopening[16]{};  // counted from the number that the first row shows

  constexpr Moves() {
    for (unsigned kept = 0; kept < 16; ++kept) {
      for (unsigned row = 0, count = 0; row < 4; ++row) {
        if ((kept >> row & 1U) != 0) closing[kept].set(count++, row);
        reopening[kept].set(row, count - (kept & 1U));
      }
    }
  }
} moves;

/// How many of four bits are set. A table in memory would make the loads wait for each store.
RMCORE_INLINE constexpr std::size_t count_of(unsigned four) {
  return std::uint64_t{0x4332322132212110} >> 4 * four & 7U;
}

/// May read any of the four numbers at `from`.
RMCORE_INLINE void move_four(const double* from, const Picks& picks, double* to) {
#if defined(RMCORE_X86_VECTORS) && defined(__AVX2__)
  const __m256i order = _mm256_load_si256(reinterpret_cast<const __m256i*>(&picks));
  const __m256 halves = _mm256_castpd_ps(_mm256_loadu_pd(from));
  _mm256_storeu_pd(to, _mm256_castps_pd(_mm256_permutevar8x32_ps(halves, order)));
#else
  double held[4];
  for (std::size_t i = 0; i < 4; ++i) held[i] = from[picks.halves[2 * i] / 2];
  for (std::size_t i = 0; i < 4; ++i) to[i] = held[i];
#endif
}

inline std::size_t close_gaps(const double* x, const double* gaps, std::size_t n, means::Kept& kept,
                              double* to) {
  using L = lanes::AtMost<4>::Type;
  const auto kept_among = [gaps](std::size_t group) RMCORE_INLINE_LAMBDA {
    unsigned four = 0;
    for (std::size_t part = 0; part < 4; part += lanes::width<L>) {
      four |= lanes::set_lanes(lanes::load<L>(gaps + 4 * group + part) <= detail::infinity<>)
              << part;
    }
    return four;
  };
  std::size_t size = 0;
  means::move_each(n / 4, kept_among, [&](std::size_t group, unsigned four) RMCORE_INLINE_LAMBDA {
    kept.fours[group] = static_cast<std::uint8_t>(four);
    move_four(x + 4 * group, moves.closing[four], to + size);
    size += count_of(four);
  });
  unsigned four = 0;
  for (std::size_t i = n - n % 4; i < n; ++i) {
    if (gaps[i] <= detail::infinity<>) {
      four |= 1U << i % 4;
      to[size++] = x[i];
    }
    kept.fours[i / 4] = static_cast<std::uint8_t>(four);
  }
  return size;
}

inline void reopen_gaps(const double* x, const means::Kept& kept, std::size_t n, double* to) {
  const double* last = x - 1;
  std::size_t i = 0;
  for (; i + 4 <= n; i += 4) {
    const unsigned four = kept.fours[i / 4];
    move_four(last + (four & 1U), moves.reopening[four], to + i);
    last += count_of(four);
  }
  for (; i < n; ++i) {
    last += unsigned{kept.fours[i / 4]} >> i % 4 & 1U;
    to[i] = *last;
  }
}

}  // namespace rmcore::inline RMCORE_ISA::mean_simd
