// Spreads independent tasks over threads that live for one call, so that nothing is left to go
// wrong after a fork.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "rmcore/requirements.hpp"

namespace rmcore {

struct Execution {
  /// The most threads to use; 0 means one for each core. Small jobs use one regardless.
  unsigned threads = 0;
  /// Called on the caller's thread before the tasks, between them and while it waits. Throw from
  /// it to cancel.
  std::function<void()> poll{};
};

/// How many threads are worth starting for a job that one would finish in about this time.
[[nodiscard]] inline std::size_t threads_for(double nanoseconds, const Execution& execution) {
  constexpr double worth_a_thread = 100'000;  // a few times what it takes to start one
  if (nanoseconds < 2 * worth_a_thread) return 1;
  const unsigned most =
      execution.threads != 0 ? execution.threads : std::thread::hardware_concurrency();
  return static_cast<std::size_t>(std::clamp<double>(most, 1, nanoseconds / worth_a_thread));
}

/// Calls `task(i)` for each i below `count`, in any order. A task should take about
/// `nanoseconds_each`, and at most a few milliseconds. An exception ends the job and is rethrown.
template <class Task>
void parallel_for(std::size_t count, double nanoseconds_each, const Execution& execution,
                  const Task& task) {
  const auto poll = [&] {
    if (execution.poll) execution.poll();
  };
  std::atomic<std::size_t> next = 0;
  const auto work = [&](bool is_caller) {
    // A thread that leaves by an exception leaves no task for the others.
    const auto close = [count](std::atomic<std::size_t>* queue) { *queue = count; };
    const std::unique_ptr<std::atomic<std::size_t>, decltype(close)> on_leaving(&next, close);
    for (std::size_t i = next++; i < count; i = next++) {
      task(i);
      if (is_caller) poll();
    }
  };

  poll();  // the other threads may take every task
  const std::size_t threads =
      std::min(count, threads_for(static_cast<double>(count) * nanoseconds_each, execution));
  std::vector<std::future<void>> workers;  // their destructors wait, also when this throws
  for (std::size_t i = 1; i < threads; ++i) {
    workers.push_back(std::async(std::launch::async, work, false));
  }
  work(true);
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) poll();
    worker.get();
  }
}

}  // namespace rmcore
