// The names and the stored values of the statuses.
#include <array>
#include <cstddef>
#include <rmcore/status.hpp>
#include <string_view>
#include <utility>

#include "check.hpp"

int main() {
  using enum rmcore::Status;
#define NAMED(status) std::pair(status, std::string_view(#status))
  // In the order of their values, which checkpoints hold.
  constexpr std::array statuses{
      NAMED(converged),         NAMED(completed),      NAMED(running),
      NAMED(invalid_argument),  NAMED(max_iterations), NAMED(diverged),
      NAMED(stalled),           NAMED(non_finite),     NAMED(no_root),
      NAMED(no_root_in_bounds), NAMED(pole),           NAMED(jump),
      NAMED(underflow),         NAMED(no_dependence),  NAMED(budget_too_small),
      NAMED(tolerance_not_met), NAMED(unidentified),   NAMED(shared_noise),
      NAMED(unconfirmed),       NAMED(not_repeatable), NAMED(needs_covariance)};
  for (std::size_t value = 0; value < statuses.size(); ++value) {
    const auto [status, name] = statuses[value];
    CHECK(static_cast<std::size_t>(status) == value);
    CHECK(to_string(status) == name);
  }
  CHECK(to_string(static_cast<rmcore::Status>(statuses.size())) == "unknown");
  static_assert(has_root(unconfirmed) && has_root(tolerance_not_met) && !has_root(running));
}
