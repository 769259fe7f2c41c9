// The incremental mean, w <- w - a_k * (w - x), with its variance.
//
//   rmcore::Mean mean;                            // the sample mean: a_k = 1 / k
//   rmcore::Mean tracker(rmcore::Constant{0.1});  // forgets old samples
#pragma once

#include <concepts>
#include <cstdint>
#include <ranges>
#include <utility>

#include "rmcore/mean/ranges.hpp"
#include "rmcore/mean/series.hpp"

namespace rmcore {

/// A small value type that never allocates. It sums in wider arithmetic than T, whichever T is.
template <std::floating_point T = double, means::Stepping Schedule = SampleMean>
class Mean {
 public:
  Mean() = default;

  /// The first sample starts the mean. An invalid step makes it NaN.
  explicit Mean(Schedule schedule) : schedule_(std::move(schedule)) {}

  Mean(Schedule schedule, T initial)
    requires(!means::Unscheduled<Schedule>)
      : moments_(means::Moments::starting_at(static_cast<double>(initial))),
        schedule_(std::move(schedule)) {}

  template <class X>
    requires std::is_arithmetic_v<X>
  void update(X x) {
    if constexpr (means::Unscheduled<Schedule>) {
      moments_.add(static_cast<double>(x));
    } else if (const double step = schedule_(static_cast<std::int64_t>(count() + 1));
               is_valid_step(step)) {
      moments_.step(static_cast<double>(x), step);
    } else {
      moments_.step(detail::not_a_number<>, 1);
    }
  }

  /// A weight that is negative or not finite gives `invalid_argument` and changes nothing.
  [[nodiscard]] Status update(double x, double weight)
    requires means::Unscheduled<Schedule>
  {
    if (!means::is_valid_weight(weight)) return Status::invalid_argument;
    moments_.add(x, weight);
    return Status::completed;
  }

  /// Takes any range of numbers, and a contiguous one with SIMD.
  template <std::ranges::input_range Range>
  void extend(Range&& samples) {
    if constexpr (means::Numbers<std::remove_reference_t<Range>>) {
      if (take(means::batch_of(samples, schedule_)) == Status::completed) return;
    }
    for (auto&& x : samples) update(static_cast<double>(x));
  }

  template <means::Numbers Samples, means::Numbers Weights>
  [[nodiscard]] Status extend(const Samples& samples, const Weights& weights)
    requires means::Unscheduled<Schedule>
  {
    if (std::ranges::size(weights) != std::ranges::size(samples)) return Status::invalid_argument;
    return take(means::batch_of(samples, schedule_, weights));
  }

  Mean& operator+=(const Mean& other)
    requires means::Unscheduled<Schedule>
  {
    moments_.merge(other.moments_);
    return *this;
  }

  [[nodiscard]] friend Mean operator+(Mean a, const Mean& b)
    requires means::Unscheduled<Schedule>
  {
    return a += b;
  }

  /// NaN before the first sample. The measures of spread are NaN before the second.
  [[nodiscard]] T value() const { return get(Statistic::value); }
  [[nodiscard]] T variance() const { return get(Statistic::variance); }
  [[nodiscard]] T standard_deviation() const { return get(Statistic::standard_deviation); }
  [[nodiscard]] T standard_error() const { return get(Statistic::standard_error); }
  [[nodiscard]] std::uint64_t count() const { return moments_.weights.count; }
  /// (sum w)^2 / sum w^2, the sample size that the variance and the standard error use.
  [[nodiscard]] double effective_count() const { return moments_.weights.effective_count(); }

  /// All that it remembers, for drivers that take samples in other ways.
  [[nodiscard]] means::Moments& moments() { return moments_; }
  [[nodiscard]] const means::Moments& moments() const { return moments_; }

 private:
  using Statistic = means::Statistic;

  [[nodiscard]] T get(Statistic statistic) const { return static_cast<T>(moments_.get(statistic)); }

  Status take(const means::Batch& batch) {
    means::Moments draft = moments_;
    means::BlockReader reader(batch);
    add_series(draft, reader, 0, 0, batch.rows);
    if (batch.status == Status::completed) moments_ = draft;
    return batch.status;
  }

  means::Moments moments_;
  [[no_unique_address]] Schedule schedule_{};
};

}  // namespace rmcore
