// What Python does with whole means and whole arrays: many samples, merges, copies and storage.
#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "bindings/mean/state.hpp"
#include "rmcore/mean/scan.hpp"
#include "rmcore/mean/storage.hpp"

namespace rmcore::bindings::mean {
namespace {

using means::Moments;

/// Empties the mean, and gives it these settings.
void reset(py::handle self, py::object schedule, py::object description, std::uint8_t nan_policy,
           py::handle initial, py::object labels) {
  State fresh{
      {}, 0, NanPolicy{nan_policy}, std::move(schedule), std::move(description), std::move(labels)};
  if (!fresh.description.is_none()) fresh.steps.emplace(fresh.description);
  if (!initial.is_none()) {
    const auto starts = initial.cast<Doubles>();
    fresh.mean.reshape(shape_of(starts));
    const double* next = starts.data();
    fresh.mean.set_each([&] { return Moments::starting_at(*next++); });
  }
  state_of(self).become(std::move(fresh));
}

py::tuple settings(py::handle self) {
  const State& state = state_of(self);
  return py::make_tuple(state.schedule, static_cast<int>(state.nan_policy), state.labels,
                        state.revision);
}

/// Does nothing, and returns false, if `to` has changed since a `revision` that is given.
bool copy(py::handle to, py::handle from, py::handle revision) {
  if (!revision.is_none() && revision.cast<std::uint64_t>() != state_of(to).revision) return false;
  state_of(to).become(state_of(from));
  return true;
}

void merge(py::handle self, py::handle other) {
  State& state = state_of(self);
  const ShapedMean& added = state_of(other).mean;
  if (added.is_blank()) return;
  std::uint64_t count = 0;
  for (const ShapedMean* mean : {&std::as_const(state.mean), &added}) {
    std::uint64_t largest = 0;
    mean->for_each([&](const Moments& each) { largest = std::max(largest, each.weights.count); });
    count += largest;
  }
  if (count > means::most_samples) throw py::value_error("a Mean holds at most 2**53 samples");
  if (state.mean.is_blank()) {
    state.mean = added;
  } else {
    state.mean.reshape(added.shape);
    state.mean.scalar += added.scalar;
    static_cast<void>(state.mean.vector.merge(added.vector));
  }
  if (state.labels.is_none()) state.labels = state_of(other).labels;
  ++state.revision;
}

/// An array with the shape of a sample, and a last axis for each element's stored numbers.
Doubles dump(py::handle self) {
  const ShapedMean& mean = state_of(self).mean;
  Shape shape = mean.shape;
  shape.push_back(means::stored_size);
  Doubles stored(shape);
  double* next = stored.mutable_data();
  mean.for_each([&](const Moments& each) { next = std::ranges::copy(to_stored(each), next).out; });
  return stored;
}

void load(py::handle self, const Doubles& stored, py::object labels) {
  Shape shape = shape_of(stored);
  if (shape.empty() || shape.back() != means::stored_size) throw py::value_error("wrong size");
  shape.pop_back();
  State next = state_of(self);
  next.labels = std::move(labels);
  next.mean = {};
  next.mean.reshape(shape);
  std::size_t read = 0;
  next.mean.set_each([&] {
    const auto numbers = view(stored).subspan(read++ * means::stored_size);
    if (const auto moments = means::from_stored(numbers.first<means::stored_size>()))
      return *moments;
    throw py::value_error("its numbers are not those of any mean");
  });
  state_of(self).become(std::move(next));
}

/// The means lie as the samples do, by rows or by columns. Samples that NumPy has to convert are
/// converted into the result, and scanned in place.
py::array running_mean(py::array samples, py::handle mask, py::handle weights,
                       const py::object& description, std::uint8_t nan_policy, py::handle initial,
                       unsigned threads) {
  const means::MatrixView given = try_view(samples);
  if (!given) samples = converted(samples);
  ArrayBatch input(samples, 1, mask, weights, description, NanPolicy{nan_policy});
  const bool by_rows = !given || given.bytes.is_row_major();
  const means::Strides strides{by_rows ? static_cast<std::ptrdiff_t>(input.batch.columns) : 1,
                               by_rows ? 1 : samples.shape(0)};
  Shape bytes(input.shape.size() + 1, strides.row * 8);
  for (py::ssize_t axis = samples.ndim() - 1, step = strides.column * 8; axis > 0;
       step *= samples.shape(axis--)) {
    bytes[static_cast<std::size_t>(axis)] = step;
  }
  py::array out =
      given ? py::array(py::dtype::of<double>(), shape_of(samples), std::move(bytes)) : samples;
  if (!given) input.batch.samples.lends_doubles = false;
  std::vector<double> starts;
  if (!initial.is_none()) {
    const auto numbers = initial.cast<Doubles>();
    starts.assign(numbers.data(), numbers.data() + numbers.size());
  }
  const means::Output<double> output{static_cast<double*>(out.mutable_data()), strides};
  input.run(threads, false,
            [&](const Execution& execution) { scan(input.batch, starts, output, execution); });
  return out;
}

/// Fills `numbers` from the iterator. Returns how many it wrote, and a tuple that holds the item
/// that stopped it, if one did by not being a plain number.
py::tuple read_numbers(const py::iterator& items, py::array_t<double, py::array::c_style> numbers) {
  const std::span<double> to = mutable_view(numbers);
  std::size_t written = 0;
  for (; written < to.size(); ++written) {
    auto item = py::reinterpret_steal<py::object>(PyIter_Next(items.ptr()));
    if (!item) break;
    if (!read_number(item.ptr(), to[written])) return py::make_tuple(written, py::make_tuple(item));
  }
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return py::make_tuple(written, py::tuple());
}

void bind(py::module_& module) {
  const auto type = [numpy = py::module_::import("numpy")](const char* name) {
    return reinterpret_cast<PyTypeObject*>(py::object(numpy.attr(name)).release().ptr());
  };
  numpy_types = {type("ndarray"), type("floating"), type("integer"), type("bool_"),
                 type("timedelta64")};
  bind_accumulator(module);
  module.def("reset", reset);
  module.def("settings", settings);
  module.def("copy", copy);
  module.def("merge", merge);
  module.def("dump", dump);
  module.def("load", load);
  module.def("extend", [](py::handle self, const py::array& samples, py::handle mask,
                          py::handle weights, py::object labels, unsigned threads) {
    state_of(self).take(samples, 1, mask, weights, std::move(labels), threads);
  });
  module.def("running_mean", running_mean);
  module.def("is_viewable",
             [](py::handle samples) { return static_cast<bool>(try_view(samples)); });
  module.def("read_numbers", read_numbers, py::arg(), py::arg().noconvert());
}

}  // namespace
}  // namespace rmcore::bindings::mean

void rmcore::bindings::bind_mean(py::module_& module) { mean::bind(module); }
