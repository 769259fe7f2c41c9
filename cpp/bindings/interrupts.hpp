// Lets Ctrl-C, and other Python threads, get through to a long loop.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>

#include "bindings/module.hpp"
#include "rmcore/parallel.hpp"

namespace rmcore::bindings {

/// One for each call from Python, made on the calling thread.
class Interrupts {
 public:
  using Clock = std::chrono::steady_clock;

  /// Throws if the call was interrupted. Any thread may ask, with the GIL or without.
  void poll() {
    if (interrupted_.load(std::memory_order_acquire)) std::rethrow_exception(error_);
    if (std::this_thread::get_id() != caller_ || Clock::now() < next_check_) return;
    if (PyGILState_Check() != 0) {
      const py::gil_scoped_release others_turn;  // a target written in C never gives them one
    }
    try {
      const py::gil_scoped_acquire gil;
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
    if (--turns_left_ == 0) poll();
  }

 private:
  void poll() {
    interrupts_->count(turns_);
    interrupts_->poll();
    const auto now = Interrupts::Clock::now();
    const bool quick = now - last_poll_ < std::chrono::milliseconds(1);
    turns_ = quick ? std::min(4 * turns_, 256U) : 1;
    turns_left_ = turns_;
    last_poll_ = now;
  }

  Interrupts* interrupts_;
  unsigned turns_ = 1;
  unsigned turns_left_ = 1;
  Interrupts::Clock::time_point last_poll_;
};

}  // namespace rmcore::bindings
