// Lets Ctrl-C, and other Python threads, get through to a long loop.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <tuple>
#include <utility>

#include "bindings/module.hpp"
#include "rmcore/isa.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::bindings {

/// One for each call from Python, made on the calling thread.
class Interrupts {
 public:
  using Clock = std::chrono::steady_clock;

  /// Throws if the call was interrupted. Any thread may ask, with the GIL or without.
  void poll(Clock::time_point now = Clock::now()) {
    if (interrupted_.load(std::memory_order_acquire)) std::rethrow_exception(error_);
    if (std::this_thread::get_id() != caller_ || now < next_check_) return;
    try {
      const py::gil_scoped_acquire gil;
      // A target written in C never gives other threads their turn.
      std::ignore = py::gil_scoped_release();
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (on_check) on_check();
    } catch (...) {
      error_ = std::current_exception();
      interrupted_.store(true, std::memory_order_release);
      throw;
    }
    next_check_ = Clock::now() + period;
  }

  [[nodiscard]] Execution execution(unsigned threads) {
    return {.threads = threads, .poll = [this] { poll(); }};
  }

  /// Adds to the count of finished work.
  void count(std::int64_t done) { done_.fetch_add(done, std::memory_order_relaxed); }

  [[nodiscard]] std::int64_t done() const { return done_.load(std::memory_order_relaxed); }

  /// Called with the GIL after each check for signals: the place to report progress.
  std::function<void()> on_check;

 private:
  static constexpr std::chrono::milliseconds period{50};

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_check_ = Clock::now() + period;
  std::atomic<bool> interrupted_ = false;
  std::exception_ptr error_;
  std::atomic<std::int64_t> done_ = 0;
};

/// Polls from a loop whose turns may take nanoseconds or seconds, reading the clock only as often
/// as their pace needs. One for each thread.
class Pacer {
 public:
  explicit Pacer(Interrupts& interrupts) : interrupts_(&interrupts) {}

  void tick() {
    if (--turns_left_ == 0) [[unlikely]] {
      poll();
    }
  }

  /// Takes as many of the `wanted` turns as may pass before the next poll, and at least one.
  std::size_t take(std::size_t wanted) {
    tick();
    const std::size_t more = std::min(wanted, turns_left_) - 1;
    turns_left_ -= more;
    return 1 + more;
  }

 private:
  RMCORE_RARE void poll() {
    interrupts_->count(static_cast<std::int64_t>(turns_));
    const auto now = Interrupts::Clock::now();
    interrupts_->poll(now);
    // A target may turn slow at any time, so only the very quickest go long without a poll.
    const auto elapsed = now - std::exchange(last_poll_, now);
    const std::size_t most = elapsed < std::chrono::microseconds(20)  ? 4096
                             : elapsed < std::chrono::milliseconds(1) ? 256
                                                                      : 1;
    turns_left_ = turns_ = std::min(4 * turns_, most);
  }

  Interrupts* interrupts_;
  std::size_t turns_ = 1;
  std::size_t turns_left_ = 1;
  Interrupts::Clock::time_point last_poll_;
};

}  // namespace rmcore::bindings
