// What the Newton bindings share: a batch of problems as Python describes it, and its trace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bindings/batch.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/newton.hpp"
#include "rmcore/newton/block.hpp"

namespace rmcore::bindings {

/// Made with the GIL from a `rmcore._batch.Problems` and a `rmcore._newton.Plan`, and then used
/// with or without.
class NewtonJob {
 public:
  NewtonJob(const py::tuple& problems, const py::tuple& plan, py::handle params = py::tuple())
      : arrays(problems),
        columns(arrays.columns.each_of(params)),
        batch{arrays.x0,
              arrays.low,
              arrays.high,
              mutable_view(arrays.last),
              arrays.statuses(),
              mutable_view(arrays.iterations),
              columns},
        options{.atol = plan[0].cast<double>(),
                .rtol = plan[1].cast<double>(),
                .ftol = plan[2].cast<double>(),
                .max_iter = plan[3].cast<int>()},
        is_traced(!plan[5].is_none()),
        threads(is_traced ? 1 : plan[4].cast<unsigned>()),
        add_trace_row_(plan[5]) {}

  template <bool is_secant>
  [[nodiscard]] NewtonBlock<is_secant> block(std::span<double> workspace,
                                             NewtonPoints wanted = NewtonPoints::unfinished) const {
    return {batch, options, workspace, wanted,
            kernels::active<kernels::NewtonKernels>().step(is_secant)};
  }

  /// As `NewtonBlock::tell`, and keeps the trace.
  template <class Block, class Observe>
  void tell(Block& block, const Observe& observe) {
    block.tell([&](std::size_t position, std::size_t count, double* f, double* slopes) {
      observe(position, count, f, slopes);
      if (!is_traced) return;
      const auto k = static_cast<std::size_t>(block.iterations() - 1);
      if (k == trace_rows_) add_trace_row();
      for (std::size_t i = 0; i < count; ++i) {
        if (!block.is_needed(position + i)) continue;
        const std::size_t place = k * batch.size() + block.problem(position + i);
        trace_x_[place] = block.points()[position + i];
        trace_y_[place] = f[i];
      }
    });
  }

  Batch<std::uint16_t> arrays;
  const std::vector<Column> columns;  // of params
  const NewtonBatch batch;
  const NewtonOptions<> options;
  const bool is_traced;
  const unsigned threads;

 private:
  void add_trace_row() {
    const py::gil_scoped_acquire gil;
    auto [x, y] = add_trace_row_().cast<std::pair<Doubles, Doubles>>();
    trace_x_ = x.mutable_data();
    trace_y_ = y.mutable_data();
    ++trace_rows_;
  }

  py::object add_trace_row_;
  std::size_t trace_rows_ = 0;
  double* trace_x_ = nullptr;
  double* trace_y_ = nullptr;
};

void bind_array_newton(py::module_& module);
void bind_native_newton(py::module_& module);

}  // namespace rmcore::bindings
