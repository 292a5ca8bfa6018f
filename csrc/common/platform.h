// All that depends on the operating system, or on the processor outside its vector instructions.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <new>
#include <string>
#include <system_error>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "common/index.h"

namespace dragoman {

// Flush-to-zero on this thread, for a scope. Tiny probabilities underflow, and x86 processors take up to a hundred
// times longer over denormal numbers.
struct FlushDenormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

// For each turn of a spin loop.
inline void cpu_relax() {
#ifdef __SSE2__
  _mm_pause();
#endif
}

inline int process_id() { return getpid(); }

constexpr Index kHugePage = 2 << 20;

// Zeroed memory, on huge pages where the system gives them.
inline std::shared_ptr<char> allocate_huge_pages(Index bytes) {
  const std::size_t length = bytes + kHugePage;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  madvise(start, length, MADV_HUGEPAGE);
  char* aligned = static_cast<char*>(start) + -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  return {aligned, [=](char*) { munmap(start, length); }};
}

// A file that several threads may read at once.
class File {
 public:
  // Without O_NONBLOCK, a named pipe would be waited for. As it is, it counts as empty.
  explicit File(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  }
  File(const File&) = delete;
  ~File() { close(descriptor_); }

  Index size() const {
    struct stat status;
    return fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  }

  // Returns whether all of it could be read.
  bool read(Index offset, Index bytes, void* out) const {
    for (Index done = 0; done < bytes;) {
      const Index got = pread(descriptor_, static_cast<char*>(out) + done, bytes - done, offset + done);
      if (got == 0 || (got < 0 && errno != EINTR)) return false;
      done += std::max<Index>(got, 0);
    }
    return true;
  }

  // All of it, shared with every process that maps it. Unlike reading, using this kills the process if the file has
  // been cut short meanwhile.
  std::shared_ptr<const char> map(Index bytes) const {
    void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
    if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the file");
    madvise(start, bytes, MADV_HUGEPAGE);
    return {static_cast<const char*>(start), [=](const char*) { munmap(start, bytes); }};
  }

 private:
  const int descriptor_;
};

}  // namespace dragoman
