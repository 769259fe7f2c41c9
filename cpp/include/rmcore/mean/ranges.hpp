// Describes a C++ caller's ranges and schedule as a job.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>

#include "rmcore/mean/job.hpp"
#include "rmcore/mean/simd.hpp"
#include "rmcore/schedules.hpp"
#include "rmcore/status.hpp"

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

template <class T>
Layout row_major(std::size_t size, std::size_t columns) {
  constexpr auto bytes = static_cast<std::ptrdiff_t>(sizeof(T));
  return {size / columns, columns, static_cast<std::ptrdiff_t>(columns) * bytes, bytes};
}

template <Numbers R>
Table table_of(const R& numbers, std::size_t columns = 1) {
  using T = std::ranges::range_value_t<R>;
  return {reinterpret_cast<const std::byte*>(std::ranges::data(numbers)),
          row_major<T>(std::ranges::size(numbers), columns), mean_simd::convert<T>,
          std::is_same_v<T, double>};
}

/// The job borrows the samples and the schedule.
template <Numbers R, Stepping Schedule>
Job job_for(const R& samples, const Schedule& schedule, std::size_t columns = 1) {
  Job job{&mean_simd::kernels, table_of(samples, columns)};
  if constexpr (!Unscheduled<Schedule>) {
    job.steps = [&schedule](std::int64_t k, std::span<double> steps) {
      fill_steps(schedule, k, steps);
      return std::all_of(steps.begin(), steps.end(), is_valid_step);
    };
  }
  return job;
}

/// Returns false if there are weights and they do not suit the job.
inline bool set_weights(Job& job, std::span<const double> weights) {
  if (weights.empty()) return true;
  job.weights = table_of(weights);
  return !job.steps && weights.size() == job.samples.layout.rows;
}

constexpr Status status_of(Fault fault) {
  if (fault == Fault::none) return Status::completed;
  return fault == Fault::nan ? Status::non_finite : Status::invalid_argument;
}

}  // namespace means
}  // namespace rmcore
