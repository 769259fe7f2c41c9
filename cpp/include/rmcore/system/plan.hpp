// The order in which a stage's points are asked for, and the cell that each answer belongs to.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "rmcore/system/matrix.hpp"
#include "rmcore/system/stage.hpp"
#include "rmcore/system/tape.hpp"

namespace rmcore::detail::system {

/// In frames. Curvature over this distance is a sixteenth of that at the probes.
inline constexpr double same_place = 0.25;

/// Each point is asked for in one unbroken run, so that a simulator with a memory settles there.
class Plan {
 public:
  Plan() = default;

  /// `counts` has an entry for each of the stage's cells. Probes and scouts follow the first
  /// quarter of the batches: a stage that is cut short keeps them, and both halves hold the centre.
  Plan(const Stage& stage, View counts) {
    const std::size_t batches = stage.batches().size();
    const auto append = [&](std::size_t first, std::size_t last) {
      for (std::size_t cell = first; cell < last; ++cell) {
        runs_.push_back({stage.cells[cell].x, cell, counts[cell], size() + counts[cell]});
      }
    };
    append(0, batches / 4);
    append(batches, counts.size());
    append(batches / 4, batches);
  }

  [[nodiscard]] double size() const { return runs_.empty() ? 0 : runs_.back().end; }

  /// How many answers the stage has had.
  [[nodiscard]] double told() const {
    double sum = 0;
    for (const Run& run : runs_) sum += run.told;
    return sum;
  }

  /// `index` must be below the size.
  [[nodiscard]] const Vector& point(double index) const {
    const Run& likely = runs_[cursor_];
    if (index < likely.end && index >= likely.end - likely.count) return likely.point;
    return std::ranges::upper_bound(runs_, index, {}, &Run::end)->point;
  }

  /// The cell for an answer at exactly a planned point: the next with room, or else the emptiest.
  [[nodiscard]] std::optional<std::size_t> claim(View x) {
    Run* best = nullptr;
    for (std::size_t tried = 0, at = cursor_; tried < runs_.size(); ++tried, ++at) {
      if (at == runs_.size()) at = 0;
      Run& run = runs_[at];
      if (!std::ranges::equal(run.point, x)) continue;
      if (run.told < run.count) {
        cursor_ = at;
        best = &run;
        break;
      }
      if (!best || run.told / run.count < best->told / best->count) best = &run;
    }
    if (!best) return std::nullopt;
    ++best->told;
    return best->cell;
  }

  /// The planned point that x is most like, and how many frames lie between them. It is the centre
  /// only from close by, since curvature there would bias the root.
  [[nodiscard]] std::pair<View, double> nearest(View x, const Matrix& to_frame) const {
    const Vector& centre = runs_.back().point;
    const Vector z = to_frame * difference(x, centre);
    std::pair<View, double> best{centre, norm(z)};
    if (best.second <= same_place) return best;
    const auto j = static_cast<std::size_t>(std::ranges::max_element(z, {}, square) - z.begin());
    const std::size_t probe = (runs_.size() - 4 * z.size()) / 4 + 2 * j;
    const std::size_t scout = probe + 2 * z.size();
    for (const std::size_t at : {probe, probe + 1, scout, scout + 1}) {
      const double distance = norm(to_frame * difference(x, runs_[at].point));
      if (at == probe || distance < best.second) best = {runs_[at].point, distance};
    }
    return best;
  }

  void record(Tape& tape, std::size_t cells) {
    runs_.resize(cells);
    double end = 0;
    for (Run& run : runs_) {
      tape.vector(run.point);
      tape.index(run.cell, cells);
      tape.count(run.count, 1, 0x1p44);
      tape.count(run.told, 0);
      run.end = end += run.count;
    }
    tape.index(cursor_, cells);
  }

 private:
  struct Run {
    Vector point;
    std::size_t cell = 0;
    double count = 0;
    double end = 0;  // of this run and all before it
    double told = 0;
  };

  std::vector<Run> runs_;
  std::size_t cursor_ = 0;  // the run of the last answer
};

}  // namespace rmcore::detail::system
