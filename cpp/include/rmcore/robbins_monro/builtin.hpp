// Observes a builtin target with its noise, for a block of runs or for one alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "rmcore/random.hpp"
#include "rmcore/robbins_monro/independent.hpp"
#include "rmcore/targets.hpp"

namespace rmcore::inline RMCORE_ISA::run_steps {

/// The target in step k, without noise, for the runs from `first` on.
template <class Target, class L>
RMCORE_INLINE L evaluate(const Target& target, [[maybe_unused]] std::int64_t k, L x,
                         std::size_t first, std::size_t count) {
  const auto g = target.template at<L>(first, count);
  if constexpr (requires { g(x, k); }) {
    return g(x, k);
  } else {
    return g(x);
  }
}

template <class Target>
Column noise_of([[maybe_unused]] const Target& target) {
  if constexpr (requires { target.noise; }) {
    return target.noise;
  } else {
    return {};
  }
}

/// Returns whether any run goes on.
template <class Target>
bool advance_builtin(const Target& shared, const RobbinsMonroTask& task) {
  constexpr std::size_t group = random::Normals::max_runs;
  const Target target = shared;  // a copy, which the stores cannot alias
  const std::size_t first = task.block.first;
  const std::size_t runs = task.block.count;
  const Column noise = noise_of(target);
  const bool is_noisy = noise.each != nullptr || noise.shared != 0;
  std::optional<random::Normals> normals[RobbinsMonroTask::most_runs / group];
  for (std::size_t i = 0; is_noisy && i < runs; i += group) {
    normals[i / group].emplace(task.block.job->seed, first + i, lanes::min(group, runs - i),
                               static_cast<std::uint64_t>(task.first_step - 1));
  }
  return advance_task(task, [&](std::int64_t k, const double* x, double* y) RMCORE_INLINE_LAMBDA {
    const double* drawn = nullptr;
    lanes::for_each_tile(runs, [&]<class L>(std::size_t i, std::size_t count) RMCORE_INLINE_LAMBDA {
      if (is_noisy && i % group == 0) drawn = normals[i / group]->next();
      L values = evaluate(target, k, lanes::load<L>(x + i), first + i, count);
      if (is_noisy) {
        values = values + noise.load<L>(first + i, count) * lanes::load<L>(drawn + i % group);
      }
      lanes::store(y + i, values);
    });
  });
}

/// A callable for `robbins_monro` that observes what the first run of a batch would.
template <class Target>
class OneRun {
 public:
  OneRun(const Target& target, std::uint64_t seed, random::Fill fill = random::fill)
      : target_(target), noise_(noise_of(target)[0]), seed_(seed), fill_(fill) {}

  RMCORE_INLINE double operator()(double x) {
    const std::uint64_t step = steps_taken_++;
    if (step % stretch == 0 && noise_ != 0) [[unlikely]] {
      fill_(seed_, step, std::span(normals_, stretch));
    }
    const double y = evaluate(target_, static_cast<std::int64_t>(step + 1), x, 0, 1);
    return noise_ != 0 ? y + noise_ * normals_[step % stretch] : y;
  }

 private:
  static constexpr std::size_t stretch = 512;

  Target target_;
  double noise_;
  std::uint64_t seed_;
  random::Fill fill_;
  std::uint64_t steps_taken_ = 0;
  double normals_[stretch]{};
};

}  // namespace rmcore::inline RMCORE_ISA::run_steps
