// Many iterates in arrays that the caller owns, each with its own count of steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/column.hpp"
#include "rmcore/robbins_monro/stepper.hpp"

namespace rmcore {

/// Whether a value is y itself, or a sample for which y = x - sample.
enum class Given : std::uint8_t { observations, samples };

inline namespace RMCORE_ISA {

namespace run_steps {

/// Puts back these elements of a field, or all if there are none, unless it is dismissed.
template <class T>
class Saved {
 public:
  Saved(T* field, std::size_t size, std::span<const std::int64_t> elements)
      : field_(field), elements_(elements) {
    if (field == nullptr) return;
    if (elements.empty()) values_.assign(field, field + size);
    values_.reserve(elements.size());
    for (const std::int64_t i : elements) values_.push_back(field[i]);
  }
  Saved(const Saved&) = delete;
  Saved& operator=(const Saved&) = delete;
  ~Saved() {
    for (std::size_t n = 0; n < values_.size(); ++n) {
      field_[elements_.empty() ? n : static_cast<std::size_t>(elements_[n])] = values_[n];
    }
  }

  void dismiss() { values_.clear(); }

 private:
  T* field_;
  std::span<const std::int64_t> elements_;
  std::vector<T> values_;
};

}  // namespace run_steps

/// Its elements must exist, and a schedule must give valid steps, or throw.
struct RobbinsMonroTable {
  std::size_t size;
  double* x;
  std::int64_t* count;
  TailAverage* averages;  // null for none
  Column low;
  Column high;
  bool is_bounded = low.may_be_finite() || high.may_be_finite();

  /// Returns false, and changes nothing, if element i would not be finite.
  template <class Schedule>
  RMCORE_INLINE bool take(std::size_t i, double value, Given given, Schedule&& schedule) const {
    const double step_size = schedule(count[i] + 1);
    const double y = given == Given::samples ? x[i] - value : value;
    return run_steps::take_step(x[i], count[i], averages != nullptr ? averages + i : nullptr, y,
                                step_size, is_bounded, [&] { return Bounds<>{low[i], high[i]}; });
  }

  /// Takes a step for each value in order: on these elements, or if there are none on the first
  /// ones. Returns -1, or else the position of a step that failed, and then has changed nothing.
  template <class Schedule>
  [[nodiscard]] std::ptrdiff_t take_all(std::span<const std::int64_t> elements,
                                        std::span<const double> values, Given given,
                                        const Schedule& schedule) const {
    const auto touched = elements.size() < size ? elements : elements.first(0);
    run_steps::Saved old_x(x, size, touched);
    run_steps::Saved old_count(count, size, touched);
    run_steps::Saved old_averages(averages, size, touched);
    const RobbinsMonroTable table = *this;  // a copy, which the stores cannot alias
    for (std::size_t n = 0; n < values.size(); ++n) {
      const std::size_t i = elements.empty() ? n : static_cast<std::size_t>(elements[n]);
      if (!table.take(i, values[n], given, schedule)) {
        return static_cast<std::ptrdiff_t>(n);
      }
    }
    old_x.dismiss();
    old_count.dismiss();
    old_averages.dismiss();
    return -1;
  }

  [[nodiscard]] double root(std::size_t i) const {
    return averages != nullptr && count[i] > 0 ? averages[i].value(count[i]) : x[i];
  }
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
