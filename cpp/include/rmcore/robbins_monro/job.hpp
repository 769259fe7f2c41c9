// The inputs and outputs of many Robbins-Monro runs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rmcore/column.hpp"
#include "rmcore/robbins_monro/sums.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// Owns nothing. Each output has room for one value a run, and a trace for a row of them a step.
struct RobbinsMonroJob {
  std::size_t runs;
  Column x0;
  Column low;
  Column high;
  RobbinsMonroPlan plan;
  std::uint64_t seed = 0;

  double* root = nullptr;  // optional
  double* last = nullptr;
  Status* status = nullptr;
  std::int64_t* iterations = nullptr;
  double* trace_x = nullptr;  // optional, with one more row for x0
  double* trace_y = nullptr;
};

}  // namespace rmcore
