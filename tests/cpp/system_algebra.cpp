// The dense algebra and the noise statistics behind systems, against exact values.
#include <cmath>
#include <cstddef>
#include <numbers>
#include <random>

#include "check.hpp"
#include "rmcore/system/factor.hpp"
#include "rmcore/system/matrix.hpp"
#include "rmcore/system/noise.hpp"
#include "rmcore/system/spectrum.hpp"

using namespace rmcore::detail::system;

namespace {

constexpr std::size_t size = 12;

double distance(const Matrix& a, const Matrix& b) {
  return largest(difference(a.values, b.values));
}

Matrix second_differences() {
  Matrix m(size, 2);
  for (std::size_t i = 1; i < size; ++i) m(i, i - 1) = m(i - 1, i) = -1;
  return m;
}

void inverse_ignores_the_order_and_units_of_rows() {
  const Matrix m = second_differences();
  Matrix shuffle(size);
  for (std::size_t i = 0; i < size; ++i) {
    shuffle(i, (5 * i + 3) % size) = std::pow(10.0, 20 * static_cast<double>(i) - 100);
  }
  const Matrix found = inverse(shuffle * m) * shuffle;
  for (std::size_t j = 0; j < size; ++j) {
    for (std::size_t i = 0; i <= j; ++i) {
      CHECK_NEAR(found(i, j), static_cast<double>((i + 1) * (size - j)) / (size + 1), 1e-13);
    }
  }
}

void factors_rebuild_the_matrix() {
  const Matrix m = second_differences();
  CHECK(distance(gram(transpose(cholesky(m))), m) < 1e-14);
  const Spectrum axes = eigen(m);
  CHECK(distance(gram(axes.vectors), Matrix(size, 1)) < 1e-14);
  for (std::size_t k = 0; k < size; ++k) {
    const double angle = std::numbers::pi * static_cast<double>(k + 1) / (size + 1);
    CHECK_NEAR(axes.values[k], 2 + 2 * std::cos(angle), 1e-13);
    CHECK(norm(combine(1, m * axes.vectors[k], -axes.values[k], axes.vectors[k])) < 1e-11);
  }
}

/// Repeated values, zeros and values of very different sizes, in a rotated basis.
void spectra_of_any_shape_are_found() {
  const Matrix rotation = eigen(second_differences()).vectors;
  for (const double unit : {1e-200, 1.0, 1e200}) {
    const Vector values{5, 5, 5, 1, 1e-3, 1e-6, 1e-9, 1e-12, 0, 0, 0, 0};
    Matrix m(size);
    for (std::size_t k = 0; k < size; ++k) add_outer(m, unit * values[k], rotation[k], rotation[k]);
    const Spectrum axes = eigen(m);
    CHECK(largest(combine(1 / unit, axes.values, -1, values)) < 1e-14);
    CHECK(distance(gram(axes.vectors), Matrix(size, 1)) < 1e-14);
  }
  CHECK(distance(eigen(Matrix(size)).vectors, Matrix(size, 1)) == 0);
}

void whitening_gives_unit_noise() {
  const Matrix covariance = second_differences();
  const Matrix whiten = whitener(covariance, 1e12, Vector(size));
  CHECK(distance(whiten * covariance * transpose(whiten), Matrix(size, 1)) < 1e-9);
}

void scatter_finds_the_long_run_variance() {
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::normal_distribution<double> normal;
  Scatter scatter(2);
  scatter.begin(1);
  double sticky = 0;
  for (int batch = 0; batch < 100'000; ++batch) {
    sticky = 0.5 * sticky + normal(engine);
    scatter.take({3 * normal(engine), sticky});
  }
  CHECK_NEAR(scatter.covariance()(0, 0), 9, 0.3);
  CHECK_NEAR(scatter.covariance()(1, 1), 4, 0.2);
  scatter.take({1e6, 0});
  CHECK(scatter.dof(0) < 3 && scatter.dof(1) > 1000);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  inverse_ignores_the_order_and_units_of_rows();
  factors_rebuild_the_matrix();
  spectra_of_any_shape_are_found();
  whitening_gives_unit_noise();
  scatter_finds_the_long_run_variance();
}
