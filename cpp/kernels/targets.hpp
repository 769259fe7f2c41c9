// Evaluates a builtin target at one point for each problem, and draws its noise.
#pragma once

#include <span>

#include "rmcore/random.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

struct TargetKernels {
  /// `normals` is null for no noise, or has a standard normal for each problem.
  template <class Target>
  using Evaluate = void (*)(const Target&, Column x, const double* normals, std::span<double> y);

  Evaluate<Polynomial> polynomial;
  Evaluate<Tanh> tanh;
  random::Fill normals;

  [[nodiscard]] Evaluate<Polynomial> evaluate(const Polynomial& /*g*/) const { return polynomial; }
  [[nodiscard]] Evaluate<Tanh> evaluate(const Tanh& /*g*/) const { return tanh; }
};

}  // namespace rmcore::kernels
