// Where the weights lie, and where a sentence's keys and values do.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

#include "lanes.h"

namespace dragoman::engine {

// Zeroed memory that lasts as long as the arena. It is on huge pages, since each step sweeps all of it.
class Arena {
 public:
  template <class T>
  T* take(Index count) {
    const Index bytes = round_up(count * sizeof(T), 64);
#ifdef __SANITIZE_ADDRESS__  // which sees the bounds only of what is allocated alone
    return separate_.emplace_back().take<T>(count);
#endif
    if (bytes > left_) {
      left_ = std::max(bytes, 16 * kHugePage);
      const std::size_t length = left_ + kHugePage;
      void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (start == MAP_FAILED) throw std::bad_alloc();
      mappings_.emplace_back(start, [length](void* mapping) { munmap(mapping, length); });
      madvise(start, length, MADV_HUGEPAGE);
      next_ = static_cast<char*>(start) + (-reinterpret_cast<std::uintptr_t>(start) & (kHugePage - 1));
    }
    next_ += bytes, left_ -= bytes;
    return reinterpret_cast<T*>(next_ - bytes);
  }

 private:
  static constexpr Index kHugePage = 2 << 20;
  std::vector<std::shared_ptr<void>> mappings_;
  std::vector<Buffer> separate_;
  char* next_ = nullptr;
  Index left_ = 0;
};

// A token's keys and values are written once, to an entry that never moves: a beam reorders pointers alone.
// Entries come in pages, [layer][entry][words], which a finished sentence hands on to the next.
class Cache {
 public:
  struct Lease {
    std::vector<Word*> pages;
    Index entries = 0;
  };

  Cache(Index layers, Index entry_words) : layers_(layers), entry_words_(entry_words) {}

  // From an entry to its part for this layer.
  Index offset(Index layer) const { return layer * kPageEntries * entry_words_; }

  Word* add_entry(Lease& lease) {
    const Index place = lease.entries++ % kPageEntries;
    if (place == 0) {
      if (free_.empty()) {
        pages_.emplace_back(new Words[offset(layers_) / kLanes]);
        free_.push_back(reinterpret_cast<Word*>(pages_.back().get()));
      }
      lease.pages.push_back(free_.back());
      free_.pop_back();
    }
    return lease.pages.back() + place * entry_words_;
  }

  void release(Lease& lease) {
    free_.insert(free_.end(), lease.pages.begin(), lease.pages.end());
    lease = {};
  }

 private:
  static constexpr Index kPageEntries = 8;
  const Index layers_, entry_words_;
  std::vector<std::unique_ptr<Words[]>> pages_;
  std::vector<Word*> free_;
};

}  // namespace dragoman::engine
