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
#include "kernels/dispatch.hpp"
#include "kernels/newton.hpp"
#include "rmcore/newton.hpp"
#include "rmcore/newton/block.hpp"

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
    ValueAndSlope<double> at{0, no_slope};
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
  explicit InputGuard(const py::list& owners) {
    for (const py::handle owner : owners) {
      const auto array = owner.cast<py::array>();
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

/// `arguments()` makes x and the params afresh for each call, as a target may keep or change them.
template <class Arguments>
Observations observe_all(Functions& functions, std::span<const py::ssize_t> shape,
                         const Arguments& arguments) {
  py::object x;
  const auto call = [&](PythonTarget& target) {
    const std::vector<py::object> objects = arguments();
    x = objects[0];
    return target.call(std::vector<py::handle>(objects.begin(), objects.end()));
  };
  const auto read_slopes = [&](PythonTarget& target, const py::object& slopes) {
    const bool is_constant =
        slopes && PyNumber_Check(slopes.ptr()) && !py::hasattr(slopes, "__len__");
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
  x = {};
  if (values.ref_count() > 1 || !values.owndata()) values = values.attr("copy")();
  return {values, read_slopes(fprime, call(fprime))};
}

/// These problems' elements of a contiguous array of 8-byte numbers or of bools. A number stays.
py::object gather(py::handle values, std::span<const std::size_t> problems, bool are_consecutive) {
  if (!py::isinstance<py::array>(values)) return py::reinterpret_borrow<py::object>(values);
  const auto all = py::reinterpret_borrow<py::array>(values);
  py::array some(all.dtype(), static_cast<py::ssize_t>(problems.size()));
  const auto copy = [&]<class Element>(Element* to) {
    const auto* const from = static_cast<const Element*>(all.data());
    if (are_consecutive) return void(std::copy_n(from + problems[0], problems.size(), to));
    for (const std::size_t problem : problems) *to++ = from[problem];
  };
  if (all.itemsize() == 1) {
    copy(static_cast<std::uint8_t*>(some.mutable_data()));
  } else {
    copy(static_cast<std::uint64_t*>(some.mutable_data()));
  }
  return some;
}

/// With params the target gets the unfinished problems of one block, and without, all problems.
template <bool is_secant>
void solve_blocks(NewtonJob& job, Functions& functions, const py::tuple& params,
                  const InputGuard& guard, std::vector<py::ssize_t> shape) {
  const NewtonBatch& batch = job.batch;
  const bool is_whole = params.empty();
  const std::size_t stride = is_whole ? batch.size() : std::min(array_block, batch.size());
  Interrupts interrupts;
  // NumPy asks for huge pages, which spares a large block most of its page faults.
  Doubles workspace(static_cast<py::ssize_t>(NewtonBlock<is_secant>::workspace_for(stride)));
  NewtonBlock<is_secant> block(batch, job.options, mutable_view(workspace),
                               kernels::active<kernels::NewtonKernels>().step(is_secant));
  const auto arguments = [&]() -> std::vector<py::object> {
    guard.check();
    if (is_whole) return {Doubles(shape, batch.last.data())};
    std::vector<py::object> objects{Doubles(shape, block.points().data())};
    for (const py::handle param : params)
      objects.push_back(gather(param, block.unfinished(), block.is_consecutive()));
    return objects;
  };
  for (std::size_t first = 0; first < batch.size(); first += stride) {
    guard.check();
    block.start(first, std::min(first + stride, batch.size()));
    functions.f.set_calls(0);
    if (functions.fprime) functions.fprime->set_calls(0);
    for (int k = 0; !block.unfinished().empty(); ++k) {
      interrupts.poll();
      if (is_whole) {  // a finished problem stays at its last x
        const double* x = block.points().data();
        for (const std::size_t problem : block.unfinished()) batch.last[problem] = *x++;
      } else {
        shape = {static_cast<py::ssize_t>(block.unfinished().size())};
      }
      const Observations seen = observe_all(functions, shape, arguments);
      guard.check();
      const double* const values = seen.values.data();
      const double* const slopes = seen.slopes ? seen.slopes->data() : nullptr;
      block.tell([=, &job](std::size_t position, std::size_t problem, double x) {
        const std::size_t i = is_whole ? problem : position;
        job.trace(k, problem, x, values[i]);
        return ValueAndSlope<double>{values[i], is_secant ? no_slope : slopes[i]};
      });
    }
  }
}

py::object solve_python(py::handle description, py::handle f, py::handle fprime, py::handle args,
                        const py::tuple& params, const py::list& owners) {
  if (params.size() >= PythonTarget::max_leading) {
    throw py::value_error("params may hold at most " +
                          std::to_string(PythonTarget::max_leading - 1) + " values");
  }
  NewtonJob job(description);
  Functions functions(f, fprime, args);
  const auto solve = functions.is_secant ? solve_blocks<true> : solve_blocks<false>;
  solve(job, functions, params, InputGuard(owners), shape_of(description.attr("last")));
  return functions.cause();
}

}  // namespace

void bind_newton(py::module_& module) {
  module.def("solve_one", solve_one);
  module.def("solve_python", solve_python);
  bind_native_newton(module);
}

}  // namespace rmcore::bindings
