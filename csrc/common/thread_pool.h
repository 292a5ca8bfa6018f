// A thread pool that needs no OpenMP. The engine makes one for each call: between calls none exists, so nothing
// spins, and a fork inherits no pool.
#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "common/platform.h"

namespace dragoman {

// Keeps the first exception of any thread, for the one that waits for them all.
class FirstException {
 public:
  // Skips the work once there is one.
  template <class Work>
  void capture(Work work) noexcept {
    try {
      if (!caught()) work();
    } catch (...) {
      if (!caught_.exchange(true)) exception_ = std::current_exception();
    }
  }

  bool caught() const { return caught_.load(std::memory_order_relaxed); }

  void rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  std::atomic<bool> caught_{false};
  std::exception_ptr exception_;
};

// Runs work(thread) on `count` new threads, numbered from 1.
template <class Work>
std::vector<std::thread> start_threads(int count, Work work) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  try {
    for (int thread = 1; thread <= count; ++thread) threads.emplace_back(work, thread);
  } catch (const std::system_error&) {  // the system refuses more, so fewer must do
  }
  return threads;
}

// Its caller is thread 0. The others spin between loops, since a layer takes less time than waking a thread does.
class ThreadPool {
 public:
  explicit ThreadPool(int size)
      : workers_(start_threads(size - 1, [this](int thread) {
          [[maybe_unused]] const FlushDenormals flush;
          spin_until([&] {
            take_tasks(thread);
            return stopped_.load(std::memory_order_relaxed);
          });
        })) {}

  ~ThreadPool() {
    stopped_ = true;
    for (std::thread& worker : workers_) worker.join();
  }

  int size() const { return workers_.size() + 1; }

  // Calls work(task, thread) for each task, and returns when all are done. Each thread meets its tasks in order.
  template <class Work>
  void parallel_for(Index tasks, const Work& work) {
    if (workers_.empty() || tasks < 2) {
      for (Index task = 0; task < tasks; ++task) work(task, 0);
      return;
    }
    work_ = &work;
    call_ = [](const void* erased, Index task, int thread) { (*static_cast<const Work*>(erased))(task, thread); };
    tasks_ = tasks;
    unfinished_.store(tasks, std::memory_order_relaxed);
    untaken_.store(tasks, std::memory_order_release);
    take_tasks(0);
    spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
    exception_.rethrow();
  }

 private:
  // It yields now and then, in case the thread that it waits for needs this very core.
  template <class Condition>
  static void spin_until(Condition condition) {
    for (unsigned turn = 1; !condition(); ++turn) {
      cpu_relax();
      if (turn % 256 == 0) std::this_thread::yield();
    }
  }

  // A thread reads the loop only while it holds one of its tasks, and so never while the next is being set up.
  void take_tasks(int thread) {
    for (Index left = untaken_.load(std::memory_order_relaxed); left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      exception_.capture([&] { call_(work_, tasks_ - left, thread); });
      unfinished_.fetch_sub(1, std::memory_order_release);
      --left;
    }
  }

  const void* work_ = nullptr;
  void (*call_)(const void*, Index, int) = nullptr;
  Index tasks_ = 0;
  std::atomic<Index> untaken_{0}, unfinished_{0};
  std::atomic<bool> stopped_{false};
  FirstException exception_;
  std::vector<std::thread> workers_;  // last, since they start at once
};

}  // namespace dragoman
