// What the compiler and the instruction set offer, as macros.
#pragma once

#include "rmcore/requirements.hpp"

// Code whose machine instructions depend on compiler flags lives in an inline namespace of this
// name, so that the linker cannot hand a file built for one instruction set another's copy.
#ifndef RMCORE_ISA
#if defined(__AVX512DQ__)
#define RMCORE_ISA avx512
#elif defined(__AVX2__)
#define RMCORE_ISA avx2
#else
#define RMCORE_ISA baseline
#endif
#endif

#if defined(RMCORE_NO_VECTORS)  // takes the path of compilers that have none
#elif defined(__GNUC__) && defined(__x86_64__)
#define RMCORE_X86_VECTORS
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif
#elif defined(__GNUC__) && defined(__aarch64__)
#define RMCORE_NEON_VECTORS
#include <arm_neon.h>
#endif

#ifdef __GNUC__
#define RMCORE_INLINE [[gnu::always_inline]] inline
#define RMCORE_INLINE_LAMBDA __attribute__((always_inline))
#define RMCORE_PREFETCH(address) __builtin_prefetch(address, 1, 2)
#define RMCORE_RARE [[gnu::cold, gnu::noinline]]
#define RMCORE_UNROLL _Pragma("GCC unroll 16")
#else
#define RMCORE_INLINE inline
#define RMCORE_INLINE_LAMBDA
#define RMCORE_PREFETCH(address) static_cast<void>(address)
#define RMCORE_RARE
#define RMCORE_UNROLL
#endif
