#include "bindings/compiled_target.hpp"

#include <string>
#include <utility>

namespace rmcore::bindings {
namespace {

template <std::size_t>
using Number = double;

template <std::size_t... i>
double with_numbers(void* function, int /*count*/, double* numbers, void* /*data*/) {
  return reinterpret_cast<double (*)(Number<i>...)>(function)(numbers[i]...);
}

template <std::size_t... i>
constexpr auto by_value(std::index_sequence<i...> /*arguments*/) {
  return &with_numbers<i...>;
}

template <std::size_t... more>
constexpr auto each_arity(std::index_sequence<more...> /*arities*/) {
  return std::array{by_value(std::make_index_sequence<1 + more>())...};
}

double with_data(void* function, int /*count*/, double* numbers, void* data) {
  return reinterpret_cast<double (*)(double, void*)>(function)(numbers[0], data);
}

double with_array(void* function, int count, double* numbers, void* /*data*/) {
  return reinterpret_cast<double (*)(int, double*)>(function)(count, numbers);
}

double with_array_and_data(void* function, int count, double* numbers, void* data) {
  return reinterpret_cast<double (*)(int, double*, void*)>(function)(count, numbers, data);
}

void* address(py::handle integer) { return PyLong_AsVoidPtr(integer.ptr()); }

}  // namespace

CompiledTarget::CompiledTarget(py::handle compiled, Interrupts& interrupts)
    : compiled_(compiled),
      function_(address(compiled.attr("address"))),
      data_(address(compiled.attr("data"))),
      swallowed_(static_cast<const int*>(address(compiled.attr("swallowed_flag")))),
      pacer_(interrupts) {
  auto count = 1 + compiled.attr("parameters").cast<std::size_t>();
  for (const py::handle number : compiled.attr("numbers")) {
    numbers_.at(count++) = number.cast<double>();
  }
  if (count > max_numbers) throw py::value_error("too many arguments for a compiled target");
  count_ = static_cast<int>(count);

  const auto form = compiled.attr("form").cast<std::string>();
  if (form == "numbers") {
    invoke_ = each_arity(std::make_index_sequence<16>()).at(count - 1);
  } else if (form == "data") {
    invoke_ = with_data;
  } else {
    invoke_ = form == "array" ? with_array : with_array_and_data;
  }
}

bool CompiledTarget::raised_in_this_thread() {
  const py::gil_scoped_acquire gil;
  return compiled_.attr("raise_swallowed")(numbers_[0]).cast<bool>();
}

void CompiledTarget::explain_nan() {
  const auto count = static_cast<std::size_t>(count_);
  if (std::exchange(numbers_[count], 0) == 0) return;
  const py::gil_scoped_acquire gil;
  py::list numbers;
  for (std::size_t i = 0; i < count; ++i) numbers.append(numbers_[i]);
  compiled_.attr("explain_error")(*numbers);
}

}  // namespace rmcore::bindings
