// Robbins-Monro steps: on a builtin target, and on the observations of any other.
#pragma once

#include "rmcore/robbins_monro/builtin.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

struct RobbinsMonroKernels {
  template <class Target>
  using Advance = bool (*)(const Target&, const RobbinsMonroTask&);

  Advance<Polynomial> polynomial;
  Advance<Tanh> tanh;
  Advance<Samples> samples;
  run_steps::Advance step;

  [[nodiscard]] Advance<Polynomial> advance(const Polynomial& /*g*/) const { return polynomial; }
  [[nodiscard]] Advance<Tanh> advance(const Tanh& /*g*/) const { return tanh; }
  [[nodiscard]] Advance<Samples> advance(const Samples& /*g*/) const { return samples; }
};

}  // namespace rmcore::kernels
