// Chooses among the copies of a kernel table, of which there is one for each instruction set.
//
// A kernel file is compiled once for each set and defines that set's table:
//
//   template <>
//   const Table& compiled<Table, Isa::RMCORE_KERNEL_ISA>() { ... }
//
// It must not use standard containers, whose out-of-line code the linker shares between the sets.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace rmcore::kernels {

enum class Isa : std::uint8_t { baseline, avx2, avx512 };

/// The names of the sets that this processor can run, in the order of `Isa`.
std::span<const std::string_view> supported_isas();

/// The best supported set, unless `use_isa` chose another.
Isa active_isa();

/// Returns false, and changes nothing, if the name is not that of a supported set.
bool use_isa(std::string_view name);

template <class Table, Isa>
const Table& compiled();

template <class Table>
const Table& active() {
#ifdef RMCORE_X86_KERNELS
  if (active_isa() == Isa::avx512) return compiled<Table, Isa::avx512>();
  if (active_isa() == Isa::avx2) return compiled<Table, Isa::avx2>();
#endif
  return compiled<Table, Isa::baseline>();
}

}  // namespace rmcore::kernels
