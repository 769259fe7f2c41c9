// A lane type is float, double, a SIMD vector of doubles, or a pack of those. Code written over one
// runs on all of them, and gives the same bits as long as the compiler does not fuse multiplies and
// adds.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "rmcore/isa.hpp"
#include "rmcore/pack.hpp"

namespace rmcore::inline RMCORE_ISA::lanes {

/// The widest vector of doubles that this file is compiled for, and as many 64-bit words.
#if defined(RMCORE_X86_VECTORS) || defined(RMCORE_NEON_VECTORS)
#if defined(__AVX512DQ__)
inline constexpr std::size_t native_bytes = 64;
#elif defined(__AVX2__)
inline constexpr std::size_t native_bytes = 32;
#else
inline constexpr std::size_t native_bytes = 16;
#endif
using Native = double __attribute__((vector_size(native_bytes)));
using NativeBits = std::uint64_t __attribute__((vector_size(native_bytes)));
#else
using Native = double;
using NativeBits = std::uint64_t;
#endif

using NativePack = Pack<Native>;

/// For arithmetic alone: the widest that compilers keep in registers beside a second one.
#if defined(__AVX512DQ__) || defined(RMCORE_NEON_VECTORS)
using WidePack = Pack<Native, 8>;
#else
using WidePack = Pack<Native, 6>;
#endif

/// A vector of at most `count` doubles, for code whose layout must not depend on the machine.
template <std::size_t count>
struct AtMost {
#if defined(RMCORE_X86_VECTORS) || defined(RMCORE_NEON_VECTORS)
  // GCC drops a dependent vector_size from an alias declaration.
  typedef double Type  // NOLINT(modernize-use-using)
      __attribute__((vector_size(8 * count < native_bytes ? 8 * count : native_bytes)));
#else
  using Type = double;
#endif
};

template <class L>
concept Scalar = std::is_arithmetic_v<L>;

/// The type of one lane's number.
template <class L>
using Element = std::conditional_t<Scalar<L>, L, double>;

template <class L>
inline constexpr std::size_t width = Scalar<L> ? 1 : sizeof(L) / 8;

/// What comparing two lanes gives.
template <class L>
using Mask = decltype(L{} < L{});

/// One 64-bit word for each lane.
template <class L>
using Bits =
    std::conditional_t<Scalar<L>, std::uint64_t,
                       std::conditional_t<Packed<L>, Pack<NativeBits, part_count<L>>, NativeBits>>;

template <class L>
RMCORE_INLINE L splat(double value) {
  return static_cast<Element<L>>(value) - L{};  // adding zero instead would lose the sign of -0
}

template <class L>
RMCORE_INLINE auto get(const L& values, [[maybe_unused]] std::size_t lane) {
  if constexpr (Scalar<L>) {
    return values;
  } else if constexpr (Packed<L>) {
    return get(values.parts[lane / width<Native>], lane % width<Native>);
  } else {
    return values[lane];
  }
}

template <class L>
RMCORE_INLINE L load(const Element<L>* from) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, load<Native>(from + i * width<Native>));
  } else {
    L values;
    std::memcpy(&values, from, sizeof values);
    return values;
  }
}

/// Loads `count` numbers, at least one. Spare lanes repeat the last, so they behave as it does.
/// A pack is always loaded and stored whole.
template <class L>
RMCORE_INLINE L load(const Element<L>* from, [[maybe_unused]] std::size_t count) {
  if constexpr (!Scalar<L> && !Packed<L>) {
    if (count < width<L>) {
      return [&]<std::size_t... lane>(std::index_sequence<lane...>) RMCORE_INLINE_LAMBDA {
        return L{from[lane < count ? lane : count - 1]...};
      }(std::make_index_sequence<width<L>>());
    }
  }
  return load<L>(from);
}

template <class L>
RMCORE_INLINE void store(Element<L>* to, L values) {
  if constexpr (Packed<L>) {
    RMCORE_UNROLL
    for (std::size_t i = 0; i < part_count<L>; ++i) store(to + i * width<Native>, values.parts[i]);
  } else {
    std::memcpy(to, &values, sizeof values);
  }
}

/// Stores the first `count` lanes.
template <class L>
RMCORE_INLINE void store(Element<L>* to, L values, std::size_t count) {
  if (Scalar<L> || Packed<L> || count >= width<L>) return store(to, values);
  for (std::size_t lane = 0; lane < count; ++lane) to[lane] = get(values, lane);
}

template <class M, class L>
RMCORE_INLINE L select(M mask, L if_set, L otherwise) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, select(mask.parts[i], if_set.parts[i], otherwise.parts[i]));
  } else {
    return mask ? if_set : otherwise;
  }
}

/// `a && b` in one instruction: for vectors, GCC first compares each side of && with zero.
template <class M>
RMCORE_INLINE M both(M a, M b) {
  if constexpr (Scalar<M>) {
    return a && b;
  } else if constexpr (Packed<M>) {
    RMCORE_EACH_PART(part_count<M>, both(a.parts[i], b.parts[i]));
  } else {
    return a & b;
  }
}

template <class M>
RMCORE_INLINE M either(M a, M b) {
  if constexpr (Scalar<M>) {
    return a || b;
  } else {
    return a | b;
  }
}

template <class M>
RMCORE_INLINE M negated(M mask) {
  if constexpr (Scalar<M>) {
    return !mask;
  } else {
    return mask ^ -1;
  }
}

/// The bits of lanes 0 to `count` - 1.
RMCORE_INLINE constexpr unsigned first_lanes(std::size_t count) {
  return static_cast<unsigned>((std::uint64_t{1} << count) - 1);
}

/// Bit i says whether lane i of the mask is set.
template <class M>
RMCORE_INLINE unsigned set_lanes(M mask) {
  if constexpr (Scalar<M>) {
    return mask ? 1U : 0U;
  } else if constexpr (Packed<M>) {
    constexpr std::size_t each = width<Native>;
    return set_lanes(mask.parts[0]) | set_lanes(mask.parts[1]) << each |
           set_lanes(mask.parts[2]) << 2 * each | set_lanes(mask.parts[3]) << 3 * each;
  } else {
#ifdef RMCORE_X86_VECTORS
#ifdef __AVX512DQ__
    if constexpr (sizeof(M) == 64) return _mm512_movepi64_mask(std::bit_cast<__m512i>(mask));
#endif
#ifdef __AVX2__
    if constexpr (sizeof(M) == 32) {
      return static_cast<unsigned>(_mm256_movemask_pd(std::bit_cast<__m256d>(mask)));
    }
#endif
    if constexpr (sizeof(M) == 16) {
      return static_cast<unsigned>(_mm_movemask_pd(std::bit_cast<__m128d>(mask)));
    }
#else
    return static_cast<unsigned>((mask[0] & 1) | (mask[1] & 2));
#endif
  }
}

template <class M>
RMCORE_INLINE bool any(M mask) {
  return set_lanes(mask) != 0;
}

template <class M>
RMCORE_INLINE bool all(M mask) {
  if constexpr (Packed<M>) {
    return all(both(both(mask.parts[0], mask.parts[1]), both(mask.parts[2], mask.parts[3])));
  } else {
    return set_lanes(mask) == first_lanes(width<M>);
  }
}

template <class L>
RMCORE_INLINE Bits<L> to_bits(L values) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, to_bits(values.parts[i]));
  } else {
    return std::bit_cast<Bits<L>>(values);
  }
}

template <class L>
RMCORE_INLINE L from_bits(Bits<L> bits) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, from_bits<Native>(bits.parts[i]));
  } else {
    return std::bit_cast<L>(bits);
  }
}

inline constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;

template <class L>
RMCORE_INLINE L abs(L x) {
  if constexpr (Scalar<L>) {
    return std::abs(x);
  } else if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, abs(x.parts[i]));
  } else {
    return std::bit_cast<L>(std::bit_cast<Mask<L>>(x) & 0x7FFFFFFFFFFFFFFF);
  }
}

template <class L>
RMCORE_INLINE L copysign(L magnitude, L sign) {
  if constexpr (Scalar<L>) {
    return std::copysign(magnitude, sign);
  } else {
    return from_bits<L>(to_bits(abs(magnitude)) | (to_bits(sign) & sign_bit));
  }
}

// Where either argument is NaN, min and max return the second, as the x86 instructions do.
template <class L>
RMCORE_INLINE L min(L a, L b) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, min(a.parts[i], b.parts[i]));
  } else {
    return a < b ? a : b;
  }
}

template <class L>
RMCORE_INLINE L max(L a, L b) {
  if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, max(a.parts[i], b.parts[i]));
  } else {
    return a > b ? a : b;
  }
}

template <class L>
RMCORE_INLINE Mask<L> is_finite(L x) {
  return abs(x) <= std::numeric_limits<Element<L>>::max();
}

template <class L>
RMCORE_INLINE L sqrt(L x) {
  if constexpr (Scalar<L>) {
    return std::sqrt(x);
  } else if constexpr (Packed<L>) {
    RMCORE_EACH_PART(part_count<L>, sqrt(x.parts[i]));
  } else {
#if defined(RMCORE_X86_VECTORS) && defined(__AVX512DQ__)
    return _mm512_maskz_sqrt_pd(0xFF, x);  // the unmasked form trips a GCC 12 warning
#elif defined(RMCORE_X86_VECTORS) && defined(__AVX2__)
    return _mm256_sqrt_pd(x);
#elif defined(RMCORE_X86_VECTORS)
    return _mm_sqrt_pd(x);
#elif defined(RMCORE_NEON_VECTORS)
    return std::bit_cast<L>(vsqrtq_f64(std::bit_cast<float64x2_t>(x)));
#endif
  }
}

/// The 64-bit product of `factor` and the low half of each word.
template <class B>
RMCORE_INLINE B multiply_low(B words, std::uint32_t factor) {
  if constexpr (Scalar<B>) {
    return (words & 0xFFFFFFFFU) * factor;
  } else if constexpr (Packed<B>) {
    RMCORE_EACH_PART(part_count<B>, multiply_low(words.parts[i], factor));
  } else {
#if defined(RMCORE_X86_VECTORS) && defined(__AVX512DQ__)
    return std::bit_cast<B>(
        _mm512_maskz_mul_epu32(0xFF, std::bit_cast<__m512i>(words), _mm512_set1_epi64(factor)));
#elif defined(RMCORE_X86_VECTORS) && defined(__AVX2__)
    return std::bit_cast<B>(
        _mm256_mul_epu32(std::bit_cast<__m256i>(words), _mm256_set1_epi64x(factor)));
#elif defined(RMCORE_X86_VECTORS)
    return std::bit_cast<B>(_mm_mul_epu32(std::bit_cast<__m128i>(words), _mm_set1_epi64x(factor)));
#elif defined(RMCORE_NEON_VECTORS)
    return std::bit_cast<B>(vmull_n_u32(vmovn_u64(std::bit_cast<uint64x2_t>(words)), factor));
#endif
  }
}

}  // namespace rmcore::inline RMCORE_ISA::lanes
