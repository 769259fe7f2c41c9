// Visitors that move a solver's named fields to and from a dict.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bindings/arrays.hpp"

namespace rmcore::bindings {

inline Doubles to_array(const std::vector<double>& values) {
  return Doubles(static_cast<py::ssize_t>(values.size()), values.data());
}

struct FieldWriter {
  py::dict fields;

  template <class Number>
  void operator()(const char* name, Number value) {
    fields[name] = value;
  }
  void operator()(const char* name, const std::vector<double>& values) {
    fields[name] = to_array(values);
  }
};

/// Raises ValueError for a field that is missing or of another type.
struct FieldReader {
  py::dict fields;

  void operator()(const char* name, bool& value) const {
    value = get<py::bool_>(name).cast<bool>();
  }
  void operator()(const char* name, double& value) const {
    value = get<py::float_>(name).cast<double>();
  }
  void operator()(const char* name, std::uint64_t& value) const {
    const py::object whole = get<py::int_>(name);
    if (whole < py::int_(0) || whole > py::int_(UINT64_MAX)) refuse(name);
    value = whole.cast<std::uint64_t>();
  }
  void operator()(const char* name, std::vector<double>& values) const {
    const Doubles array = get<Doubles>(name);
    values.assign(array.data(), array.data() + array.size());
  }

 private:
  template <class Type>
  [[nodiscard]] py::object get(const char* name) const {
    if (!fields.contains(name) || !py::isinstance<Type>(fields[name])) refuse(name);
    return fields[name];
  }

  [[noreturn]] static void refuse(const std::string& name) {
    throw py::value_error("the field '" + name + "' is missing or of the wrong type");
  }
};

}  // namespace rmcore::bindings
