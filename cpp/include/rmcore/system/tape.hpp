// The method's state as one flat array of doubles, for checkpoints.
#pragma once

#include <cmath>
#include <cstddef>
#include <utility>

#include "rmcore/system/matrix.hpp"

namespace rmcore::detail::system {

/// The same calls write a state and read it back. Reading gives every vector its proper length
/// and keeps every index in range, so a damaged array can do no more than make `sound` false.
class Tape {
 public:
  /// For writing.
  explicit Tape(std::size_t unknowns) : unknowns_(unknowns) {}
  /// For reading.
  Tape(std::size_t unknowns, Vector values)
      : unknowns_(unknowns), values_(std::move(values)), reading_(true) {}

  [[nodiscard]] Vector& values() { return values_; }
  [[nodiscard]] bool sound() const { return sound_ && next_ == values_.size(); }

  void number(double& value) {
    if (!reading_) return values_.push_back(value);
    sound_ = sound_ && next_ < values_.size();
    value = sound_ ? values_[next_++] : 0;
  }

  void bounded(double& value, double least, double most) {
    number(value);
    if (least <= value && value <= most) return;
    sound_ = false;
    value = least;
  }

  /// A whole number from `least` to `most`.
  void count(double& value, double least, double most = 0x1p53) {
    bounded(value, least, most);
    sound_ = sound_ && value == std::floor(value);
  }

  /// A whole number from `least` up to but not including `end`.
  template <class Integer>
  void index(Integer& value, std::size_t end, std::size_t least = 0) {
    auto stored = static_cast<double>(value);
    count(stored, static_cast<double>(least), static_cast<double>(end) - 1);
    value = static_cast<Integer>(stored);
  }

  /// The length of a container, to which it is resized.
  template <class Container>
  void length(Container& items, std::size_t least, std::size_t most) {
    std::size_t size = items.size();
    index(size, most + 1, least);
    items.resize(size);
  }

  void vector(Vector& values) {
    values.resize(unknowns_);
    for (double& value : values) number(value);
  }

  void matrix(Matrix& m) {
    if (m.size != unknowns_) m = Matrix(unknowns_);
    for (double& value : m.values) number(value);
  }

 private:
  std::size_t unknowns_;
  Vector values_;
  bool reading_ = false;
  bool sound_ = true;
  std::size_t next_ = 0;
};

}  // namespace rmcore::detail::system
