#include <cmath>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "allocations.hpp"
#include "check.hpp"
#include "rmcore/robbins_monro.hpp"

namespace {

using namespace rmcore;

template <class T>
void it_gives_the_bits_of_robbins_monro() {
  constexpr Bounds<> bounds{0.7, 1.1};
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed)
  RobbinsMonro stepper(T{1}, Power{}, {.bounds = bounds});
  static_assert(std::is_same_v<decltype(stepper.x()), T>);
  const auto g = [&](T x) {
    CHECK(x == stepper.x());
    const T y = x - 1 + std::normal_distribution<T>()(engine);
    CHECK(stepper.update(y) == Status::running);
    return y;
  };
  const auto run = robbins_monro(g, T{1}, RobbinsMonroOptions<Power>{.bounds = bounds});
  CHECK(run.last == stepper.root() && stepper.count() == 1000);
  CHECK(std::abs(run.late_mean.value) < 4 * run.late_mean.error);
  CHECK_NEAR(run.late_mean.error, 1 / std::sqrt(500.0), 0.02);
}

void a_refused_step_changes_nothing() {
  RobbinsMonro mean(0, Harmonic{}, {.bounds = {0, 9}, .average = true});
  CHECK(mean.toward(2) == Status::running && mean.toward(4) == Status::running);
  CHECK(mean.toward(std::nan("")) == Status::non_finite);
  CHECK(mean.update(std::numeric_limits<double>::infinity()) == Status::non_finite);
  CHECK(mean.x() == 3 && mean.count() == 2 && mean.root() == 2.5);
  CHECK(RobbinsMonro(0, Constant{-1}).update(1) == Status::invalid_argument);
  CHECK(RobbinsMonro(0, Harmonic{}, {.bounds = {1, 2}}).update(1) == Status::invalid_argument);
}

void a_table_is_a_vector() {
  std::vector values(3, RobbinsMonro(0.0));
  for (std::size_t i = 0; i < 7; ++i) {
    CHECK(values[i % 3].toward(static_cast<double>(i)) == Status::running);
  }
  CHECK(values[0].x() == 3 && values[0].count() == 3 && values[2].x() == 3.5);
}

}  // namespace

int main() {
  const std::size_t before = allocations;
  it_gives_the_bits_of_robbins_monro<double>();
  it_gives_the_bits_of_robbins_monro<float>();
  a_refused_step_changes_nothing();
  CHECK(allocations == before);
  a_table_is_a_vector();
}
