#include "bindings/compiled_target.hpp"

#include <string>
#include <utility>

namespace rmcore::bindings {
namespace {

using Call = CompiledTarget::Call;

template <std::size_t>
using Number = double;

template <std::size_t... i>
double with_numbers(double x, void* /*data*/, Call* call) {
  return reinterpret_cast<double (*)(double, Number<i>...)>(call->function)(
      x, call->numbers[1 + i]...);
}

template <std::size_t... i>
constexpr CompiledTarget::Invoke by_value(std::index_sequence<i...> /*after_x*/) {
  return &with_numbers<i...>;
}

template <std::size_t... more>
constexpr auto each_arity(std::index_sequence<more...> /*arities*/) {
  return std::array{by_value(std::make_index_sequence<more>())...};
}

double with_data(double x, void* data, Call* call) {
  return reinterpret_cast<double (*)(double, void*)>(call->function)(x, data);
}

double with_array(double x, void* /*data*/, Call* call) {
  call->numbers[0] = x;
  return reinterpret_cast<double (*)(int, double*)>(call->function)(call->count,
                                                                    call->numbers.data());
}

double with_array_and_data(double x, void* data, Call* call) {
  call->numbers[0] = x;
  return reinterpret_cast<double (*)(int, double*, void*)>(call->function)(
      call->count, call->numbers.data(), data);
}

void* address(py::handle integer) { return PyLong_AsVoidPtr(integer.ptr()); }

/// Several times quicker than pybind11's guard where this thread has the GIL already.
struct HeldGil {
  HeldGil() = default;
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state); }

  PyGILState_STATE state = PyGILState_Ensure();
};

}  // namespace

CompiledTarget::Points CompiledTarget::Points::part(std::size_t first, std::size_t size) const {
  return {size,
          x + first,
          values + first,
          slopes != nullptr ? slopes + first : nullptr,
          parameters != nullptr ? parameters + first : nullptr,
          stride};
}

CompiledTarget::CompiledTarget(py::handle compiled, Interrupts& interrupts)
    : compiled_(compiled),
      data_(address(compiled.attr("data"))),
      swallowed_(static_cast<const int*>(address(compiled.attr("flag_address")))),
      parameters_(compiled.attr("parameters").cast<std::size_t>()),
      needs_gil_(compiled.attr("needs_gil").cast<bool>()),
      pacer_(interrupts) {
  auto count = 1 + parameters_;
  for (const py::handle number : compiled.attr("numbers")) {
    call_.numbers.at(count++) = number.cast<double>();
  }
  call_.count = static_cast<int>(count);
  call_.function = address(compiled.attr("address"));

  const auto form = compiled.attr("form").cast<std::string>();
  is_pointer_ = !form.starts_with("numba");
  if (form == "numba loop") {
    loop_ = reinterpret_cast<Loop>(call_.function);
  } else if (form == "numba") {
    invoke_ = reinterpret_cast<Invoke>(call_.function);
  } else if (form == "numbers") {
    invoke_ = each_arity(std::make_index_sequence<16>()).at(count - 1);
  } else if (form == "data") {
    invoke_ = with_data;
  } else {
    invoke_ = form == "array" ? with_array : with_array_and_data;
  }
}

void CompiledTarget::operator()(Points points) {
  while (points.count > 0) {
    const Points some = points.part(0, pacer_.take(points.count));
    const std::size_t done = is_pointer_ ? call_pointer(some) : call_loop(some);
    points = points.part(done, points.count - done);
  }
}

std::size_t CompiledTarget::call_loop(const Points& points) {
  const std::size_t done = loop_(points.count, points.x, points.values, points.slopes,
                                 points.parameters, points.stride, data_);
  if (done == points.count) return done;
  load_parameters(points, done);
  replay(points.x[done]);
  if (points.slopes != nullptr) points.slopes[done] = detail::not_a_number<>;
  points.values[done] = detail::not_a_number<>;
  return done + 1;
}

std::size_t CompiledTarget::call_pointer(const Points& points) {
  const HeldGil gil;  // and so a thread state, in which an error can be left
  if (!needs_gil_) {
    {
      const py::gil_scoped_release released;
      for (std::size_t i = 0; i < points.count; ++i) {
        load_parameters(points, i);
        const double value = invoke_(points.x[i], data_, &call_);
        points.values[i] = *swallowed_ != 0 ? explain(points.x[i], value) : value;
      }
    }
    if (PyErr_Occurred() == nullptr) return points.count;
    PyErr_Clear();  // which call it came from shows only with the GIL
  }
  for (std::size_t i = 0; i < points.count; ++i) {
    load_parameters(points, i);
    points.values[i] = call_checked(points.x[i]);
  }
  return points.count;
}

double CompiledTarget::call_with_gil(double x) {
  const HeldGil gil;
  return call_checked(x);
}

/// A Cython function that is not `noexcept` leaves its error set, and returns any number.
double CompiledTarget::call_checked(double x) {
  const double value = invoke_(x, data_, &call_);
  if (PyErr_Occurred() == nullptr) return *swallowed_ != 0 ? explain(x, value) : value;
  const py::error_already_set error;
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  compiled_.attr("absorb_or_raise")(error.value(), x);
  return detail::not_a_number<>;
}

void CompiledTarget::load_parameters(const Points& points, std::size_t i) {
  for (std::size_t row = 0; row < parameters_; ++row) {
    call_.numbers[1 + row] = points.parameters[row * points.stride + i];
  }
}

/// Raises the call's error, if it had one that does not read as NaN.
double CompiledTarget::explain(double x, double value) {
  if (std::exchange(call_.raised, 0) != 0) replay(x);
  if (*swallowed_ == 0) return value;
  const py::gil_scoped_acquire gil;
  return compiled_.attr("raise_swallowed")(x).cast<bool>() ? detail::not_a_number<> : value;
}

void CompiledTarget::replay(double x) {
  const py::gil_scoped_acquire gil;
  py::list parameters;
  for (std::size_t i = 1; i <= parameters_; ++i) parameters.append(call_.numbers[i]);
  compiled_.attr("explain_error")(x, *parameters);
}

}  // namespace rmcore::bindings
