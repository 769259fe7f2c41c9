// The cells of one unknown as the fits take them: less the target, and with infinities made finite.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "rmcore/constants.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/statistics/summary.hpp"

namespace rmcore::detail::scalar {

struct Sample : Summary {
  double x = 0;
  double reported = not_a_number<>;  // the variance of one run, as g gave it
  double wild = 0;  // the variance of one run, where it is far above that at the root
  double stage = 0;
  double drift = 0;  // a variance that it shares with its batch of stages, over that of one run

  [[nodiscard]] bool infinite() const { return std::abs(mean) >= largest_value; }
};

/// A sample's distance from a fitted curve, and its weight there. The weight is zero if the curve's
/// misfit could pass for noise.
struct Residual {
  double value = 0, weight = 0;
};

using Samples = std::vector<Sample>;

/// Runs with reported errors count as shares of a precise run, so that all have one variance. None
/// counts for more, since an error that is estimated from few events may be small by chance.
inline void weigh_by_errors(Samples& samples) {
  Weighted recent;
  for (const Sample& sample : std::span(samples).subspan(samples.size() / 2)) {
    if (sample.reported > 0 && sample.reported < largest_value)
      recent.emplace_back(sample.reported, sample.count);
  }
  if (recent.empty()) return;
  const double precise = quantiles(std::move(recent), std::array{0.25})[0];
  for (Sample& sample : samples) {
    if (!(sample.reported >= 0)) continue;
    const double worth = std::clamp(precise / sample.reported, 1e-100, 1.0);
    sample.count *= worth;
    sample.scatter *= worth;
    sample.reported = precise;
  }
}

[[nodiscard]] inline Samples samples_of(const Study& study) {
  const Observations& data = study.data;
  Samples samples(data.size());
  for (std::size_t i = 0; i < data.size(); ++i) {
    const double mean = data.mean(i)[0] - study.problem.target[0];
    const double moderate = data.finite(i) ? mean : std::copysign(largest_value, mean);
    samples[i] = {{data.count(i), std::clamp(moderate, -largest_value, largest_value),
                   data.scatter(i)[0], data.count(i) - 1},
                  data.x(i)[0],
                  square(data.error(i)),
                  0,
                  data.stage(i)};
  }
  if (data.has_errors()) weigh_by_errors(samples);
  return samples;
}

/// The two values of a g that answers yes or no, one on each side of the target.
struct Outcomes {
  double low = 0, high = 0;
  double rarer = 0;  // how often the rarer one was seen

  [[nodiscard]] double share(double mean) const { return (mean - low) / (high - low); }

  /// Runs with two values have the largest scatter that their mean allows.
  [[nodiscard]] static std::optional<Outcomes> of(const Samples& samples) {
    Outcomes found{infinity<>, -infinity<>};
    for (const Sample& sample : samples) {
      // From a cell with both values and one of them known, the other follows.
      if (sample.scatter > 0) continue;
      found = {std::min(found.low, sample.mean), std::max(found.high, sample.mean)};
    }
    for (const Sample& sample : samples) {
      if (sample.scatter == 0 || found.low != found.high) continue;
      const double other = sample.mean + sample.scatter / sample.count / (sample.mean - found.low);
      found = {std::min(found.low, other), std::max(found.high, other)};
    }
    const double range = found.high - found.low;
    if (!(found.low < 0 && found.high > 0 && range < largest_value)) return std::nullopt;
    double highs = 0, total = 0;
    for (const Sample& sample : samples) {
      const double p = found.share(sample.mean);
      const double excess = sample.scatter / sample.count / square(range) - p * (1 - p);
      if (std::abs(excess) > 1e-9 || sample.reported >= 0) return std::nullopt;
      highs += p * sample.count;
      total += sample.count;
    }
    found.rarer = std::min(highs, total - highs);
    return found;
  }
};

}  // namespace rmcore::detail::scalar
