// The inputs and outputs of many independent Newton problems.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "rmcore/bounds.hpp"
#include "rmcore/column.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// Owns nothing. The three outputs have one element for each problem, and overlap no input.
struct NewtonBatch {
  Column x0{};
  /// Where a side has a value for each problem, that side of the options' bounds is not used.
  Column low{-detail::infinity<>};
  Column high{detail::infinity<>};
  std::span<double> last;  ///< The root, where the status is `converged`.
  std::span<Status> status;
  std::span<std::uint16_t> iterations;
  /// Further inputs, which a NewtonBlock keeps in the order of its points.
  std::span<const Column> params{};

  [[nodiscard]] std::size_t size() const { return last.size(); }

  [[nodiscard]] NewtonBatch with_default(Bounds<> bounds) const {
    NewtonBatch batch = *this;
    if (low.each == nullptr) batch.low = std::max(low.shared, bounds.low);
    if (high.each == nullptr) batch.high = std::min(high.shared, bounds.high);
    return batch;
  }

  [[nodiscard]] NewtonOptions<> options_of(std::size_t problem, NewtonOptions<> options) const {
    options.bounds = {low[problem], high[problem]};
    return options;
  }

  /// Every search ends by itself within a few thousand iterations, so the count fits.
  void record(std::size_t problem, double x, Status outcome, int count) const {
    last[problem] = x;
    status[problem] = outcome;
    iterations[problem] = static_cast<std::uint16_t>(count);
  }
};

}  // namespace rmcore
