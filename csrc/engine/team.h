// Threads that live for one call. Between calls none exists, so nothing spins, and a fork inherits no pool.
#pragma once

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

#include "../denormals.h"
#include "lanes.h"

namespace dragoman::engine {

// Keeps the first exception of any thread, for the one that waits for them all.
class Failure {
 public:
  template <class Work>
  void guard(Work work) noexcept {
    try {
      if (!happened()) work();
    } catch (...) {
      if (!happened_.exchange(true)) first_ = std::current_exception();
    }
  }
  bool happened() const { return happened_.load(std::memory_order_relaxed); }
  void rethrow() const {
    if (first_) std::rethrow_exception(first_);
  }

 private:
  std::atomic<bool> happened_{false};
  std::exception_ptr first_;
};

// Up to `count` threads, numbered from 1: fewer if the system refuses more.
template <class Work>
std::vector<std::thread> start_threads(int count, Work work) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  try {
    for (int thread = 1; thread <= count; ++thread) threads.emplace_back(work, thread);
  } catch (const std::system_error&) {
  }
  return threads;
}

// Shares out the tasks of one layer among its caller and some helpers, which spin while they wait.
class Team {
 public:
  explicit Team(int size)
      : helpers_(start_threads(size - 1, [this](int thread) {
          [[maybe_unused]] const FlushDenormals flush;
          spin_until([&] { return take_tasks(thread), done_.load(std::memory_order_relaxed); });
        })) {}

  ~Team() {
    done_ = true;
    for (std::thread& helper : helpers_) helper.join();
  }

  int size() const { return helpers_.size() + 1; }

  // Calls work(task, thread) for each task, and returns when all are done. Each thread meets its tasks in order.
  template <class Work>
  void run(Index tasks, const Work& work) {
    if (helpers_.empty() || tasks < 2) {
      for (Index task = 0; task < tasks; ++task) work(task, 0);
      return;
    }
    work_ = &work, tasks_ = tasks;
    call_ = [](const void* erased, Index task, int thread) { (*static_cast<const Work*>(erased))(task, thread); };
    unfinished_.store(tasks, std::memory_order_relaxed);
    untaken_.store(tasks, std::memory_order_release);
    take_tasks(0);
    spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
    failure_.rethrow();
  }

 private:
  // It yields now and then, in case the thread that it waits for needs this very core.
  template <class Condition>
  static void spin_until(Condition condition) {
    for (unsigned turn = 1; !condition(); ++turn) {
#ifdef __SSE2__
      _mm_pause();
#endif
      if (turn % 256 == 0) std::this_thread::yield();
    }
  }

  // A thread reads the job only while it holds one of its tasks, and so never while the next is being set up.
  void take_tasks(int thread) {
    for (Index left = untaken_.load(std::memory_order_relaxed); left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      failure_.guard([&] { call_(work_, tasks_ - left, thread); });
      unfinished_.fetch_sub(1, std::memory_order_release);
      --left;
    }
  }

  const void* work_ = nullptr;
  void (*call_)(const void*, Index, int) = nullptr;
  Index tasks_ = 0;
  std::atomic<Index> untaken_{0}, unfinished_{0};
  std::atomic<bool> done_{false};
  Failure failure_;
  std::vector<std::thread> helpers_;  // last, since they start at once
};

}  // namespace dragoman::engine
