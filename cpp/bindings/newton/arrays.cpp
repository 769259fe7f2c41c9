// Newton's method on a Python target of arrays: whole ones, or blocks with their params.
#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>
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
  bool has_raised;  // an error that reads as NaN, which any of the points may have caused

  void read(std::size_t first, std::size_t count, double* f, double* to_slopes) const {
    std::copy_n(values.data() + first, count, f);
    if (slopes) std::copy_n(slopes->data() + first, count, to_slopes);
  }
};

/// `arguments()` writes x and the params afresh for each call, as a target may change them.
template <class Arguments>
Observations observe_all(Functions& functions, std::span<const py::ssize_t> shape,
                         bool wants_slopes, const Arguments& arguments) {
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
    return {functions.f.array(values, x, shape), read_slopes(functions.f, slopes), !returned};
  }
  Doubles values = functions.f.array(returned, x, shape);
  if (!returned) return {values, values, true};
  if (!functions.fprime || !wants_slopes) return {values, std::nullopt, false};
  PythonTarget& fprime = *functions.fprime;
  // fprime could overwrite or resize an array that f still has a hold on.
  returned = {};
  if (values.ref_count() > 1 || !values.owndata()) values = values.attr("copy")();
  returned = call(fprime);
  return {values, read_slopes(fprime, returned), !returned};
}

bool is_floats(py::handle param) { return py::isinstance<Doubles>(param); }

/// With params the target gets the unfinished problems of one block, and without, all of x.
template <bool is_secant>
class ArraySolver {
 public:
  /// Each of `params` is a number, or a contiguous array of floats, 8-byte integers or bools.
  ArraySolver(NewtonJob& job, Functions& functions, const py::tuple& params, InputGuard guard)
      : job_(job),
        functions_(functions),
        params_(params),
        guard_(std::move(guard)),
        is_whole_(params.empty()),
        size_(is_whole_ ? job.batch.size() : std::min(array_block, job.batch.size())),
        workspace_(NewtonBlock<is_secant>::workspace_for(size_, job.columns.size())),
        block_(job.block<is_secant>(workspace_.numbers,
                                    is_whole_ ? NewtonPoints::all : NewtonPoints::unfinished)),
        lent_(1 + params.size()) {}

  /// Returns how many of the problems had one more evaluation than iterations, and whether the
  /// elements turned out to be coupled.
  std::pair<std::size_t, bool> solve() {
    block_.start(0, size_);
    std::optional<Doubles> values = finish_block();
    // Coupling belongs to the function, so the first block tells for all.
    const bool is_called_again = !values && size_ > 1;
    if (is_called_again) values = values_at_last_points();
    const bool has_changed = values && block_.recheck(values->data());
    finish_block();
    const auto is_suspect = [&](Status status) {
      return status == Status::not_repeatable || (has_changed && status != Status::converged);
    };
    const bool is_coupled = size_ > 1 &&
                            std::ranges::any_of(job_.batch.status.first(size_), is_suspect) &&
                            is_repeatable_as_a_whole();
    for (std::size_t first = size_; first < job_.batch.size(); first += size_) {
      block_.start(first, std::min(first + size_, job_.batch.size()));
      finish_block();
    }
    if (is_coupled) std::ranges::fill(job_.batch.status, Status::not_repeatable);
    return {is_called_again ? size_ : 0, is_coupled};
  }

 private:
  /// Returns f at every problem's last point, if that is what the last call gave.
  std::optional<Doubles> finish_block() {
    while (!block_.done()) {
      const std::size_t count = block_.points().size();
      functions_.set_calls(block_.iterations());
      const Observations seen = observe(0, count);
      // One point's error must not pass for the others'. In a whole array x0 stands in for them.
      if (block_.iterations() == 0) can_split_ = !is_whole_ || !seen.has_raised;
      const bool is_split = seen.has_raised && count > 1 && can_split_;
      job_.tell(block_, [&](std::size_t position, std::size_t some, double* f, double* slopes) {
        is_split ? isolate(position, some, f, slopes) : seen.read(position, some, f, slopes);
      });
      if (block_.done() && is_whole_ && !seen.has_raised) return seen.values;
    }
    return std::nullopt;
  }

  /// Halves the points until each that raises is alone.
  void isolate(std::size_t position, std::size_t count, double* f, double* slopes) {
    if (const Observations seen = observe(position, count); !seen.has_raised || count == 1) {
      return seen.read(is_whole_ ? position : 0, count, f, slopes);
    }
    const std::size_t half = count / 2;
    isolate(position, half, f, slopes);
    isolate(position + half, count - half, f + half, slopes + half);
  }

  /// Calls the target on `count` of the block's points.
  Observations observe(std::size_t position, std::size_t count) {
    const auto write_x = [&](double* x) {
      for (std::size_t i = 0; is_whole_ && count < size_ && i < size_; ++i) x[i] = job_.batch.x0[i];
      std::copy_n(&block_.points()[position], count, x + (is_whole_ ? position : 0));
    };
    const auto floats = [&](std::size_t row) {
      return block_.params() + row * block_.params_stride() + position;
    };
    return call(count, true, write_x, floats,
                [&](std::size_t i) { return block_.problem(position + i); });
  }

  [[nodiscard]] std::optional<Doubles> values_at_last_points() {
    const auto write_x = [&](double* x) { std::ranges::copy(block_.last_points(), x); };
    const auto floats = [&](std::size_t row) { return job_.columns[row].each; };
    const Observations seen = call(size_, false, write_x, floats, std::identity());
    return seen.has_raised ? std::nullopt : std::optional<Doubles>(seen.values.attr("copy")());
  }

  /// Coupled equations are, and noise is not.
  [[nodiscard]] bool is_repeatable_as_a_whole() {
    const auto first = values_at_last_points();
    for (int repeat = 0; first && repeat < 4; ++repeat) {
      const auto again = values_at_last_points();
      if (!again || std::memcmp(first->data(), again->data(), size_ * sizeof(double)) != 0)
        return false;
    }
    return first.has_value();
  }

  /// `floats(row)` gives the points' values of a param of floats, and `problem(i)` point i's index
  /// in any other.
  template <class WriteX, class Floats, class Problem>
  Observations call(std::size_t count, bool wants_slopes, const WriteX& write_x,
                    const Floats& floats, const Problem& problem) {
    interrupts_.poll();
    const auto length = static_cast<py::ssize_t>(count);
    const auto shape =
        is_whole_ ? std::span<const py::ssize_t>(job_.arrays.shape) : std::span(&length, 1);
    const auto lend = [&](const py::dtype& type) {
      py::array& array = lent_[arguments_.size()].get(type, shape);
      arguments_.push_back(array);
      return array.mutable_data();
    };
    const auto gather = [&]<class Whole>(const Whole* all, const py::dtype& type) {
      auto* const to = static_cast<Whole*>(lend(type));
      for (std::size_t i = 0; i < count; ++i) to[i] = all[problem(i)];
    };
    Observations seen = observe_all(functions_, shape, wants_slopes, [&] {
      guard_.check();
      arguments_.clear();
      write_x(static_cast<double*>(lend(doubles_)));
      for (std::size_t row = 0; const py::handle param : params_) {
        if (is_floats(param)) {
          std::copy_n(floats(row++), count, static_cast<double*>(lend(doubles_)));
        } else if (py::isinstance<py::array>(param)) {
          const auto all = py::reinterpret_borrow<py::array>(param);
          all.itemsize() == 1 ? gather(static_cast<const std::uint8_t*>(all.data()), all.dtype())
                              : gather(static_cast<const std::int64_t*>(all.data()), all.dtype());
        } else {
          arguments_.push_back(param);
        }
      }
      return std::span<const py::handle>(arguments_);
    });
    guard_.check();
    return seen;
  }

  NewtonJob& job_;
  Functions& functions_;
  const py::tuple& params_;
  InputGuard guard_;
  Interrupts interrupts_;
  bool is_whole_;
  bool can_split_ = false;
  std::size_t size_;  // of a block
  Workspace workspace_;
  NewtonBlock<is_secant> block_;
  std::vector<LentArray> lent_;
  std::vector<py::handle> arguments_;
  py::dtype doubles_ = py::dtype::of<double>();
};

/// Returns the outcome, the latest error that read as NaN, and what `ArraySolver::solve` does.
py::tuple solve_python(const py::tuple& problems, const py::tuple& plan, py::handle f,
                       py::handle fprime, py::handle args, const py::tuple& params) {
  py::list floats;
  for (const py::handle param : params) {
    if (is_floats(param)) floats.append(param);
  }
  NewtonJob job(problems, plan, floats);
  Functions functions(f, fprime, args);
  const InputGuard guard(problems + params);
  const auto [called_again, is_coupled] =
      functions.is_secant ? ArraySolver<true>(job, functions, params, guard).solve()
                          : ArraySolver<false>(job, functions, params, guard).solve();
  return py::make_tuple(job.arrays.outcome(), functions.cause(), called_again, is_coupled);
}

}  // namespace

void bind_array_newton(py::module_& module) { module.def("solve_python", solve_python); }

}  // namespace rmcore::bindings
