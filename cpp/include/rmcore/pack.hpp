// A lane type made of four vectors. Their chains of arithmetic overlap in the processor, and they
// share each branch. (An oversized compiler vector would compare one lane at a time.)
#pragma once

#include <cstddef>

#include "rmcore/isa.hpp"

namespace rmcore::inline RMCORE_ISA::lanes {

template <class V>
struct Pack {
  V parts[4];
};

template <class T>
inline constexpr bool is_pack = false;
template <class V>
inline constexpr bool is_pack<Pack<V>> = true;

template <class T>
concept Packed = is_pack<T>;

/// Part i of a pack. A plain number stands for itself in every part.
template <class T>
RMCORE_INLINE auto part(const T& value, [[maybe_unused]] std::size_t i) {
  if constexpr (Packed<T>) {
    return value.parts[i];
  } else {
    return value;
  }
}

// The body of a function that returns the pack of `expression` for i = 0, 1, 2 and 3.
#define RMCORE_EACH_PART(...)                                                      \
  const auto of = [&](std::size_t i) RMCORE_INLINE_LAMBDA { return __VA_ARGS__; }; \
  return Pack<decltype(of(0))> {                                                   \
    {                                                                              \
      of(0), of(1), of(2), of(3)                                                   \
    }                                                                              \
  }

#define RMCORE_PACK_OPERATOR(op)                           \
  template <class A, class B>                              \
    requires(Packed<A> || Packed<B>)                       \
  RMCORE_INLINE auto operator op(const A& a, const B& b) { \
    RMCORE_EACH_PART(part(a, i) op part(b, i));            \
  }

RMCORE_PACK_OPERATOR(+)
RMCORE_PACK_OPERATOR(-)
RMCORE_PACK_OPERATOR(*)
RMCORE_PACK_OPERATOR(/)
RMCORE_PACK_OPERATOR(&)
RMCORE_PACK_OPERATOR(|)
RMCORE_PACK_OPERATOR(^)
RMCORE_PACK_OPERATOR(<<)
RMCORE_PACK_OPERATOR(>>)
RMCORE_PACK_OPERATOR(<)
RMCORE_PACK_OPERATOR(<=)
RMCORE_PACK_OPERATOR(>=)

#undef RMCORE_PACK_OPERATOR

}  // namespace rmcore::inline RMCORE_ISA::lanes
