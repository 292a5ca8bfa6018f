// All that depends on the operating system, or on the processor outside its vector instructions.
// platform/ has a file for each kind of system, so that no other sees a system's headers.
#pragma once

#include <memory>
#include <string>
#include <system_error>
#include <vector>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "common/index.h"

namespace dragoman {

// The files of isa/ that this processor and its operating system can run, the fastest first, as users spell them.
std::vector<std::string> supported_isas();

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
#if defined(__SSE2__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // since `yield` does nothing on a core with one thread
#endif
}

int process_id();

constexpr Index kHugePage = 2 << 20;

// Zeroed memory, on huge pages where the system gives them.
std::shared_ptr<char> allocate_huge_pages(Index bytes);

// A file that several threads may read at once. Failures are std::system_error.
class File {
 public:
  explicit File(const std::string& path);  // on Windows, in UTF-8
  File(const File&) = delete;
  ~File();

  Index size() const;

  // Returns whether all of it could be read.
  bool read(Index offset, Index bytes, void* out) const;

  // All of it, shared with every process that maps it. Unlike reading, using this kills the process if the file has
  // been cut short meanwhile.
  std::shared_ptr<const char> map(Index bytes) const;

 private:
  const std::intptr_t handle_;
};

}  // namespace dragoman
