// Gaussian noise as a pure function of (seed, run, step), so that it does not depend on how runs
// are spread over lanes and threads: Philox4x32-10, then the Box-Muller transform.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "rmcore/elementary.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore::inline RMCORE_ISA::random {

/// 128 bits in each lane. Philox's 32-bit words 0 to 3 are the low and high halves of each.
template <class B>
struct Block {
  B low;
  B high;
};

/// The random bits that belong to a counter.
template <class B>
RMCORE_INLINE Block<B> philox(std::uint64_t key, Block<B> counter) {
  constexpr std::uint64_t low_half = 0xFFFFFFFF;  // the only half of a word that matters
  B words[] = {counter.low, counter.low >> 32, counter.high, counter.high >> 32};
  RMCORE_UNROLL
  for (std::uint64_t round = 0; round < 10; ++round) {
    const B first = lanes::multiply_low(words[0], 0xD2511F53);
    const B second = lanes::multiply_low(words[2], 0xCD9E8D57);
    words[0] = (second >> 32) ^ (words[1] ^ (key + round * 0x9E3779B9));
    words[1] = second;
    words[2] = (first >> 32) ^ (words[3] ^ ((key >> 32) + round * 0xBB67AE85));
    words[3] = first;
  }
  return {(words[0] & low_half) | (words[1] << 32), (words[2] & low_half) | (words[3] << 32)};
}

/// -log u for the uniform number u = (the top 42 bits + 1/2) / 2^42, to a relative 1e-11.
template <class L>
RMCORE_INLINE L exponential(lanes::Bits<L> bits) {
  constexpr auto two_to_52 = std::bit_cast<std::uint64_t>(0x1p52);
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  constexpr auto root_half = std::bit_cast<std::uint64_t>(0.7071067811865476);
  const L scaled = lanes::from_bits<L>((bits >> 22) | two_to_52) - (0x1p52 - 0.5);
  // Split u into 2^power * m, with m between the square roots of 1/2 and 2.
  const auto shifted = lanes::to_bits(scaled) + (one - root_half);
  const L power = lanes::from_bits<L>((shifted >> 52) | two_to_52) - (0x1p52 + 1023 + 42);
  const L m = lanes::from_bits<L>((shifted & 0xFFFFFFFFFFFFFU) + root_half);
  const L s = (1.0 - m) / (1.0 + m);  // -log m = 2 atanh s
  const L s2 = s * s;
  const L s4 = s2 * s2;
  const L series = lanes::horner(s4, 2.0000000000083595, 0.4000038467237519, 0.23616359099145985) +
                   s2 * lanes::horner(s4, 0.6666666524748752, 0.2853505103781631);
  return s * series - power * 0.6931471805599453;
}

/// Two independent standard normals, to within 1e-9, from 64 bits and the root of their
/// `exponential`. The low 20 bits give an angle within a quadrant, and the next two the signs.
template <class L>
RMCORE_INLINE void store_normal_pair(lanes::Bits<L> bits, L radius, double* to) {
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  const L t = lanes::from_bits<L>(((bits << 32) & 0xFFFFF00000000U) | one) - (1.5 - 0x1p-21);
  // Of t * pi / 2. Their sum and difference turn it by 45 degrees, and supply a factor sqrt 2.
  const L sine = t * lanes::horner(t * t, 1.5707963267881, -0.6459640961467954, 0.07969258272563062,
                                   -0.004681266256726245, 0.00015820630355647733);
  const L cosine = lanes::horner(t * t, 0.9999999999524894, -1.2337005406331623, 0.2536692036551135,
                                 -0.02086006950026408, 0.0009036280663802505);
  const auto with_sign = [](L value, lanes::Bits<L> sign) {
    return lanes::from_bits<L>(lanes::to_bits(value) ^ (sign & lanes::sign_bit));
  };
  lanes::store(to, with_sign(radius * (cosine - sine), bits << 43));
  lanes::store(to + lanes::width<L>, with_sign(radius * (cosine + sine), bits << 42));
}

/// The standard normals of a few consecutive runs, one step at a time. Counter (b, run) gives that
/// run's steps 4b to 4b + 3. Where the runs are too few to fill the lanes, later steps do.
class Normals {
  using L = lanes::NativePack;
  using B = lanes::Bits<L>;

 public:
  static constexpr std::size_t max_runs = lanes::width<L>;

  Normals(std::uint64_t seed, std::uint64_t first_run, std::size_t runs, std::uint64_t first_step)
      : seed_(seed), stride_(std::bit_ceil(runs)), blocks_(max_runs / stride_) {
    const auto shift = static_cast<unsigned>(std::countr_zero(stride_));
    std::uint64_t block[max_runs];
    std::uint64_t run[max_runs];
    for (std::size_t i = 0; i < max_runs; ++i) {
      block[i] = first_step / 4 + (i >> shift);
      run[i] = first_run + (i & (stride_ - 1));
    }
    counter_ = {std::bit_cast<B>(block), std::bit_cast<B>(run)};
    refill();
    step_ = first_step % 4;
  }

  /// The next step's normal for each run. Reading a vector's width past them is safe.
  RMCORE_INLINE const double* next() {
    if (step_ == 4 * blocks_) refill();
    const std::size_t step = step_++;
    return values_ + (step % 4) * max_runs + (step / 4) * stride_;
  }

 private:
  void refill() {
    const Block<B> bits = philox(seed_, counter_);
    counter_.low = counter_.low + blocks_;
    const L low = exponential<L>(bits.low);
    const L high = exponential<L>(bits.high);
    store_normal_pair(bits.low, lanes::sqrt(low), values_);
    store_normal_pair(bits.high, lanes::sqrt(high), values_ + 2 * max_runs);
    step_ = 0;
  }

  Block<B> counter_;
  alignas(L) double values_[4 * max_runs + lanes::width<lanes::Native>]{};
  std::uint64_t seed_;
  std::size_t stride_;
  std::uint64_t blocks_;  // of each run in one refill
  std::size_t step_ = 0;
};

/// The first run's normals, from `first_step` on.
inline void fill(std::uint64_t seed, std::uint64_t first_step, std::span<double> values) {
  Normals source(seed, 0, 1, first_step);
  for (double& value : values) value = *source.next();
}

using Fill = decltype(&fill);

}  // namespace rmcore::inline RMCORE_ISA::random
