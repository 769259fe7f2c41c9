// Tests whether g goes on responding to a change of x after the first call at the new x.
#pragma once

#include <algorithm>
#include <cmath>

namespace rmcore::detail {

/// Compares the first two observations after each move to a wing. Without lag they are
/// exchangeable, so their difference is symmetric about zero whatever the noise and the shape of g.
class LagTest {
 public:
  /// `side` is -1 on the left wing, +1 on the right and 0 anywhere else.
  void observe(double side, double y) {
    if (side != side_) {
      before_ = last_;
      arrived_ = side != 0;
    } else if (arrived_) {
      (side < 0 ? left_ : right_).add(side * (y - last_), side * (y - before_));
      arrived_ = false;
    }
    side_ = side;
    last_ = y;
  }

  /// Each wing of each stage is scaled by its own differences, which span decades in a search.
  void close_stage() {
    late_ *= memory;
    whole_ *= memory;
    weight_ *= memory * memory;
    for (Wing* wing : {&left_, &right_}) {
      if (wing->squares > 0 && std::isfinite(wing->squares)) {
        const double unit = std::sqrt(wing->pairs / wing->squares);
        late_ += wing->late * unit;
        whole_ += std::clamp(wing->whole * unit, -3 * wing->pairs, 3 * wing->pairs);
        weight_ += wing->pairs;
      }
      *wing = {};
    }
  }

  /// Without lag, its tail is no heavier than that of a standard normal's size.
  [[nodiscard]] double score() const { return std::abs(late_) / std::sqrt(std::max(weight_, 1.0)); }

  /// +1 if g rises with x. That is the way of the late response, unless the whole response is
  /// much larger and opposite, as when g overshoots and falls back.
  [[nodiscard]] double direction() const { return whole_ + 1.5 * late_ < 0 ? -1 : 1; }

  template <class Visitor>
  void visit(Visitor& field) {
    field("lag_side", side_);
    field("lag_arrived", arrived_);
    field("lag_last", last_);
    field("lag_before", before_);
    field("lag_left_late", left_.late);
    field("lag_left_whole", left_.whole);
    field("lag_left_squares", left_.squares);
    field("lag_left_pairs", left_.pairs);
    field("lag_right_late", right_.late);
    field("lag_right_whole", right_.whole);
    field("lag_right_squares", right_.squares);
    field("lag_right_pairs", right_.pairs);
    field("lag_late", late_);
    field("lag_whole", whole_);
    field("lag_weight", weight_);
  }

 private:
  // Stages fade by this much each, since the first steps of a search are too short to show lag.
  static constexpr double memory = 0.92;

  /// Sums over the open stage of the change within a pair, and of that since before the move.
  struct Wing {
    double late = 0, whole = 0, squares = 0, pairs = 0;

    void add(double late_change, double whole_change) {
      late += late_change;
      whole += whole_change;
      squares += late_change * late_change;
      pairs += late_change != 0 ? 1 : 0;
    }
  };

  double side_ = 0, last_ = 0, before_ = 0;
  bool arrived_ = false;  // the last observation was the first on a wing
  Wing left_, right_;
  double late_ = 0, whole_ = 0, weight_ = 0;
};

}  // namespace rmcore::detail
