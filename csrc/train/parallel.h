// Parallel loops on PyTorch's own threads. Each thread's share of a sum is fixed, so the same number of threads gives
// the same bits.
#pragma once

#include <stdexcept>

#include "common/matrix.h"
#include "common/thread_pool.h"

namespace dragoman::DRAGOMAN_ISA {

// torch_parallel_for and torch_get_num_threads, of PyTorch's stable C ABI. A second pool of threads would fight its
// own for the cores. Through these the kernels use whichever it was built with, and link against neither.
struct TorchThreads {
  std::int32_t (*parallel_for)(Index begin, Index end, Index grain, void (*work)(Index, Index, void*), void* context);
  std::int32_t (*count)(std::uint32_t* out);
};

inline TorchThreads torch_threads = {};  // until it is set, all work is the caller's

// If above 0, work is cut as for so many threads, and fewer take those shares in turn.
inline int held_shares = 0;

inline int running_threads() {
  std::uint32_t count = 1;
  if (torch_threads.count) torch_threads.count(&count);
  return count;
}

inline int max_threads() { return held_shares > 0 ? held_shares : running_threads(); }

// The grain is the fewest items that are worth a thread.
inline int threads_for(Index count, Index grain) { return std::clamp<Index>(count / grain, 1, max_threads()); }

inline Range share_of(Index count, int thread, int threads) {
  return {count * thread / threads, count * (thread + 1) / threads};
}

// Splits `count` items into equal shares, and calls work(thread, share) for each.
template <class Work>
void parallel_for(Index count, Index grain, Work work) {
  const int threads = threads_for(count, grain);
  const int workers = threads > 1 ? std::min(threads, running_threads()) : 1;
  std::atomic<int> next = workers;  // the first share that is no worker's own
  FirstException exception;
  auto take_shares = [&](Index first, Index end) {
    [[maybe_unused]] const FlushDenormals flush;
    for (int worker = first; worker < end; ++worker)
      for (int thread = worker; thread < threads; thread = next++)
        exception.capture([&] { work(thread, share_of(count, thread, threads)); });
  };
  const auto call = [](Index first, Index end, void* take) {
    (*static_cast<decltype(take_shares)*>(take))(first, end);
  };
  if (workers == 1)
    take_shares(0, 1);
  else if (torch_threads.parallel_for(0, workers, 1, call, &take_shares) != 0)
    throw std::runtime_error("PyTorch could not run a parallel loop");
  exception.rethrow();
}

// Cores differ in speed, so a thread that has done its share steals blocks from the ends of the others'.
// Only for work that gives the same bits on any thread.
class WorkStealing {
 public:
  WorkStealing(Index count, Index grain, Index block_size)
      : grain_(grain), block_size_(block_size), threads_(threads_for(count, grain)), claimed_(count) {}

  // Calls work(thread, share) on each thread, which should end with `drain`.
  template <class Work>
  void run(Work work) {
    parallel_for(claimed_.size(), grain_, work);
  }

  // Calls work(block) for what nobody has claimed of a range, which must begin where a block of its share does.
  template <class Work>
  void claim(Range range, Work work) {
    each_block(range, block_size_, [&](Range block) {
      if (!claimed_[block.begin].exchange(true, std::memory_order_relaxed)) work(block);
    });
  }

  // The same for the thread's own share, and then for the others', from the back.
  template <class Work>
  void drain(int thread, Work work) {
    claim(share_of(claimed_.size(), thread, threads_), work);
    for (int other = 1; other < threads_; ++other) {
      const Range share = share_of(claimed_.size(), (thread + other) % threads_, threads_);
      const Index last = share.begin + round_up(share.size(), block_size_) - block_size_;
      for (Index begin = last; begin >= share.begin; begin -= block_size_)
        if (!claimed_[begin].load(std::memory_order_relaxed))
          claim({begin, std::min(begin + block_size_, share.end)}, work);
    }
  }

 private:
  Index grain_, block_size_;
  int threads_;
  std::vector<std::atomic<bool>> claimed_;  // by a block's first item
};

// Calls work(i) for each i below `count`, on whichever thread is free.
template <class Work>
void parallel_tasks(Index count, Work work) {
  WorkStealing tasks(count, 1, 1);
  tasks.run([&](int thread, Range) { tasks.drain(thread, [&](Range one) { work(one.begin); }); });
}

// Matrices that every thread adds to, such as a weight's gradient. Each thread sums into a copy of its own.
class Reduction {
 public:
  enum Mode { kOverwrite, kAccumulate };

  explicit Reduction(std::vector<Matrix> totals, Mode mode = kOverwrite)
      : mode_(mode), totals_(std::move(totals)), partials_(max_threads()), buffers_(callers_buffers()) {
    buffers_.resize(std::max(buffers_.size(), partials_.size() * totals_.size()));
  }

  // Matrices of the same shapes, to add to. The first thread's are the totals themselves.
  const std::vector<Matrix>& start(int thread) {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      const Matrix total = totals_[i];
      const Matrix partial = thread ? buffers_[thread * totals_.size() + i].matrix(total.rows, total.columns) : total;
      if (thread > 0 || mode_ == kOverwrite) partial.clear();
      partials_[thread].push_back(partial);
    }
    return partials_[thread];
  }

  void finish() const {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      parallel_for(totals_[i].rows, 32, [&](int, Range rows) {
        for (std::size_t thread = 1; thread < partials_.size() && !partials_[thread].empty(); ++thread)
          for (Index row = rows.begin; row < rows.end; ++row)
            add_to(totals_[i][row], partials_[thread][i][row], totals_[i].columns);
      });
    }
  }

 private:
  static std::vector<Buffer>& callers_buffers() {
    thread_local std::vector<Buffer> buffers;
    return buffers;
  }

  Mode mode_;
  std::vector<Matrix> totals_;
  std::vector<std::vector<Matrix>> partials_;  // for each thread
  std::vector<Buffer>& buffers_;
};

}  // namespace dragoman::DRAGOMAN_ISA
