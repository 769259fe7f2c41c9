// Tests whether noise is positively correlated in the order in which it was observed.
#pragma once

#include <cmath>

namespace rmcore::detail {

/// Correlates each residual with a fading sum of those before it. Every stage is scaled by its
/// own products, so the score is near standard normal whatever the noise's size and shape.
class SerialTest {
 public:
  /// Without correlation, a residual must have mean zero given the earlier ones.
  void observe(double residual) {
    const double product = residual * recent_;
    products_ += product;
    squares_ += product * product;
    spread_ += residual * residual;
    recent_ = memory * recent_ + residual;
  }

  void close_stage(double count) {
    if (squares_ > 0 && std::isfinite(squares_)) {
      score_ += products_ * std::sqrt(count / squares_);
      weight_ += count;
      carry_ += count * products_ / spread_;
    }
    recent_ = products_ = squares_ = spread_ = 0;
  }

  [[nodiscard]] double score() const { return weight_ > 0 ? score_ / std::sqrt(weight_) : 0; }

  /// A lower bound on the long-run variance over that of one observation.
  [[nodiscard]] double inflation() const { return carry_ > 0 ? 1 + 2 * carry_ / weight_ : 1; }

  template <class Visitor>
  void visit(Visitor& field) {
    field("serial_recent", recent_);
    field("serial_products", products_);
    field("serial_squares", squares_);
    field("serial_spread", spread_);
    field("serial_carry", carry_);
    field("serial_score", score_);
    field("serial_weight", weight_);
  }

 private:
  static constexpr double memory = 0.8;  // about five residuals

  double recent_ = 0, products_ = 0, squares_ = 0, spread_ = 0;  // of the open stage
  double score_ = 0, carry_ = 0, weight_ = 0;
};

}  // namespace rmcore::detail
