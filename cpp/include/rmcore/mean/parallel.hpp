// Adds a whole batch to the panels of a mean, on several threads if it is large. How the work is
// cut up depends on its shape alone, so the bits do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "rmcore/mean/panel.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::means {

inline constexpr std::size_t task_numbers = std::size_t{1} << 18U;

inline void add_batch(std::span<Panel> panels, const Batch& batch, const Execution& execution) {
  if (panels.empty()) return;
  const std::size_t count = panels.size();
  const std::size_t width = panels[0].columns();
  const std::size_t task_rows =
      std::max<std::size_t>(1, task_numbers / (width * block_size)) * block_size;
  // Rounds bound the memory for partial means. Under a schedule only the panels are independent.
  const std::size_t round_chunks = batch.steps ? 1 : std::max<std::size_t>(1, 128 / count);
  const double nanoseconds_each = batch.steps                                ? 2
                                  : batch.weights || batch.mask || width > 1 ? 0.4
                                                                             : 0.15;
  for (std::size_t start = 0; start < batch.rows && batch.status == Status::completed;
       start += round_chunks * task_rows) {
    const std::size_t tasks =
        count * std::min(round_chunks, (batch.rows - start - 1) / task_rows + 1);
    std::vector<Panel> partials;  // of all the chunks but the first
    for (std::size_t task = count; task < tasks; ++task)
      partials.emplace_back(panels[task % count].columns());
    const auto rows = static_cast<double>(std::min(task_rows, batch.rows - start));
    parallel_for(tasks, static_cast<double>(width) * (1.5 + rows * nanoseconds_each), execution,
                 [&](std::size_t task) {
                   const std::size_t first = start + task / count * task_rows;
                   Panel& panel = task < count ? panels[task] : partials[task - count];
                   BlockReader reader(batch);
                   panel.add(reader, task % count * panel_width, first,
                             std::min(batch.rows, first + task_rows));
                 });
    for (std::size_t i = 0; i < partials.size(); ++i) panels[i % count].merge(partials[i]);
  }
}

/// The same for a batch with one column.
inline void add_batch(Moments& moments, const Batch& batch, const Execution& execution) {
  if (batch.rows <= task_numbers) {
    BlockReader reader(batch);
    return add_series(moments, reader, 0, 0, batch.rows);
  }
  Panel panel(1);
  panel.change_each([&](Moments& only, std::size_t) { only = moments; });
  add_batch({&panel, 1}, batch, execution);
  moments = panel[0];
}

}  // namespace rmcore::means
