// Runs that depend on those before them: correlated noise, and a state that lags behind x.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "rmcore/solve/scalar/domain.hpp"
#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/statistics/distributions.hpp"
#include "rmcore/statistics/least_squares.hpp"
#include "rmcore/statistics/summary.hpp"

namespace rmcore::detail::scalar {

/// Tests whether terms that would be symmetric about zero are not. Each stage is scaled by its own
/// terms, which span decades in a search.
class SymmetryTest {
 public:
  void add(double term) {
    sum_ += term;
    squares_ += term * term;
    terms_ += term != 0 ? 1 : 0;
  }

  /// Earlier stages fade, since the first steps of a search are too short to show anything.
  void close_stage() {
    constexpr double memory = 0.95;
    if (squares_ > 0 && std::isfinite(squares_)) {
      total_ = memory * total_ + sum_ * std::sqrt(terms_ / squares_);
      weight_ = memory * memory * weight_ + terms_;
    }
    sum_ = squares_ = terms_ = 0;
  }

  [[nodiscard]] double score() const { return total_ / std::sqrt(std::max(weight_, 1.0)); }

  void archive(auto& field) { field(sum_, squares_, terms_, total_, weight_); }

 private:
  double sum_ = 0, squares_ = 0, terms_ = 0, total_ = 0, weight_ = 0;
};

/// Tests whether a run is correlated with a moving average of those before it.
class CorrelationTest {
 public:
  void add(double y) {
    const double deviation = y - mean_, term = deviation * recent_;
    if (!std::isfinite(term * term)) return;
    sum_ += term;
    squares_ += term * term;
    recent_ = count_ > 0 ? 0.8 * recent_ + deviation : 0;
    mean_ += deviation / ++count_;
  }

  /// Earlier stages fade, since they were farther from the root.
  void close_stage() {
    const double memory = 0.93;
    sum_ *= memory;
    squares_ *= memory * memory;
    count_ *= memory;
  }

  [[nodiscard]] double score() const {
    return count_ > 30 && squares_ > 0 ? sum_ / std::sqrt(squares_) : 0;
  }

  void archive(auto& field) { field(sum_, squares_, recent_, mean_, count_); }

 private:
  double sum_ = 0, squares_ = 0, recent_ = 0, mean_ = 0, count_ = 0;
};

/// What the order of the runs has shown.
struct Dependence {
  bool correlated = false, may_lag = false, holding = false;
  double memory = 0;  // the runs that a held state takes to forget
};

/// Watches the stream of observations, whose order the cells do not keep.
class SerialTests {
 public:
  /// `y` is less the target.
  void observe(double x, double y) {
    // Without lag the first two runs after a move are exchangeable. With it, the second goes on
    // the way that the first went.
    if (x == x_ && move_ != 0) lag_.add(move_ * (y - y_));
    if (x == centre_) correlation_.add(y);
    if (watching_ && xs_.size() < remembered) {
      xs_.push_back(x);
      ys_.push_back(y);
    }
    move_ = x - x_;
    x_ = x;
    y_ = y;
  }

  /// Observations at `centre` have a mean near zero, so they show correlation with no fit.
  void set_centre(double centre) { centre_ = centre; }

  void close_stage() {
    lag_.close_stage();
    correlation_.close_stage();
    inertia_ = inertia();
    if (xs_.size() == remembered) xs_ = ys_ = {}, watching_ = false;
  }

  [[nodiscard]] bool lags(double runs, bool early) const {
    // A real lag shows early, and a late false alarm would cost a whole run.
    // But correlated noise comes from a state, and hides that state's lag.
    const double needed = early && correlated() && runs > 1000 ? 2.4 : 2.6 + std::log(runs) / 4;
    return inertia_ > 3.3 || std::abs(lag_.score()) > needed;
  }
  [[nodiscard]] bool may_lag() const { return inertia_ > 1.0; }
  [[nodiscard]] bool correlated() const { return correlation_.score() > 2.4; }

  void archive(auto& field) {
    field(lag_, correlation_, x_, y_, move_, centre_, xs_, ys_, inertia_, watching_);
  }
  [[nodiscard]] bool valid() const { return xs_.size() == ys_.size() && xs_.size() <= remembered; }

 private:
  static constexpr std::size_t remembered = 128;

  // A sign test of whether runs are more like the run before them than like others nearer in x.
  // It needs no design, so it sees a slow state before the search can drive that far off.
  [[nodiscard]] double inertia() const {
    constexpr std::size_t apart = 5;
    double sum = 0, count = 0;
    for (std::size_t i = 1; i < xs_.size(); ++i) {
      // Of equally near ones it takes the next in time, so that few runs share a partner.
      double gap = std::abs(xs_[i] - xs_[i - 1]), gain = 0;
      for (std::size_t later = xs_.size() - apart; later >= apart && later < xs_.size(); --later) {
        const std::size_t j = i + later - (i + later < xs_.size() ? 0 : xs_.size());
        if (std::abs(xs_[i] - xs_[j]) > gap) continue;
        gap = std::abs(xs_[i] - xs_[j]);
        gain = std::abs(ys_[i] - ys_[j]) - std::abs(ys_[i] - ys_[i - 1]);
      }
      if (!(std::abs(gain) > 0)) continue;
      sum += std::copysign(1.0, gain) - 0.2;
      ++count;
    }
    return sum / std::sqrt(std::max(count, 1.0));
  }

  Vector xs_, ys_;  // of the first runs
  double inertia_ = 0;
  bool watching_ = true;
  SymmetryTest lag_;
  CorrelationTest correlation_;
  double x_ = 0, y_ = 0, move_ = 0, centre_ = not_a_number<>;
};

/// The long-run variance by batch means, over that of independent runs.
struct Inflation {
  double factor = 1, freedom = 1e9;
};

/// Joins stages into batches, and gives each sample its batch's drift if there is reason to.
inline Inflation allow_for_drift(Samples& samples, const Domain& domain, bool correlated) {
  // The residuals are those of a parabola through the middle of the runs, in the order of x.
  Weighted places, sizes;
  double runs = 0, repeats = 0;
  for (const Sample& sample : samples) {
    places.emplace_back(sample.x, sample.count);
    sizes.emplace_back(square(sample.mean) + sample.variance(), sample.count);
    runs += sample.count;
    repeats += sample.freedom;
  }
  if (repeats < std::max(runs / 3, 40.0)) return {};
  const auto range = quantiles(std::move(places), std::array{0.04, 0.5, 0.96});
  const double low = range[0], middle = range[1], high = range[2];
  const double largest = 6.0 * quantiles(std::move(sizes), std::array{0.7})[0];
  const Transform around = domain.transform(middle);
  const double span = std::max(around.offset(high) - around.offset(low), 1 / largest_value);
  const auto central = [&](const Sample& sample) {
    return low <= sample.x && sample.x <= high && square(sample.mean) <= largest;
  };
  const auto terms = [&](const Sample& sample) {
    const double u = around.offset(sample.x) / span;
    return std::array{1.0, u, u * u};
  };
  LeastSquares parabola(3, 1);
  for (const Sample& sample : samples) {
    if (central(sample)) parabola.add(sample.count, Values(terms(sample)), Values(&sample.mean, 1));
  }
  parabola.solve({});

  struct Batch {
    double runs = 0;
    Summary residual = {}, within = {};
  };
  const double most_batches = 8.0;
  std::vector<Batch> batches;
  for (std::size_t i = samples.size(); i-- > 0;) {
    const Sample& sample = samples[i];
    if (batches.empty() ||
        (batches.back().runs >= runs / most_batches && sample.stage != samples[i + 1].stage))
      batches.emplace_back();
    Batch& batch = batches.back();
    batch.runs += sample.count;
    if (!central(sample)) continue;
    batch.residual.merge(
        {sample.count, sample.mean - dot(terms(sample), parabola.coefficients()[0])});
    batch.within.scatter += sample.scatter;
    batch.within.freedom += sample.freedom;
  }

  // The first batch holds the search.
  Summary between;
  Summary within;
  for (const Batch& batch : std::span(batches).first(batches.size() - 1)) {
    if (batch.residual.count > 0) between.merge({batch.residual.count, batch.residual.mean});
    within.scatter += batch.within.scatter;
    within.freedom += batch.within.freedom;
  }
  const double ratio = between.variance() / within.variance();
  const bool shown = between.freedom >= 3 && std::isfinite(ratio) &&
                     (correlated || f_tail(ratio, between.freedom, runs) < 0.003);
  if (!shown) return {};
  const double factor =
      std::max(ratio, 1.0) *
      std::min(1 + std::max(ratio - 1, 0.0) * static_cast<double>(batches.size()) / runs, 2.0);
  for (auto first = samples.begin(); first != samples.end();) {
    const auto end = std::find_if(first, samples.end(),
                                  [&](const Sample& s) { return s.stage != first->stage; });
    double size = 0;
    for (const Sample& sample : std::span(first, end)) size += sample.count;
    for (; first != end; ++first) first->drift = (factor - 1) / size;
  }
  return {factor, between.freedom};
}

/// Once g lags, each point is held for many runs, and the hold counts as one run of a slower
/// simulator. Its value is where the state was heading: its mean, plus the state's rise times its
/// memory, as a first-order autoregression has it.
class Holds {
 public:
  void observe(double x, double y) {
    if (!open_ || holds_.back().x != x || holds_.back().count >= bin_) {
      holds_.push_back({x});
      open_ = true;
    }
    Hold& hold = holds_.back();
    y = std::clamp(y, -largest_value, largest_value);
    // The moments of each run with the one before, about the hold's own means.
    const double before = last_ - hold.earlier_mean;
    ++hold.count;
    hold.earlier_mean += before / hold.count;
    hold.mean += (y - hold.mean) / hold.count;
    hold.squares += before * (last_ - hold.earlier_mean);
    hold.products += before * (y - hold.mean);
    last_ = y;
  }

  void set_length(double runs) { bin_ = std::ceil(runs / 3.0); }
  void start(double last) { last_ = std::clamp(last, -largest_value, largest_value); }

  /// Old holds are forgotten: they are short, and their state owes much to earlier points.
  void close_stage(double runs) {
    open_ = false;
    double kept = 0;
    auto first = holds_.end();
    while (first != holds_.begin() && kept < 0.9 * runs && holds_.end() - first < 512)
      kept += (--first)->count;
    holds_.erase(holds_.begin(), first);
    // So is all up to a state that was far wilder than it has been since.
    constexpr std::ptrdiff_t recent = 12;
    double calm = 0;
    for (auto hold = holds_.rbegin(); hold != holds_.rend(); ++hold) {
      const double size = square(hold->earlier_mean) + hold->squares / hold->count;
      if (hold - holds_.rbegin() >= recent && size > square(20.0) * calm &&
          std::abs(hold->mean - hold->earlier_mean) * hold->count > std::sqrt(calm)) {
        holds_.erase(holds_.begin(), hold.base());
        break;
      }
      calm = std::max(calm, size);
    }
  }

  // The runs that the state takes to forget, from the regression of each run on the one before
  // and on a parabola in x.
  [[nodiscard]] double memory(const Domain& domain) const {
    const Transform around = domain.transform(holds_.back().x);
    LeastSquares fit(4, 1);
    for (const Hold& hold : holds_) {
      const double u = around.offset(hold.x), spread = std::sqrt(hold.squares),
                   within = hold.products / spread;
      fit.add(hold.count, Values(std::array{1.0, u, u * u, hold.earlier_mean}),
              Values(&hold.mean, 1));
      if (spread > 0) fit.add(1, Values(std::array{0.0, 0.0, 0.0, spread}), Values(&within, 1));
    }
    fit.solve({});
    const double carry = fit.coefficients()(0, 3), most = 300.0;
    return carry < most / (most + 1) ? std::max(carry / (1 - carry), 0.0) : most;
  }

  /// The point to stay at while a slow state is far off and on its way to the target, as when a
  /// backlog drains. Until it arrives it says little of any point.
  [[nodiscard]] std::optional<double> draining(const Domain& domain) const {
    if (holds_.empty()) return std::nullopt;
    double rise = 0, runs = 0, squares = 0;
    for (auto hold = holds_.rbegin();
         hold != holds_.rend() && hold->x == holds_.back().x && hold - holds_.rbegin() < 9;
         ++hold) {
      rise += (hold->mean - hold->earlier_mean) * hold->count;
      runs += hold->count;
      squares += hold->squares;
    }
    const bool remote = square(last_) > square(8.0) * squares / runs;
    return remote && rise * last_ < 0 && memory(domain) > 3 * bin_ ? std::optional(holds_.back().x)
                                                                   : std::nullopt;
  }

  [[nodiscard]] Samples samples(const Domain& domain) const {
    Samples result;
    if (holds_.empty()) return result;
    const double tau = memory(domain);
    Weighted spreads;
    for (const Hold& hold : holds_) spreads.emplace_back(hold.squares / hold.count, hold.count);
    const double quiet = quantiles(std::move(spreads), std::array{0.25})[0];
    for (const Hold& hold : holds_) {
      // A transient that dwarfs the noise shows its own memory, whatever the shape of g.
      const double carry = hold.products / hold.squares;
      const bool shown = hold.squares > 100 * quiet * hold.count && carry > 0 && carry < 1;
      const double own = shown ? std::min(tau, 1.1 * carry / (1 - carry)) : tau;
      const double mean = hold.mean + own * (hold.mean - hold.earlier_mean);
      const Summary bin{hold.count, std::clamp(mean, -largest_value, largest_value)};
      if (result.empty() || result.back().x != hold.x) result.push_back({{}, hold.x});
      result.back().merge(bin);
      result.back().stage = static_cast<double>(result.size());
    }
    for (Sample& sample : result) {
      sample.scatter *= 0.5;
      sample.freedom *= 0.5;
    }
    return result;
  }

  void archive(auto& field) { field(holds_, bin_, last_, open_); }
  [[nodiscard]] bool valid() const { return !open_ || !holds_.empty(); }

 private:
  struct Hold {
    double x = 0, count = 0, mean = 0, earlier_mean = 0, squares = 0, products = 0;

    void archive(auto& field) { field(x, count, mean, earlier_mean, squares, products); }
  };

  std::vector<Hold> holds_;
  double bin_ = 1, last_ = 0;
  bool open_ = false;
};

}  // namespace rmcore::detail::scalar
