// A function pointer from Numba, ctypes or SciPy as a target.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "bindings/interrupts.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::bindings {

/// Made with the GIL from a `rmcore._compiled.Compiled`, which must outlive it, and then called
/// without. Each thread needs its own copy; copying needs no GIL. Calls answer Ctrl-C.
class CompiledTarget {
 public:
  static constexpr std::size_t max_numbers = 64;  // x, parameters and arguments together

  CompiledTarget(py::handle compiled, Interrupts& interrupts);

  /// Sets the i-th of the parameters that follow x.
  void set_parameter(std::size_t i, double value) { numbers_[1 + i] = value; }

  double operator()(double x) {
    pacer_.tick();
    numbers_[0] = x;
    const double value = invoke_(function_, count_, numbers_.data(), data_);
    if (*swallowed_ != 0 && raised_in_this_thread()) [[unlikely]] {
      return std::numeric_limits<double>::quiet_NaN();
    }
    if (std::isnan(value)) [[unlikely]]
      explain_nan();
    return value;
  }

  /// For a Numba function that returns its derivative too.
  ValueAndSlope<double> with_slope(double x) {
    const double value = (*this)(x);
    return {value, numbers_[static_cast<std::size_t>(count_) + 1]};
  }

 private:
  using Invoke = double (*)(void* function, int count, double* numbers, void* data);

  void explain_nan();
  bool raised_in_this_thread();

  py::handle compiled_;
  void* function_;
  void* data_;
  const volatile int* swallowed_;  // set from Python, inside the call
  int count_;
  Invoke invoke_;
  // A Numba wrapper leaves two more after the arguments: whether it raised, and the derivative.
  std::array<double, max_numbers + 2> numbers_{};
  Pacer pacer_;
};

}  // namespace rmcore::bindings
