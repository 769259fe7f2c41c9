// The count, mean and scatter of a group of observations, and monotone regression on such groups.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/requirements.hpp"

namespace rmcore::detail {

struct Summary {
  double count = 0, mean = 0;
  double scatter = 0, freedom = 0;  // the sum of squared deviations, and its degrees of freedom

  void merge(const Summary& other) {
    const double total = count + other.count, gap = other.mean - mean;
    scatter += other.scatter + gap * gap * (count * other.count / total);
    freedom += other.freedom + (count > 0 ? 1 : 0);
    mean += gap * (other.count / total);
    count = total;
  }

  [[nodiscard]] double variance() const { return freedom > 0 ? scatter / freedom : 0; }
};

/// Values, each with its weight.
using Weighted = std::vector<std::pair<double, double>>;

/// The values below which these shares of the weight lie. There must be a value.
template <std::size_t Size>
[[nodiscard]] std::array<double, Size> quantiles(Weighted values, std::array<double, Size> shares) {
  std::ranges::sort(values);
  double total = 0;
  for (const auto& value : values) total += value.second;
  for (double& share : shares) {
    auto next = values.begin();
    for (double left = share * total; next + 1 != values.end() && left > next->second; ++next) {
      left -= next->second;
    }
    share = next->first;
  }
  return shares;
}

/// The groups from `first` to `last`, both included, which a monotone fit gives one value.
struct Block : Summary {
  std::size_t first = 0, last = 0;
};

/// Isotonic regression, by pooling adjacent violators. The means are multiplied by `direction`.
template <class Group>
[[nodiscard]] std::vector<Block> isotonic(std::span<const Group> groups, double direction) {
  std::vector<Block> blocks;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    Block block{static_cast<const Summary&>(groups[i]), i, i};
    block.mean *= direction;
    while (!blocks.empty() && blocks.back().mean >= block.mean) {
      block.merge(blocks.back());
      block.first = blocks.back().first;
      blocks.pop_back();
    }
    blocks.push_back(block);
  }
  return blocks;
}

}  // namespace rmcore::detail
