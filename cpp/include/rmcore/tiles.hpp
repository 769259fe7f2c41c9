// Loops over arrays of doubles, as many lanes at a time as fit.
#pragma once

#include <cstddef>

#include "rmcore/lanes.hpp"

namespace rmcore {

/// Room for a row of `count` numbers in a table: whole cache lines, and an odd number of them,
/// which keeps the rows in different sets of the cache.
[[nodiscard]] constexpr std::size_t row_length(std::size_t count) {
  return ((count + 7) / 8 | 1U) * 8;
}

inline namespace RMCORE_ISA {
namespace lanes {

/// Covers `size` elements with packs and then vectors, of which the last may be partly filled.
/// Calls `visit.operator()<L>(first, count)` for each.
template <class Widest = NativePack, class Visit>
RMCORE_INLINE void for_each_tile(std::size_t size, const Visit& visit) {
  std::size_t first = 0;
  for (; width<Widest> != width<NativePack> && first + width<Widest> <= size;
       first += width<Widest>) {
    visit.template operator()<Widest>(first, width<Widest>);
  }
  for (; first + width<NativePack> <= size; first += width<NativePack>) {
    visit.template operator()<NativePack>(first, width<NativePack>);
  }
  for (; first < size; first += width<Native>) {
    visit.template operator()<Native>(first, min(size - first, width<Native>));
  }
}

/// The same with vectors alone, for a loop whose turns overlap by themselves.
template <class Visit>
RMCORE_INLINE void for_each_vector(std::size_t size, const Visit& visit) {
  std::size_t first = 0;
  for (; first + width<Native> <= size; first += width<Native>) visit(first, width<Native>);
  if (first < size) visit(first, size - first);
}

/// Stands for an L that lives in memory.
template <class L>
struct Stored {
  double* at;

  RMCORE_INLINE operator L() const { return load<L>(at); }
  RMCORE_INLINE Stored& operator=(L values) {
    store(at, values);
    return *this;
  }
  RMCORE_INLINE void operator+=(L values) { store(at, load<L>(at) + values); }
};

}  // namespace lanes
}  // namespace RMCORE_ISA
}  // namespace rmcore
