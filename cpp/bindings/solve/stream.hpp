// Follows a target's NumPy bit generator from one evaluation to the next.
//
// Reading a bit generator's state takes longer than a cheap target does. So each finished
// evaluation is followed by a mark, 64 bits drawn from the stream, and the place of the latest is
// found again, if need be, by drawing from an earlier state until they recur.
#pragma once

#include <cstdint>

#include "bindings/module.hpp"

namespace rmcore::bindings {

class Stream {
 public:
  /// Each is a bit generator that outlives this, or None. `twin` starts in the same state, and so
  /// gives the same marks for as long as the target draws nothing.
  Stream(py::handle bits, py::handle twin) : bits_(open(bits)), twin_(open(twin)) {}

  void mark() {
    if (bits_ == nullptr) return;
    mark_ = draw_mark(*bits_);
    marked_ = true;
    if (watching() && draw_mark(*twin_) != mark_) drawn = true;
  }

  /// From the state in which this began, moves to just after the latest mark. That fails only if
  /// the target set the state itself.
  [[nodiscard]] bool return_to_mark() const {
    if (!marked_) return true;
    std::uint64_t latest = 0;
    for (std::uint64_t draws = 0; draws < most_draws; ++draws) {
      latest = latest << 32 | bits_->next_uint32(bits_->state);
      if (latest == mark_) return true;
    }
    return false;
  }

  [[nodiscard]] bool watching() const { return twin_ != nullptr && !drawn; }

  bool drawn = false;

 private:
  // A loop pauses every second, in which no target draws more.
  static constexpr std::uint64_t most_draws = std::uint64_t{1} << 32;

  /// `bitgen_t` of NumPy's C API.
  struct BitGenerator {
    void* state;
    std::uint64_t (*next_uint64)(void*);
    std::uint32_t (*next_uint32)(void*);
  };

  static BitGenerator* open(py::handle bits) {
    if (bits.is_none()) return nullptr;
    void* const pointer = PyCapsule_GetPointer(bits.attr("capsule").ptr(), "BitGenerator");
    if (pointer == nullptr) throw py::error_already_set();
    return static_cast<BitGenerator*>(pointer);
  }

  static std::uint64_t draw_mark(const BitGenerator& bits) {
    bits.next_uint32(bits.state);  // may be the half of a word that was left over long before
    const std::uint64_t first = bits.next_uint32(bits.state);
    return first << 32 | bits.next_uint32(bits.state);
  }

  BitGenerator* bits_;
  BitGenerator* twin_;
  std::uint64_t mark_ = 0;
  bool marked_ = false;
};

}  // namespace rmcore::bindings
