// Evaluates a builtin target at one point for each problem, and draws its noise apart.
#pragma once

#include <span>

#include "rmcore/random.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::kernels {

struct TargetKernels {
  void (*polynomial)(const Polynomial&, Column x, std::span<double> y);
  void (*tanh)(const Tanh&, Column x, std::span<double> y);
  random::Fill normals;

  void operator()(const Polynomial& g, Column x, std::span<double> y) const { polynomial(g, x, y); }
  void operator()(const Tanh& g, Column x, std::span<double> y) const { tanh(g, x, y); }
};

}  // namespace rmcore::kernels
