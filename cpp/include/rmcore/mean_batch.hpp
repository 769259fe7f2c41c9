// Means of vector samples, and of long series on several threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/mean.hpp"
#include "rmcore/mean/parallel.hpp"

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
      : size_(size), schedule_(std::move(schedule)) {
    for (std::size_t first = 0; first < size; first += means::panel_width) {
      panels_.emplace_back(std::min(means::panel_width, size - first));
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Takes one sample or many, laid end to end. Unless it returns `completed`, nothing changed.
  template <means::Numbers Samples>
  [[nodiscard]] Status extend(const Samples& samples, const ExtendOptions& options = {}) {
    const auto batch =
        means::batch_of(samples, schedule_, options.weights, size_, options.nan_policy);
    std::vector<means::Panel> draft = panels_;
    add_batch(draft, batch, options.execution);
    if (batch.status == Status::completed) panels_ = std::move(draft);
    return batch.status;
  }

  [[nodiscard]] Status merge(const VectorMean& other)
    requires means::Unscheduled<Schedule>
  {
    if (other.size_ != size_) return Status::invalid_argument;
    for (std::size_t i = 0; i < panels_.size(); ++i)
      panels_[i].merge(means::Panel(other.panels_[i]));
    return Status::completed;
  }

  /// A copy of the mean of one element.
  [[nodiscard]] Mean<double, Schedule> operator[](std::size_t element) const {
    Mean<double, Schedule> mean(schedule_);
    mean.moments() = panels_[element / means::panel_width][element % means::panel_width];
    return mean;
  }

  /// All that it remembers, for drivers that take samples in other ways.
  [[nodiscard]] std::span<means::Panel> panels() { return panels_; }
  [[nodiscard]] std::span<const means::Panel> panels() const { return panels_; }

 private:
  std::size_t size_;
  std::vector<means::Panel> panels_;
  [[no_unique_address]] Schedule schedule_;
};

}  // namespace rmcore
