// Every intermediate value of a mean.
#pragma once

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>

#include "rmcore/mean/ranges.hpp"
#include "rmcore/mean/scan.hpp"

namespace rmcore {

struct RunningMeanOptions {
  std::size_t columns = 1;            // the elements of each sample, which lie side by side
  std::span<const double> weights{};  // one for each sample, or none; not under a schedule
  std::span<const double> initial{};  // under a schedule: one start, one for each column, or none
  NanPolicy nan_policy = NanPolicy::propagate;
  Execution execution{};  // its threads may call the schedule at the same time
};

/// Fills `out`, a float or double range as long as `samples` that does not overlap it.
template <means::Numbers Samples, std::ranges::contiguous_range Out,
          means::Stepping Schedule = SampleMean>
  requires std::floating_point<std::ranges::range_value_t<Out>>
[[nodiscard]] Status running_mean(const Samples& samples, Out&& out, const Schedule& schedule = {},
                                  const RunningMeanOptions& options = {}) {
  const std::size_t starts = options.initial.size();
  const bool has_valid_start =
      starts == 0 || (!means::Unscheduled<Schedule> && (starts == 1 || starts == options.columns));
  if (std::ranges::size(out) != std::ranges::size(samples) || !has_valid_start) {
    return Status::invalid_argument;
  }
  const auto batch =
      means::batch_of(samples, schedule, options.weights, options.columns, options.nan_policy);
  const means::Output<std::ranges::range_value_t<Out>> output{
      std::ranges::data(out), {static_cast<std::ptrdiff_t>(options.columns), 1}};
  scan(batch, options.initial, output, options.execution);
  return batch.status;
}

}  // namespace rmcore
