// Keeps a target's random stream in step with the evaluations that an engine has recorded.
#pragma once

#include <cstring>

#include "bindings/solve_engine.hpp"

namespace rmcore::bindings {

/// The target's Generator, if it has one. It is always left just after the last finished
/// evaluation, so one that was cut short draws the same numbers when it is tried again.
class Stream {
 public:
  Stream(const Engine& engine, py::handle generator) {
    if (generator.is_none()) return;
    const py::object bits = generator.attr("bit_generator");
    if (!py::type::of(bits).is(py::module_::import("numpy.random").attr("SFC64"))) {
      throw py::type_error("the generator must be an SFC64");
    }
    state_ = *bits.attr("capsule").cast<py::capsule>().get_pointer<void*>();  // bitgen_t::state
    mark();
    mark_ = engine.position().value_or(mark_);
    rewind();
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { rewind(); }

  void mark() {
    if (state_ != nullptr) std::memcpy(&mark_, state_, sizeof mark_);
  }
  [[nodiscard]] const StreamPosition* marked() const {
    return state_ != nullptr ? &mark_ : nullptr;
  }

 private:
  void rewind() {
    if (state_ != nullptr) std::memcpy(state_, &mark_, sizeof mark_);
  }

  void* state_ = nullptr;
  StreamPosition mark_{};
};

}  // namespace rmcore::bindings
