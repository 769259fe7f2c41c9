// Assertions that stay on in release builds. A failed one prints its values and the program goes
// on, to exit with a failure at the end. Of `a == b && c == d`, only a and b can be shown.
#pragma once

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <ostream>
#include <ranges>
#include <sstream>
#include <string>
#include <type_traits>

namespace checks {

inline struct Failures {
  std::atomic<int> count = 0;

  ~Failures() {
    if (count == 0) return;
    std::fprintf(stderr, "%d checks failed\n", count.load());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
} failures;

/// The operands of the comparison that last came out false.
inline thread_local std::string operands;

template <class T>
void print(std::ostream& out, const T& value) {
  if constexpr (std::is_enum_v<T>) {
    out << static_cast<long long>(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    out << +value;
  } else if constexpr (requires { out << value; }) {
    out << value;
  } else if constexpr (std::ranges::range<const T>) {
    out << "{ ";
    for (const auto& element : value) print(out, element), out << ' ';
    out << '}';
  } else {
    out << '?';
  }
}

template <class Left, class Right>
bool compared(bool holds, const Left& left, const char* relation, const Right& right) {
  if (holds) return true;
  std::ostringstream out;
  out.precision(17);
  print(out, left);
  out << ' ' << relation << ' ';
  print(out, right);
  operands = out.str();
  return false;
}

// The standard function objects compare a size with a literal without a warning about signs.
#define CHECK_RELATION(op, Relation)                                   \
  template <class Right>                                               \
  bool operator op(const Right& right) const {                         \
    return compared(std::Relation<>{}(left, right), left, #op, right); \
  }

template <class Left>
struct Operand {
  const Left& left;

  explicit operator bool() const { return static_cast<bool>(left); }
  CHECK_RELATION(==, equal_to)
  CHECK_RELATION(!=, not_equal_to)
  CHECK_RELATION(<, less)
  CHECK_RELATION(<=, less_equal)
  CHECK_RELATION(>, greater)
  CHECK_RELATION(>=, greater_equal)
};

/// `<=>` binds more loosely than arithmetic and more tightly than any comparison.
struct FirstOperand {
  template <class Left>
  Operand<Left> operator<=>(const Left& left) const {
    return {left};
  }
};

bool within(const auto& value, const auto& expected, const auto& tolerance) {
  return compared(std::abs(value - expected) <= tolerance, value, "is not near", expected);
}

/// A check in a loop reports its first few failures only.
inline void report(bool holds, const char* claim, const char* file, int line) {
  thread_local int last_line = 0;
  thread_local int repeats = 0;
  if (!holds) {
    ++failures.count;
    repeats = line == last_line ? repeats + 1 : 0;
    last_line = line;
    if (repeats < 5) std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, claim);
    if (repeats < 5 && !operands.empty()) std::fprintf(stderr, "  with %.400s\n", operands.c_str());
  }
  operands.clear();
}

}  // namespace checks

// NOLINTBEGIN(bugprone-chained-comparison)
#define CHECK(...)                                                                        \
  checks::report(static_cast<bool>(checks::FirstOperand{} <=> __VA_ARGS__), #__VA_ARGS__, \
                 __FILE__, __LINE__)
// NOLINTEND(bugprone-chained-comparison)

#define CHECK_NEAR(value, expected, tolerance)               \
  checks::report(checks::within(value, expected, tolerance), \
                 #value " within " #tolerance " of " #expected, __FILE__, __LINE__)
