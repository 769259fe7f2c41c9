// What Python does with whole means: many samples, merges, copies and storage.
#include <algorithm>
#include <cstdint>
#include <string>

#include "bindings/mean_job.hpp"
#include "bindings/mean_numbers.hpp"
#include "bindings/mean_state.hpp"
#include "rmcore/mean/extend.hpp"
#include "rmcore/mean/storage.hpp"

namespace rmcore::bindings {
namespace {

using means::Fault;
using means::Moments;
using Shape = Elements::Shape;

py::tuple as_tuple(const Shape& shape) {
  py::list lengths;
  for (const py::ssize_t length : shape) lengths.append(length);
  return {lengths};
}

void check_shape(const Elements& elements, const Shape& shape) {
  if (elements.is_blank() || elements.shape == shape) return;
  const Shape held = elements.shape;
  throw py::value_error(py::str("this Mean holds samples of shape {}, and cannot take shape {}")
                            .format(as_tuple(held), as_tuple(shape)));
}

void commit(MeanState& state, Elements elements) {
  state.elements = std::move(elements);
  ++state.revision;
}

void merge_elements(MeanState& state, Elements other) {
  Elements& own = state.elements;
  if (other.is_blank()) return;
  if (own.is_blank()) return commit(state, std::move(other));
  check_shape(own, other.shape);
  if (own.largest_count() + other.largest_count() > means::most_samples) {
    throw py::value_error("a Mean holds at most 2**53 samples");
  }
  own.scalar.merge(other.scalar);
  means::merge(own.strips, other.strips);
  ++state.revision;
}

Fault add_job(Elements& elements, const means::Job& job, const Execution& execution) {
  if (!elements.shape.empty()) return means::extend(elements.strips, job, execution);
  return means::extend(elements.scalar, job, execution);
}

/// Changes nothing unless it returns no fault.
Fault extend(MeanState& state, const MeanJob& job, const Shape& shape, unsigned threads) {
  const std::size_t rows = job.get().samples.layout.rows;
  if (rows == 0 && shape.empty()) return Fault::none;
  check_shape(state.elements, shape);
  const auto run_on = [&](Elements& elements, bool may_release) {
    return job.run(threads, may_release, [&](const Execution& execution) {
      return add_job(elements, job.get(), execution);
    });
  };

  if (!job.may_fail() && state.elements.shape == shape && (job.is_small() || rows == 1)) {
    ++state.revision;
    return add_job(state.elements, job.get(), {.threads = threads});
  }
  if (!job.get().steps && !job.is_small() && rows >= 1024) {  // a merge is cheap beside the job
    Elements added(shape, {});
    const Fault fault = run_on(added, true);
    if (fault == Fault::none) merge_elements(state, std::move(added));
    return fault;
  }
  // If another thread gets in first, the work is done again while holding the GIL.
  for (int attempt = 0; attempt < 100; ++attempt) {
    check_shape(state.elements, shape);
    const std::uint64_t revision = state.revision;
    const Elements& now = state.elements;
    Elements next = now.is_blank() ? Elements(shape, now.scalar) : now;
    if (const Fault fault = run_on(next, attempt == 0); fault != Fault::none) return fault;
    if (state.revision != revision) continue;
    commit(state, std::move(next));
    return Fault::none;
  }
  throw std::runtime_error("the Mean kept changing while its schedule was being called");
}

int extend_from_python(py::handle mean, const py::array& samples, py::handle mask,
                       py::handle weights, unsigned threads) {
  MeanState& state = state_of(mean);
  const MeanJob job(samples, 0, mask, weights, state.description, state.nan_policy);
  const Shape shape(samples.shape() + 1, samples.shape() + samples.ndim());
  return static_cast<int>(extend(state, job, shape, threads));
}

/// Empties the mean, and gives it these settings.
void reset(py::handle mean, py::object schedule, py::object description, py::handle nan_policy,
           py::handle initial) {
  MeanState fresh{
      {}, 0, nan_policy_named(nan_policy), {}, std::move(description), std::move(schedule)};
  if (!fresh.description.is_none()) fresh.steps.emplace(fresh.description);
  if (!initial.is_none()) {
    const auto starts = initial.cast<Doubles>();
    fresh.elements = Elements(shape_of(starts), {});
    fresh.elements.set_each([&](std::size_t i) { return Moments::starting_at(starts.data()[i]); });
  }
  MeanState& state = state_of(mean);
  fresh.revision = state.revision + 1;
  std::swap(state, fresh);  // the old schedule may run code as it goes, so it goes last
}

py::tuple settings(py::handle mean) {
  const MeanState& state = state_of(mean);
  return py::make_tuple(state.schedule,
                        nan_policy_names[static_cast<std::size_t>(state.nan_policy)]);
}

/// Returns the revision that was copied.
std::uint64_t copy(py::handle to, py::handle from, bool with_samples) {
  const MeanState& source = state_of(from);
  MeanState fresh{with_samples ? source.elements : Elements(),
                  state_of(to).revision + 1,
                  source.nan_policy,
                  source.steps,
                  source.description,
                  source.schedule};
  const std::uint64_t revision = source.revision;
  std::swap(state_of(to), fresh);
  return revision;
}

/// Takes the samples of a copy, unless the mean has changed since that was made.
bool replace(py::handle mean, py::handle by, std::uint64_t revision) {
  MeanState& state = state_of(mean);
  if (state.revision != revision) return false;
  commit(state, state_of(by).elements);
  return true;
}

void merge(py::handle mean, py::handle other) {
  merge_elements(state_of(mean), state_of(other).elements);
}

/// An array with the shape of a sample, and a last axis for each element's stored numbers.
Doubles dump(py::handle mean) {
  const Elements elements = state_of(mean).elements;
  Shape shape = elements.shape;
  shape.push_back(means::stored_size);
  Doubles stored(shape);
  double* next = stored.mutable_data();
  elements.for_each([&](const Moments& moments) {
    next = std::ranges::copy(means::to_stored(moments), next).out;
  });
  return stored;
}

void load(py::handle mean, const Doubles& stored) {
  Shape shape = shape_of(stored);
  if (shape.empty() || shape.back() != means::stored_size) throw py::value_error("wrong size");
  shape.pop_back();
  Elements elements(shape, {});
  elements.set_each([&](std::size_t i) {
    const auto numbers = view(stored).subspan(i * means::stored_size).first<means::stored_size>();
    if (const auto moments = means::from_stored(numbers)) return *moments;
    throw py::value_error("its numbers are not those of any mean");
  });
  commit(state_of(mean), std::move(elements));
}

}  // namespace

void bind_mean(py::module_& module) {
  bind_accumulator(module);
  bind_numbers(module);
  bind_running_mean(module);
  module.def("reset", reset);
  module.def("settings", settings);
  module.def("extend", extend_from_python);
  module.def("merge", merge);
  module.def("copy", copy);
  module.def("replace", replace);
  module.def("dump", dump);
  module.def("load", load);
}

bool try_extend(MeanState& state, py::handle samples, bool is_one_sample) {
  if (!is_plain_array(samples)) return false;
  const auto array = py::reinterpret_borrow<py::array>(samples);
  if (array.ndim() == 0) return false;
  const MeanJob job(array, is_one_sample ? MeanJob::one_sample : 0, py::none(), py::none(),
                    state.description, state.nan_policy);
  const Shape shape(array.shape() + (is_one_sample ? 0 : 1), array.shape() + array.ndim());
  return extend(state, job, shape, 0) == Fault::none;
}

}  // namespace rmcore::bindings
