// The method for one unknown. Each stage looks at all observations so far and does one of four
// things: explores outward, subdivides a clear change of sign, straddles a blurred one, or refines
// a fitted curve. docs/solve-method.md gives the reasons.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rmcore/solve/analysis.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/search.hpp"
#include "rmcore/solve/serial_test.hpp"
#include "rmcore/solve/verdict.hpp"
#include "rmcore/solve/window.hpp"

namespace rmcore {

/// The fitted mean of g over the points that the estimate rests on. Empty if there is no fit.
struct ResponseCurve {
  std::vector<double> x, y;
};

class ScalarMethod {
 public:
  static constexpr std::size_t unknowns = 1;
  static constexpr double stopping_share = 0.8;

  ScalarMethod() = default;
  explicit ScalarMethod(const SolveProblem& problem)
      : domain_(problem), round_{domain_.rung(-1, 1), domain_.start(), domain_.rung(+1, 1)} {}

  static const char* fault(const SolveProblem& problem) {
    return problem.start.size() == 1 ? nullptr : "x0 must be one number";
  }

  [[nodiscard]] std::uint64_t stage_size() const { return size_; }

  void point(std::uint64_t index, std::span<double> x) const {
    // Periods other than 3 are powers of two, which spares a division.
    const std::uint64_t slot = round_.centres == 1 ? index % 3 : index & (round_.centres + 1);
    if (index >= size_ && hints_.window.radius == 0) [[unlikely]] {
      x[0] = domain_.admit(spare_point(index - size_));
    } else if (slot >= round_.centres) {
      x[0] = slot == round_.centres ? round_.left : round_.right;
    } else if (domain_.integer()) {
      const double below = std::floor(round_.centre);
      const bool up = round_.centre - below + detail::golden_share(index) >= 1;
      x[0] = domain_.clamp(up ? below + 1 : below);
    } else {
      x[0] = round_.centre;
    }
  }

  void observe(std::span<const double> point, std::span<const double> value) {
    const double x = domain_.clamp(point[0]);
    if (scale_ == 0) choose_scale(value[0]);
    const double y =
        std::clamp(value[0] * scale_, -detail::huge_observation, detail::huge_observation);
    const auto above = static_cast<double>(y >= 0);
    for (detail::Cell& cell : open_) {
      if (cell.x != x) continue;
      const double gap = y - cell.mean, share = 1 / (cell.count += 1);
      cell.mean += gap * share;
      cell.scatter += gap * gap * (1 - share);
      cell.above += above;
      serial_.observe(gap * (1 - share / 2));
      return;
    }
    if (open_.size() >= most_open_cells) detail::coarsen(open_, most_open_cells / 2, round_.centre);
    open_.push_back({x, static_cast<double>(stage_), 1, y, 0, above});
  }

  bool next_stage() {
    double count = 0;
    for (const detail::Cell& cell : open_) count += cell.count;
    serial_.close_stage(count);
    measure_drift();
    detail::insert_sorted(cells_, open_);
    open_.clear();
    if (cells_.size() > most_cells) detail::coarsen_oldest(cells_, round_.centre);
    ++stage_;

    const detail::Analysis analysis(cells_, domain_, serial_, hints_);
    if (stage_ <= 3) measure_calm(analysis.sites);
    hints_.direction = analysis.crossing.direction();
    hints_.noise = analysis.blurred ? analysis.crossing.noise() : detail::unbounded;
    hints_.window = {};
    exploring_ = !analysis.crossing.found();
    const double size = analysis.curve ? refine(analysis, *analysis.curve) : search(analysis);

    round_.left = domain_.admit(round_.left);
    round_.centre = domain_.clamp(round_.centre);
    round_.right = domain_.admit(round_.right);
    // Every stage grows with the run, so that their number grows as its logarithm.
    const auto least = static_cast<std::uint64_t>(std::max(size, analysis.setting.total / 32));
    size_ = least > 6 ? (least + 7) / 8 * 8 : std::min<std::uint64_t>(8, 2 * (round_.centres + 2));
    const bool may_end = analysis.adjacent || !analysis.crossing.found();
    return !analysis.steady && (analysis.curve || !may_end);
  }

  [[nodiscard]] Estimate estimate(double confidence) const {
    const detail::Cells cells = all_cells();
    if (!cells.empty()) {
      Estimate found = detail::conclude({cells, domain_, serial_, hints_}, domain_, confidence);
      found.slope[0] /= scale_;
      return found;
    }
    Estimate nothing(1);
    nothing.last[0] = domain_.start();
    return nothing;
  }

  /// With y measured from the target.
  [[nodiscard]] ResponseCurve curve() const {
    const detail::Cells cells = all_cells();
    if (cells.empty()) return {};
    const auto fit = detail::Analysis(cells, domain_, serial_, hints_).curve;
    ResponseCurve curve;
    for (int step = -32; fit && step <= 32; ++step) {
      const double d = step / 40.0, x = fit->point(d);
      if (x < cells.front().x || x > cells.back().x) continue;
      curve.x.push_back(x);
      curve.y.push_back(fit->value(d) / scale_);
    }
    return curve;
  }

  /// The sign that an overflow of g at x would have, or 0 if the observations do not say.
  [[nodiscard]] double overflow_sign(double x) const {
    return detail::overflow_sign(detail::merge_stages(all_cells()), x);
  }

  template <class Visitor>
  void visit(Visitor& field) {
    domain_.visit(field);
    detail::visit_cells(field, "cells", cells_);
    detail::visit_cells(field, "open_cells", open_);
    serial_.visit(field);
    field("method_stage", stage_);
    field("method_stage_size", size_);
    field("exploring", exploring_);
    field("observation_scale", scale_);
    field("start_variance", calm_);
    field("round_left", round_.left);
    field("round_centre", round_.centre);
    field("round_right", round_.right);
    field("round_centres", round_.centres);
    field("hint_direction", hints_.direction);
    field("hint_noise", hints_.noise);
    field("hint_inflation", hints_.inflation);
    field("hint_drift", hints_.drift);
    field("hint_centre", hints_.window.centre);
    field("hint_radius", hints_.window.radius);
    field("hint_bend", hints_.window.bend);
  }

  [[nodiscard]] bool valid(const SolveProblem& problem) const {
    const auto inside = [&](double x) { return x == domain_.clamp(x); };
    const auto sound = [&](const detail::Cell& cell) {
      return inside(cell.x) && cell.stage >= 0 && cell.stage <= static_cast<double>(stage_) &&
             cell.count >= 1 && cell.count <= detail::largest_integer && cell.scatter >= 0 &&
             std::isfinite(cell.mean) && cell.above >= 0 && cell.above <= cell.count;
    };
    return domain_ == detail::Domain(problem) && size_ > 0 && stage_ < most_stages &&
           inside(round_.left) && inside(round_.centre) && inside(round_.right) &&
           std::abs(hints_.direction) == 1 && std::ranges::all_of(cells_, sound) &&
           std::ranges::all_of(open_, sound) &&
           std::ranges::is_sorted(cells_, {}, &detail::Cell::x);
  }

 private:
  // The design needs three or four cells a stage. The rest are for points of the caller's choice.
  static constexpr std::size_t most_open_cells = 48;
  static constexpr std::size_t most_cells = 768;
  static constexpr std::uint64_t most_stages = 10'000;  // 2^64 evaluations take under 3,000

  [[nodiscard]] detail::Cells all_cells() const {
    detail::Cells cells;
    cells.reserve(cells_.size() + open_.size());
    cells = cells_;
    detail::insert_sorted(cells, open_);
    return cells;
  }

  // A caller who asks for more than a stage of the search holds gets new points, each twice.
  [[nodiscard]] double spare_point(std::uint64_t index) const {
    const double share = detail::golden_share(index / 2 + 1);
    if (!exploring_) return round_.left + (round_.right - round_.left) * share;
    const int side = share < 0.5 ? -1 : +1;
    const double steps = domain_.steps_to(side, side < 0 ? round_.left : round_.right);
    return domain_.rung(side, std::max(steps, 1.0) * std::exp2(6 * std::abs(share - 0.5)));
  }

  // The squares of tiny observations would underflow. Zeros are the same at any scale.
  void choose_scale(double y) {
    if (y != 0) scale_ = std::abs(y) < 1e-100 ? 0x1p600 : 1;
  }

  // Signal sets the wings of a stage apart. Noise that drifts moves them together instead, and
  // this shows in stages far too short for the serial test.
  void measure_drift() {
    const auto left = std::ranges::find(open_, round_.left, &detail::Cell::x);
    const auto right = std::ranges::find(open_, round_.right, &detail::Cell::x);
    if (left == open_.end() || right == open_.end() || left == right) return;
    detail::Cell all = *left;
    all.merge(*right);
    const double variance = (all.squares() / all.count + hints_.noise * hints_.noise) / 2;
    const double gap = right->mean - left->mean;
    const double apart = gap * gap / (1 / left->count + 1 / right->count);
    const double excess = (all.count * all.mean * all.mean - apart) / variance;
    if (std::isfinite(excess)) hints_.drift += (std::max(excess, -3.0) - hints_.drift) / 6;
  }

  void measure_calm(const detail::Cells& sites) {
    double scatter = 0, freedom = 0;
    for (const detail::Cell& site : sites) {
      scatter += site.scatter;
      freedom += site.count - 1;
    }
    calm_ = scatter / std::max(freedom, 1.0);
  }

  // This and `refine` set the round, and return the least size for the stage.
  double search(const detail::Analysis& analysis) {
    const detail::Crossing& crossing = analysis.crossing;
    const detail::Search search(domain_, analysis.sites, calm_, stage_);
    const double total = analysis.setting.total;
    if (!crossing.found()) {
      round_ = search.explore(crossing.count(+1) > 0 ? hints_.direction : -hints_.direction);
      // A plateau may hide a rare outcome, so each rung gets more draws.
      return stage_ >= 3 && calm_ == 0 && !analysis.exact ? 8 : 0;
    }
    // An apparent step may rest on two lucky draws.
    if (analysis.steady && analysis.adjacent) {
      round_ = {crossing.site(-1).x, crossing.site(-1).x, crossing.site(+1).x, 0};
      return 16;
    }
    if (!analysis.blurred) {
      round_ = detail::subdivide(crossing, domain_);
      return 0;
    }
    round_ = search.straddle(crossing, analysis.level(std::min(1.3 + total / 100, 3.0)));
    return total / 16;
  }

  // Most points go to the root, which fixes the level. The wings fix the slope and the bend.
  double refine(const detail::Analysis& analysis, const detail::LocalCurve& curve) {
    const double root = curve.root(), ideal = detail::ideal_radius(curve, analysis.setting);
    const double radius = std::clamp(ideal, 0.8 * curve.radius, 1.25 * curve.radius);
    hints_.window = {root, radius, curve.best_bend / curve.radius};
    hints_.inflation = curve.inflation;

    const detail::Chart chart = domain_.chart(root, radius);
    const double offset = detail::wing_share * std::clamp(ideal, curve.radius / 2, radius);
    const auto wing = [&](int side) {
      // A side whose sign is still in doubt is sampled farther out.
      const double push = analysis.sure(side, 1) ? 1 : analysis.sure(side) ? 1.5 : 2.5;
      const double x = chart.wing(side * offset * push);
      // It stays off the bound, and ventures little past the sites so far.
      const detail::Cell& end = detail::from_end(analysis.sites, side);
      const double venture = end.rms() > 3 * analysis.setting.noise ? 1 : 1.5;
      const double room =
          std::min(0.95 * std::abs(domain_.bound(side) - root), venture * std::abs(end.x - root));
      return std::clamp(x, root - room, root + room);
    };
    const bool early = curve.count < 100 || !analysis.sure();
    round_ = {wing(-1), root, wing(+1), early ? 2U : curve.count < 1e5 ? 6U : 14U};
    if (domain_.integer()) {
      round_.left = std::min(round_.left, std::floor(root));
      round_.right = std::max(round_.right, std::floor(root) + 1);
    }
    return curve.count / 5;
  }

  detail::Domain domain_;
  detail::Cells cells_;  // of the closed stages, sorted by x
  detail::Cells open_;
  detail::SerialTest serial_;
  detail::Hints hints_;
  detail::Round round_;
  std::uint64_t stage_ = 0;
  std::uint64_t size_ = 6;
  bool exploring_ = true;
  double scale_ = 0;  // of y, once one is not zero
  double calm_ = 0;   // the variance of the noise around the start
};

}  // namespace rmcore
