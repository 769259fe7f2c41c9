// A lane type made of four vectors. Their chains of arithmetic overlap in the processor, and they
// share each branch. (An oversized compiler vector would compare one lane at a time.)
#pragma once

#include <cstddef>
#include <utility>

#include "rmcore/isa.hpp"

namespace rmcore::inline RMCORE_ISA::lanes {

template <class V, std::size_t count = 4>
struct Pack {
  V parts[count];
};

template <class T>
inline constexpr std::size_t part_count = 0;
template <class V, std::size_t count>
inline constexpr std::size_t part_count<Pack<V, count>> = count;

template <class T>
concept Packed = part_count<T> != 0;

/// Part i of a pack. A plain number stands for itself in every part.
template <class T>
RMCORE_INLINE auto part(const T& value, [[maybe_unused]] std::size_t i) {
  if constexpr (Packed<T>) {
    return value.parts[i];
  } else {
    return value;
  }
}

template <class Of, std::size_t... i>
RMCORE_INLINE auto pack_of(const Of& of, std::index_sequence<i...> /*parts*/) {
  return Pack<decltype(of(0)), sizeof...(i)>{{of(i)...}};
}

// The body of a function that returns the pack of an expression for i = 0 to `count` - 1.
#define RMCORE_EACH_PART(count, ...)                                              \
  return pack_of([&](std::size_t i) RMCORE_INLINE_LAMBDA { return __VA_ARGS__; }, \
                 std::make_index_sequence<count>())

#define RMCORE_PACK_OPERATOR(op)                                                 \
  template <class A, class B>                                                    \
    requires(Packed<A> || Packed<B>)                                             \
  RMCORE_INLINE auto operator op(const A& a, const B& b) {                       \
    RMCORE_EACH_PART((part_count<A> | part_count<B>), part(a, i) op part(b, i)); \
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
