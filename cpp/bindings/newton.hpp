// What the Newton bindings share: a batch of problems as Python describes it, and its trace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "bindings/arrays.hpp"

#include "rmcore/newton/batch_data.hpp"

#include "rmcore/newton/options.hpp"

namespace rmcore::bindings {

inline constexpr double no_slope = std::numeric_limits<double>::quiet_NaN();

/// Made with the GIL from a `rmcore._newton_job.Job`, and then used with or without.
class NewtonJob {
 public:
  explicit NewtonJob(py::handle job)
      : columns(output<double>(job.attr("last")).size()),
        batch{columns(job.attr("x0")),
              columns(job.attr("low")),
              columns(job.attr("high")),
              output<double>(job.attr("last")),
              output<Status, std::uint8_t>(job.attr("status")),
              output<std::uint16_t>(job.attr("iterations"))},
        options{.atol = job.attr("atol").cast<double>(),
                .rtol = job.attr("rtol").cast<double>(),
                .ftol = job.attr("ftol").cast<double>(),
                .max_iter = job.attr("max_iter").cast<int>()},
        is_traced(job.attr("trace").cast<bool>()),
        threads(is_traced ? 1 : job.attr("threads").cast<unsigned>()),
        job_(job) {}

  /// Keeps a problem's evaluation at step k, if there is a trace.
  void trace(int k, std::size_t problem, double x, double f) {
    if (is_traced) [[unlikely]]
      keep(k, problem, x, f);
  }

  Columns columns;
  const NewtonBatch batch;
  const NewtonOptions<> options;
  const bool is_traced;
  const unsigned threads;

 private:
  void keep(int k, std::size_t problem, double x, double f) {
    const auto row = static_cast<std::size_t>(k);
    if (row == rows_.size()) {
      const py::gil_scoped_acquire gil;
      rows_.push_back(job_.attr("add_trace_row")().cast<Doubles>().mutable_data());
    }
    rows_[row][problem] = x;
    rows_[row][batch.size() + problem] = f;
  }

  template <class T, class Stored = T>
  static std::span<T> output(const py::object& values) {
    auto array = values.cast<py::array_t<Stored, py::array::c_style>>();
    return {reinterpret_cast<T*>(array.mutable_data()), static_cast<std::size_t>(array.size())};
  }

  py::handle job_;
  std::vector<double*> rows_;  // each holds every problem's x, and then every f
};

/// Adds the functions for builtin and compiled targets.
void bind_native_newton(py::module_& module);

}  // namespace rmcore::bindings
