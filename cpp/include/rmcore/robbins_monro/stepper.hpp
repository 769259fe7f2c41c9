// The Robbins-Monro recurrence for a loop that the caller owns.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "rmcore/robbins_monro/step.hpp"
#include "rmcore/schedules.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// The mean of the iterates after about the first tenth, for a run whose length is not known. Steps
/// 1, 2 to 3, 4 to 7 and so on are epochs, and it keeps the means of the latest four.
struct TailAverage {
  static constexpr std::size_t epochs = 4;

  std::array<double, epochs> means{};

  /// Adds the iterate after step k.
  constexpr void add(double x, std::int64_t k) {
    const auto steps = static_cast<std::uint64_t>(k);
    double& mean = means[static_cast<std::size_t>(std::bit_width(steps)) % epochs];
    const auto count = static_cast<double>(steps - std::bit_floor(steps) + 1);
    mean = count == 1 ? x : mean + (x / count - mean / count);  // x - mean could overflow
  }

  /// After k steps, at least one.
  [[nodiscard]] constexpr double value(std::int64_t k) const {
    const auto steps = static_cast<std::uint64_t>(k);
    const auto latest = static_cast<std::size_t>(std::bit_width(steps));
    double mean = means[latest % epochs];
    for (std::size_t age = 1; age < std::min(epochs, latest); ++age) {
      const std::uint64_t start = std::bit_floor(steps) >> age;  // and the epoch's length
      const double share = static_cast<double>(start) / static_cast<double>(steps - start + 1);
      mean += share * means[(latest - age) % epochs] - share * mean;
    }
    return mean;
  }
};

struct StepperOptions {
  Bounds<> bounds{};
  /// Whether `root` is the `TailAverage` of the iterates (Polyak-Ruppert).
  bool average = false;
};

inline namespace RMCORE_ISA {
namespace run_steps {

/// Takes and counts a step of this size, and adds it to `average` unless that is null. Returns
/// false, and changes nothing, if the next iterate would not be finite.
template <class T, class GetBounds>
RMCORE_INLINE bool take_step(T& x, std::int64_t& count, TailAverage* average, T y, double size,
                             bool is_bounded, const GetBounds& bounds) {
  if (accept(x, step(x, y, size, is_bounded, bounds), y, 0) == 0) return false;
  ++count;
  if (average != nullptr) average->add(x, count);
  return true;
}

}  // namespace run_steps

/// One iterate with its own count of steps, so a table of values is a vector of these. It passes no
/// verdict, and can therefore track a root that moves. It never allocates.
template <std::floating_point T = double, class Schedule = Harmonic>
class RobbinsMonro {
  static_assert(IsSchedule<Schedule>, "a schedule must be callable as step = schedule(k)");

 public:
  template <class Number>
    requires std::is_arithmetic_v<Number>
  explicit RobbinsMonro(Number x0, Schedule schedule = {}, const StepperOptions& options = {})
      : x_(static_cast<T>(x0)),
        bounds_(run_steps::round_inward(options.bounds, x_)),
        is_averaged_(options.average),
        schedule_(std::move(schedule)) {}

  /// x <- x - a_k * y. Returns `running`. Otherwise nothing has changed: `non_finite` is for y or
  /// the next iterate, and `invalid_argument` for the step, or a start outside the bounds.
  [[nodiscard]] Status update(T y) {
    const auto size = static_cast<double>(schedule_(count_ + 1));
    if (!is_valid_step(size) || !(bounds_.low <= x_ && x_ <= bounds_.high)) {
      return Status::invalid_argument;
    }
    TailAverage* const average = is_averaged_ ? &average_ : nullptr;
    const bool moved =
        run_steps::take_step(x_, count_, average, y, size, true, [&] { return bounds_; });
    return moved ? Status::running : Status::non_finite;
  }

  /// The incremental mean, and with `reward + discount * value` temporal-difference learning.
  [[nodiscard]] Status toward(T sample) { return update(x_ - sample); }

  [[nodiscard]] T x() const { return x_; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] T root() const {
    return is_averaged_ && count_ > 0 ? static_cast<T>(average_.value(count_)) : x_;
  }

 private:
  T x_;
  std::int64_t count_ = 0;
  Bounds<T> bounds_;
  bool is_averaged_;
  TailAverage average_;
  Schedule schedule_;
};

template <class Number, class Schedule = Harmonic>
  requires std::is_arithmetic_v<Number>
RobbinsMonro(Number, Schedule = {}, const StepperOptions& = {})
    -> RobbinsMonro<run_steps::Real<Number>, Schedule>;

}  // namespace RMCORE_ISA
}  // namespace rmcore
