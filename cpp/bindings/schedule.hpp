// A schedule from Python, whichever kind it is, as checked steps.
#pragma once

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
    double step = 0;
    fill(k, {&step, 1});
    return step;
  }

  [[nodiscard]] const Kind& kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace rmcore::bindings
