// An input to a batch of problems: one number for all of them, or one for each.
#pragma once

#include <cstddef>
#include <span>

#include "rmcore/lanes.hpp"

namespace rmcore {

/// Does not own the numbers that it points to.
struct Column {
  const double* each = nullptr;
  double shared = 0;

  constexpr Column(double value = 0) : shared(value) {}
  constexpr Column(std::span<const double> values) : each(values.data()) {}

  [[nodiscard]] constexpr double operator[](std::size_t problem) const {
    return each != nullptr ? each[problem] : shared;
  }

  /// Whether, as a bound, it may hold any problem back.
  [[nodiscard]] bool may_be_finite() const { return each != nullptr || lanes::is_finite(shared); }

  /// The values of the problems from `first` on, of which `count` exist.
  template <class L>
  [[nodiscard]] RMCORE_INLINE L load(std::size_t first, std::size_t count) const {
    return each != nullptr ? lanes::load<L>(each + first, count) : lanes::splat<L>(shared);
  }
};

}  // namespace rmcore
