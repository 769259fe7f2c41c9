#include "rmcore/mean.hpp"

#include <array>
#include <limits>
#include <list>
#include <type_traits>
#include <vector>

#include "allocations.hpp"
#include "check.hpp"

namespace {

using rmcore::Status;

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class... Numbers>
rmcore::Mean<> mean_of(Numbers... numbers) {
  rmcore::Mean mean;
  (mean.update(numbers), ...);
  return mean;
}

void known_answers() {
  CHECK(std::isnan(mean_of().value()) && mean_of().count() == 0);
  CHECK(std::isnan(mean_of(1).variance()));
  CHECK(mean_of(1, 2.0F, 6L).value() == 3);
  CHECK(mean_of(1e9 + 4, 1e9 + 7, 1e9 + 13, 1e9 + 16).variance() == 30);
  CHECK(mean_of(1.5e308, 1.5e308).value() == 1.5e308);
  CHECK(mean_of(1.5e308, -1.5e308).value() == 0);
  CHECK(mean_of(2, infinity, 3).value() == infinity);
  CHECK(std::isnan(mean_of(infinity, -infinity).value()));
  CHECK_NEAR(mean_of(1e-300, 3e-300).standard_error(), 1e-300, 1e-315);
  CHECK((mean_of(1, 2) + mean_of() + mean_of(6)).variance() == 7);
}

void floats_do_not_saturate() {
  rmcore::Mean<float> mean;
  static_assert(std::is_same_v<decltype(mean.value()), float>);
  static_assert(std::is_trivially_copyable_v<decltype(mean)>);
  mean.extend(std::vector<float>(18'000'000, 0.1F));
  mean.update(0.1F);
  CHECK(mean.value() == 0.1F && mean.variance() == 0 && mean.count() == 18'000'001);
}

void any_range_matches_updates() {
  for (std::size_t size = 2; size < 5000; size += 1 + size / 8) {
    std::vector<double> x(size);
    std::vector<float> w(size);
    rmcore::Mean one_by_one;
    for (std::size_t i = 0; i < size; ++i) {
      x[i] = 100 + std::sin(static_cast<double>(i));
      w[i] = static_cast<float>(1 + i % 3);
      CHECK(one_by_one.update(x[i], w[i]) == Status::completed);
    }
    rmcore::Mean at_once;
    CHECK(at_once.extend(x, w) == Status::completed);
    CHECK_NEAR(at_once.value(), one_by_one.value(), 1e-13);
    CHECK_NEAR(at_once.variance(), one_by_one.variance(), 1e-14);
    CHECK_NEAR(at_once.effective_count(), one_by_one.effective_count(), 1e-11);

    rmcore::Mean from_vector(rmcore::Constant{0.2});
    rmcore::Mean from_list(rmcore::Constant{0.2});
    from_vector.extend(x);
    from_list.extend(std::list(x.begin(), x.end()));
    CHECK_NEAR(from_vector.value(), from_list.value(), 1e-13);
  }
}

void bad_weights_change_nothing() {
  rmcore::Mean mean = mean_of(1, 3);
  CHECK(mean.update(5, -1) == Status::invalid_argument);
  CHECK(mean.extend(std::array{1, 2}, std::array{1.0, infinity}) == Status::invalid_argument);
  CHECK(mean.extend(std::array{1, 2}, std::array{1}) == Status::invalid_argument);
  CHECK(mean.value() == 2 && mean.count() == 2);
}

template <class Mean>
concept Mergeable = requires(Mean mean) { mean + mean; };

void schedules() {
  rmcore::Mean tracker(rmcore::Constant{0.5}, 4.0);
  static_assert(!Mergeable<decltype(tracker)>);
  tracker.update(0);
  CHECK(tracker.value() == 2 && tracker.count() == 1);

  rmcore::Mean with_prior(rmcore::Harmonic{.offset = 2}, 0.0F);
  with_prior.extend(std::array{5, 7});
  CHECK(with_prior.value() == 3);

  rmcore::Mean broken([](std::int64_t k) { return k < 3 ? 0.5 : -1; });
  broken.extend(std::array{1, 2, 3, 4});
  CHECK(std::isnan(broken.value()) && broken.count() == 4);
}

void nothing_is_allocated() {
  const std::vector<double> x(100'000, 1e300);
  const std::size_t before = allocations;
  rmcore::Mean mean = mean_of(1, 2);
  mean.extend(x);
  CHECK(mean.extend(x, x) == Status::completed);
  rmcore::Mean tracker(rmcore::Power{});
  tracker.extend(x);
  CHECK((mean + mean).value() == tracker.value());
  CHECK(before > 0 && allocations == before);
}

}  // namespace

int main() {
  known_answers();
  floats_do_not_saturate();
  any_range_matches_updates();
  bad_weights_change_nothing();
  schedules();
  nothing_is_allocated();
}
