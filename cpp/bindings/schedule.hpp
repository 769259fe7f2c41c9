// A schedule from Python, whichever kind it is, as checked steps.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <variant>

#include "bindings/arrays.hpp"
#include "rmcore/schedules.hpp"

namespace rmcore::bindings {

/// Borrows from its description, which must outlive it. It may be used without the GIL.
class Schedule {
 public:
  using Kind = std::variant<Harmonic, Power, Constant, std::span<const double>, py::handle>;

  /// `description` comes from `rmcore.schedules._describe`.
  explicit Schedule(py::handle description);

  /// The steps from k = `first` on. Raises ValueError for one that is negative, NaN or missing.
  void fill(std::int64_t first, std::span<double> steps) const;

  double operator()(std::int64_t k) const {
    if (const auto* harmonic = std::get_if<Harmonic>(&kind_)) return (*harmonic)(k);
    if (const auto* constant = std::get_if<Constant>(&kind_)) return constant->step;
    double step = 0;
    fill(k, {&step, 1});
    return step;
  }

  [[nodiscard]] bool needs_python() const { return std::holds_alternative<py::handle>(kind_); }
  [[nodiscard]] const Kind& kind() const { return kind_; }

 private:
  Kind kind_;
};

/// Gives a schedule's steps for k = 1, 2, ... in turn, up to `last`. They are cheaper by the block,
/// but a Python function is not asked ahead: its steps may depend on how the run has gone.
class StepByStep {
 public:
  StepByStep(const Schedule& schedule, std::int64_t last) : schedule_(&schedule), last_(last) {}

  RMCORE_INLINE double operator()(std::int64_t k) {
    if (next_ == count_) refill(k);
    return steps_[next_++];
  }

 private:
  RMCORE_RARE void refill(std::int64_t k) {
    const std::int64_t most = schedule_->needs_python() ? 1 : std::ssize(steps_);
    count_ = static_cast<std::size_t>(std::min(most, last_ - k + 1));
    schedule_->fill(k, std::span(steps_).first(count_));
    next_ = 0;
  }

  const Schedule* schedule_;
  std::int64_t last_;
  std::size_t next_ = 0;
  std::size_t count_ = 0;
  std::array<double, 256> steps_;
};

}  // namespace rmcore::bindings
