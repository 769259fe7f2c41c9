// The linear algebra and the distributions behind `solve`. Tabulated values are from SciPy.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <rmcore/statistics/decompositions.hpp>
#include <rmcore/statistics/distributions.hpp>
#include <rmcore/statistics/least_squares.hpp>
#include <rmcore/statistics/summary.hpp>
#include <utility>
#include <vector>

#include "check.hpp"
#include "solve_noise.hpp"

namespace {

using namespace rmcore::detail;

Matrix by_rows(std::size_t columns, Vector values) {
  Matrix matrix(values.size() / columns, columns);
  matrix.values = std::move(values);
  return matrix;
}

Matrix gaussian(std::size_t rows, std::size_t columns, Noise& noise) {
  Matrix matrix(rows, columns);
  for (double& value : matrix.values) value = noise.normal();
  return matrix;
}

Matrix identity(std::size_t size) { return Matrix::diagonal(Vector(size, 1.0)); }

bool near(const Vector& found, const Vector& expected, double tolerance = 1e-12) {
  const auto close = [=](double a, double b) { return std::abs(a - b) <= tolerance; };
  return checks::compared(std::ranges::equal(found, expected, close), found, "is not", expected);
}

void multiplies_rectangular_matrices() {
  const Matrix a = by_rows(3, {1, 2, 3, 4, 5, 6});
  CHECK(a * Vector{1, 0, -1} == Vector{-2, -2});
  CHECK(Vector{1, -1} * a == Vector{-3, -3, -3});
  CHECK(a.transposed().values == Vector{1, 4, 2, 5, 3, 6});
  CHECK(gram(a).values == Vector{14, 32, 32, 77});
}

void cholesky_whitens_and_solves(Noise& noise) {
  const Matrix lower = by_rows(3, {2, 0, 0, 1, 3, 0, -1, 2, 4});
  const Cholesky known(gram(lower));
  CHECK(near(known.whitened(lower * Vector{1, 2, 3}), {1, 2, 3}));
  for (const std::size_t size : {1U, 2U, 7U, 50U}) {
    const Matrix a = gram(gaussian(size, 2 * size, noise));
    CHECK(near(Cholesky(a).solved(a).values, identity(size).values));
  }
  Cholesky ridged;
  ridged.factor(by_rows(2, {1, 1, 1, 1}), Vector{1, 2});
  CHECK(near(ridged.solved(identity(2)).values, {0.6, -0.2, -0.2, 0.4}));
}

void cholesky_leaves_out_dependent_rows_at_any_scale() {
  for (const double unit : {1.0, 1e-100, 1e100}) {
    const Cholesky factor(gram(by_rows(2, {0.1, 0.7, 0.3 * unit, 2.1 * unit, 0, 0, unit, 0})));
    CHECK(factor.keeps(0) && !factor.keeps(1) && !factor.keeps(2) && factor.keeps(3));
  }
}

void inverts_with_pivoting(Noise& noise) {
  CHECK(near(inverse(by_rows(2, {1e-20, 1, 1, 1})).values, {-1, 1, 1, 0}));
  const Matrix a = gaussian(20, 20, noise);
  CHECK(near((inverse(a) * a).values, identity(20).values, 1e-10));
  CHECK(!std::isfinite(inverse(by_rows(2, {1, 2, 2, 4}))(0, 0)));
}

void finds_eigenvalues_and_eigenvectors(Noise& noise) {
  constexpr std::size_t size = 12;
  Matrix differences = Matrix::diagonal(Vector(size, 2.0));
  Vector expected;
  for (std::size_t i = 0; i < size; ++i) {
    if (i > 0) differences(i, i - 1) = differences(i - 1, i) = -1;
    expected.push_back(2 -
                       2 * std::cos(std::numbers::pi * static_cast<double>(i + 1) / (size + 1)));
  }
  Vector found = Spectrum(differences).values;
  std::ranges::sort(found);
  CHECK(near(found, expected));

  for (const std::size_t rank : {3U, 30U}) {
    const Matrix a = gram(gaussian(size, rank, noise));
    const Spectrum spectrum(a);
    CHECK(near(gram(spectrum.vectors).values, identity(size).values));
    const Matrix root = spectrum.map([](double value) { return std::sqrt(std::abs(value)); });
    CHECK(near((root * root).values, a.values, 1e-8));
  }
}

void long_products_do_not_overflow() {
  LogProduct product;
  for (int k = 1; k <= 1000; ++k) product.multiply(k);
  CHECK_NEAR(product.value(), std::lgamma(1001), 1e-9);
}

LeastSquares fit(const Matrix& design, const Matrix& responses, const Vector& weights,
                 const Vector& precisions = {}) {
  LeastSquares model(design.columns, responses.columns);
  for (std::size_t i = 0; i < design.rows; ++i) model.add(weights[i], design[i], responses[i]);
  model.solve(precisions);
  return model;
}

void fits_the_textbook_line() {
  const Matrix design = by_rows(2, {1, 1, 1, 2, 1, 3, 1, 4});
  const LeastSquares line = fit(design, by_rows(2, {6, 1, 5, 2, 7, 3, 10, 4}), Vector(4, 1.0));
  CHECK(near(line.coefficients().values, {3.5, 1.4, 0, 1}));
  Vector at_five{1, 5};
  CHECK_NEAR(line.variance(at_five), 1.0 / 4 + square(5 - 2.5) / 5, 1e-12);
}

void weighted_residuals_are_orthogonal_to_the_design(Noise& noise) {
  const Matrix design = gaussian(40, 6, noise), responses = gaussian(40, 3, noise);
  Vector weights(40);
  for (double& weight : weights) weight = noise.exponential();
  Matrix residuals = design * fit(design, responses, weights).coefficients().transposed();
  add_scaled(residuals.values, -1, responses.values);
  CHECK(near((design.transposed() * Matrix::diagonal(weights) * residuals).values, Vector(18)));
}

void a_term_that_adds_nothing_gets_zero() {
  const Matrix repeated = by_rows(3, {1, 0.1, 1, 1, 0.1, 2, 1, 0.1, 3, 1, 0.1, 4});
  const LeastSquares line = fit(repeated, by_rows(1, {6, 5, 7, 10}), Vector(4, 1.0));
  CHECK(near(line.coefficients().values, {3.5, 0, 1.4}));
  const LeastSquares wide = fit(by_rows(3, {1, 1, 1, 1, 2, 4}), by_rows(1, {3, 5}), {1, 1});
  CHECK(near(wide.coefficients().values, {1, 2, 0}));
}

void priors_give_the_conjugate_posterior() {
  // With its priors the precision matrix is {{3, 3}, {3, 9}}, whose determinant is 18.
  LeastSquares model = fit(by_rows(2, {1, 1, 1, 2}), by_rows(1, {3, 5}), {1, 1}, {1, 4});
  CHECK(near(model.coefficients().values, {33.0 / 18, 15.0 / 18}));
  Vector intercept{1, 0};
  CHECK_NEAR(model.variance(intercept), 0.5, 1e-12);
  CHECK_NEAR(model.log_occam_factor(), std::log(4.0 / 18) / 2, 1e-12);
  model.solve({});
  CHECK(near(model.coefficients().values, {1, 2}) && model.log_occam_factor() == 0);
}

void has_the_tabulated_tails() {
  CHECK_NEAR(normal_cdf(-37) / 5.7255712225239266e-300, 1, 1e-12);
  CHECK_NEAR(normal_cdf(-8) / 6.22096057427174e-16, 1, 1e-13);
  CHECK_NEAR(normal_cdf(0.5), 0.6914624612740131, 1e-15);
  CHECK_NEAR(incomplete_beta(0.5, 0.5, 0.1), 0.20483276469913345, 1e-13);
  CHECK_NEAR(incomplete_beta(2, 3, 0.9), 0.9963, 1e-13);
  CHECK_NEAR(incomplete_beta(50, 40, 0.5), 0.1445480403480306, 1e-12);
  CHECK_NEAR(incomplete_beta(200, 1.5, 0.8) / 2.996085550298383e-19, 1, 1e-11);
  CHECK_NEAR(f_tail(4, 3, 10), 0.04134768103608254, 1e-13);
  CHECK_NEAR(f_tail(0.2, 7, 2.5), 0.9598530630084747, 1e-13);
  CHECK_NEAR(f_tail(30, 5, 200) / 1.0895661597076947e-22, 1, 1e-11);
  CHECK_NEAR(f_tail(1.2, 450, 9000), 0.002853590563721813, 1e-12);
  CHECK_NEAR(f_tail(3, 3, infinity<>), 0.02929088653488826, 1e-5);  // chi-squared beyond 9
  CHECK(f_tail(0, 3, 10) == 1 && f_tail(infinity<>, 3, 10) == 0);
}

void has_the_tabulated_critical_values() {
  CHECK_NEAR(normal_critical(0.01), 0.012533469508069276, 1e-12);
  CHECK_NEAR(normal_critical(0.5), 0.6744897501960817, 1e-12);
  CHECK_NEAR(normal_critical(0.95), 1.959963984540054, 1e-12);
  CHECK_NEAR(normal_critical(0.999999), 4.8916384756929325, 1e-9);
  const auto student = [](double confidence, double freedom) {
    return student_critical(normal_critical(confidence), freedom);
  };
  CHECK_NEAR(student(0.95, 2) / 4.302652729749464, 1, 0.02);
  CHECK_NEAR(student(0.95, 3), 3.1824463052837086, 0.03);
  CHECK_NEAR(student(0.95, 30) / 2.042272456301238, 1, 0.01);
  CHECK_NEAR(student(0.99, 10), 3.16927267261695, 0.03);
  CHECK_NEAR(student(0.95, infinity<>), 1.959963984540054, 1e-9);
  CHECK(student(0.95, 1) >= 12.706204736174694);
  CHECK(student(0.99, 2) >= 9.924843200918287);
  CHECK(student(0.9999, 5) >= 11.17771007027887);
}

void summaries_merge_far_from_zero() {
  Summary first, second;
  for (const double value : {4, 7}) first.merge({1, 1e9 + value});
  for (const double value : {13, 16}) second.merge({1, 1e9 + value});
  first.merge(second);
  CHECK(first.count == 4 && first.mean == 1e9 + 10 && first.variance() == 30);
}

void quantiles_and_monotone_fits_follow_the_weights() {
  const auto found = quantiles({{3, 1}, {1, 1}, {2, 8}}, std::array{0.05, 0.15, 0.85, 1.0});
  CHECK(found == std::array{1.0, 2.0, 2.0, 3.0});
  const std::vector<Summary> groups{{1, 1}, {1, 6}, {3, 2}, {1, 5}};
  const auto rising = isotonic<Summary>(groups, +1);
  CHECK(rising.size() == 3 && rising[1].mean == 3 && rising[1].first == 1 && rising[1].last == 2);
  const auto falling = isotonic<Summary>(groups, -1);
  CHECK(falling.size() == 2 && falling[0].mean == -3.5 && falling[1].mean == -2.75);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test
  Noise noise(1);
  multiplies_rectangular_matrices();
  cholesky_whitens_and_solves(noise);
  cholesky_leaves_out_dependent_rows_at_any_scale();
  inverts_with_pivoting(noise);
  finds_eigenvalues_and_eigenvectors(noise);
  long_products_do_not_overflow();
  fits_the_textbook_line();
  weighted_residuals_are_orthogonal_to_the_design(noise);
  a_term_that_adds_nothing_gets_zero();
  priors_give_the_conjugate_posterior();
  has_the_tabulated_tails();
  has_the_tabulated_critical_values();
  summaries_merge_far_from_zero();
  quantiles_and_monotone_fits_follow_the_weights();
}
