// The order in which a stage visits its points.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace rmcore::detail {

/// A stage repeats one round of points: the centre `centres` times, then left and right.
/// Each is evaluated twice in a row, which is what shows lag.
struct Round {
  double left = 0, centre = 0, right = 0;
  std::uint64_t centres = 1;

  /// Which of its points an evaluation of the stage gets.
  [[nodiscard]] std::uint64_t slot(std::uint64_t index) const {
    // Periods other than 3 are powers of two, which spares a division.
    return centres == 1 ? index / 2 % 3 : index / 2 & (centres + 1);
  }

  /// About `wanted` evaluations, in at least one round. The short rounds of a search round up.
  [[nodiscard]] std::uint64_t whole_rounds(double wanted) const {
    const auto length = static_cast<double>(2 * (centres + 2));
    const double rounds = centres < 2 ? std::ceil(wanted / length) : std::round(wanted / length);
    return static_cast<std::uint64_t>(std::max(rounds, 1.0) * length);
  }

  /// -1 for the left wing, +1 for the right and 0 for any other point.
  [[nodiscard]] double side_of(double x) const {
    return (x == right ? 1 : 0) - (x == left ? 1 : 0);
  }

  template <class Visitor>
  void visit(Visitor& field) {
    field("round_left", left);
    field("round_centre", centre);
    field("round_right", right);
    field("round_centres", centres);
  }
};

/// Multiples of the golden ratio fill the unit interval evenly, however many are taken.
[[nodiscard]] inline double golden_share(std::uint64_t index) {
  return static_cast<std::uint32_t>(index * 0x9E3779B9U) * 0x1p-32;
}

}  // namespace rmcore::detail
