// The time that each thread has spent in each kind of work, for benchmarks/profile_step.py.
#pragma once

#include <array>
#include <chrono>

namespace dragoman {

enum Activity { kMultiplying, kPacking, kAttending, kNormalising, kActivities };

inline std::array<double, kActivities>& seconds_spent() {
  thread_local std::array<double, kActivities> seconds = {};
  return seconds;
}

class Stopwatch {
 public:
  explicit Stopwatch(Activity activity) : activity_(activity) {}
  ~Stopwatch() { seconds_spent()[activity_] += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  const Activity activity_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace dragoman
