// What rmcore needs of the compiler. Every public header reaches this one before any code.
#pragma once

// A missing file is the one error that ends a compilation, so the reason is not buried in others.
#if (defined(_MSVC_LANG) ? _MSVC_LANG : __cplusplus) < 202002L
#include "rmcore needs C++20: compile with -std=c++20"
#endif

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(_M_FP_FAST) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error \
    "rmcore cannot be compiled with -ffast-math, which removes its checks for NaN and its compensated sums"
#endif

// Without NOMINMAX, <windows.h> makes these macros, and std::min and std::max cannot be called.
#undef min
#undef max
