// A request to take many samples, and the reader that hands them out in clean blocks of doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/table.hpp"
#include "rmcore/mean/weights.hpp"

namespace rmcore {

/// What a NaN sample does: make the mean NaN, get left out, or fail the call.
enum class NanPolicy : std::uint8_t { propagate, omit, refuse };

}  // namespace rmcore

namespace rmcore::means {

enum class Fault : std::uint8_t { none, weight, step, nan };

/// Writes the steps from k = `first` on, and returns whether they are all valid.
using Steps = std::function<bool(std::int64_t first, std::span<double> steps)>;

struct Job {
  const Kernels* kernels = nullptr;
  Table samples;
  Table weights{};  // one column for all the columns of samples, or one for each
  Table mask{};     // nonzero where a sample is to be left out
  NanPolicy nan_policy = NanPolicy::propagate;
  Steps steps{};  // not together with weights
};

struct Block {
  const double* x;
  const double* w;  // null if every weight is 1
  std::size_t size;
};

/// Holds the buffers for one thread's share of a job.
class Reader {
 public:
  explicit Reader(const Job& job) : job_(&job) {}

  [[nodiscard]] const Job& job() const { return *job_; }
  [[nodiscard]] const Kernels& kernels() const { return *job_->kernels; }

  Fault fault = Fault::none;
  // For callers to work in. The buffers are few so that they fit on any thread's stack.
  alignas(64) double spare_samples[block_size];
  double spare_weights[block_size + 1];

  bool fail(Fault cause) {
    fault = cause;
    return false;
  }

  /// Up to `block_size` rows of a column, without those that are to be left out. Check `fault`.
  /// If it drops those of no weight, it also checks the weights.
  Block read(std::size_t row, std::size_t column, std::size_t n, bool keep_weightless = true) {
    const Table& weights = job_->weights;
    Block block{job_->samples.down(row, column, n, x_), nullptr, n};
    if (weights) block.w = weights.down(row, weights.layout.columns == 1 ? 0 : column, n, w_);

    const double* x = block.x;
    const double* w = block.w;
    const NanPolicy policy = job_->nan_policy;
    const bool drops_nan = policy == NanPolicy::omit && kernels().has_nan(x, n);
    const bool drops_weightless =
        w != nullptr && !keep_weightless && !kernels().are_positive_and_finite(w, n);
    if (job_->mask || drops_weightless) {
      double* gaps = spare_samples;  // nonzero for a row to leave out
      if (job_->mask) {
        std::memmove(gaps, job_->mask.down(row, column, n, gaps), n * sizeof(double));
      } else {
        std::fill_n(gaps, n, 0.0);
      }
      for (std::size_t i = 0; drops_nan && i < n; ++i) gaps[i] += std::isnan(x[i]) ? 1 : 0;
      for (std::size_t i = 0; drops_weightless && i < n; ++i) gaps[i] += w[i] == 0 ? 1 : 0;
      compact(block, [gaps](std::size_t i) { return lanes::to_bits(gaps[i]) == 0; });
    } else if (drops_nan) {
      compact(block, [x](std::size_t i) { return !is_nan(x[i]); });
    }
    if (policy == NanPolicy::refuse && kernels().has_nan(block.x, block.size)) fail(Fault::nan);
    return block;
  }

  /// After a `read` that left rows out: how many it had kept, up to and including each row.
  [[nodiscard]] const std::uint16_t* kept_so_far() const { return kept_so_far_; }

  /// The `n` steps that follow `count` samples, or null if one is invalid. Columns usually ask
  /// for the same steps in turn, so the last are kept.
  const double* steps(std::uint64_t count, std::size_t n) {
    if (count != steps_after_ || n > steps_held_) {
      steps_after_ = count;
      steps_held_ = n;
      if (!job_->steps(static_cast<std::int64_t>(count + 1), {w_, n})) fail(Fault::step);
    }
    return fault == Fault::none ? w_ : nullptr;
  }

 private:
  /// By its bits, which keeps a loop of copies in the integer units.
  static bool is_nan(double x) { return lanes::to_bits(x) << 1U > std::uint64_t{0x7FF} << 53U; }

  /// Free of branches, since gaps in real data come at random.
  template <class Keep>
  void compact(Block& block, Keep keep) {
    const double* x = block.x;
    std::size_t kept = 0;
    move_each(block.size, keep, [&](std::size_t i, bool is_kept) {
      kept += static_cast<std::size_t>(is_kept);
      kept_so_far_[i] = static_cast<std::uint16_t>(kept);
    });
    x_[0] = x[0];
    move_each(
        block.size - 1, [&](std::size_t i) { return std::pair{kept_so_far_[i], x[i + 1]}; },
        [&](std::size_t, std::pair<std::uint16_t, double> next) { x_[next.first] = next.second; });
    if (block.w != nullptr) compact_weights(block.w, block.size);
    block = {x_, block.w == nullptr ? nullptr : w_, kept};
  }

  /// A sample that is left out may have a missing weight, but not a negative one.
  void compact_weights(const double* w, std::size_t n) {
    bool has_negative = false;
    for (std::size_t i = 0, kept = 0; i < n; kept = kept_so_far_[i++]) {
      has_negative |= w[i] < 0;
      w_[kept] = w[i];
    }
    if (has_negative || !std::all_of(w_, w_ + kept_so_far_[n - 1], is_valid_weight)) {
      fail(Fault::weight);
    }
  }

  const Job* job_;
  std::uint64_t steps_after_ = 0;
  std::size_t steps_held_ = 0;
  alignas(64) double x_[block_size];
  double w_[block_size];  // weights or steps
  std::uint16_t kept_so_far_[block_size];
};

}  // namespace rmcore::means
