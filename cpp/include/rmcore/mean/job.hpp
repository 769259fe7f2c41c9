// A request to take many samples, and the reader that hands them out in clean blocks of doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "rmcore/constants.hpp"
#include "rmcore/mean/kernels.hpp"
#include "rmcore/mean/table.hpp"
#include "rmcore/mean/weights.hpp"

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
  double spare_weights[block_size + 4];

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
      double* gaps = spare_samples;
      const double* mask = job_->mask ? job_->mask.down(row, column, n, gaps) : nullptr;
      for (std::size_t i = 0; i < n; ++i) {
        const double kept = drops_nan ? x[i] : 0;
        gaps[i] = mask != nullptr && mask[i] != 0 ? detail::not_a_number<> : kept;
      }
      for (std::size_t i = 0; drops_weightless && i < n; ++i) {
        gaps[i] = w[i] == 0 ? detail::not_a_number<> : gaps[i];
      }
      block = without(gaps, block);
    } else if (drops_nan) {
      block = without(x, block);
    }
    if (policy == NanPolicy::refuse && kernels().has_nan(block.x, block.size)) fail(Fault::nan);
    return block;
  }

  /// After a `read` that left rows out.
  [[nodiscard]] const Kept& kept() const { return kept_; }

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
  /// Leaves out the rows whose `gaps` are NaN. They may have missing weights, but not negative
  /// ones.
  Block without(const double* gaps, Block block) {
    const auto [x, w, n] = block;
    if (w != nullptr) {
      const bool has_negative = std::any_of(w, w + n, [](double weight) { return weight < 0; });
      const std::size_t size = kernels().close_gaps(w, gaps, n, kept_, w_);
      if (has_negative || !std::all_of(w_, w_ + size, is_valid_weight)) fail(Fault::weight);
    }
    return {x_, w == nullptr ? nullptr : w_, kernels().close_gaps(x, gaps, n, kept_, x_)};
  }

  const Job* job_;
  std::uint64_t steps_after_ = 0;
  std::size_t steps_held_ = 0;
  alignas(64) double x_[block_size];
  double w_[block_size];  // weights or steps
  Kept kept_;
};

}  // namespace rmcore::means
