// Catches a vectorized target that draws one random number for a whole call.
//
// Such a target repeats itself exactly within a call and differs between calls. A plateau of a
// binary target also repeats itself, but then the next call agrees with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace rmcore::detail {

class SharedDrawCheck {
 public:
  /// Whether calls have been seen and none has yet shown independent draws.
  [[nodiscard]] bool watching() const { return !x_.empty() && !independent_; }

  /// Whether many rows were repeats within their call, and not one of them differed.
  [[nodiscard]] bool echoing() const { return !independent_ && echoes_ >= many_echoes; }

  /// Whether two calls have agreed at a point. Until then, echoes prove no lack of noise.
  [[nodiscard]] bool reproduced() const { return reproduced_; }

  /// Independent draws pass this mark with a chance below 2^-20.
  [[nodiscard]] bool caught() const { return !independent_ && coincidences_ >= 20; }

  /// Follows one point: that of the previous call if it comes up again, or else this call's last.
  void observe_call(std::span<const double> x, std::span<const double> y, std::size_t d) {
    if (independent_ || x.empty()) return;
    const auto holds = [d](std::span<const double> rows, std::size_t at, const auto& row) {
      return std::ranges::equal(rows.subspan(at, d), row);
    };
    for (std::size_t at = d; at < x.size() && !independent_; at += d) {
      for (std::size_t back = d; back <= std::min(at, nearby * d); back += d) {
        if (!holds(x, at - back, x.subspan(at, d))) continue;
        independent_ = !holds(y, at - back, y.subspan(at, d));
        ++echoes_;
        break;
      }
    }

    std::size_t first = 0;
    while (first < x.size() && !holds(x, first, x_)) first += d;
    const bool again = first < x.size();
    if (!again) first = 0;
    while (!again && !holds(x, first, x.last(d))) first += d;

    const auto point = x.subspan(first, d);
    const auto value = y.subspan(first, d);
    std::uint64_t repeats = 0;
    for (std::size_t at = first + d; at < x.size(); at += d) {
      if (!holds(x, at, point)) continue;
      independent_ = independent_ || !holds(y, at, value);
      ++repeats;
    }
    // Two runs of different values: each pair of repeats had a chance of at most 1/4.
    if (again && !holds(y, first, y_)) coincidences_ += std::min(repeats, repeats_);
    reproduced_ = reproduced_ || (again && holds(y, first, y_));
    x_.assign(point.begin(), point.end());
    y_.assign(value.begin(), value.end());
    repeats_ = repeats;
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("call_x", x_);
    field("call_y", y_);
    field("call_repeats", repeats_);
    field("call_coincidences", coincidences_);
    field("call_echoes", echoes_);
    field("call_reproduced", reproduced_);
    field("call_independent", independent_);
  }

 private:
  static constexpr std::uint64_t many_echoes = 8;
  static constexpr std::size_t nearby = 16;  // rows searched for a repeat

  std::vector<double> x_, y_;
  std::uint64_t echoes_ = 0;
  std::uint64_t repeats_ = 0;
  std::uint64_t coincidences_ = 0;
  bool reproduced_ = false;
  bool independent_ = false;
};

}  // namespace rmcore::detail
