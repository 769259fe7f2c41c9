// The running mean of one series. The kernels carry only a sum. Numbers that they cannot handle,
// the huge, the tiny and the non-finite, send the rest of the series through `Moments`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "rmcore/mean/series.hpp"

namespace rmcore::means {

/// Scans one column from row `first` on, after the samples that made `before`.
class ColumnScan {
 public:
  ColumnScan(const Job& job, std::size_t column, std::size_t first, const Moments& before)
      : column_(column), first_(first), moments_(before), count_(before.weights.count) {
    const auto& [centre, scale, sums] = before.deviations;
    const Weights& weights = before.weights;
    if (weights.empty()) return;
    last_ = before.value();
    is_careful_ = !before.is_finite() || scale != 1;
    is_constant_ = sums.squares.high == 0;
    if (job.steps) {
      carry_ = {{last_}, {}};
    } else {
      const int shift = -std::ilogb(weights.scale);
      carry_ = {times_power_of_two(Wide<double>{centre} * weights.total + sums.values, shift),
                times_power_of_two(weights.total, shift)};
    }
  }

  /// Hands its start to the scan of a tile, unless it needs care.
  bool hand_over(ColumnSums& sums, std::size_t lane) const {
    sums.high[lane] = carry_.sum.high;
    sums.low[lane] = carry_.sum.low;
    sums.count[lane] = static_cast<double>(count_);
    sums.constant[lane] = is_constant_ ? last_ : detail::not_a_number<>;
    return !is_careful_;
  }

  /// Writes the means of the next `n` rows, which start at `row`. Returns false on a fault.
  bool advance(Reader& reader, std::size_t row, std::size_t n, double* means) {
    const Block block = reader.read(row, column_, n, false);
    if (reader.fault != Fault::none) return false;
    double* kept_means = reader.spare_weights;
    kept_means[0] = last_;
    double* out = block.size == n ? means : kept_means + 1;
    if (block.size > 0) {
      const double* steps = reader.job().steps ? reader.steps(count_, block.size) : nullptr;
      if (reader.fault != Fault::none) return false;
      if (is_careful_) {
        scan_carefully(block, steps, out);
      } else if (!try_scan(reader.kernels(), block, steps, out)) {
        is_careful_ = true;
        return add_series(moments_, reader, column_, first_, row) && advance(reader, row, n, means);
      }
      count_ += block.size;
      last_ = out[block.size - 1];
    }
    if (block.size < n) reader.kernels().reopen_gaps(out, reader.kept(), n, means);
    return true;
  }

 private:
  bool try_scan(const Kernels& kernels, Block block, const double* steps, double* out) {
    const auto [x, w, n] = block;
    const bool is_start = std::isnan(last_);
    if (steps == nullptr) {
      if (w != nullptr && may_underflow(block)) return false;
      if (!kernels.scan_sums(x, w, n, carry_, out)) return false;
    } else {
      const std::size_t skip = is_start ? 1 : 0;  // the first sample starts the mean
      if (is_start) carry_.sum = {x[0]};
      if (!std::isfinite(x[0])) return false;
      if (!kernels.scan_steps(x + skip, steps + skip, n - skip, carry_, out + skip)) return false;
    }
    // The mean of equal numbers is that number, which a rounded sum need not give.
    const double first = is_start ? x[0] : last_;
    if (is_constant_) {
      const double* end = std::find_if(x, x + n, [first](double each) { return each != first; });
      std::fill(out, out + (end - x), first);
      is_constant_ = end == x + n;
    }
    return true;
  }

  /// Whether a weighted sample could lose digits that the sum so far does not hide.
  [[nodiscard]] bool may_underflow(Block block) const {
    constexpr double tiny = 0x1p-900;
    if (std::abs(carry_.sum.high) >= tiny) return false;
    for (std::size_t i = 0; i < block.size; ++i) {
      if (block.x[i] != 0) return std::abs(block.w[i] * block.x[i]) < tiny;
    }
    return false;
  }

  void scan_carefully(Block block, const double* steps, double* out) {
    const auto [x, w, n] = block;
    if (std::isnan(moments_.deviations.centre))
      return std::fill(out, out + n, detail::not_a_number<>);
    for (std::size_t i = 0; i < n; ++i) {
      if (!moments_.is_finite()) {  // only another such sample can change it
        if (!std::isfinite(x[i]) && (!steps || steps[i] != 0)) moments_.deviations.centre += x[i];
      } else if (steps != nullptr) {
        moments_.step(x[i], steps[i]);
      } else {
        w == nullptr ? moments_.add(x[i]) : moments_.add(x[i], w[i]);
      }
      out[i] = moments_.value();
    }
  }

  std::size_t column_;
  std::size_t first_;
  Moments moments_;  // up to row `first_`, until the scan turns careful
  std::uint64_t count_;
  Carry carry_;
  double last_ = detail::not_a_number<>;
  bool is_careful_ = false;
  bool is_constant_ = true;
};

}  // namespace rmcore::means
