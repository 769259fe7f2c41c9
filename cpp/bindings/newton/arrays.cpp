// Newton's method on a Python target of arrays: whole ones, or blocks with their params.
#include <algorithm>
#include <optional>
#include <vector>

#include "bindings/interrupts.hpp"
#include "bindings/newton/functions.hpp"
#include "bindings/newton/job.hpp"
#include "bindings/scratch.hpp"

namespace rmcore::bindings {
namespace {

// A target's temporaries then stay in cache, and below the size at which malloc maps fresh pages.
constexpr std::size_t array_block = 12288;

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

bool is_floats(py::handle param) { return py::isinstance<Doubles>(param); }

/// A block's points and its problems' params, as the arguments of a target.
class BlockArguments {
 public:
  /// Each of `params` is a number or a contiguous array: of floats, which the block carries, or of
  /// 8-byte integers or bools.
  explicit BlockArguments(const py::tuple& params) : lent_(1 + params.size()), handles_(1) {
    for (const py::handle param : params) handles_.push_back(param);
    params_ = handles_;
  }

  template <class Block>
  std::span<const py::handle> of(const Block& block, std::span<const py::ssize_t> shape) {
    const std::size_t count = block.points().size();
    std::ranges::copy(block.points(), static_cast<double*>(lend(0, doubles_, shape)));
    const double* row = block.params();
    for (std::size_t i = 1; i < params_.size(); ++i) {
      if (is_floats(params_[i])) {
        std::copy_n(row, count, static_cast<double*>(lend(i, doubles_, shape)));
        row += block.params_stride();
      } else if (py::isinstance<py::array>(params_[i])) {
        const auto all = py::reinterpret_borrow<py::array>(params_[i]);
        const auto gather = [&]<class Whole>(Whole* to) {
          const auto* const from = static_cast<const Whole*>(all.data());
          for (std::size_t point = 0; point < count; ++point)
            to[point] = from[block.problem(point)];
        };
        void* const to = lend(i, all.dtype(), shape);
        all.itemsize() == 1 ? gather(static_cast<std::uint8_t*>(to))
                            : gather(static_cast<std::int64_t*>(to));
      }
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
  const Workspace workspace(NewtonBlock<is_secant>::workspace_for(stride, job.columns.size()));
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
  py::list floats;
  for (const py::handle param : params) {
    if (is_floats(param)) floats.append(param);
  }
  NewtonJob job(problems, plan, floats);
  Functions functions(f, fprime, args);
  const auto solve = functions.is_secant ? solve_blocks<true> : solve_blocks<false>;
  solve(job, functions, params, InputGuard(problems + params));
  return py::make_tuple(job.arrays.outcome(), functions.cause());
}

}  // namespace

void bind_array_newton(py::module_& module) { module.def("solve_python", solve_python); }

}  // namespace rmcore::bindings
