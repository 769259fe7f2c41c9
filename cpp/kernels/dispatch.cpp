#include "kernels/dispatch.hpp"

#include <algorithm>
#include <atomic>

namespace rmcore::kernels {

std::span<const std::string_view> supported_isas() {
#if defined(RMCORE_X86_KERNELS)
  static constexpr std::string_view names[] = {"sse2", "avx2", "avx512"};
  if (!__builtin_cpu_supports("avx2")) return {names, 1};
  const bool has_avx512 = __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {names, has_avx512 ? 3U : 2U};
#elif defined(__GNUC__) && defined(__aarch64__)
  static constexpr std::string_view names[] = {"neon"};
  return names;
#else
  static constexpr std::string_view names[] = {"scalar"};
  return names;
#endif
}

namespace {

std::atomic<Isa>& chosen() {
  static std::atomic<Isa> isa = static_cast<Isa>(supported_isas().size() - 1);
  return isa;
}

}  // namespace

Isa active_isa() { return chosen().load(std::memory_order_relaxed); }

bool use_isa(std::string_view name) {
  const auto names = supported_isas();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return false;
  chosen() = static_cast<Isa>(found - names.begin());
  return true;
}

}  // namespace rmcore::kernels
