// Decides what a Robbins-Monro run that has ended may claim.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "rmcore/bounds.hpp"
#include "rmcore/constants.hpp"
#include "rmcore/robbins_monro/sums.hpp"
#include "rmcore/status.hpp"

namespace rmcore {

/// The mean of the observations in the second half of a run, with its standard error.
struct LateMean {
  double value = detail::not_a_number<>;
  double error = detail::not_a_number<>;
};

template <class T = double>
struct [[nodiscard]] RobbinsMonroResult {
  T root;  // NaN unless has_root(status)
  T last;
  Status status;
  std::int64_t iterations;
  std::int64_t function_calls;
  LateMean late_mean{};  // NaN unless the run took all its steps, and at least four

  [[nodiscard]] constexpr bool converged() const { return status == Status::converged; }
};

/// A run from x0, whose latest observation was y and moved it on to x.
template <class T, class Sum = double>
struct RobbinsMonroRun {
  T x0;
  T x;
  T y;
  Bounds<T> bounds;
  RobbinsMonroSums<Sum> sums;
};

inline namespace RMCORE_ISA {

template <class T, class Sum = double>
class RobbinsMonroJudge {
  using Run = RobbinsMonroRun<T, Sum>;
  using Sums = RobbinsMonroSums<Sum>;
  using Result = RobbinsMonroResult<T>;

 public:
  /// One failure fails a call, so it takes more evidence among many `runs`. Elements of one problem
  /// feed each other, so their observations may grow up to the `shared_square` of the others.
  explicit RobbinsMonroJudge(const RobbinsMonroPlan& plan, std::size_t runs = 1,
                             double shared_square = 0)
      : plan_(plan),
        shared_square_(shared_square),
        strictness_(runs == 1 ? 39 : 39 + 4 * std::log1p(static_cast<double>(runs) / 2000)) {}

  static Result ended(Status status, T last, std::int64_t iterations, std::int64_t calls) {
    return {has_root(status) ? last : detail::not_a_number<T>, last, status, iterations, calls};
  }

  /// For a run from x0 that observed y at x in step k, and did not move.
  static Result stopped(T x0, T x, T y, std::int64_t k, double ftol) {
    if (std::abs(y) < static_cast<T>(ftol)) return ended(Status::converged, x, k - 1, k);
    const bool is_far = std::abs(x) > T(1e10) * std::max(T(1), std::abs(x0));
    const bool ran_away = std::isfinite(y) || (k > 1 && (is_far || std::isinf(y)));
    return ended(ran_away ? Status::diverged : Status::non_finite, x, k - 1, k);
  }

  RMCORE_INLINE Result finished(const Run& run) const {
    Status status = plan_.judged && late_ > 1 ? judge(run) : Status::completed;
    if (status == Status::completed && plan_.ftol > 0) status = Status::max_iterations;
    Result result = ended(status, run.x, plan_.steps, plan_.steps);
    if (plan_.average && status == Status::completed) {
      const auto averaged = static_cast<double>(plan_.steps - plan_.first_averaged() + 1);
      result.root = static_cast<T>(run.sums.origin + run.sums.offsets / averaged);
    }
    return result;
  }

  [[nodiscard]] LateMean late_mean(const Sums& sums) const {
    if (late_ <= 1) return {};
    const auto [mean, variance] = second_half(sums);
    return {mean * per_step_, std::sqrt(variance / (late_ - 1)) * per_step_};
  }

  /// What a run whose observations did not grow offers to the others as `shared_square`.
  [[nodiscard]] RMCORE_INLINE double settled_square(const Sums& sums) const {
    const bool is_settled = late_ > 1 && sums.late_squares <= 4 * sums.first_half_squares;
    return is_settled ? sums.first_half_squares * per_first_half_ : 0;
  }

 private:
  struct Moments {
    double mean;
    double variance;
  };

  /// Fewer equal observations than this may be the luck of a loaded coin.
  static constexpr std::int64_t longest_streak = 96;

  [[nodiscard]] static Moments moments(double sum, double squares, double per_term) {
    const double mean = sum * per_term;
    return {mean, lanes::max(0.0, squares * per_term - mean * mean)};
  }

  [[nodiscard]] RMCORE_INLINE Moments second_half(const Sums& sums) const {
    return moments(sums.late + sums.batch, sums.late_squares + sums.batch * sums.batch, per_late_);
  }

  /// The ratio of a mean's square to a variance that chance does not reach. Student's tail is below
  /// (1 + ratio)^(-freedom / 2).
  [[nodiscard]] double clear_ratio(double freedom) const {
    return std::exp(strictness_ / freedom) - 1;
  }

  // Means and variances are those of the batches' sums.
  [[nodiscard]] RMCORE_INLINE Status judge(const Run& run) const {
    const Sums& sums = run.sums;
    if (grew(run) || kept_swinging(run)) {
      return is_rounding(run.y, run.x) ? Status::completed : Status::diverged;
    }
    const Moments before = moments(sums.first_half, sums.first_half_squares, per_first_half_);
    const Moments late = second_half(sums);
    const double early = std::abs(sums.early) * per_early_;
    const double residual = std::abs(late.mean);
    const double mean = (before.mean + late.mean) / 2;
    const double variance = (before.variance + late.variance) / 2;
    const bool stayed_off_zero = mean * mean > clear_off_zero_ * variance && residual >= early / 2;
    if (!stayed_off_zero && !plan_.bounded) [[likely]] {
      return Status::completed;
    }

    if (is_rounding(residual * per_step_, run.x)) return Status::completed;
    const double spread = std::sqrt(variance);
    const double gap = late.mean > 0 ? run.x - run.bounds.low : run.bounds.high - run.x;
    if (gap <= plan_.last_size * (residual + 3 * std::sqrt(late.variance))) {
      const bool pushes = residual * residual > clear_late_off_zero_ * late.variance;
      return pushes || stayed_off_zero ? Status::stalled : Status::completed;
    }
    if (!stayed_off_zero) return Status::completed;

    const double latest = late.mean > 0 ? sums.batch : -sums.batch;
    const bool has_arrived = latest < residual / 2 - 3 * std::sqrt(before.variance);
    const bool may_be_luck = plan_.steps < longest_streak && spread <= 1e-7 * residual &&
                             residual * per_step_ * plan_.first_size > 1e-4 * std::abs(run.x);
    if (has_arrived || may_be_luck || may_be_tracking(run, variance)) return Status::completed;
    return residual > 2 * (early + std::sqrt(before.variance)) ? Status::diverged : Status::stalled;
  }

  /// The first step is the only hint of the slope, which turns g into a distance.
  [[nodiscard]] bool is_rounding(double y, double x) const {
    const double distance = std::abs(y) * plan_.first_size;
    const double ulp = detail::epsilon<T> * std::abs(x);
    return ulp / 4096 <= distance && distance <= 256 * ulp;
  }

  /// Whether the observations grew severalfold and were still growing. The two tests share no
  /// batch, so that one outlier cannot pass both.
  [[nodiscard]] RMCORE_INLINE bool grew(const Run& run) const {
    const Sums& sums = run.sums;
    const double before = lanes::max(sums.first_half_squares * per_first_half_, shared_square_);
    const double late = sums.late_squares * per_late_;
    if (late < clear_growth_ * before || before == 0) return false;
    if (std::isinf(before)) return std::abs(sums.batch) > 1e10 * std::abs(sums.early);
    const double latest = std::min(std::abs(sums.batch), std::abs(run.y) / per_step_);
    // Noise that grows with x may hide the rise in the last batch, but not one through both halves.
    const double early = sums.early * per_early_;
    const bool is_steep = before > 30 * early * early &&
                          lanes::min(late, sums.batch * sums.batch) > 10 * clear_growth_ * before;
    return is_steep || latest * latest >= 2 * late;
  }

  /// The batches' ends as a mean that alternates, and the variance that this leaves.
  [[nodiscard]] RMCORE_INLINE Moments swing(const Sums& sums) const {
    const double even = sums.even_ends * per_even_end_;
    const double odd = sums.odd_ends * per_odd_end_;
    const double left = sums.end_squares - even * sums.even_ends - odd * sums.odd_ends;
    const double size = std::abs(even - odd) / 2;
    return {size > std::abs(even + odd) / 32 ? size : 0, std::max(0.0, left) * per_late_};
  }

  /// Whether the observations alternate, and still throw x far. Those of a target that gives only a
  /// sign alternate too, but their moves are small beside the journey, or die out beside x itself.
  [[nodiscard]] RMCORE_INLINE bool kept_swinging(const Run& run) const {
    if (!plan_.looks_for_swings()) return false;
    const auto [mean, variance] = swing(run.sums);
    if (!(mean * mean > clear_swing_ * variance)) return false;
    if (run.x == (run.y > 0 ? run.bounds.low : run.bounds.high)) return true;
    const double move = plan_.last_size * std::abs(run.y);
    const double journey = std::abs(run.x - run.x0);
    if (plan_.last_size >= plan_.first_size / 2) return move > journey / 20;
    return move > std::max<double>({journey, std::abs(run.x0), std::abs(run.x)}) / 4;
  }

  /// Steps that do not shrink follow a moving root at a steady distance, so g stays off zero. They
  /// do not if g plainly ignored the first of them, which would have opened or closed that
  /// distance.
  [[nodiscard]] RMCORE_INLINE bool may_be_tracking(const Run& run, double variance) const {
    if (plan_.last_size < plan_.middle_size) return false;
    const double early = run.sums.early * per_early_ * per_step_;
    const double noise =
        std::sqrt(plan_.looks_for_swings() ? swing(run.sums).variance : variance * per_step_);
    const bool has_moved = std::abs(run.x - run.x0) > std::abs(run.x) / 100;
    return std::abs(run.sums.first - early) > std::abs(early) / 4 + 2 * noise ||
           std::abs(early) < (has_moved ? 6 : 3) * noise;
  }

  static double count(std::int64_t number) { return static_cast<double>(number); }

  RobbinsMonroPlan plan_;
  double shared_square_;
  // The square of a normal deviate that counts as clear. Less would do for noise alone, but where
  // the gain is half the best, the error in x nearly doubles the spread of the observations' mean.
  double strictness_;
  double late_ = count(plan_.late_batches());
  double per_step_ = 1 / count(plan_.batch_steps);
  double per_early_ = 1 / count(plan_.early_batches());
  double per_first_half_ = 1 / (count(plan_.batches) - late_);
  double per_late_ = 1 / late_;
  double per_even_end_ = 1 / count((plan_.late_batches() - 1) / 2);
  double per_odd_end_ = 1 / count(plan_.late_batches() / 2);
  double clear_off_zero_ = clear_ratio(count(plan_.batches) - 2);
  double clear_late_off_zero_ = plan_.bounded ? clear_ratio(late_ - 1) : 0;
  double clear_growth_ = std::max(30.0, 4 * std::exp(strictness_ * per_first_half_));
  // Long steps make noise alternate too, though less purely, and only for a while.
  double clear_swing_ = plan_.looks_for_swings()
                            ? std::max({4.0, 2000 / count(plan_.steps), clear_ratio(late_ - 3)})
                            : 0;
};

}  // namespace RMCORE_ISA
}  // namespace rmcore
