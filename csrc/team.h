// Work on PyTorch's own OpenMP threads. Shares are fixed, so the same thread count gives the same bits.
#pragma once

#include <omp.h>

#include <exception>

#include "matrix.h"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace dragoman {

// Tiny probabilities underflow, and x86 processors take up to a hundred times longer over such numbers.
struct FlushDenormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

// Splits `count` items into equal runs, and calls work(thread, run) on as many threads as the items justify.
template <class Work>
void share_out(Index count, Index least_each, Work work) {
  const int threads = std::clamp<Index>(count / least_each, 1, omp_get_max_threads());
  std::exception_ptr failure;
#pragma omp parallel for schedule(static, 1) if (threads > 1)
  for (int thread = 0; thread < threads; ++thread) {
    [[maybe_unused]] const FlushDenormals flush;
    try {
      work(thread, Range{count * thread / threads, count * (thread + 1) / threads});
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// Calls work(block) for consecutive blocks of at most `size`.
template <class Work>
void each_block(Range range, Index size, Work work) {
  for (Index begin = range.begin; begin < range.end; begin += size)
    work(Range{begin, std::min(begin + size, range.end)});
}

// Matrices that every thread adds to, such as a weight's gradient. Each thread gets a copy of its own.
class Totals {
 public:
  explicit Totals(std::vector<Matrix> totals)
      : totals_(std::move(totals)), copies_(omp_get_max_threads()), memory_(callers_memory()) {
    memory_.resize(std::max(memory_.size(), copies_.size() * totals_.size()));
  }

  // Zeroed matrices of the same shapes. The first thread's are the totals themselves.
  const std::vector<Matrix>& start(int thread) {
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      const Matrix total = totals_[i];
      const Matrix copy = thread ? memory_[thread * totals_.size() + i].matrix(total.rows, total.columns) : total;
      copy.clear();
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

  std::vector<Matrix> totals_;
  std::vector<std::vector<Matrix>> copies_;
  std::vector<Buffer>& memory_;
};

}  // namespace dragoman
