// The vocabulary that the stages of Newton's fallback share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "rmcore/constants.hpp"

namespace rmcore::newton_detail {

using detail::epsilon, detail::infinity, detail::not_a_number;

template <class T>
inline constexpr T largest = std::numeric_limits<T>::max();

/// The relative size of a change that leaves this many eighths of T's digits alone.
template <class T, int Eighths>
inline constexpr T keeping_digits =
    T(1) /
    static_cast<T>(std::uint64_t{1} << unsigned{std::numeric_limits<T>::digits * Eighths / 8});

/// One evaluation. A default point stands for none.
template <class T>
struct Point {
  T x = not_a_number<T>;
  T f = not_a_number<T>;

  [[nodiscard]] bool exists() const { return !std::isnan(x); }
  [[nodiscard]] T size() const { return std::abs(f); }
  /// An infinity has a sign; zero and NaN have none.
  [[nodiscard]] bool has_sign() const { return size() > 0; }
  [[nodiscard]] bool opposes(Point other) const {
    return (f < 0 && other.f > 0) || (f > 0 && other.f < 0);
  }
};

template <class T>
[[nodiscard]] T chord(Point<T> a, Point<T> b) {
  return (b.f - a.f) / (b.x - a.x);
}

template <class T>
[[nodiscard]] T log_size(Point<T> point) {
  return std::log(point.size());
}

template <class T>
[[nodiscard]] T distance(Point<T> a, Point<T> b) {
  return std::abs(b.x - a.x);
}

template <class T>
[[nodiscard]] bool strictly_between(T x, T a, T b) {
  return (a < x && x < b) || (b < x && x < a);
}

/// The point at `fraction` of the way from a to b, even where b - a overflows.
template <class T>
[[nodiscard]] T part_way(T a, T b, T fraction) {
  return std::isfinite(b - a) ? a + (b - a) * fraction : a * (1 - fraction) + b * fraction;
}

/// Sides index pairs: 0 is toward lower x and 1 toward higher.
template <class T>
[[nodiscard]] T toward(bool side, T length) {
  return side ? length : -length;
}

/// A few units in the last place of x: the finest distance worth telling apart.
template <class T>
[[nodiscard]] T resolution(T x) {
  return std::max(4 * epsilon<T> * std::abs(x), std::numeric_limits<T>::denorm_min());
}

/// The fixed facts of one problem. Open sides are at the largest finite number.
template <class T>
struct Problem {
  T start, low, high, atol, rtol, ftol;

  [[nodiscard]] T bound(bool side) const { return side ? high : low; }
  [[nodiscard]] bool is_bounded(bool side) const { return std::abs(bound(side)) < largest<T>; }
  [[nodiscard]] T clamp(T x) const { return std::clamp(x, low, high); }
  [[nodiscard]] T tolerance(T x) const { return atol + rtol * std::abs(x); }
  /// A relative tolerance is never met on the way to a root at zero, so an x that has all but
  /// vanished becomes zero, if that lies between a and b.
  [[nodiscard]] T snap_to_zero(T x, T a, T b) const {
    return std::abs(x) <= keeping_digits<T, 3> * std::abs(start) && a < 0 && 0 < b ? 0 : x;
  }
  /// The size of x that the start suggests.
  [[nodiscard]] T scale() const {
    return start != 0 ? std::abs(start) : std::min(T(1), high - low);
  }
  /// The size of the terms that x may be added to inside f, which sets the rounding near zero.
  [[nodiscard]] T scale_at(T x) const { return std::max(std::abs(x), std::min(T(1), scale())); }
};

[[nodiscard]] constexpr int two_to_the(int power) {
  return static_cast<int>(1U << static_cast<unsigned>(power));
}

/// 1/2, 1/2, 1/4, 1/16, 1/256, ...: crosses the whole range of exponents in a dozen steps.
template <class T>
[[nodiscard]] T galloping_fraction(int step) {
  return std::ldexp(T(1), -two_to_the(std::clamp(step - 1, 0, 12)));
}

/// Bisection that turns from halving lengths to halving exponents when the ends differ greatly in
/// magnitude, so any interval closes in about as many steps as T has bits.
template <class T>
class Bisection {
 public:
  [[nodiscard]] T operator()(T a, T b) {
    const T larger = std::abs(a) > std::abs(b) ? a : b;
    const T smaller = std::min(std::abs(a), std::abs(b));
    const T middle = part_way(a, b, T(0.5));
    const bool lopsided = std::abs(larger) / 8 > smaller;
    if (!lopsided && !strictly_between(T(0), a, b)) return middle;
    if (steps_++ == 0) return middle;
    if (!lopsided) {
      steps_ = 1;
      return 0;
    }
    const T geometric = std::sqrt(std::max(smaller, std::numeric_limits<T>::denorm_min())) *
                        std::sqrt(std::abs(larger));
    const T x = std::copysign(
        std::max(geometric, std::abs(larger) * galloping_fraction<T>(steps_ - 1)), larger);
    return strictly_between(x, a, b) ? x : middle;
  }

 private:
  int steps_ = 0;
};

/// What a stage wants next, or how it ended.
enum class Finding : std::uint8_t {
  evaluate,  // f is needed at x
  root,      // x is a root
  crossing,  // the sign changes at x, but f was not seen to pass through zero
  minimum,   // |f| stops falling at x, and may touch zero there
  nothing,   // no root here
};

template <class T>
struct Move {
  Finding finding;
  T x;
};

}  // namespace rmcore::newton_detail
