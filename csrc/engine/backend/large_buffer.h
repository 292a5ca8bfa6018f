// Scratch memory for a long source.
#pragma once

#include "common/matrix.h"
#include "common/platform.h"

namespace dragoman::DRAGOMAN_ISA {

// A ScratchBuffer that takes huge pages once it is large. A call touches megabytes of it for the first time, and with
// small pages the faults would take a good part of that call.
class LargeBuffer {
 public:
  template <class T>
  T* get(Index count) {
    const Index bytes = count * sizeof(T);
#ifndef __SANITIZE_ADDRESS__  // which sees the bounds only of the heap
    if (bytes > size_ && bytes >= kHugePage / 2) {
      size_ = round_up(bytes, kHugePage);
      large_ = allocate_huge_pages(size_);
    }
#endif
    return large_ ? reinterpret_cast<T*>(large_.get()) : small_.get<T>(count);
  }

 private:
  ScratchBuffer small_;
  std::shared_ptr<char> large_;
  Index size_ = 0;
};

}  // namespace dragoman::DRAGOMAN_ISA
