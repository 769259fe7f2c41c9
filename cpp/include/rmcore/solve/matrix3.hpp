// The little linear algebra that a fit of three parameters needs.
#pragma once

#include <array>

namespace rmcore::detail {

using Vector3 = std::array<double, 3>;

[[nodiscard]] inline double dot(const Vector3& a, const Vector3& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

inline void add_scaled(Vector3& to, double weight, const Vector3& v) {
  to = {to[0] + weight * v[0], to[1] + weight * v[1], to[2] + weight * v[2]};
}

struct Symmetric3 {
  std::array<Vector3, 3> rows{};

  void add_outer(double weight, const Vector3& v) {
    add_scaled(rows[0], weight * v[0], v);
    add_scaled(rows[1], weight * v[1], v);
    add_scaled(rows[2], weight * v[2], v);
  }

  [[nodiscard]] Vector3 operator*(const Vector3& v) const {
    return {dot(rows[0], v), dot(rows[1], v), dot(rows[2], v)};
  }

  [[nodiscard]] Symmetric3 inverse() const {
    const auto cross = [](const Vector3& a, const Vector3& b) {
      return Vector3{a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2],
                     a[0] * b[1] - a[1] * b[0]};
    };
    const double scale = 1 / dot(rows[0], cross(rows[1], rows[2]));
    Symmetric3 inverse;
    add_scaled(inverse.rows[0], scale, cross(rows[1], rows[2]));
    add_scaled(inverse.rows[1], scale, cross(rows[2], rows[0]));
    add_scaled(inverse.rows[2], scale, cross(rows[0], rows[1]));
    return inverse;
  }
};

}  // namespace rmcore::detail
