// Guesses where the root is from the last three evaluations.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "rmcore/newton/point.hpp"

namespace rmcore::newton_detail {

/// f = c * (x - root)^order, as near a multiple root or far from all the roots of a polynomial.
template <class T>
struct PowerLaw {
  T root = not_a_number<T>;
  T order = not_a_number<T>;
};

/// Finds the power of |f| that puts three points on a line. They come in order of size, each with
/// the sign of its side of the root.
template <class T>
[[nodiscard]] PowerLaw<T> fit_power_law(const std::array<Point<T>, 3>& p, T first_order) {
  const T log_ratio[2] = {log_size(p[0]) - log_size(p[2]), log_size(p[1]) - log_size(p[2])};
  const T position = (p[2].x - p[1].x) / (p[2].x - p[0].x);
  T power = 1 / first_order;
  for (int attempt = 0; attempt < 12 && power > T(0.01) && power < 50; ++attempt) {
    const T g0 = toward(!p[0].opposes(p[2]), std::exp(power * log_ratio[0]));
    const T g1 = toward(!p[1].opposes(p[2]), std::exp(power * log_ratio[1]));
    const T height = (1 - g1) / (1 - g0);
    const T change =
        (height - position) * (1 - g0) / (g1 * log_ratio[1] - height * g0 * log_ratio[0]);
    if (std::abs(change) <= keeping_digits<T, 6> * power ||
        std::abs(height - position) <= 2 * epsilon<T>) {
      return {p[0].x - g0 / (g1 - g0) * (p[1].x - p[0].x), 1 / power};
    }
    power = std::clamp(power + change, power / 3, power * 3);
  }
  return {};
}

template <class T>
class Interpolation {
 public:
  /// Forgets the points, but not what they showed about the derivative.
  void restart() {
    points_ = {};
    order_ = not_a_number<T>;
    follows_power_law_ = false;
  }

  void add(Point<T> point, T slope = not_a_number<T>) {
    if (!std::isfinite(point.f) || point.f == 0 || point.x == points_[0].x) return;
    // Where the derivative hardly changes between two points, it must match their chord.
    const T spread = std::abs(slope - slopes_[0]);
    if (spread <= std::abs(slope) / 2 &&
        std::abs(chord(points_[0], point) - slope) > spread + std::abs(slope) / 1024) {
      slope_is_wrong_ = true;
    }
    points_ = {point, points_[0], points_[1]};
    slopes_ = {slope, slopes_[0], slopes_[1]};
  }

  /// The root, if the last three points fall steeply along one line to within rounding of it.
  [[nodiscard]] T settled_root(const Problem<T>& problem) const {
    const auto& [newest, previous, oldest] = points_;
    if (newest.size() <= previous.size() / 16 && previous.size() <= oldest.size() / 16) {
      const T slope = chord(previous, newest);
      const T step = newest.f / slope;
      if (std::abs(chord(oldest, previous) - slope) < std::abs(slope) / 16 &&
          std::abs(step) <= 4 * resolution(newest.x)) {
        return problem.clamp(newest.x - step);
      }
    }
    return not_a_number<T>;
  }

  /// The best guess from `best` that lies in [low, high], or NaN. Without a change of sign
  /// (`one_signed`), f may touch zero between the points.
  [[nodiscard]] T guess(Point<T> best, T low, T high, bool one_signed) {
    std::array<Point<T>, 3> p{best};
    T slope = not_a_number<T>;
    for (std::size_t i = 0, count = 1; i < 3; ++i) {
      if (points_[i].x == best.x) {
        slope = slopes_[i];
      } else if (count < 3) {
        p[count++] = points_[i];
      }
    }
    if (distance(best, p[2]) < distance(best, p[1])) std::swap(p[1], p[2]);
    if (p[1].f == best.f) std::swap(p[1], p[2]);
    const auto usable = [&](T x) { return low <= x && x <= high; };
    if (const T x = power_law_root(p, one_signed); usable(x)) return x;

    // On a hyperbola, the chord from `best` is linear in the f at its other end.
    const bool has_slope = !slope_is_wrong_ && std::isfinite(slope) && slope != 0;
    const T plain = has_slope ? slope : chord(best, p[1]);
    const T plain_f = has_slope ? best.f : p[1].f;
    const Point<T> other = has_slope ? p[1] : p[2];
    const T curved = plain + (chord(best, other) - plain) * (plain_f / (plain_f - other.f));
    const T bend = curved / plain;
    for (const T choice : {bend > T(0.25) && bend < 4 ? curved : plain, plain}) {
      const T x = best.x - best.f / choice;
      if (choice != 0 && std::isfinite(choice) && usable(x)) return x;
    }
    return not_a_number<T>;
  }

  [[nodiscard]] bool follows_power_law() const { return follows_power_law_; }

  /// The derivative at the newest point, unless it has been caught out.
  [[nodiscard]] T newest_slope() const { return slope_is_wrong_ ? not_a_number<T> : slopes_[0]; }

 private:
  /// NaN until two fits in a row agree on an order that is clearly not 1.
  [[nodiscard]] T power_law_root(std::array<Point<T>, 3> p, bool one_signed) {
    const T known = std::exchange(order_, not_a_number<T>);
    const bool following = std::exchange(follows_power_law_, false);
    if (p[2].size() < p[1].size()) std::swap(p[1], p[2]);
    if (!(p[0].size() < p[1].size() && p[1].size() < p[2].size())) return not_a_number<T>;
    if (one_signed && (following || strictly_between(p[0].x, p[1].x, p[2].x))) {
      assign_sides(p, std::isnan(known) ? 2 : known);
    }
    const PowerLaw<T> law = fit_power_law(p, std::isnan(known) ? 2 : known);
    order_ = law.order;
    follows_power_law_ =
        (order_ > T(1.4) || order_ < T(0.7)) && std::abs(order_ - known) < known / 8;
    return follows_power_law_ ? law.root : not_a_number<T>;
  }

  /// Signs the points by their side of a root that f only touches. The two nearest may be on one
  /// side or on both, and the third decides.
  static void assign_sides(std::array<Point<T>, 3>& p, T order) {
    const T g0 = std::exp((log_size(p[0]) - log_size(p[1])) / order);
    const T g2 = std::exp((log_size(p[2]) - log_size(p[1])) / order);
    const auto root = [&](T g) { return p[0].x - g / (1 - g) * (p[1].x - p[0].x); };
    const auto misfit = [&](T x) { return std::abs(std::abs((p[2].x - x) / (p[1].x - x)) - g2); };
    const bool one_side = misfit(root(g0)) <= misfit(root(-g0));
    const bool far_side = (p[2].x > p[0].x) != (p[1].x > p[0].x);
    p = {Point<T>{p[0].x, toward(one_side, p[0].size())}, Point<T>{p[1].x, p[1].size()},
         Point<T>{p[2].x, toward(!far_side, p[2].size())}};
  }

  std::array<Point<T>, 3> points_{};  // newest first
  std::array<T, 3> slopes_{not_a_number<T>, not_a_number<T>, not_a_number<T>};
  T order_ = not_a_number<T>;
  bool follows_power_law_ = false;
  bool slope_is_wrong_ = false;
};

}  // namespace rmcore::newton_detail
