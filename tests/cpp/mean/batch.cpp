#include "rmcore/mean_batch.hpp"

#include <array>
#include <limits>
#include <stdexcept>
#include <vector>

#include "check.hpp"
#include "rmcore/running_mean.hpp"

namespace {

using rmcore::NanPolicy;
using rmcore::Status;

constexpr double missing = std::numeric_limits<double>::quiet_NaN();

std::vector<double> wavy(std::size_t size, bool has_gaps = false) {
  std::vector<double> x(size);
  for (std::size_t i = 0; i < size; ++i) {
    x[i] = has_gaps && i % 37 == 36 ? missing : 2 + std::sin(static_cast<double>(i));
  }
  return x;
}

/// Both drivers agree with a scalar Mean for each column, and with themselves on more threads.
template <class Schedule>
void check_shape(std::size_t rows, std::size_t columns, bool has_gaps, Schedule schedule) {
  const std::vector<double> x = wavy(rows * columns, has_gaps);
  std::array<std::vector<double>, 2> running{x, x};
  std::array means{rmcore::VectorMean(columns, schedule), rmcore::VectorMean(columns, schedule)};
  for (const unsigned run : {0U, 1U}) {
    const rmcore::Execution execution{.threads = 1 + 3 * run};
    CHECK(means[run].extend(x, {.nan_policy = NanPolicy::omit, .execution = execution}) ==
          Status::completed);
    CHECK(rmcore::running_mean(
              x, running[run], schedule,
              {.columns = columns, .nan_policy = NanPolicy::omit, .execution = execution}) ==
          Status::completed);
  }
  for (std::size_t column = 0; column < columns; ++column) {
    rmcore::Mean alone(schedule);
    for (std::size_t at = column; at < x.size(); at += columns) {
      if (!std::isnan(x[at])) alone.update(x[at]);
      if (alone.count() == 0) continue;
      CHECK_NEAR(running[0][at], alone.value(), 4e-15);
      CHECK(running[0][at] == running[1][at]);
    }
    CHECK(means[0][column].count() == alone.count());
    CHECK_NEAR(means[0][column].value(), alone.value(), 4e-15);
    CHECK_NEAR(means[0][column].variance(), alone.variance(), 1e-14);
    CHECK(means[0][column].variance() == means[1][column].variance());
  }
}

void faults_change_nothing() {
  rmcore::VectorMean mean(2);
  CHECK(mean.extend(std::array{1, 10, 3, 30}) == Status::completed);
  CHECK(mean.extend(std::array{1, 2, 3}) == Status::invalid_argument);
  CHECK(mean.extend(std::array{1, 2}, {.weights = std::array{-1.0}}) == Status::invalid_argument);
  CHECK(mean.extend(wavy(1'000'000, true), {.nan_policy = NanPolicy::refuse}) ==
        Status::non_finite);
  bool was_cancelled = false;
  try {
    const auto cancel = [] { throw std::runtime_error("cancelled"); };
    static_cast<void>(mean.extend(wavy(1'000'000), {.execution = {.poll = cancel}}));
  } catch (const std::runtime_error&) {
    was_cancelled = true;
  }
  CHECK(was_cancelled);
  CHECK(mean.merge(rmcore::VectorMean(3)) == Status::invalid_argument);
  CHECK(mean.merge(mean) == Status::completed);
  CHECK(mean[0].value() == 2 && mean[1].value() == 20 && mean[1].count() == 4);
}

void running_options() {
  const std::array x{2, 4, 9};
  std::array<float, 3> out{};
  CHECK(rmcore::running_mean(x, out) == Status::completed);
  CHECK(out == std::array{2.0F, 3.0F, 5.0F});
  CHECK(rmcore::running_mean(x, out, {}, {.weights = std::array{1.0, 3.0, 0.0}}) ==
        Status::completed);
  CHECK(out == std::array{2.0F, 3.5F, 3.5F});
  CHECK(rmcore::running_mean(x, out, rmcore::Constant{0.5}, {.initial = std::array{0.0}}) ==
        Status::completed);
  CHECK(out == std::array{1.0F, 2.5F, 5.75F});
  CHECK(rmcore::running_mean(x, out, rmcore::Constant{-1}) == Status::invalid_argument);
  CHECK(rmcore::running_mean(std::array{1}, out) == Status::invalid_argument);
}

}  // namespace

int main() {
  constexpr std::size_t shapes[][2] = {{600'001, 1}, {33, 3},    {300, 2},
                                       {9, 5},       {11, 1029}, {4100, 70}};
  for (const auto& [rows, columns] : shapes) {
    for (const bool has_gaps : {false, true}) {
      check_shape(rows, columns, has_gaps, rmcore::SampleMean{});
      check_shape(rows, columns, has_gaps, rmcore::Constant{0.1});
    }
  }
  faults_change_nothing();
  running_options();
}
