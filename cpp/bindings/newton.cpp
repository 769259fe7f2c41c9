// Newton's method on Python targets: one problem, whole arrays, or blocks with their params.
#include "bindings/newton.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/interrupts.hpp"
#include "bindings/python_target.hpp"
#include "rmcore/newton.hpp"

namespace rmcore::bindings {
namespace {

constexpr std::size_t array_block = 8192;  // a target's temporaries then stay in cache

/// f and its derivative, which is None, True (f returns both) or a callable.
struct Functions {
  Functions(py::handle function, py::handle derivative, py::handle args)
      : f(function, args, py::none(), "f"),
        is_secant(derivative.is_none()),
        is_paired(derivative.ptr() == Py_True) {
    if (!is_secant && !is_paired) fprime.emplace(derivative, args, py::none(), "fprime");
  }

  [[nodiscard]] py::object cause() const {
    return fprime && f.cause().is_none() ? fprime->cause() : f.cause();
  }

  PythonTarget f;
  std::optional<PythonTarget> fprime;
  bool is_secant;
  bool is_paired;
};

/// The value and the derivative in what f returned, or null objects if it raised.
std::pair<py::object, py::object> unpack(py::object pair, py::handle x) {
  if (!pair) return {};
  if (!PyTuple_Check(pair.ptr()) || PyTuple_GET_SIZE(pair.ptr()) != 2) {
    pair = py::module_::import("rmcore._newton").attr("as_pair")(pair, x);
  }
  return {py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(pair.ptr(), 0)),
          py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(pair.ptr(), 1))};
}

py::tuple solve_one(py::handle f, py::handle fprime, py::handle args, double x0, double low,
                    double high, double atol, double rtol, double ftol, int max_iter,
                    py::handle trace) {
  Functions functions(f, fprime, args);
  const auto evaluate = [&](double x) {
    const py::float_ boxed(x);
    const py::object returned = functions.f.call(boxed);
    ValueAndSlope<double> at{0, detail::not_a_number<>};
    if (functions.is_paired) {
      const auto [value, slope] = unpack(returned, boxed);
      at = {functions.f.number(value, boxed), functions.f.number(slope, boxed)};
    } else {
      at.value = functions.f.number(returned, boxed);
      if (functions.fprime && std::isfinite(at.value)) {
        at.slope = functions.fprime->number(functions.fprime->call(boxed), boxed);
      }
    }
    if (!trace.is_none()) trace.attr("extend")(py::make_tuple(boxed, at.value));
    return at;
  };
  const NewtonOptions<> options{{low, high}, atol, rtol, ftol, max_iter};
  const NewtonResult<> result = functions.is_secant
                                    ? newton_steps::run<true>(evaluate, x0, options)
                                    : newton_steps::run<false>(evaluate, x0, options);
  return py::make_tuple(result.last, static_cast<int>(result.status), result.iterations,
                        functions.cause());
}

/// A target can free the memory under the problems' inputs, with `resize(refcheck=False)`.
class InputGuard {
 public:
  /// Watches the arrays whose memory these values view.
  explicit InputGuard(const py::object& values) {
    for (const py::handle value : values) {
      if (!py::isinstance<py::array>(value)) continue;
      auto array = py::reinterpret_borrow<py::array>(value);
      while (array.base() && py::isinstance<py::array>(array.base())) array = array.base();
      inputs_.emplace_back(array, array.data(), array.nbytes());
    }
  }

  void check() const {
    for (const auto& [array, data, bytes] : inputs_) {
      if (array.data() != data || array.nbytes() != bytes) {
        throw py::value_error("x0, params or bounds was resized while newton was running");
      }
    }
  }

 private:
  std::vector<std::tuple<py::array, const void*, py::ssize_t>> inputs_;
};

struct Observations {
  Doubles values;
  std::optional<Doubles> slopes;
};

/// `arguments()` writes x and the params afresh for each call, as a target may change them.
template <class Arguments>
Observations observe_all(Functions& functions, std::span<const py::ssize_t> shape,
                         const Arguments& arguments) {
  py::handle x;
  const auto call = [&](PythonTarget& target) {
    const std::span<const py::handle> leading = arguments();
    x = leading[0];
    return target.call(leading);
  };
  const auto read_slopes = [&](PythonTarget& target, const py::object& slopes) {
    const bool is_constant = slopes && !py::isinstance<py::array>(slopes) &&
                             PyNumber_Check(slopes.ptr()) && !py::hasattr(slopes, "__len__");
    if (!is_constant) return target.array(slopes, x, shape);
    Doubles repeated(std::vector(shape.begin(), shape.end()));
    std::ranges::fill(mutable_view(repeated), target.number(slopes, x));
    return repeated;
  };
  py::object returned = call(functions.f);
  if (functions.is_paired) {
    const auto [values, slopes] = unpack(returned, x);
    return {functions.f.array(values, x, shape), read_slopes(functions.f, slopes)};
  }
  Doubles values = functions.f.array(returned, x, shape);
  if (!functions.fprime) return {values, std::nullopt};
  PythonTarget& fprime = *functions.fprime;
  // fprime could overwrite or resize an array that f still has a hold on.
  returned = {};
  if (values.ref_count() > 1 || !values.owndata()) values = values.attr("copy")();
  return {values, read_slopes(fprime, call(fprime))};
}

/// A block's points and its problems' params, as the arguments of a target.
class BlockArguments {
 public:
  /// Each of `params` is a number, or a contiguous array of 8-byte numbers or of bools.
  explicit BlockArguments(const py::tuple& params) : lent_(1 + params.size()), handles_(1) {
    for (const py::handle param : params) handles_.push_back(param);
    params_ = handles_;
  }

  template <class Block>
  std::span<const py::handle> of(const Block& block, std::span<const py::ssize_t> shape) {
    const std::size_t count = block.points().size();
    std::ranges::copy(block.points(), static_cast<double*>(lend(0, doubles_, shape)));
    for (std::size_t i = 1; i < params_.size(); ++i) {
      if (!py::isinstance<py::array>(params_[i])) continue;
      const auto all = py::reinterpret_borrow<py::array>(params_[i]);
      const auto gather = [&]<class Element>(Element* to) {
        block.gather(static_cast<const Element*>(all.data()), 0, count, to);
      };
      void* const to = lend(i, all.dtype(), shape);
      all.itemsize() == 1 ? gather(static_cast<std::uint8_t*>(to))
                          : gather(static_cast<std::uint64_t*>(to));
    }
    return handles_;
  }

 private:
  void* lend(std::size_t i, const py::dtype& type, std::span<const py::ssize_t> shape) {
    py::array& array = lent_[i].get(type, shape);
    handles_[i] = array;
    return array.mutable_data();
  }

  py::dtype doubles_ = py::dtype::of<double>();
  std::vector<LentArray> lent_;
  std::vector<py::handle> handles_;
  std::vector<py::handle> params_;  // after a place for x
};

/// With params the target gets the unfinished problems of one block, and without, all problems.
template <bool is_secant>
void solve_blocks(NewtonJob& job, Functions& functions, const py::tuple& params,
                  const InputGuard& guard) {
  const std::size_t size = job.batch.size();
  const bool is_whole = params.empty();
  const std::size_t stride = is_whole ? size : std::min(array_block, size);
  const Workspace workspace(NewtonBlock<is_secant>::workspace_for(stride));
  auto block = job.block<is_secant>(workspace.numbers,
                                    is_whole ? NewtonPoints::all : NewtonPoints::unfinished);
  BlockArguments arguments(params);
  std::vector<py::ssize_t> shape = job.arrays.shape;
  Interrupts interrupts;
  std::optional<Observations> seen;
  const auto call_target = [&] {
    interrupts.poll();
    seen.reset();  // its memory serves the target again
    if (!is_whole) shape = {static_cast<py::ssize_t>(block.points().size())};
    seen = observe_all(functions, shape, [&] {
      guard.check();
      return arguments.of(block, shape);
    });
    guard.check();
  };
  const auto observe = [&](std::size_t position, std::size_t count, double* f, double* slopes) {
    std::copy_n(seen->values.data() + position, count, f);
    if (seen->slopes) std::copy_n(seen->slopes->data() + position, count, slopes);
  };
  for (std::size_t first = 0; first < size; first += stride) {
    functions.f.set_calls(0);
    if (functions.fprime) functions.fprime->set_calls(0);
    job.solve(block, first, std::min(first + stride, size), call_target, observe);
  }
}

/// Returns the outcome, and the latest error that read as NaN.
py::tuple solve_python(const py::tuple& problems, const py::tuple& plan, py::handle f,
                       py::handle fprime, py::handle args, const py::tuple& params) {
  if (params.size() >= PythonTarget::max_leading) {
    throw py::value_error("params may hold at most " +
                          std::to_string(PythonTarget::max_leading - 1) + " values");
  }
  NewtonJob job(problems, plan);
  Functions functions(f, fprime, args);
  const auto solve = functions.is_secant ? solve_blocks<true> : solve_blocks<false>;
  solve(job, functions, params, InputGuard(problems + params));
  return py::make_tuple(job.arrays.outcome(), functions.cause());
}

}  // namespace

void bind_newton(py::module_& module) {
  module.def("solve_one", solve_one);
  module.def("solve_python", solve_python);
  bind_native_newton(module);
}

}  // namespace rmcore::bindings
