// `calibrate` on a linear Gaussian model, for which generalised least squares is exact.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <rmcore/calibrate.hpp>
#include <string_view>
#include <vector>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using rmcore::calibrate;
using rmcore::Status;
using rmcore::SystemResult;
using Values = std::vector<double>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// Three statistics with means a, b and a + b, and covariance {{1, 1, 0}, {1, 2, 0}, {0, 0, 1}}.
struct Model {
  Noise& noise;
  double size = 1;

  Values operator()(const Values& x) const {
    const double shared = size * noise.normal();
    return {x[0] + shared, x[1] + shared + size * noise.normal(),
            x[0] + x[1] + size * noise.normal()};
  }
};

// The information matrix is {{3, 0}, {0, 2}}, and y0 + y1 - y2 has mean 0 and variance 6.
constexpr std::array variance{1.0 / 3, 1.0 / 2};
Values gls(const Values& y) { return {(2 * y[0] - y[1] + y[2]) / 3, (y[1] - y[0] + y[2]) / 2}; }
double p_value(const Values& y, double size = 1) {
  return std::erfc(std::abs(y[0] + y[1] - y[2]) / (size * std::sqrt(12)));
}

Values start() { return {10, -10}; }

void check_gls(const SystemResult& result, const Values& observed, double size) {
  CHECK(result.converged());
  for (std::size_t i = 0; i < 2; ++i) {
    const double error = size * std::sqrt(variance[i]);
    CHECK_NEAR(result.root[i], gls(observed)[i], 0.4 * error);
    CHECK_NEAR(result.standard_error[i] / error, 1, 0.25);
    CHECK(result.simulation_error[i] < 0.15 * error);
  }
  CHECK_NEAR(result.covariance[1] / (size * size), 0, 0.15);
  CHECK_NEAR(result.p_value, p_value(observed, size), 0.1);
}

void gives_the_gls_estimate_and_its_covariance(Noise& noise) {
  const Values observed{1, 2, 5};
  const SystemResult result = calibrate(Model{noise}, start(), observed);
  check_gls(result, observed, 1);
  CHECK(result.evaluations < 2000);
  const Values jacobian{1, 0, 0, 1, 1, 1};
  for (std::size_t k = 0; k < 6; ++k) CHECK_NEAR(result.slope[k], jacobian[k], 0.4);
  CHECK_NEAR(result.fitted[2], result.root[0] + result.root[1], 0.4);
  CHECK(result.residuals[0] < 0 && result.residuals[1] < 0 && result.residuals[2] > 0);
}

void takes_the_covariance_of_the_data(Noise& noise) {
  const Values observed{1, 2, 5};
  const rmcore::CalibrateOptions options{.observed_cov = {4, 4, 0, 4, 8, 0, 0, 0, 4}};
  check_gls(calibrate(Model{noise}, start(), observed, options), observed, 2);

  const SystemResult exact = calibrate(Model{noise, 0}, start(), observed, options);
  CHECK(exact.converged() && exact.noiseless);
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK_NEAR(exact.root[i], gls(observed)[i], 1e-8);
    CHECK_NEAR(exact.covariance[3 * i], 4 * variance[i], 1e-6);
  }
  CHECK_NEAR(exact.p_value, p_value(observed, 2), 1e-4);
  CHECK(calibrate(Model{noise, 0}, start(), observed).status == Status::needs_covariance);
}

void intervals_cover_and_p_values_are_uniform(Noise& noise) {
  const Values truth{1, 2};
  int covered = 0, under_a_twentieth = 0, under_a_half = 0;
  for (int run = 0; run < 200; ++run) {
    const SystemResult result = calibrate(Model{noise}, start(), Model{noise}(truth));
    CHECK(result.converged());
    for (std::size_t i = 0; i < 2; ++i) {
      covered += result.low[i] <= truth[i] && truth[i] <= result.high[i];
    }
    under_a_twentieth += result.p_value < 0.05;
    under_a_half += result.p_value < 0.5;
  }
  // Each within three binomial standard deviations.
  CHECK_NEAR(covered, 380, 13);
  CHECK_NEAR(under_a_twentieth, 10, 9);
  CHECK_NEAR(under_a_half, 100, 21);
}

void a_misfit_keeps_its_estimate(Noise& noise) {
  const Values observed{1, 2, 15};
  const SystemResult result = calibrate(Model{noise}, start(), observed);
  CHECK(result.converged());
  CHECK_NEAR(std::log(result.p_value) / std::log(p_value(observed)), 1, 0.4);
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK_NEAR(result.root[i], gls(observed)[i], 4 * result.simulation_error[i]);
  }
}

void has_no_test_without_a_spare_statistic(Noise& noise) {
  const auto one = [&](const Values& x) { return std::array{2 * x[0] + noise.normal()}; };
  const SystemResult result = calibrate(one, {0.0}, {6.0});
  CHECK(result.converged() && std::isnan(result.p_value));
  CHECK_NEAR(result.root[0], 3, 0.2);
  CHECK_NEAR(result.standard_error[0], 0.5, 0.125);
}

void stops_on_a_bound(Noise& noise) {
  const SystemResult result = calibrate(Model{noise}, start(), {1, 2, 3}, {.low = {2.5, -20}});
  CHECK(result.converged() && result.root[0] == 2.5 && result.on_bound == Values{-1, 0});
  CHECK_NEAR(result.root[1], 2, 0.3);
}

void names_the_direction_that_the_data_leave_free(Noise& noise) {
  const auto sum_only = [&](const Values& x) { return Model{noise}({x[0] + x[1], 0}); };
  const SystemResult result = calibrate(sum_only, {1.0, 1.0}, {3, 0, 3});
  CHECK(result.status == Status::unidentified);
  CHECK(std::isnan(result.root[0]) && result.free.size() == 2);
  if (result.free.size() == 2) CHECK_NEAR(result.free[0] / result.free[1], -1, 0.1);
}

void refuses_with_the_cause(Noise& noise) {
  const auto refused = [](const Values& observed, const Values& cov, std::string_view cause) {
    const auto solver = rmcore::calibrator(start(), observed, {.observed_cov = cov});
    return solver.done() && solver.result().status == Status::invalid_argument &&
           std::string_view(solver.fault()).find(cause) != std::string_view::npos;
  };
  CHECK(refused({1}, {}, "fewer statistics"));
  CHECK(refused(Values(501), {}, "at most 500"));
  CHECK(refused({1, nan}, {}, "observed must be finite"));
  CHECK(refused({1, 2}, {1, 1, 1}, "for each statistic"));
  CHECK(refused({1, 2}, {1, nan}, "observed_cov must be finite"));
  CHECK(refused({1, 2}, {1, -1}, "has a negative variance"));
  CHECK(refused({1, 2}, {1, 0.5, 0, 1}, "not symmetric"));
  CHECK(refused({1, 2}, {1, 2, 2, 1}, "a mix of the statistics"));
  CHECK(calibrate(Model{noise}, start(), {1, 2}).status == Status::invalid_argument);
  CHECK(calibrate(Model{noise, nan}, start(), {1, 2, 3}).status == Status::non_finite);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  Noise noise(1);
  gives_the_gls_estimate_and_its_covariance(noise);
  takes_the_covariance_of_the_data(noise);
  intervals_cover_and_p_values_are_uniform(noise);
  a_misfit_keeps_its_estimate(noise);
  has_no_test_without_a_spare_statistic(noise);
  stops_on_a_bound(noise);
  names_the_direction_that_the_data_leave_free(noise);
  refuses_with_the_cause(noise);
}
