// Catches a vectorized target that draws one random number for a whole call.
//
// Such a target repeats itself exactly within a call and differs between calls. A plateau of a
// binary target also repeats itself, but then the next call agrees with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

class SharedDrawCheck {
 public:
  /// Whether calls have been seen and none has yet shown independent draws.
  [[nodiscard]] bool watching() const { return !x_.empty() && !independent_; }

  /// Whether repeats within a call never differed, although they took many values.
  [[nodiscard]] bool echoing() const { return !independent_ && echoed_.size() >= many_values; }

  /// Independent draws pass this mark with a chance of at most 4^-20.
  [[nodiscard]] bool caught() const { return !independent_ && coincidences_ >= 20; }

  /// The rows of x have d entries, and those of y have m.
  void observe_call(Values x, Values y, std::size_t d, std::size_t m) {
    if (independent_ || x.empty()) return;
    const std::size_t rows = x.size() / d;
    const auto point = [&](std::size_t row) { return x.subspan(row * d, d); };
    const auto value = [&](std::size_t row) { return y.subspan(row * m, m); };
    for (std::size_t row = 1; row < rows && !independent_; ++row) {
      if (!std::ranges::equal(point(row), point(row - 1))) continue;
      independent_ = !std::ranges::equal(value(row), value(row - 1));
      if (!echoing() && std::ranges::count(echoed_, y[row * m]) == 0) echoed_.push_back(y[row * m]);
    }

    // It follows one point: that of the previous call if it comes up again, or else the last.
    const auto find = [&](Values wanted) {
      std::size_t row = 0;
      while (row < rows && !std::ranges::equal(point(row), wanted)) ++row;
      return row;
    };
    const bool again = find(x_) < rows;
    const std::size_t first = find(again ? Values(x_) : point(rows - 1));
    std::uint64_t repeats = 0;
    for (std::size_t row = first + 1; row < rows; ++row) {
      if (!std::ranges::equal(point(row), point(first))) continue;
      independent_ = independent_ || !std::ranges::equal(value(row), value(first));
      ++repeats;
    }
    // Two runs of different values: each pair of repeats had a chance of at most 1/4.
    if (again && !std::ranges::equal(value(first), y_)) {
      coincidences_ += std::min(repeats, repeats_);
    }
    x_.assign(point(first).begin(), point(first).end());
    y_.assign(value(first).begin(), value(first).end());
    repeats_ = repeats;
  }

  void archive(auto& field) { field(x_, y_, echoed_, repeats_, coincidences_, independent_); }

 private:
  static constexpr std::size_t many_values = 8;

  Vector x_, y_, echoed_;
  std::uint64_t repeats_ = 0, coincidences_ = 0;
  bool independent_ = false;
};

}  // namespace rmcore::detail
