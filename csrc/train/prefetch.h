// Prefetching beside the GEMM. A tape is far larger than the cache, so whatever reads or writes it would wait for main
// memory, which is idle while a product is computed. So a thread queues what it will need soon, and its GEMMs fetch
// that a few lines at a time.
#pragma once

#include <span>

#include "common/matrix.h"

namespace dragoman::DRAGOMAN_ISA {

class PrefetchQueue {
 public:
  using Bytes = std::span<const std::byte>;

  // What would not stay in the cache until it is used is left out. If the queue is full, the oldest entry makes room.
  void push(Bytes bytes) {
    if (bytes.empty() || bytes.size() > kMostBytes) return;
    if (end_ - begin_ == kEntries) ++begin_;
    entries_[end_++ % kEntries] = bytes;
  }

  Bytes pop(std::size_t most) {
    if (begin_ == end_) return {};
    Bytes& oldest = entries_[begin_ % kEntries];
    const Bytes taken = oldest.first(std::min(most, oldest.size()));
    oldest = oldest.subspan(taken.size());
    if (oldest.empty()) ++begin_;
    return taken;
  }

 private:
  static constexpr std::size_t kEntries = 8, kMostBytes = 320 << 10;
  Bytes entries_[kEntries];
  std::size_t begin_ = 0, end_ = 0;
};

inline PrefetchQueue& prefetch_queue() {
  thread_local PrefetchQueue queue;
  return queue;
}

}  // namespace dragoman::DRAGOMAN_ISA
