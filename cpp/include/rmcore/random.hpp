// Gaussian noise as a pure function of (seed, run, step), so that it does not depend on how runs
// are spread over lanes and threads: Philox4x32-10, then the Box-Muller transform.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "rmcore/elementary.hpp"
#include "rmcore/lanes.hpp"

namespace rmcore::inline RMCORE_ISA::random {

/// 128 bits in each lane. Philox's 32-bit words 0 to 3 are the low and high halves of each.
template <class B>
struct Block {
  B low;
  B high;
};

/// Replaces each counter with its random bits. Taking several at once hides the multiplies'
/// latency.
template <std::size_t count, class B>
RMCORE_INLINE void philox(std::uint64_t key, Block<B>* blocks) {
  constexpr std::uint64_t low_half = 0xFFFFFFFF;
  B words[count][4];  // only the low half of each matters
  for (std::size_t i = 0; i < count; ++i) {
    words[i][0] = blocks[i].low;
    words[i][1] = blocks[i].low >> 32;
    words[i][2] = blocks[i].high;
    words[i][3] = blocks[i].high >> 32;
  }
  RMCORE_UNROLL
  for (std::uint64_t round = 0; round < 10; ++round) {
    RMCORE_UNROLL
    for (auto& word : words) {
      const B first = lanes::multiply_low(word[0], 0xD2511F53);
      const B second = lanes::multiply_low(word[2], 0xCD9E8D57);
      word[0] = (second >> 32) ^ (word[1] ^ (key + round * 0x9E3779B9));
      word[1] = second;
      word[2] = (first >> 32) ^ (word[3] ^ ((key >> 32) + round * 0xBB67AE85));
      word[3] = first;
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    blocks[i].low = (words[i][0] & low_half) | (words[i][1] << 32);
    blocks[i].high = (words[i][2] & low_half) | (words[i][3] << 32);
  }
}

/// -log u for the uniform number u = (the top 42 bits + 1/2) / 2^42, to a relative 1e-11.
template <class L>
RMCORE_INLINE L exponential(lanes::Bits<L> bits) {
  constexpr auto two_to_52 = std::bit_cast<std::uint64_t>(0x1p52);
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  constexpr auto root_half = std::bit_cast<std::uint64_t>(0.7071067811865476);
  const L scaled = std::bit_cast<L>((bits >> 22) | two_to_52) - (0x1p52 - 0.5);
  // Split u into 2^power * m, with m between the square roots of 1/2 and 2.
  const auto shifted = lanes::to_bits(scaled) + (one - root_half);
  const L power = std::bit_cast<L>((shifted >> 52) | two_to_52) - (0x1p52 + 1023 + 42);
  const L m = std::bit_cast<L>((shifted & 0xFFFFFFFFFFFFF) + root_half);
  const L s = (1 - m) / (1 + m);  // -log m = 2 atanh s
  return s * lanes::horner(s * s, 2.0000000000083595, 0.6666666524748752, 0.4000038467237519,
                           0.2853505103781631, 0.23616359099145985) -
         power * 0.6931471805599453;
}

/// Two independent standard normals, to within 1e-9, from 64 bits and the root of their
/// `exponential`. The low
/// 20 bits give an angle within a quadrant, and the next two give the signs.
template <class L>
RMCORE_INLINE void normal_pair(lanes::Bits<L> bits, L radius, L& first, L& second) {
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  const L t = std::bit_cast<L>(((bits << 32) & 0xFFFFF00000000) | one) - (1.5 - 0x1p-21);
  // Of t * pi / 2. Their sum and difference turn it by 45 degrees, and supply a factor sqrt 2.
  const L sine = t * lanes::horner(t * t, 1.5707963267881, -0.6459640961467954, 0.07969258272563062,
                                   -0.004681266256726245, 0.00015820630355647733);
  const L cosine = lanes::horner(t * t, 0.9999999999524894, -1.2337005406331623, 0.2536692036551135,
                                 -0.02086006950026408, 0.0009036280663802505);
  const auto with_sign = [](L value, lanes::Bits<L> sign) {
    return std::bit_cast<L>(lanes::to_bits(value) ^ (sign & lanes::sign_bit));
  };
  first = with_sign(radius * (cosine - sine), bits << 43);
  second = with_sign(radius * (cosine + sine), bits << 42);
}

/// The standard normals of a few consecutive runs, one step at a time. Counter (b, run) gives that
/// run's steps 4b to 4b + 3. Where the runs are too few to fill the lanes, later steps do.
class Normals {
  using L = lanes::Native;
  using B = lanes::Bits<L>;
  static constexpr std::size_t vectors = 8;

 public:
  static constexpr std::size_t max_runs = vectors * lanes::width<L>;

  Normals(std::uint64_t seed, std::uint64_t first_run, std::size_t runs, std::uint64_t first_step)
      : seed_(seed), stride_(std::bit_ceil(runs)), blocks_(max_runs / stride_) {
    const int shift = std::countr_zero(stride_);
    std::uint64_t block[max_runs];
    std::uint64_t run[max_runs];
    for (std::size_t i = 0; i < max_runs; ++i) {
      block[i] = first_step / 4 + (i >> shift);
      run[i] = first_run + (i & (stride_ - 1));
    }
    std::memcpy(block_, block, sizeof block);
    std::memcpy(run_, run, sizeof run);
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
  // Three short loops, whose turns overlap in the processor as those of one long loop would not.
  void refill() {
    constexpr std::size_t together = lanes::width<L> > 4 ? 4 : 2;  // what the registers hold
    Block<B> bits[vectors];
    for (std::size_t i = 0; i < vectors; i += together) {
      for (std::size_t j = i; j < i + together; ++j) {
        bits[j] = {block_[j], run_[j]};
        block_[j] += blocks_;
      }
      philox<together>(seed_, bits + i);
    }
    L radii[vectors][2];
    for (std::size_t i = 0; i < vectors; ++i) {
      radii[i][0] = lanes::sqrt(exponential<L>(bits[i].low));
      radii[i][1] = lanes::sqrt(exponential<L>(bits[i].high));
    }
    for (std::size_t i = 0; i < vectors; ++i) {
      L normals[4];
      normal_pair(bits[i].low, radii[i][0], normals[0], normals[1]);
      normal_pair(bits[i].high, radii[i][1], normals[2], normals[3]);
      for (std::size_t step = 0; step < 4; ++step) {
        lanes::store(values_ + step * max_runs + i * lanes::width<L>, normals[step]);
      }
    }
    step_ = 0;
  }

  B block_[vectors];
  B run_[vectors];
  alignas(L) double values_[4 * max_runs + lanes::width<L>]{};
  std::uint64_t seed_;
  std::size_t stride_;
  std::size_t blocks_;  // of each run in one refill
  std::size_t step_ = 0;
};

}  // namespace rmcore::inline RMCORE_ISA::random
