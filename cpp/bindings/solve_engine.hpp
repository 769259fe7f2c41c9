// The state of one solve, whichever method it uses, as the evaluation loops see it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {

using Numbers = std::vector<double>;

/// The state of NumPy's SFC64, in NumPy's own layout. Copying it takes a nanosecond, where reading
/// `bit_generator.state` takes a thousand, so a run can afford to after every evaluation.
struct StreamPosition {
  std::array<std::uint64_t, 4> words;
  int has_half;
  std::uint32_t half;
};

/// Any thread may call it, with the GIL or without.
class Engine {
 public:
  /// `shape` is that of one point: empty, or (d,).
  Engine(std::vector<py::ssize_t> shape, bool integer)
      : shape_(std::move(shape)), integer_(integer) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  /// Fills `x` with up to `most_rows` points that can be evaluated together, or none if the run is
  /// done. Returns how many evaluations came before them.
  virtual std::uint64_t next(Numbers& x, std::size_t most_rows) = 0;

  /// Takes the answers to the first of those points, and gives the others up. `position` is where
  /// they left the target's random stream, or null if it has none.
  virtual void record(std::span<const double> x, std::span<const double> y, bool one_call,
                      const StreamPosition* position) = 0;

  /// The next point for a caller of `ask`. It needs the GIL.
  virtual py::object ask_one() = 0;

  /// Takes one observation of one unknown, if the core accepts it.
  virtual bool try_tell(double x, double y) = 0;

  [[nodiscard]] virtual bool done() const = 0;

  /// The latest position recorded.
  [[nodiscard]] virtual std::optional<StreamPosition> position() const = 0;

  [[nodiscard]] const std::vector<py::ssize_t>& shape() const { return shape_; }
  [[nodiscard]] bool integer() const { return integer_; }
  [[nodiscard]] std::size_t dimension() const {
    return shape_.empty() ? 1 : static_cast<std::size_t>(shape_[0]);
  }

 private:
  std::vector<py::ssize_t> shape_;
  bool integer_;
};

/// Adds the functions that evaluate a target for an engine.
void bind_solve_loops(py::module_& module);

/// Adds the base class of Solver, once Engine is bound.
void bind_ask_and_tell(py::module_& module);

}  // namespace rmcore::bindings
