// Runs that depend on those before them: correlated noise, and a state that lags behind x.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "rmcore/solve/scalar/samples.hpp"
#include "rmcore/statistics/distributions.hpp"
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

/// Watches the stream of observations, whose order the cells do not keep.
class SerialTests {
 public:
  /// `y` is less the target.
  void observe(double x, double y) {
    // Without lag the first two runs after a move are exchangeable. With it, the second goes on
    // the way that the first went.
    if (x == x_ && move_ != 0) lag_.add(move_ * (y - y_));
    if (x == centre_) {
      correlation_.add(y * recent_);
      recent_ = 0.8 * recent_ + y;
    }
    move_ = x - x_;
    x_ = x;
    y_ = y;
  }

  /// Observations at `centre` have a mean near zero, so they show correlation with no fit.
  void set_centre(double centre) {
    centre_ = centre;
    if (std::isnan(centre)) recent_ = 0;
  }

  void close_stage() {
    lag_.close_stage();
    correlation_.close_stage();
  }

  [[nodiscard]] bool lags() const { return std::abs(lag_.score()) > 3.9; }
  [[nodiscard]] bool correlated() const { return correlation_.score() > 2.8; }

  void archive(auto& field) { field(lag_, correlation_, x_, y_, move_, centre_, recent_); }

 private:
  SymmetryTest lag_, correlation_;
  double x_ = 0, y_ = 0, move_ = 0, recent_ = 0, centre_ = not_a_number<>;
};

/// The long-run variance by batch means, over that of independent runs.
struct Inflation {
  double factor = 1, freedom = 1e9;
};

/// Joins stages into batches, and gives each sample its batch's drift if there is reason to.
inline Inflation allow_for_drift(Samples& samples, std::span<const Residual> residuals,
                                 bool correlated) {
  double runs = 0;
  for (const Sample& sample : samples) runs += sample.count;
  struct Batch {
    std::size_t first;
    double runs = 0;
    Summary residual = {};
  };
  const double most_batches = 10.0;
  std::vector<Batch> batches;
  for (std::size_t i = samples.size(); i-- > 0;) {
    if (batches.empty() ||
        (batches.back().runs >= runs / most_batches && samples[i].stage != samples[i + 1].stage))
      batches.push_back({i});
    batches.back().first = i;
    batches.back().runs += samples[i].count;
    if (residuals[i].weight > 0)
      batches.back().residual.merge({residuals[i].weight, residuals[i].value});
  }

  // The first batch holds the search.
  Summary between;
  for (const Batch& batch : std::span(batches).first(batches.size() - 1)) {
    if (batch.residual.count > 0) between.merge({batch.residual.count, batch.residual.mean});
  }
  const double ratio = between.variance();
  const bool shown =
      between.freedom >= 3 && (correlated || f_tail(ratio, between.freedom, runs) < 0.003);
  if (!shown) return {};
  const double factor = std::max(ratio, 1.0);
  std::size_t end = samples.size();
  for (const Batch& batch : batches) {
    for (; end > batch.first; --end) {
      samples[end - 1].stage = static_cast<double>(batch.first);
      samples[end - 1].drift = (factor - 1) / batch.runs;
    }
  }
  return {factor, between.freedom};
}

/// Once g lags, each point is held for many runs, and the hold counts as one run of a slower
/// simulator. Its value is where the state was heading: its mean, plus the state's rise times its
/// memory, as a first-order autoregression has it.
class Holds {
 public:
  void observe(double x, double y) {
    if (!open_ || holds_.back().x != x) {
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

  void start(double last) { last_ = std::clamp(last, -largest_value, largest_value); }

  /// Old holds are forgotten: they are short, and their state owes much to earlier points.
  void close_stage(double runs) {
    open_ = false;
    double kept = 0;
    auto first = holds_.end();
    while (first != holds_.begin() && kept < 0.9 * runs && holds_.end() - first < 256)
      kept += (--first)->count;
    holds_.erase(holds_.begin(), first);
  }

  [[nodiscard]] Samples samples() const {
    Summary carry;
    for (const Hold& hold : holds_) {
      if (hold.squares > 0) carry.merge({square(hold.count), hold.products / hold.squares});
    }
    Samples result;
    for (const Hold& hold : holds_) {
      const double most = 3.0 * hold.count;
      const double memory =
          carry.mean < most / (most + 1) ? std::max(carry.mean / (1 - carry.mean), 0.0) : most;
      const double mean = hold.mean + memory * (hold.mean - hold.earlier_mean);
      result.push_back({{hold.count, std::clamp(mean, -largest_value, largest_value)}, hold.x});
    }
    return result;
  }

  void archive(auto& field) { field(holds_, last_, open_); }
  [[nodiscard]] bool valid() const { return !open_ || !holds_.empty(); }

 private:
  struct Hold {
    double x = 0, count = 0, mean = 0, earlier_mean = 0, squares = 0, products = 0;

    void archive(auto& field) { field(x, count, mean, earlier_mean, squares, products); }
  };

  std::vector<Hold> holds_;
  double last_ = 0;
  bool open_ = false;
};

}  // namespace rmcore::detail::scalar
