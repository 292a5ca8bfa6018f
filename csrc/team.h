// Work on PyTorch's own OpenMP threads. Shares of a sum are fixed, so the same thread count gives the same bits.
#pragma once

#include <omp.h>

#include <atomic>
#include <exception>

#include "denormals.h"
#include "matrix.h"

namespace dragoman {

inline int threads_for(Index count, Index least_each) {
  return std::clamp<Index>(count / least_each, 1, omp_get_max_threads());
}

inline Range share_of(Index count, int thread, int threads) {
  return {count * thread / threads, count * (thread + 1) / threads};
}

// Splits `count` items into equal runs, and calls work(thread, run) on as many threads as the items justify.
template <class Work>
void share_out(Index count, Index least_each, Work work) {
  const int threads = threads_for(count, least_each);
  std::exception_ptr failure;
#pragma omp parallel for schedule(static, 1) if (threads > 1)
  for (int thread = 0; thread < threads; ++thread) {
    [[maybe_unused]] const FlushDenormals flush;
    try {
      work(thread, share_of(count, thread, threads));
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// Cores differ in speed, so a thread that has done its share takes blocks from the ends of the others'.
// Only for work that gives the same bits on any thread.
class Chores {
 public:
  Chores(Index count, Index least_each, Index size)
      : least_each_(least_each), size_(size), threads_(threads_for(count, least_each)), taken_(count) {}

  // Calls work(thread, share) on each thread, which should end with `finish`.
  template <class Work>
  void share_out(Work work) {
    dragoman::share_out(taken_.size(), least_each_, work);
  }

  // Calls work(block) for what nobody has taken of a range, which must begin where a block of its share does.
  template <class Work>
  void take(Range range, Work work) {
    each_block(range, size_, [&](Range block) {
      if (!taken_[block.begin].exchange(true, std::memory_order_relaxed)) work(block);
    });
  }

  // The same for the thread's own share, and then for the others', from the back.
  template <class Work>
  void finish(int thread, Work work) {
    take(share_of(taken_.size(), thread, threads_), work);
    for (int other = 1; other < threads_; ++other) {
      const Range share = share_of(taken_.size(), (thread + other) % threads_, threads_);
      for (Index begin = share.begin + round_up(share.size(), size_) - size_; begin >= share.begin; begin -= size_)
        if (!taken_[begin].load(std::memory_order_relaxed)) take({begin, std::min(begin + size_, share.end)}, work);
    }
  }

 private:
  Index least_each_, size_;
  int threads_;
  std::vector<std::atomic<bool>> taken_;  // by a block's first item
};

// Calls work(i) for each i below `count`, on whichever thread is free.
template <class Work>
void each_task(Index count, Work work) {
  Chores chores(count, 1, 1);
  chores.share_out([&](int thread, Range) { chores.finish(thread, [&](Range one) { work(one.begin); }); });
}

// Matrices that every thread adds to, such as a weight's gradient. Each thread gets a copy of its own.
class Totals {
 public:
  enum Start { kFromZero, kFromWhatTheyHold };

  explicit Totals(std::vector<Matrix> totals, Start start = kFromZero)
      : start_(start), totals_(std::move(totals)), copies_(omp_get_max_threads()), memory_(callers_memory()) {
    memory_.resize(std::max(memory_.size(), copies_.size() * totals_.size()));
  }

  // Matrices of the same shapes, to add to. The first thread's are the totals themselves.
  const std::vector<Matrix>& start(int thread) {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      const Matrix total = totals_[i];
      const Matrix copy = thread ? memory_[thread * totals_.size() + i].matrix(total.rows, total.columns) : total;
      if (thread || start_ == kFromZero) copy.clear();
      copies_[thread].push_back(copy);
    }
    return copies_[thread];
  }

  void finish() const {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      share_out(totals_[i].rows, 32, [&](int, Range rows) {
        for (std::size_t thread = 1; thread < copies_.size() && !copies_[thread].empty(); ++thread)
          for (Index row = rows.begin; row < rows.end; ++row)
            add_to(totals_[i][row], copies_[thread][i][row], totals_[i].columns);
      });
    }
  }

 private:
  static std::vector<Buffer>& callers_memory() {
    thread_local std::vector<Buffer> memory;
    return memory;
  }

  Start start_;
  std::vector<Matrix> totals_;
  std::vector<std::vector<Matrix>> copies_;
  std::vector<Buffer>& memory_;
};

}  // namespace dragoman
