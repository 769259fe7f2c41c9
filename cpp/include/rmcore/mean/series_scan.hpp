// The running mean of one series. The kernels carry only a sum. Numbers that they cannot handle,
// the huge, the tiny and the non-finite, send the rest of the series through `Moments`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rmcore/mean/series.hpp"

namespace rmcore::means {

class SeriesScan {
 public:
  /// Goes on from where a column stands after `rows`.
  SeriesScan(const CarryPlanes& from, std::size_t i, std::size_t rows, bool is_stepped)
      : carry_{{from.high[i], from.low[i]}, {from.count[i]}},
        count_(rows),
        constant_(from.constant[i]),
        last_(constant_) {
    if (from.count[i] > 0 && std::isnan(constant_))
      last_ = from.high[i] / (is_stepped ? 1 : from.count[i]);
  }

  /// Writes the means of the next rows.
  void advance(BlockReader& reader, Slice slice, double* means) {
    const Block all = reader.read(slice);
    const Block block = reader.compressed(all);
    reader.scratch[0] = last_;
    double* out = all.gaps == nullptr ? means : reader.scratch + 1;
    if (block.size > 0) {
      const double* steps = reader.batch.steps ? reader.steps(count_, block.size) : nullptr;
      if (careful_ || !try_scan(reader.kernels, block, steps, out))
        scan_carefully(block, steps, out);
      count_ += block.size;
      last_ = out[block.size - 1];
    }
    if (all.gaps != nullptr) reader.kernels.expand(reader.scratch, all.gaps, all.size, means);
  }

 private:
  bool try_scan(const Kernels& kernels, const Block& block, const double* steps, double* out) {
    const auto [x, w, n, gaps] = block;
    bool is_empty = carry_.weight.high == 0;
    Carry<> next = carry_;
    if (steps == nullptr) {
      if ((w != nullptr && may_underflow(block)) || !kernels.scan_sums(x, w, n, next, out))
        return false;
    } else {
      const std::size_t skip = is_empty ? 1 : 0;  // the first sample starts the mean
      if (is_empty) next = {{out[0] = x[0]}, {1}};
      if (!kernels.scan_steps(x + skip, steps + skip, n - skip, next, out + skip)) return false;
    }
    carry_ = next;
    // The mean of equal numbers is that number, which a rounded sum need not give.
    for (std::size_t i = 0; i < n && (is_empty || !std::isnan(constant_)); ++i) {
      if (w == nullptr || w[i] != 0) {
        constant_ = is_empty || x[i] == constant_ ? x[i] : detail::not_a_number<>;
        is_empty = false;
      }
      if (!std::isnan(constant_)) out[i] = constant_;
    }
    return true;
  }

  /// Whether a weighted sample could lose digits that the sum so far does not hide.
  [[nodiscard]] bool may_underflow(const Block& block) const {
    constexpr double tiny = 0x1p-900;
    for (std::size_t i = 0; i < block.size && std::abs(carry_.sum.high) < tiny; ++i) {
      if (block.x[i] != 0 && block.w[i] != 0) return std::abs(block.w[i] * block.x[i]) < tiny;
    }
    return false;
  }

  void scan_carefully(const Block& block, const double* steps, double* out) {
    const auto [x, w, n, gaps] = block;
    if (!careful_) {
      careful_.emplace();
      careful_->add(last_, carry_.weight.high);
    }
    Moments& moments = *careful_;
    if (std::isnan(moments.shifted.centre)) return std::fill(out, out + n, detail::not_a_number<>);
    for (std::size_t i = 0; i < n; ++i) {
      steps != nullptr ? moments.step(x[i], steps[i]) : moments.add(x[i], w == nullptr ? 1 : w[i]);
      out[i] = moments.value();
    }
  }

  Carry<> carry_;
  std::uint64_t count_;  // which numbers the steps
  double constant_;      // the value of every sample so far, or NaN
  double last_;          // the mean so far
  std::optional<Moments> careful_;
};

}  // namespace rmcore::means
