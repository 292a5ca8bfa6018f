// The arena that holds a model's weights.
#pragma once

#include "common/matrix.h"
#include "common/platform.h"

namespace dragoman::DRAGOMAN_ISA {

// Zeroed memory that lasts as long as the arena. It is on huge pages, since each decoding step sweeps all of it.
class WeightArena {
 public:
  template <class T>
  T* allocate(Index count) {
#ifdef __SANITIZE_ADDRESS__  // which sees the bounds only of what is allocated alone
    return separate_.emplace_back().get<T>(count);
#endif
    const Index bytes = round_up(count * sizeof(T), kCacheLine);
    if (bytes > left_) {
      left_ = std::max(bytes, 16 * kHugePage);
      next_ = chunks_.emplace_back(allocate_huge_pages(left_)).get();
    }
    left_ -= bytes;
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes));
  }

 private:
  std::vector<std::shared_ptr<char>> chunks_;
  std::vector<Buffer> separate_;
  char* next_ = nullptr;
  Index left_ = 0;
};

}  // namespace dragoman::DRAGOMAN_ISA
