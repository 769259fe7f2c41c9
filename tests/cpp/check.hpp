// Assertions that stay on in release builds. A test is a program that stops at its first failure.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>

inline void check(bool holds, const char* claim, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, claim);
  std::exit(EXIT_FAILURE);
}

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_NEAR(value, expected, tolerance) CHECK(std::abs((value) - (expected)) <= (tolerance))
