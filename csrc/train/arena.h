// An arena allocator for the tape: the thousands of buffers that a forward pass saves, which are all freed at once.
// They lie end to end on huge pages, which later steps use again. From malloc they would scatter over a heap that
// fragments, and cost page faults and TLB misses in every step.
#pragma once

#include <mutex>

#include "train/prefetch.h"

namespace dragoman::DRAGOMAN_ISA {

class Arena {
 public:
  Arena();
  ~Arena();

  // Aligned to a cache line, and not zeroed. Any thread may call it.
  std::byte* allocate(std::size_t bytes);

  // Gives the system the pages that are kept for later arenas, and returns how many they were.
  static std::size_t release_spare_pages();

 private:
  const std::uint64_t id_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<char>> pages_;
  std::vector<ScratchBuffer> large_;
};

// A ScratchBuffer whose memory is an arena's, if it is given one.
class ArenaBuffer {
 public:
  explicit ArenaBuffer(Arena* arena = nullptr) : arena_(arena) {}

  template <class T>
  T* get(Index count) {
    const std::size_t size = count * sizeof(T);
    if (!arena_ || size > bytes_.size()) bytes_ = {arena_ ? arena_->allocate(size) : own_.get<std::byte>(size), size};
    return reinterpret_cast<T*>(bytes_.data());
  }

  Matrix matrix(Index rows, Index columns) {
    const Index stride = odd_stride(columns);
    return {get<float>(rows * stride), rows, columns, stride};
  }

  void prefetch_later() const { prefetch_queue().push(bytes_); }

 private:
  Arena* arena_;
  ScratchBuffer own_;
  std::span<std::byte> bytes_;
};

}  // namespace dragoman::DRAGOMAN_ISA
