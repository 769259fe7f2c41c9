// The method's own state as a flat list of numbers. Only the revision that wrote it can read it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "rmcore/solve/problem.hpp"
#include "rmcore/statistics/matrix.hpp"

namespace rmcore::detail {

/// Raise it with any change to what the methods keep, or to what that means.
inline constexpr std::uint64_t cache_revision = 1;

struct CacheWriter {
  Vector numbers;

  void operator()(auto&... fields) { (write(fields), ...); }

 private:
  template <class Field>
  void write(Field& field) {
    if constexpr (std::is_scalar_v<Field>) {
      numbers.push_back(static_cast<double>(field));
    } else if constexpr (std::is_same_v<Field, Matrix>) {
      (*this)(field.rows, field.columns, field.values);
    } else if constexpr (requires { field.archive(*this); }) {
      field.archive(*this);
    } else {
      numbers.push_back(static_cast<double>(field.size()));
      for (auto& element : field) write(element);
    }
  }
};

struct CacheReader {
  Values numbers;
  bool sound = true;

  void operator()(auto&... fields) { (read(fields), ...); }

 private:
  template <class Field>
  void read(Field& field) {
    if constexpr (std::is_scalar_v<Field>) {
      constexpr double most = sizeof(Field) == 1 ? 255 : largest_integer;
      sound = sound && !numbers.empty() &&
              (std::is_floating_point_v<Field> || (numbers[0] >= 0 && numbers[0] <= most));
      if (!sound) return;
      field = static_cast<Field>(numbers[0]);
      numbers = numbers.subspan(1);
    } else if constexpr (std::is_same_v<Field, Matrix>) {
      (*this)(field.rows, field.columns, field.values);
      sound = sound && field.rows * field.columns == field.values.size();
    } else if constexpr (requires { field.archive(*this); }) {
      field.archive(*this);
    } else {
      std::size_t size = 0;
      read(size);
      sound = sound && size <= numbers.size();
      field.resize(sound ? size : 0);
      for (auto& element : field) read(element);
    }
  }
};

}  // namespace rmcore::detail
