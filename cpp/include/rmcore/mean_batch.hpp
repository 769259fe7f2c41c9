// Means of vector samples, and of long series on several threads.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "rmcore/mean.hpp"
#include "rmcore/mean/extend.hpp"

namespace rmcore {

struct ExtendOptions {
  std::span<const double> weights{};  // one for each sample, or none; not under a schedule
  NanPolicy nan_policy = NanPolicy::propagate;
  Execution execution{};  // its threads may call the schedule at the same time
};

/// A mean for each element of samples that have `size` elements.
template <means::Stepping Schedule = SampleMean>
class VectorMean {
 public:
  explicit VectorMean(std::size_t size, Schedule schedule = {})
      : size_(size), strips_(means::strips_for(size)), schedule_(std::move(schedule)) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Takes one sample or many, laid end to end. Unless it returns `completed`, nothing changed.
  template <means::Numbers Samples>
  [[nodiscard]] Status extend(const Samples& samples, const ExtendOptions& options = {}) {
    if (size_ == 0 || std::ranges::size(samples) % size_ != 0) return Status::invalid_argument;
    means::Job job = means::job_for(samples, schedule_, size_);
    job.nan_policy = options.nan_policy;
    if (!means::set_weights(job, options.weights)) return Status::invalid_argument;
    std::vector<means::Strip> strips = strips_;
    const means::Fault fault = means::extend(strips, job, options.execution);
    if (fault == means::Fault::none) strips_ = std::move(strips);
    return means::status_of(fault);
  }

  [[nodiscard]] Status merge(const VectorMean& other)
    requires means::Unscheduled<Schedule>
  {
    if (other.size_ != size_) return Status::invalid_argument;
    means::merge(strips_, std::vector(other.strips_));
    return Status::completed;
  }

  /// A copy of the mean of one element.
  [[nodiscard]] Mean<double, Schedule> operator[](std::size_t element) const {
    constexpr std::size_t width = means::Strip::most_columns;
    Mean<double, Schedule> mean(schedule_);
    mean.moments_ = strips_[element / width][element % width];
    return mean;
  }

 private:
  std::size_t size_;
  std::vector<means::Strip> strips_;
  [[no_unique_address]] Schedule schedule_;
};

}  // namespace rmcore
