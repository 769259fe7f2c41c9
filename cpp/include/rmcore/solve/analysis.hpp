// What the observations of one unknown show: a crossing, perhaps a curve, and the evidence.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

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
  double noise = unbounded;
  double inflation = 1;
  double drift =
      0;          // a fading mean of the variance that whole stages share, over that of the noise
  Window window;  // with no radius if there was no curve
};

struct Analysis {
  /// The cells are sorted by x, and there is at least one.
  Analysis(const Cells& cells, const Domain& domain, const SerialTest& serial, const Hints& hints)
      : sites(merge_stages(cells)), crossing(sites, hints.direction, hints.noise) {
    for (const Cell& site : sites) setting.total += site.count;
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
    setting.correlated = serial.score() > 2 || hints.drift > 1.5;
    setting.least_inflation = setting.correlated ? serial.inflation() : 1;
    if (serial.score() > 1) setting.inflation = std::max(hints.inflation, setting.least_inflation);
    setting.inflation = std::max(setting.inflation, 1 + 1.5 * hints.drift);
    if (blurred) fit_curve(cells, domain, hints);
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

  Cells sites;
  Crossing crossing;
  Setting setting;
  std::optional<LocalCurve> curve;
  bool varied = false;    // some point gave two values
  bool steady = false;    // points were repeated, and never gave another value
  bool exact = false;     // and that cannot be the luck of a target with few values
  bool adjacent = false;  // nothing lies between the sites at the crossing
  bool blurred = false;

 private:
  void check_repeats() {
    std::size_t changes = 0;
    std::vector<double> values;
    for (const Cell& site : sites) {
      varied = site.scatter > 0;
      if (varied) return;
      if (site.count < 2 || (!values.empty() && values.back() == site.mean)) continue;
      // A new value says more than a return to an old one, which a coin can do.
      changes += std::ranges::count(values, site.mean) == 0 ? 3U : 1U;
      if (changes < 15) values.push_back(site.mean);
    }
    steady = changes > 0;
    exact = changes >= 15;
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
    const Crossing other(sites, -hints.direction, hints.noise);
    if (support(other) > own) crossing = other;
  }

  // The signs have the last word. A curve may not put its root where they rule one out, nor use a
  // window far wider than the range in which they are in doubt. A new curve is held more tightly.
  void fit_curve(const Cells& cells, const Domain& domain, const Hints& hints) {
    const Chart chart = chart_at(domain, crossing);
    const auto clear = [&](int side, double z) { return reach(crossing, chart, side, level(z)); };
    const double left = clear(-1, 3.5), right = clear(+1, 3.5), score = wanted_score(setting.total);
    const double extent = chart.offset(sites.back().x) - chart.offset(sites.front().x);
    const double nearest = std::min({left, right, extent});
    const double limit = 1.5 * std::min(score * nearest, extent);

    Regression regression(cells, domain, setting);
    const auto follow = [&](const Window& window) {
      const double widest =
          std::min(std::max(limit, 1.6 * window.radius), 0.8 * score * (left + right));
      const auto found = fit_near(regression, domain, setting, window, widest);
      if (!found) return found;
      const double offset = chart.offset(found->root());
      const bool near = -left <= offset && offset <= right;
      return near || std::abs(offset) <= clear(offset < 0 ? -1 : +1, 4.5) ? found : std::nullopt;
    };

    if (hints.window.radius > 0) curve = follow(hints.window);
    if (!curve && crossing.evidence(-1, 1.3) >= 1.3 && crossing.evidence(+1, 1.3) >= 1.3) {
      const Window fresh{chart.centre(), 3 * std::min(clear(-1, 2), clear(+1, 2))};
      curve = fit_near(regression, domain, setting, fresh, limit);
      const double offset = curve ? chart.offset(curve->root()) : 0;
      if (offset < -left || offset > right || std::abs(offset) > 1.5 * nearest) curve.reset();
    }
    if (curve && std::abs(curve->zero) > 0.2) {
      const Window centred{curve->root(), curve->radius, curve->best_bend / curve->radius};
      if (const auto again = follow(centred)) curve = again;
    }
    if (curve && !(sites.front().x < curve->root() && curve->root() < sites.back().x)) {
      curve.reset();
    }
  }

  // A curve through points that only approach the target would invent a root, so each sign must
  // also have been seen. A clear slope is evidence too, and lowers the level asked of the signs.
  void weigh_evidence(const Domain& domain) {
    const double needed =
        curve ? std::clamp(std::log10(setting.total * curve->balance) - 1.4, 1.3, 3.0)
              : pooled_level() + (blurred ? 1.5 : 0);
    for (const int side : {-1, +1}) {
      double z = curve ? evidence_by(*curve, domain, side) : crossing.evidence(side, needed);
      if (curve && z < needed) z = std::max(z, crossing.evidence(side, needed + 2) - 1.5);
      surplus_[side > 0] = exact ? 0 : z - needed;
    }
  }

  [[nodiscard]] double evidence_by(const LocalCurve& fit, const Domain& domain, int side) const {
    const double wing = fit.point(fit.zero + side * wing_share), inside = domain.clamp(wing);
    const double seen = crossing.evidence_past(fit.root(), inside);
    if (inside == wing) return seen;
    // With a bound this near there is little room to see a sign in, and none for g to level off.
    return std::max(seen, 0.8 * std::abs(inside - fit.root()) / fit.standard_error());
  }

  std::array<double, 2> surplus_{-unbounded, -unbounded};
};

}  // namespace rmcore::detail
