#include "rmcore/random.hpp"

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numbers>

#include "check.hpp"

namespace {

using rmcore::random::Block;
using rmcore::random::philox;

// The known answers for Philox4x32-10 that Random123 publishes, with pairs of words joined.
void philox_gives_the_known_answers() {
  const auto gives = [](std::uint64_t key, Block<std::uint64_t> counter,
                        Block<std::uint64_t> bits) {
    const auto found = philox(key, counter);
    return found.low == bits.low && found.high == bits.high;
  };
  constexpr auto ones = ~std::uint64_t{0};
  CHECK(gives(0, {0, 0}, {0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c}));
  CHECK(gives(ones, {ones, ones}, {0x41c83b0e'408f276d, 0x6d5451fd'a20bc7c6}));
  CHECK(gives(0x299f31d0'a4093822, {0x85a308d3'243f6a88, 0x03707344'13198a2e},
              {0x94fdcceb'd16cfe09, 0x24126ea1'5001e420}));
}

double exact_exponential(std::uint64_t bits) {
  return -std::log((static_cast<double>(bits >> 22) + 0.5) * 0x1p-42);
}

double exact_normal(std::uint64_t bits, bool second) {
  const double angle = (static_cast<double>(bits & 0xFFFFF) + 0.5) * 0x1p-20 * std::numbers::pi / 2;
  const double size =
      std::sqrt(2 * exact_exponential(bits)) * (second ? std::sin(angle) : std::cos(angle));
  return (bits >> (second ? 21U : 20U) & 1) != 0 ? -size : size;
}

void the_logarithm_holds_to_both_ends() {
  for (unsigned shift = 0; shift < 64; ++shift) {
    for (const std::uint64_t bits : {~std::uint64_t{0} >> shift, ~std::uint64_t{0} << shift}) {
      CHECK_NEAR(rmcore::random::exponential<double>(bits) / exact_exponential(bits), 1, 1e-11);
    }
  }
}

void the_lanes_give_box_muller_of_their_counters() {
  constexpr std::uint64_t seed = 0x12345678'9abcdef0;
  constexpr std::uint64_t first_run = 0xFFFFFFFE;
  constexpr std::uint64_t first_step = 0x3'FFFFFFF5;
  for (std::size_t runs = 1; runs <= rmcore::random::Normals::max_runs; ++runs) {
    rmcore::random::Normals normals(seed, first_run, runs, first_step);
    for (std::uint64_t step = first_step; step < first_step + 2000; ++step) {
      const double* values = normals.next();
      for (std::size_t run = 0; run < runs; ++run) {
        const auto bits = philox<std::uint64_t>(seed, {step / 4, first_run + run});
        CHECK_NEAR(values[run], exact_normal(step % 4 < 2 ? bits.low : bits.high, step % 2), 1e-9);
      }
    }
  }
}

}  // namespace

int main() {
  philox_gives_the_known_answers();
  the_logarithm_holds_to_both_ends();
  the_lanes_give_box_muller_of_their_counters();
}
