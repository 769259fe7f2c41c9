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

struct SeriesScan {
  Carry<> carry{};
  std::uint64_t count = 0;
  double last = detail::not_a_number<>;      // the mean so far
  double constant = detail::not_a_number<>;  // the value of every sample so far, or NaN
  std::optional<Moments> careful{};

  /// Goes on from the samples of a mean without a schedule.
  [[nodiscard]] static SeriesScan after(const Moments& before) {
    const auto& [centre, scale, sums] = before.shifted;
    SeriesScan scan{{DoubleDouble<double>{centre} * before.weights.total, before.weights.total},
                    0,
                    before.value()};
    scan.carry.sum += sums.values;
    if (sums.squares.high == 0) scan.constant = scan.last;
    if (!before.is_finite() || scale != 1 || before.weights.scale != 1) scan.careful = before;
    return scan;
  }

  /// Writes the means of the next rows.
  void advance(BlockReader& reader, Slice slice, double* means) {
    const Block all = reader.read(slice);
    const Block block = reader.compressed(all);
    reader.scratch[0] = last;
    double* out = all.gaps == nullptr ? means : reader.scratch + 1;
    if (block.size > 0) {
      const double* steps = reader.batch.steps ? reader.steps(count, block.size) : nullptr;
      if (careful || !try_scan(reader.kernels, block, steps, out))
        scan_carefully(block, steps, out);
      count += block.size;
      last = out[block.size - 1];
    }
    if (all.gaps != nullptr) reader.kernels.expand(reader.scratch, all.gaps, all.size, means);
  }

 private:
  bool try_scan(const Kernels& kernels, const Block& block, const double* steps, double* out) {
    const auto [x, w, n, gaps] = block;
    bool is_empty = carry.weight.high == 0;
    Carry<> next = carry;
    if (steps == nullptr) {
      if ((w != nullptr && may_underflow(block)) || !kernels.scan_sums(x, w, n, next, out))
        return false;
    } else {
      const std::size_t skip = is_empty ? 1 : 0;  // the first sample starts the mean
      if (is_empty) next = {{out[0] = x[0]}, {1}};
      if (!kernels.scan_steps(x + skip, steps + skip, n - skip, next, out + skip)) return false;
    }
    carry = next;
    // The mean of equal numbers is that number, which a rounded sum need not give.
    for (std::size_t i = 0; i < n && (is_empty || !std::isnan(constant)); ++i) {
      if (w == nullptr || w[i] != 0) {
        constant = is_empty || x[i] == constant ? x[i] : detail::not_a_number<>;
        is_empty = false;
      }
      if (!std::isnan(constant)) out[i] = constant;
    }
    return true;
  }

  /// Whether a weighted sample could lose digits that the sum so far does not hide.
  [[nodiscard]] bool may_underflow(const Block& block) const {
    constexpr double tiny = 0x1p-900;
    for (std::size_t i = 0; i < block.size && std::abs(carry.sum.high) < tiny; ++i) {
      if (block.x[i] != 0 && block.w[i] != 0) return std::abs(block.w[i] * block.x[i]) < tiny;
    }
    return false;
  }

  void scan_carefully(const Block& block, const double* steps, double* out) {
    const auto [x, w, n, gaps] = block;
    if (!careful) {
      careful.emplace();
      careful->add(last, carry.weight.high);
    }
    Moments& moments = *careful;
    if (std::isnan(moments.shifted.centre)) return std::fill(out, out + n, detail::not_a_number<>);
    for (std::size_t i = 0; i < n; ++i) {
      steps != nullptr ? moments.step(x[i], steps[i]) : moments.add(x[i], w == nullptr ? 1 : w[i]);
      out[i] = moments.value();
    }
  }
};

}  // namespace rmcore::means
