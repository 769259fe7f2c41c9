// Newton steps: on a builtin target, and on the evaluations of any other.
#pragma once

#include <cstddef>

#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/lockstep.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

struct NewtonKernels {
  template <class Target>
  using Solve = bool (*)(const Target&, const NewtonBatch&, NewtonOptions<>, std::size_t first,
                         std::size_t size);
  using Step = newton_steps::StepAll;

  Solve<Polynomial> polynomial;
  Solve<Tanh> tanh;
  Step newton;
  Step secant;

  [[nodiscard]] Solve<Polynomial> solve(const Polynomial& /*target*/) const { return polynomial; }
  [[nodiscard]] Solve<Tanh> solve(const Tanh& /*target*/) const { return tanh; }
  [[nodiscard]] Step step(bool is_secant) const { return is_secant ? secant : newton; }
};

}  // namespace rmcore::kernels
