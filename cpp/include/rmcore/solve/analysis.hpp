// What the observations of one unknown show: a crossing, perhaps a curve, and the evidence.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/cells.hpp"
#include "rmcore/solve/crossing.hpp"
#include "rmcore/solve/domain.hpp"
#include "rmcore/solve/local_curve.hpp"
#include "rmcore/solve/regression.hpp"
#include "rmcore/solve/search.hpp"
#include "rmcore/solve/serial_test.hpp"
#include "rmcore/solve/window.hpp"

namespace rmcore::detail {

/// Starting values that one stage leaves to the next. The observations can overturn each.
struct Hints {
  double direction = 1;
  double noise = infinity<>;
  double inflation = 1;
  double drift = 0;  // the variance that whole stages have lately shared, over that of the noise
  Window window;     // with no radius if there was no curve

  template <class Visitor>
  void visit(Visitor& field) {
    field("hint_direction", direction);
    field("hint_noise", noise);
    field("hint_inflation", inflation);
    field("hint_drift", drift);
    field("hint_centre", window.centre);
    field("hint_radius", window.radius);
    field("hint_bend", window.bend);
  }
};

/// The noise of a g that is exact but for a rare shock, or else 0. Most of its sites never varied
/// and lie on a curve, and a search would close in on that curve's root as if there were no noise.
[[nodiscard]] inline double rare_shocks(const Cells& sites) {
  double on_curve = 0, shocked = 0;
  double least = infinity<>;  // of the shocks, since they may be larger far from the root
  double before = not_a_number<>, last = not_a_number<>;
  for (const Cell& site : sites) {
    if (site.scatter > 0) {
      ++shocked;
      least = std::min(least, site.scatter);
    } else if (site.count > 1) {
      if ((before < last && last < site.mean) || (before > last && last > site.mean)) ++on_curve;
      before = std::exchange(last, site.mean);
    }
  }
  const bool rare = shocked > 0 && on_curve > 3 + shocked / 2;
  return rare ? std::sqrt(shocked * least / total_count(sites)) : 0;
}

struct Analysis {
  /// The cells are sorted by x, and there is at least one. It keeps a reference to them.
  Analysis(const Cells& all, const Domain& domain, const SerialTest& serial, const Hints& hints)
      : cells(all),
        sites(merge_stages(cells)),
        hidden(rare_shocks(sites)),
        crossing(sites, hints.direction, hints.noise, hidden) {
    setting.total = total_count(sites);
    check_repeats();
    if (exact) {
      crossing = Crossing::narrowest(sites);
    } else if (hints.window.radius == 0) {
      check_direction(hints);
    }
    setting.direction = crossing.direction();
    if (!crossing.found()) return;

    adjacent = domain.adjacent(crossing.site(-1).x, crossing.site(+1).x);
    blurred = !exact && (crossing.blurred() || adjacent);
    setting.noise = crossing.noise();
    // The drift of independent noise has a standard deviation of about 0.6.
    setting.correlated = serial.score() > 2 || hints.drift > 1.5;
    setting.least_inflation = setting.correlated ? serial.inflation() : 1;
    if (serial.score() > 1) setting.inflation = std::max(hints.inflation, setting.least_inflation);
    setting.inflation = std::max(setting.inflation, 1 + 1.5 * hints.drift);
    if (blurred) fit_curve(domain, hints);
    weigh_evidence(domain);
  }

  // The crossing refers to the sites.
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;

  /// Whether g was seen to take this side's sign, with this much to spare in z.
  [[nodiscard]] bool sure(int side, double margin = 0) const {
    return surplus_[side > 0] >= margin;
  }
  [[nodiscard]] bool sure() const { return sure(-1) && sure(+1); }

  /// A level for tests of sign that allows for correlated noise.
  [[nodiscard]] double level(double z) const { return z * std::sqrt(setting.inflation); }

  const Cells& cells;
  Cells sites;
  double hidden;  // the noise of rare shocks
  Crossing crossing;
  Setting setting;
  std::optional<LocalCurve> curve;
  bool varied = false;    // some point gave two values
  bool steady = false;    // points were repeated, and never gave another value
  bool exact = false;     // and that cannot be the luck of a target with few values
  bool adjacent = false;  // nothing lies between the sites at the crossing
  bool blurred = false;

 private:
  // Levels of z: for a sign to be likely, for it to rule a root out, and what the best of many
  // pools gains over a single one by chance.
  static constexpr double least_level = 1.3, ruled_out = 3.5, best_of_many = 1.5;

  void check_repeats() {
    constexpr std::size_t enough = 15;  // five new values, or as many as fifteen returns
    std::size_t changes = 0;
    std::vector<double> values;
    for (const Cell& site : sites) {
      varied = site.scatter > 0;
      if (varied) return;
      if (site.count < 2 || (!values.empty() && values.back() == site.mean)) continue;
      // A new value says more than a return to an old one, which a coin can do.
      changes += std::ranges::count(values, site.mean) == 0 ? 3U : 1U;
      if (changes < enough) values.push_back(site.mean);
    }
    steady = changes > 0;
    exact = changes >= enough;
  }

  // Evidence is judged by the best of many pools, so it needs a high level.
  [[nodiscard]] double pooled_level() const { return std::min(3.0, 2 + setting.total / 200); }

  void check_direction(const Hints& hints) {
    const double enough = pooled_level();
    const auto support = [enough](const Crossing& candidate) {
      return candidate.evidence(-1, enough) * candidate.evidence(+1, enough);
    };
    const double own = support(crossing);
    if (own >= enough * enough) return;
    const Crossing other(sites, -hints.direction, hints.noise, hidden);
    if (support(other) > own) crossing = other;
  }

  // The signs have the last word. A curve may not put its root where they rule one out, nor use a
  // window far wider than the range in which they are in doubt.
  void fit_curve(const Domain& domain, const Hints& hints) {
    const Chart chart = chart_at(domain, crossing);
    const auto clear = [&](int side, double z) { return reach(crossing, chart, side, level(z)); };
    const double left = clear(-1, ruled_out), right = clear(+1, ruled_out);
    const double score = wanted_score(setting.total);
    const double extent = chart.offset(sites.back().x) - chart.offset(sites.front().x);
    const double limit = 1.5 * std::min(score * std::min(left, right), extent);

    Regression regression(cells, setting);
    const auto try_window = [&](const Window& window, double widest) {
      curve = fit_near(regression, domain, window, widest);
      if (!curve) return;
      const double root = curve->root(), offset = chart.offset(root);
      const bool among_sites = sites.front().x < root && root < sites.back().x;
      if (!(among_sites && -left <= offset && offset <= right)) curve.reset();
    };

    if (const Window& last = hints.window; last.radius > 0) {
      const double widest = std::max(limit, widening * last.radius);
      try_window(last, std::min(widest, 0.8 * score * (left + right)));
    }
    const auto likely = [&](int side) {
      return crossing.evidence(side, least_level) >= least_level;
    };
    if (!curve && likely(-1) && likely(+1)) {
      try_window({chart.centre(), 3 * std::min(clear(-1, 2), clear(+1, 2))}, limit);
    }
  }

  // A curve through points that only approach the target would invent a root, so each sign must
  // also have been seen.
  void weigh_evidence(const Domain& domain) {
    const double needed = curve ? level_for(*curve) : pooled_level() + (blurred ? best_of_many : 0);
    for (const int side : {-1, +1}) {
      double z = curve ? evidence_by(*curve, domain, side) : crossing.evidence(side, needed);
      if (curve && z < needed) {
        z = std::max(z, crossing.evidence(side, needed + best_of_many + 1) - best_of_many);
      }
      surplus_[side > 0] = exact ? 0 : z - needed;
    }
  }

  // The curve chooses where the sign is tested, and the design goes on until it shows. So a mean
  // that levels off at the target passes a level of 2.45 about as often as a fixed test at 1.9.
  // The level rises as a run can afford it. It falls where one outcome is so rare that no design
  // could reach it.
  [[nodiscard]] double level_for(const LocalCurve& fit) const {
    const double evenness = fit.balance * std::sqrt(fit.balance);
    return std::clamp(2.45 + std::log10(setting.total * evenness / 1000), 1.0, 2.8);
  }

  [[nodiscard]] double evidence_by(const LocalCurve& fit, const Domain& domain, int side) const {
    // Weights grow with distance, as the signal does. That of a rare outcome levels off sooner.
    const double far = domain.clamp(fit.point(fit.zero + (0.7 + fit.balance) * side * wing_share));
    const double seen = crossing.evidence_past(fit.root(), far);
    const double room = std::abs(domain.bound(side) - fit.root());
    if (room > 1.5 * wing_share * fit.radius) return seen;
    // With a bound this near there is little room to see a sign in, and none for g to level off.
    return std::max(seen, 0.9 * room / fit.standard_error());
  }

  std::array<double, 2> surplus_{-infinity<>, -infinity<>};
};

}  // namespace rmcore::detail
