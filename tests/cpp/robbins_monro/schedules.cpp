// Power's own pow, against long double, and a block of steps against single ones.
#include "rmcore/schedules.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "check.hpp"

namespace {

void check_steps(rmcore::Power power, std::int64_t first) {
  // Where long double is no wider, the reference has an error of its own.
  constexpr double ulps = std::numeric_limits<long double>::digits > 53 ? 1.1 : 2.1;
  std::vector<double> steps(1003);
  rmcore::fill_steps(power, first, steps);
  std::int64_t k = first;
  for (const double step : steps) {
    CHECK(step == power(k));
    const long double base = static_cast<double>(k++) + power.offset;
    const long double exact = std::pow(base, static_cast<long double>(-power.exponent));
    CHECK(std::abs(step - exact) <= ulps * std::numeric_limits<double>::epsilon() * exact);
  }
}

}  // namespace

int main() {
  for (const double exponent : {0.0, 1e-9, 0.1, 0.5, 0.501, 2.0 / 3, 0.999, 1.0, 1.9, 2.0, 7.5}) {
    for (const double offset : {0.0, -1 + 0x1p-53, 0.37, 1e30}) {
      for (const std::int64_t first : {1LL, 23'000LL, 1'000'000'007LL, (1LL << 53) - 500}) {
        check_steps({1, exponent, offset}, first);
      }
    }
  }
  CHECK(rmcore::Power{3, 2.0 / 3}(1) == 3);
  CHECK(rmcore::Power{3, 0.5}(16) == 0.75);
}
