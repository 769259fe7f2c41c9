// Step sizes a_k for k = 1, 2, ... Any callable from k to a step serves as a schedule.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "rmcore/elementary.hpp"

namespace rmcore {

/// gain / (k + offset)
struct Harmonic {
  double gain = 1;
  double offset = 0;

  [[nodiscard]] constexpr double operator()(std::int64_t k) const {
    return gain / (static_cast<double>(k) + offset);
  }
};

/// gain / (k + offset)^exponent
struct Power {
  double gain = 1;
  double exponent = 2.0 / 3;
  double offset = 0;

  [[nodiscard]] double operator()(std::int64_t k) const { return at(static_cast<double>(k)); }

  /// For any real k.
  [[nodiscard]] double at(double k) const {
    const double base = k + offset;
    if (exponent == 1) return gain / base;
    return is_ordinary(base) ? gain * lanes::pow(base, -exponent) : gain / std::pow(base, exponent);
  }

  /// Whether our own power covers this base and those after it. The C library's is slower, and its
  /// last bit depends on the platform.
  [[nodiscard]] bool is_ordinary(double base) const {
    return std::abs(exponent) <= 2 && exponent != 1 && base >= 0x1p-400 && base <= 0x1p400;
  }
};

struct Constant {
  double step;

  [[nodiscard]] constexpr double operator()(std::int64_t /*k*/) const { return step; }
};

template <class Schedule>
concept IsSchedule = std::is_invocable_r_v<double, Schedule&, std::int64_t>;

[[nodiscard]] constexpr bool is_valid_step(double step) {
  return step >= 0 && step <= std::numeric_limits<double>::max();
}

inline namespace RMCORE_ISA {

/// Writes the steps from `k` on.
template <class Schedule>
void fill_steps(const Schedule& schedule, std::int64_t k, std::span<double> steps) {
  for (double& step : steps) step = schedule(k++);
}

inline void fill_steps(const Power schedule, std::int64_t k, std::span<double> steps) {
  using L = lanes::NativePack;
  std::size_t done = 0;
  const bool is_harmonic = schedule.exponent == 1;
  if (is_harmonic || schedule.is_ordinary(static_cast<double>(k) + schedule.offset)) {
    double counts[lanes::width<L>];
    for (std::size_t i = 0; i < lanes::width<L>; ++i) counts[i] = static_cast<double>(i);
    for (; done + lanes::width<L> <= steps.size(); done += lanes::width<L>) {
      const L base = lanes::load<L>(counts) + static_cast<double>(k) + schedule.offset;
      lanes::store(&steps[done], is_harmonic
                                     ? schedule.gain / base
                                     : lanes::pow(base, -schedule.exponent) * schedule.gain);
      k += static_cast<std::int64_t>(lanes::width<L>);
    }
  }
  for (double& step : steps.subspan(done)) step = schedule(k++);
}

}  // namespace RMCORE_ISA
}  // namespace rmcore
