// Textbook Newton steps over SIMD lanes, for a target that is generic over them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rmcore/lanes.hpp"
#include "rmcore/newton/batch_data.hpp"
#include "rmcore/newton/options.hpp"
#include "rmcore/newton/textbook.hpp"
#include "rmcore/status.hpp"

namespace rmcore::inline RMCORE_ISA::newton_steps {

/// The plain way, for what a Group leaves: up to one vector of problems, judged at every step.
template <class Target>
void solve_vector(const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options,
                  std::size_t first, std::size_t count) {
  using L = lanes::Native;
  const auto f = target.template at<L>(first, count);
  const L low = batch.low.load<L>(first, count);
  const L high = batch.high.load<L>(first, count);
  Textbook<L, false> state(batch.x0.load<L>(first, count));
  lanes::Mask<L> active{};
  if (lanes::all(is_valid_start(state.x, low, high))) active = L{} < 1.0;
  lanes::Mask<L> converged{};
  L iterations{};
  for (int k = 0; k < options.max_iter && lanes::any(active); ++k) {
    const Step<L> step = state.propose(k, f.with_slope(state.x), low, high, options);
    const Verdict<L> verdict = state.judge(k, step, options);
    iterations = select(active, lanes::splat<L>(k + 1), iterations);
    const auto moves = both(active, either(verdict.goes_on, verdict.converged));
    state.advance(step, select(moves, verdict.next, state.x));
    converged = either(converged, both(active, verdict.converged));
    active = both(active, verdict.goes_on);
  }
  for (std::size_t lane = 0; lane < count; ++lane) {
    batch.last[first + lane] = lanes::get(state.x, lane);
    batch.status[first + lane] = lanes::get(converged, lane) ? Status::converged : Status::running;
    batch.iterations[first + lane] = static_cast<std::uint16_t>(lanes::get(iterations, lane));
  }
}

/// Problems that take each step together, in short loops over arrays in cache, so that their
/// arithmetic overlaps. A lane whose step is not plain stands still, and is judged at the end.
template <class Target>
class Group {
  using L = lanes::Native;
  using M = lanes::Mask<L>;
  using State = Textbook<L, false>;
  static constexpr std::size_t width = lanes::width<L>;
  static constexpr int usual_k = State::usual_k;

 public:
  static constexpr std::size_t most = width > 1 ? 128 : 64;  // at most 64 vectors
  static constexpr std::size_t least = lanes::width<lanes::NativePack>;

  // The arrays are written before they are read.
  RMCORE_INLINE Group(const Target& target, const NewtonBatch& batch,
                      const NewtonOptions<>& options)
      : target_(target), batch_(batch), options_(options) {}

  /// Takes a multiple of `least`. Returns false, having done nothing, if any start is invalid.
  RMCORE_INLINE bool solve(std::size_t first, std::size_t size) {
    if (!load(first, size)) return false;
    const auto pass = [&](int k, int rule) RMCORE_INLINE_LAMBDA {
      evaluate(first, size);
      return k + 1 < options_.max_iter && step(rule, size);
    };
    if (pass(0, 0) && pass(1, 1)) {
      for (int k = 2; k < State::patience ? pass(k, usual_k) : pass(k, k);) ++k;
    }
    finish(first, size);
    return true;
  }

 private:
  RMCORE_INLINE static L read(const double* from) { return lanes::load<L>(from); }

  RMCORE_INLINE bool load(std::size_t first, std::size_t size) {
    M valid = L{} < 1.0;
    for (std::size_t i = 0; i < size; i += width) {
      const L x0 = batch_.x0.load<L>(first + i, width);
      const L low = batch_.low.load<L>(first + i, width);
      const L high = batch_.high.load<L>(first + i, width);
      valid = both(valid, is_valid_start(x0, low, high));
      lanes::store(x_ + i, x0);
      lanes::store(low_ + i, low);
      lanes::store(high_ + i, high);
    }
    return lanes::all(valid);
  }

  RMCORE_INLINE void evaluate(std::size_t first, std::size_t size) {
    using Wide = lanes::NativePack;
    for (std::size_t i = 0; i < size; i += lanes::width<Wide>) {
      const auto f = target_.template at<Wide>(first + i, lanes::width<Wide>);
      const auto [value, slope] = f.with_slope(lanes::load<Wide>(x_ + i));
      lanes::store(f_ + i, value);
      lanes::store(slope_ + i, slope);
      lanes::store(length_ + i, value / slope);
    }
  }

  [[nodiscard]] RMCORE_INLINE State state(int k, std::size_t i) const {
    State state(read(x_ + i));
    if (k == 0) return state;
    state.previous_x = read(previous_x_ + i);
    state.previous_f = read(previous_f_ + i);
    state.older_f = read(older_f_ + i);
    state.limit_x = read(limit_x_ + i);
    return state;
  }

  [[nodiscard]] RMCORE_INLINE Step<L> propose(int k, std::size_t i, State& from,
                                              const NewtonOptions<>& options) const {
    return from.propose(k, {read(f_ + i), read(slope_ + i)}, read(length_ + i), read(low_ + i),
                        read(high_ + i), options);
  }

  /// Returns whether any lane moved.
  RMCORE_INLINE bool step(int k, std::size_t size) {
    const NewtonOptions<> options = options_;
    M moved{};
    for (std::size_t i = 0; i < size; i += width) {
      State before = state(k, i);
      const Step<L> step = propose(k, i, before, options);
      State after = before;
      after.advance(step, step.next);
      const M plain = step.is_plain;
      lanes::store(x_ + i, select(plain, after.x, before.x));
      lanes::store(previous_x_ + i, select(plain, after.previous_x, before.previous_x));
      lanes::store(previous_f_ + i, select(plain, after.previous_f, before.previous_f));
      lanes::store(older_f_ + i, select(plain, after.older_f, before.older_f));
      lanes::store(limit_x_ + i, after.limit_x);
      const L steps = k == 0 ? lanes::splat<L>(1) : read(iterations_ + i);
      lanes::store(iterations_ + i, steps + select(plain, lanes::splat<L>(1), L{}));
      moved = either(moved, plain);
    }
    return lanes::any(moved);
  }

  RMCORE_INLINE void finish(std::size_t first, std::size_t size) {
    const NewtonOptions<> options = options_;
    double* const last = &batch_.last[first];
    std::uint64_t unsettled = 0;  // a bit for each vector
    for (std::size_t i = 0, v = 0; i < size; i += width, ++v) {
      State from = state(usual_k, i);
      const Verdict<L> verdict = from.judge(usual_k, propose(usual_k, i, from, options), options);
      lanes::store(last + i, verdict.next);
      unsettled |= std::uint64_t{!lanes::all(verdict.converged)} << v;
    }
    std::memset(&batch_.status[first], static_cast<int>(Status::converged), size);
    std::uint16_t* const iterations = &batch_.iterations[first];
    for (std::size_t i = 0; i < size; ++i) {
      iterations[i] = static_cast<std::uint16_t>(static_cast<int>(iterations_[i]));
    }
    for (std::size_t i = first; unsettled != 0; i += width, unsettled >>= 1) {
      if ((unsettled & 1) != 0) solve_vector(target_, batch_, options_, i, width);
    }
  }

  const Target target_;
  const NewtonBatch& batch_;
  const NewtonOptions<>& options_;
  alignas(L) double x_[most], f_[most], slope_[most], length_[most], low_[most], high_[most];
  alignas(L) double previous_x_[most], previous_f_[most], older_f_[most], limit_x_[most];
  alignas(L) double iterations_[most];
};

/// Solves those problems in [first, end) that textbook steps can, and leaves the rest `running`.
template <class Target>
void solve_range(const Target& target, const NewtonBatch& batch, const NewtonOptions<>& options,
                 std::size_t first, std::size_t end) {
  constexpr std::size_t width = lanes::width<lanes::Native>;
  Group<Target> group(target, batch, options);
  while (first < end) {
    const std::size_t stop = lanes::min(first + group.most, end);
    const std::size_t size = (stop - first) / group.least * group.least;
    if (size > 0 && options.max_iter > 1 && group.solve(first, size)) first += size;
    for (; first < stop; first += width) {
      solve_vector(target, batch, options, first, lanes::min(width, stop - first));
    }
  }
}

}  // namespace rmcore::inline RMCORE_ISA::newton_steps
