// Adds a whole job to the strips of a mean, on several threads if it is large. How the work is cut
// up depends on its shape alone, so the bits do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/mean/strip.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::means {

inline constexpr std::size_t task_numbers = std::size_t{1} << 18U;

/// A rough time, by which to judge whether threads will pay.
inline double nanoseconds_for_column(const Job& job, std::size_t rows) {
  const bool is_plain = !job.weights && !job.mask && job.samples.layout.columns == 1;
  return 1.5 + static_cast<double>(rows) * (job.steps ? 2 : is_plain ? 0.15 : 0.4);
}

/// After a fault or an exception the strips hold part of the job, so work on a copy.
[[nodiscard]] inline Fault extend(std::span<Strip> strips, const Job& job,
                                  const Execution& execution) {
  if (strips.empty()) return Fault::none;
  constexpr std::size_t round_tasks = 128;  // which bounds the memory for partial means
  const std::size_t rows = job.samples.layout.rows;
  const std::size_t width = strips[0].columns();
  const std::size_t blocks = std::max<std::size_t>(1, task_numbers / (width * block_size));
  // Steps depend on the count so far, so under a schedule only the strips are independent.
  const std::size_t task_rows = blocks * block_size;
  const std::size_t most_chunks =
      job.steps ? 1 : std::max<std::size_t>(1, round_tasks / strips.size());

  std::atomic<Fault> fault = Fault::none;
  for (std::size_t start = 0; start < rows; start += most_chunks * task_rows) {
    const std::size_t chunks = std::min(most_chunks, (rows - start + task_rows - 1) / task_rows);
    std::vector<Strip> partials;  // of all the chunks but the first
    for (std::size_t task = strips.size(); task < chunks * strips.size(); ++task) {
      partials.emplace_back(strips[task % strips.size()].columns());
    }
    const double column_time = nanoseconds_for_column(job, std::min(task_rows, rows - start));
    parallel_for(chunks * strips.size(), static_cast<double>(width) * column_time, execution,
                 [&](std::size_t task) {
                   const std::size_t first = start + task / strips.size() * task_rows;
                   const std::size_t column = task % strips.size() * Strip::most_columns;
                   Strip& strip =
                       task < strips.size() ? strips[task] : partials[task - strips.size()];
                   Reader reader(job);
                   if (!strip.add(reader, column, first, std::min(rows, first + task_rows))) {
                     fault = reader.fault;
                   }
                 });
    if (fault != Fault::none) break;
    for (std::size_t i = 0; i < partials.size(); ++i) strips[i % strips.size()].merge(partials[i]);
  }
  return fault;
}

/// The same for a job with one column.
[[nodiscard]] inline Fault extend(Moments& moments, const Job& job, const Execution& execution) {
  if (job.samples.layout.rows <= task_numbers / 2) {
    Reader reader(job);
    add_series(moments, reader, 0, 0, job.samples.layout.rows);
    return reader.fault;
  }
  Strip strip(1);
  strip.change_each([&](Moments& only, std::size_t) { return only = moments, true; });
  const Fault fault = extend({&strip, 1}, job, execution);
  moments = strip[0];
  return fault;
}

}  // namespace rmcore::means
