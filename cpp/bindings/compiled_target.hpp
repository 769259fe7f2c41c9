// A function pointer from Numba, ctypes or SciPy as a target.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "bindings/interrupts.hpp"
#include "rmcore/constants.hpp"

namespace rmcore::bindings {

/// Made with the GIL from a `rmcore._compiled.Compiled`, which must outlive it, and then called
/// with or without. Each thread needs its own copy; copying needs no GIL. Calls answer Ctrl-C.
class CompiledTarget {
 public:
  static constexpr std::size_t max_numbers = 64;  // x, parameters and arguments together

  /// Points at which to call a target that was prepared for many.
  struct Points {
    std::size_t count;
    const double* x;
    double* values;
    double* slopes = nullptr;            // for a Numba function that returns its derivative too
    const double* parameters = nullptr;  // a row for each
    std::size_t stride = 0;

    [[nodiscard]] Points part(std::size_t first, std::size_t size) const;
  };

  CompiledTarget(py::handle compiled, Interrupts& interrupts);

  /// Calls then take the GIL themselves, which is far quicker if the caller has kept it.
  [[nodiscard]] bool needs_gil() const { return needs_gil_; }

  /// For a target that was not prepared for many.
  RMCORE_INLINE double operator()(double x) {
    pacer_.tick();
    if (is_pointer_) return call_with_gil(x);
    const double value = invoke_(x, data_, &call_);
    return std::isnan(value) ? explain(x, value) : value;
  }

  void operator()(Points points);

  void operator()(const double* x, double* values, std::size_t count) {
    (*this)({count, x, values});
  }

  /// What an `Invoke` needs. A Numba wrapper is one itself, and knows of the first field only.
  struct Call {
    int raised = 0;
    int count = 0;
    void* function = nullptr;
    std::array<double, max_numbers> numbers{};
  };
  using Invoke = double (*)(double x, void* data, Call* call);

 private:
  /// Returns how many points it did before one raised.
  using Loop = std::size_t (*)(std::size_t count, const double* x, double* values, double* slopes,
                               const double* parameters, std::size_t stride, void* data);

  double call_with_gil(double x);
  double call_checked(double x);
  // These two return how many of the points they did.
  std::size_t call_loop(const Points& points);
  std::size_t call_pointer(const Points& points);
  RMCORE_RARE double explain(double x, double value);
  void replay(double x);
  void load_parameters(const Points& points, std::size_t i);

  py::handle compiled_;
  void* data_;
  const volatile int* swallowed_;  // set from Python, inside the call
  std::size_t parameters_;
  bool needs_gil_;
  bool is_pointer_ = false;  // to a function that Numba did not wrap
  Invoke invoke_ = nullptr;
  Loop loop_ = nullptr;
  Call call_;
  Pacer pacer_;
};

}  // namespace rmcore::bindings
