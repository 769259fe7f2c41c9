// The method for a g that responds at once. Each stage looks at all observations so far and does
// one of four things: explores outward, subdivides a clear change of sign, straddles a blurred one,
// or refines a fitted curve. docs/solve-method.md gives the reasons.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rmcore/constants.hpp"
#include "rmcore/solve/analysis.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/round.hpp"
#include "rmcore/solve/search.hpp"
#include "rmcore/solve/serial_test.hpp"
#include "rmcore/solve/verdict.hpp"
#include "rmcore/solve/window.hpp"

namespace rmcore::detail {

class StagedMethod {
 public:
  StagedMethod() = default;
  explicit StagedMethod(const Domain& domain)
      : round_{domain.rung(-1, 1), domain.start(), domain.rung(+1, 1)} {}

  [[nodiscard]] std::uint64_t stage_size() const { return size_; }
  [[nodiscard]] std::uint64_t stage() const { return stage_; }
  [[nodiscard]] double calls() const { return total_count(cells_); }
  [[nodiscard]] const Round& round() const { return round_; }
  [[nodiscard]] const Window& window() const { return hints_.window; }
  [[nodiscard]] bool searching() const { return hints_.window.radius == 0; }

  /// Whether the curve rests on many observations, and both signs are sure.
  [[nodiscard]] bool settled() const { return round_.centres > early_centres; }

  [[nodiscard]] double point(const Domain& domain, std::uint64_t index) const {
    if (index >= size_ && searching()) [[unlikely]] {
      return domain.admit(spare_point(domain, index - size_));
    }
    const std::uint64_t slot = round_.slot(index);
    if (slot >= round_.centres) return slot == round_.centres ? round_.left : round_.right;
    if (!domain.integer()) return round_.centre;
    const double below = std::floor(round_.centre);
    const bool up = round_.centre - below + golden_share(index) >= 1;
    return domain.clamp(up ? below + 1 : below);
  }

  void observe(double x, double y) {
    for (Cell& cell : open_) {
      if (cell.x == x) return serial_.observe(cell.add(y));
    }
    if (open_.size() >= most_open_cells) coarsen(open_, most_open_cells / 2, round_.centre);
    open_.push_back(Cell::of(x, static_cast<double>(stage_), y));
  }

  /// Unless `plan` follows, the next stage repeats this one.
  void close_stage() {
    serial_.close_stage(total_count(open_));
    measure_drift();
    insert_sorted(cells_, open_);
    open_.clear();
    if (cells_.size() > most_cells) coarsen_oldest(cells_, round_.centre);
    ++stage_;
  }

  /// Chooses the next stage. Returns false if the estimate may be final.
  bool plan(const Domain& domain) {
    const Analysis analysis(cells_, domain, serial_, hints_);
    if (stage_ <= calm_stages) calm_ = pooled_variance(analysis.sites);
    hints_.direction = analysis.crossing.direction();
    hints_.noise = analysis.blurred ? analysis.crossing.noise() : infinity<>;
    hints_.window = {};
    exploring_ = !analysis.crossing.found();
    const double size =
        analysis.curve ? refine(analysis, *analysis.curve, domain) : search(analysis, domain);

    round_.left = domain.admit(round_.left);
    round_.centre = domain.clamp(round_.centre);
    round_.right = domain.admit(round_.right);
    // Every stage grows with the run, so that their number grows as its logarithm.
    size_ = round_.whole_rounds(std::max(size, analysis.setting.total / 32));
    const bool may_end = analysis.adjacent || exploring_;
    return !analysis.steady && (analysis.curve || !may_end);
  }

  [[nodiscard]] Estimate estimate(const Domain& domain, double confidence) const {
    const Cells cells = all_cells();
    if (!cells.empty()) return conclude({cells, domain, serial_, hints_}, domain, confidence);
    Estimate nothing(1);
    nothing.last[0] = domain.start();
    return nothing;
  }

  [[nodiscard]] std::optional<LocalCurve> fit(const Domain& domain) const {
    const Cells cells = all_cells();
    return cells.empty() ? std::nullopt : Analysis(cells, domain, serial_, hints_).curve;
  }

  /// Sorted by x.
  [[nodiscard]] Cells all_cells() const {
    Cells cells;
    cells.reserve(cells_.size() + open_.size());
    cells = cells_;
    insert_sorted(cells, open_);
    return cells;
  }

  template <class Visitor>
  void visit(Visitor& field) {
    visit_cells(field, "staged_cells", cells_);
    visit_cells(field, "staged_open", open_);
    field("staged_stage", stage_);
    field("staged_size", size_);
    field("staged_exploring", exploring_);
    field("staged_calm", calm_);
    serial_.visit(field);
    round_.visit(field);
    hints_.visit(field);
  }

  [[nodiscard]] bool valid(const Domain& domain) const {
    const auto sound = [&](const Cell& cell) {
      return cell.sound() && domain.holds(cell.x) && cell.stage <= static_cast<double>(stage_);
    };
    return size_ > 0 && stage_ < most_stages && domain.holds(round_.left) &&
           domain.holds(round_.centre) && domain.holds(round_.right) &&
           std::abs(hints_.direction) == 1 && std::ranges::all_of(cells_, sound) &&
           std::ranges::all_of(open_, sound) && std::ranges::is_sorted(cells_, {}, &Cell::x);
  }

 private:
  // The design needs three or four cells a stage. The rest are for points of the caller's choice.
  static constexpr std::size_t most_open_cells = 48, most_cells = 768;
  static constexpr std::uint64_t most_stages = 20'000;  // 2^64 evaluations take under 12,000
  static constexpr std::uint64_t calm_stages = 3;       // those that count as near the start
  // The wings get a half of a stage at first, then a quarter, and in a long run an eighth.
  static constexpr std::uint64_t early_centres = 2, usual_centres = 6, late_centres = 14;
  static constexpr double early_count = 100, late_count = 1e5;

  // A caller who asks for more than a stage of the search holds gets new points, each twice.
  [[nodiscard]] double spare_point(const Domain& domain, std::uint64_t index) const {
    const double share = golden_share(index / 2 + 1);
    if (!exploring_) return round_.left + (round_.right - round_.left) * share;
    const int side = share < 0.5 ? -1 : +1;
    const double steps = domain.steps_to(side, side < 0 ? round_.left : round_.right);
    return domain.rung(side, std::max(steps, 1.0) * std::exp2(6 * std::abs(share - 0.5)));
  }

  // Signal sets the wings of a stage apart. Noise that drifts moves them together instead, and
  // this shows in stages far too short for the serial test.
  void measure_drift() {
    const auto left = std::ranges::find(open_, round_.left, &Cell::x);
    const auto right = std::ranges::find(open_, round_.right, &Cell::x);
    if (left == open_.end() || right == open_.end() || left == right) return;
    Cell all = *left;
    all.merge(*right);
    const double variance = (all.squares() / all.count + hints_.noise * hints_.noise) / 2;
    const double gap = right->mean - left->mean;
    const double apart = gap * gap / (1 / left->count + 1 / right->count);
    const double excess = (all.count * all.mean * all.mean - apart) / variance;
    // A mean over about six stages, which no single one with a strong signal may wipe out.
    if (std::isfinite(excess)) hints_.drift += (std::max(excess, -3.0) - hints_.drift) / 6;
  }

  // This and `refine` set the round, and return the size that they want for the stage.
  double search(const Analysis& analysis, const Domain& domain) {
    const Crossing& crossing = analysis.crossing;
    const Search search(domain, analysis.sites, calm_, stage_);
    const double total = analysis.setting.total;
    if (!crossing.found()) {
      round_ = search.explore(crossing.count(+1) > 0 ? hints_.direction : -hints_.direction);
      // A plateau may hide a rare outcome, so each rung gets more draws.
      return stage_ >= calm_stages && calm_ == 0 && !analysis.exact ? 8 : 0;
    }
    // An apparent step may rest on two lucky draws.
    if (analysis.steady && analysis.adjacent) {
      round_ = {crossing.site(-1).x, crossing.site(-1).x, crossing.site(+1).x, 0};
      return 16;
    }
    if (!analysis.blurred) {
      round_ = subdivide(crossing, domain);
      return 0;
    }
    // A wrong sign costs little at first, and more as the run goes on.
    round_ = search.straddle(crossing, analysis.level(std::min(1.3 + total / 100, 3.0)));
    return total / 16;
  }

  // Most points go to the root, which fixes the level. The wings fix the slope and the bend.
  double refine(const Analysis& analysis, const LocalCurve& curve, const Domain& domain) {
    constexpr double most_change = 1.25, growth = 0.2;  // of the radius and the count, in a stage
    const double root = curve.root(), ideal = ideal_radius(curve, analysis.setting);
    const double radius = std::clamp(ideal, curve.radius / most_change, curve.radius * most_change);
    hints_.window = {root, radius, curve.best_bend / curve.radius};
    hints_.inflation = curve.errors.inflation;

    const Chart chart = domain.chart(root, radius);
    const double offset = wing_share * std::clamp(ideal, curve.radius / 2, radius);
    // A bend that is large for the rise of g is a kink or is chance. Wider wings soon tell which.
    const double rise = std::abs(curve.slope) / std::sqrt(curve.errors.variance);
    const double spread = curve.count > 1000 && curve.unexpected_bend > 1.2 * rise ? 1.5 : 1;
    const auto wing = [&](int side) {
      // A side whose sign is still in doubt is sampled farther out.
      const double push = analysis.sure(side, 1) ? spread : analysis.sure(side) ? 1.7 : 2.3;
      const double x = chart.wing(side * offset * push);
      // It stays off the bound, and ventures little past the sites so far.
      const Cell& end = from_end(analysis.sites, side);
      const double venture = end.louder_than(analysis.setting.noise) ? 1 : 1.5;
      const double room =
          std::min(0.95 * std::abs(domain.bound(side) - root), venture * std::abs(end.x - root));
      return domain.admit_wing(side, std::clamp(x, root - room, root + room), root);
    };
    round_ = {wing(-1), root, wing(+1), curve.count < late_count ? usual_centres : late_centres};
    if (curve.count < early_count || !analysis.sure()) round_.centres = early_centres;
    return growth * curve.count;
  }

  Cells cells_;  // of the closed stages, sorted by x
  Cells open_;
  SerialTest serial_;
  Hints hints_;
  Round round_;
  std::uint64_t stage_ = 0;
  std::uint64_t size_ = 6;
  bool exploring_ = true;
  double calm_ = 0;  // the variance of the noise around the start
};

}  // namespace rmcore::detail
