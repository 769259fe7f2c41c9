// Orders problems so that neighbours have similar starts. Functions such as sin and erf branch on
// the range of their argument, and take up to twice as long when the processor cannot guess it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace rmcore::newton_detail {

/// Lists the positions of the starts, plus `first`, by which of some equal ranges they lie in.
/// Leaves `order` alone where there is little to gain.
inline void order_by_start(std::span<const double> starts, std::size_t first,
                           std::vector<std::size_t>& order) {
  constexpr std::size_t ranges = 64;
  if (starts.size() < 2 * ranges) return;
  // A sample tells the spread, and how far neighbours are apart.
  double low = starts[0];
  double high = starts[0];
  double apart = 0;
  for (std::size_t n = 0; n < ranges / 2; ++n) {
    const std::size_t i = n * (starts.size() - 2) / (ranges / 2 - 1);
    low = std::min(low, starts[i]);
    high = std::max(high, starts[i]);
    apart += std::abs(starts[i + 1] - starts[i]);
  }
  if (!(apart > 2 * (high - low))) return;

  const double scale = ranges / (high - low);
  std::vector<std::uint8_t> range_of(starts.size());
  std::ranges::transform(starts, range_of.begin(), [=](double x) {
    const double range = std::min(std::max(0.0, (x - low) * scale), ranges - 1.0);
    return static_cast<std::uint8_t>(static_cast<int>(range));
  });
  std::array<std::size_t, ranges> next{};
  for (const std::uint8_t range : range_of) ++next[range];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
  order.resize(starts.size());
  for (const std::uint8_t range : range_of) order[next[range]++] = first++;
}

}  // namespace rmcore::newton_detail
