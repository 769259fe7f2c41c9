#pragma once

#include "rmcore/robbins_monro/tiles.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

struct RobbinsMonroKernels {
  template <class Target>
  using Advance = void (*)(const Target&, const RobbinsMonroJob&, const RobbinsMonroTask&);

  Advance<Polynomial> polynomial;
  Advance<Tanh> tanh;
  Advance<Samples> samples;

  // A RobbinsMonroLockstep, whose type differs between instruction sets.
  void* (*new_lockstep)(const RobbinsMonroJob&, double* x);
  bool (*advance_lockstep)(void* lockstep, const double* y, double size, double* x);
  void (*delete_lockstep)(void* lockstep);

  [[nodiscard]] Advance<Polynomial> advance(const Polynomial& /*g*/) const { return polynomial; }
  [[nodiscard]] Advance<Tanh> advance(const Tanh& /*g*/) const { return tanh; }
  [[nodiscard]] Advance<Samples> advance(const Samples& /*g*/) const { return samples; }
};

}  // namespace rmcore::kernels
