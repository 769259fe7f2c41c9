// The order in which a stage's points are asked for, and the cell that each answer belongs to.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "matrix.hpp"
#include "stage.hpp"

namespace rmcore::detail::system {

/// Each point is asked for in one unbroken run, so that a simulator with a memory settles there.
class Plan {
 public:
  Plan() = default;

  /// `counts` has an entry for each of the stage's cells. The probes follow the first quarter of
  /// the batches: a stage that is cut short keeps them, and both its halves hold the centre.
  Plan(const Stage& stage, View counts) {
    const std::size_t batches = stage.batch_count();
    double end = 0;
    for (const auto& [first, last] : {std::pair<std::size_t, std::size_t>{0, batches / 4},
                                      {batches, counts.size()},
                                      {batches / 4, batches}}) {
      for (std::size_t cell = first; cell < last; ++cell) {
        end += counts[cell];
        runs_.push_back({stage.cells[cell].x, cell, counts[cell], end});
      }
    }
  }

  [[nodiscard]] double size() const { return runs_.empty() ? 0 : runs_.back().end; }

  /// `index` must be below the size.
  [[nodiscard]] const Vector& point(double index) const {
    return std::ranges::upper_bound(runs_, index, {}, &Run::end)->point;
  }

  /// The cell for an answer at exactly a planned point: the next with room, or else the emptiest.
  [[nodiscard]] std::optional<std::size_t> match(View x) {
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

  /// How many answers the stage has had.
  [[nodiscard]] double told() const {
    double sum = 0;
    for (const Run& run : runs_) sum += run.told;
    return sum;
  }

  template <class Tape>
  void record(Tape& tape, std::size_t cells) {
    runs_.resize(cells);
    double end = 0;
    for (Run& run : runs_) {
      tape.vector(run.point);
      tape.index(run.cell, cells);
      tape.count(run.count, 1);
      tape.count(run.told, 0);
      run.end = end += run.count;
    }
    tape.index(cursor_, cells);
  }

  /// The planned point that is nearest to x after `to_frame`, and how near. The centre is chosen
  /// only from close by, since curvature there would bias the root.
  [[nodiscard]] std::pair<View, double> nearest(View x, const Matrix& to_frame) const {
    constexpr double centre_radius = 0.25;
    const Vector& centre = runs_.back().point;
    const Vector z = to_frame * difference(x, centre);
    if (norm(z) <= centre_radius) return {centre, norm(z)};
    const auto j = static_cast<std::size_t>(std::ranges::max_element(z, {}, square) - z.begin());
    const std::size_t first = (runs_.size() - 2 * z.size()) / 4 + 2 * j;
    const double up = norm(to_frame * difference(x, runs_[first].point));
    const double down = norm(to_frame * difference(x, runs_[first + 1].point));
    return {runs_[up <= down ? first : first + 1].point, std::min(up, down)};
  }

 private:
  struct Run {
    Vector point;
    std::size_t cell = 0;
    double count = 0;
    double end = 0;
    double told = 0;
  };

  std::vector<Run> runs_;
  std::size_t cursor_ = 0;
};

}  // namespace rmcore::detail::system
