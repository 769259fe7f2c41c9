// The method for a g whose state follows x slowly, as a queue carried from call to call does.
//
// It holds one point at a time, for a span that grows with the run and so outlasts any lag in the
// end. It forgets old calls, whose state may owe more to earlier points than to their own. Each
// stage is one bin of a hold.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <optional>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/chart.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/held_fit.hpp"
#include "rmcore/solve/problem.hpp"
#include "rmcore/solve/quantiles.hpp"
#include "rmcore/solve/verdict.hpp"
#include "rmcore/solve/window.hpp"

namespace rmcore::detail {

class HeldMethod {
 public:
  HeldMethod() = default;

  /// The wings start `reach` from the centre. `direction` is +1 for an increasing g.
  HeldMethod(double centre, double reach, double direction)
      : centre_(centre), reach_(reach), direction_(direction) {}

  [[nodiscard]] std::uint64_t stage_size() const { return 1 + clock_ / bins_in_run; }

  [[nodiscard]] double point(const Domain& domain) const {
    const double x = side_ == 0 ? centre_ : domain.chart(centre_).point(side_ * reach_);
    return domain.admit_wing(side_, x, centre_);
  }

  /// A bin told at several points stands at their mean.
  void observe(double x, double y) {
    const Cell one = Cell::of(x, 0, y);
    if (open_) {
      bins_.back().merge(one);
    } else {
      bins_.push_back(one);
    }
    open_ = true;
  }

  void next_stage(const Domain& domain) {
    open_ = false;
    clock_ += static_cast<std::uint64_t>(bins_.back().count);
    forget_old_bins();
    if (++bins_held_ < (side_ == 0 && fitted_ ? centre_bins : hold_bins)) return;
    bins_held_ = 0;

    const auto curve = fit(domain);
    const double needed = curve && curve->carry > slow_carry ? 6 : 1.5;
    fitted_ = curve && curve->slope_score() > needed && misses_ < 2;
    const bool clear = settled_at_once();
    if (fitted_) {
      follow(*curve, domain, clear);
    } else {
      relay(domain);
    }
    if (clear) clock_ = std::max(clock_ - clock_ / 6, first_clock);
    if (misses_ >= patience_) turn_round(domain);
    if (side_ != 0) last_wing_ = side_;
    // The wings stay apart in floating point, and within a factor of about 3 of a bound's distance.
    const double least = domain.integer() ? 0.5 : 1e-12 * std::abs(centre_);
    const double most = std::min(1.2 * domain.chart(centre_).unit(), 1e50 * domain.first_step());
    reach_ = std::max({std::min(reach_, most), least, 1e-30 * domain.first_step()});
  }

  [[nodiscard]] std::optional<HeldCurve> fit(const Domain& domain) const {
    return HeldFit(bins_, domain, centre_, reach_, direction_).curve();
  }

  [[nodiscard]] Estimate estimate(const Domain& domain, double confidence) const {
    Estimate estimate(1);
    estimate.last[0] = centre_;
    estimate.varied = true;
    const auto curve = fit(domain);
    if (curve && curve->slope_score() > least_slope_score && curve->carry < slow_carry &&
        curve->evidence > sign_level) {
      estimate.last[0] = curve->root();
      report_curve(*curve, curve->interval(normal_critical(confidence)), domain, estimate);
    } else if (patience_ > first_patience && misses_ >= 2 * lost_misses) {
      const bool bounded = std::isfinite(domain.bound(side_ < 0 ? -1 : +1));
      estimate.status = bounded ? Status::no_root_in_bounds : Status::no_root;
    }
    return estimate;
  }

  [[nodiscard]] double calls() const { return static_cast<double>(clock_); }
  [[nodiscard]] const Cells& bins() const { return bins_; }

  template <class Visitor>
  void visit(Visitor& field) {
    visit_cells(field, "held_bins", bins_);
    field("held_open", open_);
    field("held_clock", clock_);
    field("held_centre", centre_);
    field("held_reach", reach_);
    field("held_direction", direction_);
    field("held_side", side_);
    field("held_last_wing", last_wing_);
    field("held_bins_held", bins_held_);
    field("held_misses", misses_);
    field("held_patience", patience_);
    field("held_first_miss", first_miss_);
    field("held_fitted", fitted_);
  }

  [[nodiscard]] bool valid(const Domain& domain) const {
    const auto sound = [&](const Cell& bin) { return bin.sound() && domain.holds(bin.x); };
    return std::ranges::all_of(bins_, sound) && !(open_ && bins_.empty()) &&
           domain.holds(centre_) && reach_ > 0 && patience_ > 0 && std::abs(direction_) == 1 &&
           std::abs(last_wing_) == 1 && (side_ == 0 || side_ == last_wing_);
  }

 private:
  static constexpr std::uint64_t bins_in_run = 40;  // a bin is this share of the calls so far
  static constexpr std::uint64_t first_clock = 80;  // about the calls that it takes to see lag
  static constexpr std::uint64_t hold_bins = 3, centre_bins = 5;  // the centre fixes the level
  static constexpr double remembered = 0.9;  // the share of the calls whose bins are kept
  // With more carry than this the bins are short beside the lag, and only a nearly exact fit is
  // worth following.
  static constexpr double slow_carry = 0.8;
  static constexpr double sign_level = 2.1;  // the z-score asked of each side's sign
  static constexpr std::uint64_t lost_misses = 4, first_patience = 14;

  // The mean of the bin that ended `age` bins ago, signed as for an increasing g.
  [[nodiscard]] double level(std::ptrdiff_t age) const {
    return direction_ * bins_.rbegin()[age].mean;
  }

  // Of the hold that just ended, leaving out its start.
  [[nodiscard]] double sign_seen() const {
    return level(0) + (bins_.size() > 1 ? level(1) : 0) < 0 ? -1 : 1;
  }

  // Whether the hold reached its level early and far above the noise. Then neither lag nor noise
  // calls for longer bins, and what is left to do is to close in.
  [[nodiscard]] bool settled_at_once() const {
    return bins_.size() > centre_bins &&
           12 * (std::abs(level(0) - level(1)) + std::abs(level(1) - level(2)) / 4) <
               std::abs(level(0) - level(centre_bins));
  }

  // The lag test can mistake the direction. A long search that has gained nothing starts again
  // the other way, with twice the patience.
  void turn_round(const Domain& domain) {
    const std::uint64_t patience = 2 * patience_;
    if (std::abs(level(0)) > first_miss_ / 2) {
      *this = HeldMethod(domain.start(), domain.first_step(), -direction_);
    }
    patience_ = patience;
  }

  void forget_old_bins() {
    auto first = bins_.end();
    for (double kept = 0; first != bins_.begin() && kept < remembered * calls();) {
      kept += (--first)->count;
    }
    bins_.erase(bins_.begin(), first);
  }

  void move_centre(const Domain& domain, double to) {
    to = domain.clamp(to);
    reach_ *= domain.chart(centre_).stretch(to);
    centre_ = to;
  }

  // The holds go round: the curve's root, a wing, the root, the other wing. While the slope is
  // faint they keep to the wings.
  void follow(const HeldCurve& curve, const Domain& domain, bool clear) {
    // Wings far quieter than the centre have run onto plateaus, and the rest is misfit.
    const double variance = std::min(1.0, 1.5 * curve.wing_noise) * curve.errors.long_run();
    const double error = std::sqrt(variance / curve.count) / std::abs(curve.slope_in_x());
    // Others stand about seven standard errors out, and twice that while a sign is in doubt.
    const bool doubt = curve.evidence < sign_level + 0.3 && curve.wing_noise > 0.5;
    double ideal = (doubt ? 2.3 : 1.15) * wanted_score(curve.count / 10) * error;
    if (doubt && domain.integer()) ideal = std::max(ideal, 1.0);
    move_centre(domain, curve.root());
    reach_ = std::clamp(clear && side_ != 0 ? 0 : ideal, 0.6 * reach_, 1.3 * reach_);
    if (side_ != 0) misses_ = sign_seen() == side_ ? 0 : misses_ + 1;
    side_ = side_ == 0 || curve.slope_score() < 3 ? -last_wing_ : 0;
  }

  // Without a curve, each hold opposes the sign of the last, which keeps the state near the
  // target however slow it is. A wing that turns the sign draws in, and one that does not moves
  // out, ever faster.
  void relay(const Domain& domain) {
    const Chart chart = domain.chart(centre_);
    if (side_ == 0) {
      side_ = -sign_seen();
      move_centre(domain, chart.point(side_ * reach_ / 4));
    } else if (sign_seen() == side_) {
      reach_ *= 0.8;
      side_ = 0;
      misses_ = 0;
    } else if (!worth_waiting()) {
      if (misses_ <= 1) first_miss_ = std::abs(level(0));
      const auto misses = static_cast<double>(++misses_);
      move_centre(domain, chart.point(side_ * reach_ * std::max(0.5, misses / 8)));
      reach_ *= std::max(1.5, misses / 4);
      // What came before a long search says nothing about where it ends.
      const auto kept = std::min<std::ptrdiff_t>(2 * hold_bins + 1, std::ssize(bins_));
      if (misses_ >= lost_misses) bins_.erase(bins_.begin(), bins_.end() - kept);
    }
  }

  // Whether the state is steadily nearing the target, and either will be there in three holds or
  // gained no speed from the last step, as when a backlog drains.
  [[nodiscard]] bool worth_waiting() const {
    constexpr std::ptrdiff_t hold = hold_bins;
    if (std::ssize(bins_) <= 2 * hold) return false;
    const auto left = [&](std::ptrdiff_t age) { return -side_ * level(age); };
    for (std::ptrdiff_t age = 0; age < hold; ++age) {
      if (!(left(age) < left(age + 1))) return false;
    }
    const auto speed = [&](std::ptrdiff_t age) {
      return (left(age + hold) - left(age)) / bins_.rbegin()[age + 1].count;
    };
    return left(0) < 3 * (left(hold) - left(0)) || speed(0) < 1.25 * speed(hold);
  }

  Cells bins_;                         // in the order of time
  bool open_ = false;                  // the last of them is still being filled
  std::uint64_t clock_ = first_clock;  // calls, less those that taught nothing of the lag
  double centre_ = 0, reach_ = 1, direction_ = 1;
  double side_ = 0, last_wing_ = 1;  // of the point in hand, and of the latest wing
  std::uint64_t bins_held_ = 0;
  std::uint64_t misses_ = 0;                 // wings in a row that did not show their sign
  std::uint64_t patience_ = first_patience;  // of those, before turning round
  double first_miss_ = 0;                    // how far from the target they began
  bool fitted_ = false;                      // the point in hand came from a curve
};

}  // namespace rmcore::detail
