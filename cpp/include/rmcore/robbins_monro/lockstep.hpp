// Robbins-Monro on an array whose elements are all observed at once. They may be independent runs
// or one coupled problem, such as gradient descent, so an element that meets ftol only rests: it
// moves on if the others push it out again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "rmcore/robbins_monro/job.hpp"

namespace rmcore::inline RMCORE_ISA {

class RobbinsMonroLockstep {
 public:
  /// Writes the first points to observe to `x`.
  RobbinsMonroLockstep(const RobbinsMonroJob& job, double* x)
      : job_(job),
        packs_(job_, 0, job.runs - job.runs % lanes::width<lanes::NativePack>, x),
        rest_(job_, job.runs - job.runs % lanes::width<lanes::NativePack>, job.runs, x) {}

  /// Takes the next step from the observations `y` and writes the next points to `x`. Returns
  /// false once the job's outputs are final.
  bool advance(const double* y, double size, double* x) {
    const std::int64_t k = ++steps_taken_;
    if (k == 1) {
      job_.plan.first_step = size;
      judge_ = RobbinsMonroJudge<double>(job_.plan);
    }
    const bool packs_moved = packs_.advance(job_, judge_, k, y, size, x);
    const bool rest_moved = rest_.advance(job_, judge_, k, y, size, x);
    return (packs_moved || rest_moved) && k < job_.plan.steps;
  }

 private:
  /// The elements from `begin` up to `end`, in lanes of one type.
  template <class L>
  class Range {
    static constexpr std::size_t width = lanes::width<L>;

    struct Tile {
      RobbinsMonroState<L> state;
      unsigned resting = 0;
      unsigned failed = 0;
    };

   public:
    Range(const RobbinsMonroJob& job, std::size_t begin, std::size_t end, double* x)
        : begin_(begin), end_(end), tiles_(new Tile[(end - begin + width - 1) / width]) {
      Tile* tile = tiles_.get();
      for (std::size_t first = begin; first < end; first += width, ++tile) {
        const RobbinsMonroLanes<L> runs(job, first, end - first);
        tile->state.x = runs.load(job.x0);
        lanes::store(x + first, tile->state.x, runs.count);
        if (job.trace_x != nullptr) runs.trace(job.trace_x, 0, tile->state.x);
      }
    }

    bool advance(const RobbinsMonroJob& job, const RobbinsMonroJudge<double>& judge, std::int64_t k,
                 const double* y, double size, double* x) {
      const RobbinsMonroPlan plan = job.plan;
      unsigned any_moved = 0;
      Tile* tile = tiles_.get();
      for (std::size_t first = begin_, end = end_; first < end; first += width, ++tile) {
        const RobbinsMonroLanes<L> runs(job, first, end - first);
        L observed = lanes::load<L>(y + first, runs.count);
        if (job.trace_y != nullptr) runs.trace(job.trace_y, k - 1, observed);
        if (tile->failed != 0) [[unlikely]]
          observed = without(observed, tile->failed);
        const Bounds<L> bounds = plan.bounded ? runs.bounds() : Bounds<L>{L{}, L{}};
        const unsigned moved = step(tile->state, observed, k, size, bounds, plan) & runs.existing();
        any_moved |= moved;
        lanes::store(x + first, tile->state.x, runs.count);
        if (job.trace_x != nullptr) runs.trace(job.trace_x, k, tile->state.x);
        if (moved == runs.existing() && k < plan.steps && tile->resting == 0) [[likely]]
          continue;

        const unsigned resting = lanes::set_lanes(lanes::abs(observed) < plan.ftol);
        const unsigned failed = ~moved & ~resting & runs.existing();
        const unsigned ended = (resting & runs.existing() & ~tile->resting) |
                               (failed & ~tile->failed) | (k == plan.steps ? moved : 0);
        if (ended != 0)
          RobbinsMonroLanes<L>(runs).report(judge, tile->state, observed, k, ended, moved);
        tile->resting = resting;
        tile->failed = failed;
      }
      return any_moved != 0;
    }

   private:
    /// Puts NaN in the given lanes, which keeps them from moving.
    static L without(L y, unsigned failed) {
      double values[width];
      lanes::store(values, y);
      for (std::size_t lane = 0; lane < width; ++lane) {
        if ((failed >> lane & 1U) != 0) values[lane] = std::numeric_limits<double>::quiet_NaN();
      }
      return lanes::load<L>(values);
    }

    std::size_t begin_;
    std::size_t end_;
    std::unique_ptr<Tile[]> tiles_;
  };

  RobbinsMonroJob job_;
  RobbinsMonroJudge<double> judge_{job_.plan};
  Range<lanes::NativePack> packs_;
  Range<lanes::Native> rest_;
  std::int64_t steps_taken_ = 0;
};

}  // namespace rmcore::inline RMCORE_ISA
