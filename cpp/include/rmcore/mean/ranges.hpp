// Describes a C++ caller's ranges and schedule as a batch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>

#include "rmcore/mean/batch.hpp"
#include "rmcore/mean/simd.hpp"
#include "rmcore/schedules.hpp"

namespace rmcore {

/// Steps of 1 / k, taken exactly. Only such a mean takes weights and can be merged.
struct SampleMean {};

namespace means {

/// An array, a vector or a span of any arithmetic type.
template <class R>
concept Numbers = std::ranges::contiguous_range<const R> && std::ranges::sized_range<const R> &&
                  std::is_arithmetic_v<std::ranges::range_value_t<R>>;

template <class S>
concept Unscheduled = std::is_same_v<S, SampleMean>;

template <class S>
concept Stepping = Unscheduled<S> || std::is_invocable_r_v<double, const S&, std::int64_t>;

template <Numbers R>
MatrixView view_of(const R& numbers, std::size_t columns = 1) {
  using T = std::ranges::range_value_t<R>;
  if (std::ranges::empty(numbers)) return {};
  return {reinterpret_cast<const std::byte*>(std::ranges::data(numbers)),
          {static_cast<std::ptrdiff_t>(columns * sizeof(T)),
           columns == 1 ? 0 : std::ptrdiff_t{sizeof(T)}},
          mean_simd::convert<T>,
          std::is_same_v<T, double>};
}

/// The batch borrows its arguments. If they do not fit together, it is empty and says so.
template <Numbers R, Stepping Schedule, Numbers W = std::span<const double>>
Batch batch_of(const R& samples, const Schedule& schedule, const W& weights = {},
               std::size_t columns = 1, NanPolicy nan_policy = NanPolicy::propagate) {
  const std::size_t rows = columns == 0 ? 0 : std::ranges::size(samples) / columns;
  const bool fits = columns != 0 && rows * columns == std::ranges::size(samples) &&
                    (std::ranges::empty(weights) ||
                     (Unscheduled<Schedule> && std::ranges::size(weights) == rows));
  decltype(Batch::steps) steps;
  if constexpr (!Unscheduled<Schedule>) {
    steps = [&schedule](std::int64_t k, std::span<double> to) {
      fill_steps(schedule, k, to);
      return std::all_of(to.begin(), to.end(), is_valid_step);
    };
  }
  return {&mean_simd::kernels,
          fits ? rows : 0,
          columns,
          view_of(samples, columns),
          view_of(weights),
          {},
          nan_policy,
          steps,
          fits ? Status::completed : Status::invalid_argument};
}

}  // namespace means
}  // namespace rmcore
