// Orders problems so that neighbours have similar starts. Functions such as sin branch on the range
// of their argument, and take half as long again when the processor cannot guess it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <vector>

#include "rmcore/column.hpp"
#include "rmcore/constants.hpp"

namespace rmcore::newton_detail {

/// Lists the problems from `first` up to `end`, by a counting sort over equal ranges of the start.
inline void order_by_start(Column starts, std::size_t first, std::size_t end,
                           std::vector<std::size_t>& order) {
  constexpr std::size_t ranges = 64;
  order.resize(end - first);
  double low = detail::infinity<>, high = -low;
  for (std::size_t i = first; order.size() >= 2 * ranges && i < end; i += order.size() / ranges) {
    low = std::min(low, starts[i]);
    high = std::max(high, starts[i]);
  }
  if (!(low < high)) return std::iota(order.begin(), order.end(), first);

  const auto range_of = [&, scale = ranges / (high - low)](std::size_t i) {
    return static_cast<unsigned>(
        std::min(std::max(0.0, (starts.each[i] - low) * scale), ranges - 1.0));
  };
  std::array<std::size_t, ranges> next{};
  for (std::size_t i = first; i < end; ++i) ++next[range_of(i)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
  for (std::size_t i = first; i < end; ++i) order[next[range_of(i)]++] = i;
}

}  // namespace rmcore::newton_detail
