#include "bindings/python_target.hpp"

#include <algorithm>

#include "rmcore/constants.hpp"

namespace rmcore::bindings {
namespace {

py::module_ helpers() { return py::module_::import("rmcore._callbacks"); }

}  // namespace

bool is_real_scalar(py::handle value) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> types;
  types.call_once_and_store_result([] { return helpers().attr("REAL_SCALAR_TYPES"); });
  return PySet_Contains(types.get_stored().ptr(), py::type::handle_of(value).ptr()) == 1;
}

bool is_plain_array(py::handle value, std::span<const py::ssize_t> shape) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> ndarray;
  ndarray.call_once_and_store_result([] { return py::module_::import("numpy").attr("ndarray"); });
  if (!py::type::handle_of(value).is(ndarray.get_stored())) return false;
  const auto array = py::reinterpret_borrow<py::array>(value);
  return std::string_view("fbiu").find(array.dtype().kind()) != std::string_view::npos &&
         std::ranges::equal(shape, std::span(array.shape(), array.shape() + array.ndim()));
}

PythonTarget::PythonTarget(py::handle function, py::handle args, py::handle rng, const char* name)
    : function_(function),
      args_(py::reinterpret_borrow<py::object>(args)),
      arg_count_(args_.size()),
      name_(name) {
  if (const std::size_t needed = max_leading + 2 + arg_count_; needed > std::size(few_slots_)) {
    many_slots_.resize(needed);
    slots_ = many_slots_.data();
  }
  PyObject** slot = slots_ + max_leading + 1;
  for (const py::handle arg : args_) *slot++ = arg.ptr();
  if (rng.is_none()) return;
  *slot = rng.ptr();
  // Interned, so that the callee matches the keyword by its address.
  keywords_ = py::make_tuple(py::reinterpret_steal<py::str>(PyUnicode_InternFromString("rng")));
}

void PythonTarget::absorb_or_rethrow(py::handle x) {
  py::error_already_set error;
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  if (!helpers().attr("reads_as_nan")(error.value(), name_, x, calls_).cast<bool>()) throw error;
  cause_ = error.value();
}

double PythonTarget::other_number(py::handle value, py::handle x) {
  if (!value) return detail::not_a_number<>;
  if (value.ptr() == Py_True) return 1;
  if (value.ptr() == Py_False) return 0;
  const bool plain = is_real_scalar(value) || is_plain_array(value, {});
  const double number = PyFloat_AsDouble(plain ? value.ptr() : convert(value, x, {}).ptr());
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  absorb_or_rethrow(x);  // an integer too large for a float
  return detail::not_a_number<>;
}

Doubles PythonTarget::array(py::handle value, py::handle x, std::span<const py::ssize_t> shape) {
  if (!value) {
    Doubles missing(std::vector(shape.begin(), shape.end()));
    std::ranges::fill(mutable_view(missing), detail::not_a_number<>);
    return missing;
  }
  if (is_plain_array(value, shape)) return py::reinterpret_borrow<py::object>(value);
  return convert(value, x, shape);
}

py::object PythonTarget::convert(py::handle value, py::handle x,
                                 std::span<const py::ssize_t> shape) {
  py::list lengths;
  for (const py::ssize_t length : shape) lengths.append(length);
  const py::tuple read =
      helpers().attr("observations")(value, py::tuple(lengths), name_, x, calls_);
  if (!read[1].is_none()) cause_ = read[1];
  return read[0];
}

}  // namespace rmcore::bindings
