// What every call of robbins_monro from Python needs, and a single run on any callable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "bindings/interrupts.hpp"
#include "bindings/python_target.hpp"
#include "bindings/schedule.hpp"
#include "rmcore/robbins_monro.hpp"

namespace rmcore::bindings {

/// As `rmcore._robbins_monro.Plan`, from which it borrows.
struct RunPlan {
  Schedule schedule;
  std::int64_t steps;
  double ftol;
  bool average;
  py::handle make_progress_bar;
  unsigned threads = 0;
  double* trace_x = nullptr;
  double* trace_y = nullptr;
};

class RunCall {
 public:
  RunCall(const RunPlan& given, std::size_t runs) : plan(given) {
    interrupts.on_check = [this, runs] {
      if (!progress_) {
        progress_ = plan.make_progress_bar(py::int_(plan.steps) * py::int_(runs));
        progress_.attr("send")(py::none());
      }
      progress_.attr("send")(interrupts.done());
    };
  }

  template <class G>
  RobbinsMonroResult<> run_one(G& g, double x0, const Bounds<>& bounds, bool needs_gil) {
    StepByStep sizes(plan.schedule, plan.steps);
    const RobbinsMonroOptions<StepByStep&> options{sizes, plan.steps, plan.ftol, plan.average,
                                                   bounds};
    std::optional<py::gil_scoped_release> released;
    if (!needs_gil && !plan.schedule.needs_python()) released.emplace();
    if (plan.trace_x == nullptr) return robbins_monro(g, x0, options);
    std::size_t calls = 0;
    const auto traced = [&](double x) {
      plan.trace_x[calls] = x;
      return plan.trace_y[calls++] = g(x);
    };
    const auto result = robbins_monro(traced, x0, options);
    plan.trace_x[calls] = result.last;
    return result;
  }

  RobbinsMonroResult<> run_one(PythonTarget& target, double x0, const Bounds<>& bounds) {
    Pacer pacer(interrupts);
    const auto paced = [&](double x) RMCORE_INLINE_LAMBDA {
      pacer.tick();
      return target(x);
    };
    return run_one(paced, x0, bounds, true);
  }

  void fill_progress_bar() {
    if (progress_) progress_.attr("send")(py::none());
  }

  RunPlan plan;
  Interrupts interrupts;

 private:
  py::object progress_;  // made once the call proves long
};

void bind_plain_run(py::module_& module);
void bind_stepper(py::module_& module);

}  // namespace rmcore::bindings
