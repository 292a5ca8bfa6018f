// platform.h on Linux and macOS.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <new>

#include "common/platform.h"

namespace dragoman {
namespace {

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t length) {
#ifdef MADV_HUGEPAGE
  madvise(start, length, MADV_HUGEPAGE);
#endif
}

}  // namespace

int process_id() { return getpid(); }

std::shared_ptr<char> allocate_huge_pages(Index bytes) {
  const std::size_t length = bytes + kHugePage;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  prefer_huge_pages(start, length);
  char* aligned = static_cast<char*>(start) + -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  return {aligned, [=](char*) { munmap(start, length); }};
}

// Without O_NONBLOCK, a named pipe would be waited for. As it is, it counts as empty.
File::File(const std::string& path) : handle_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (const int error = errno; handle_ < 0)
    throw std::system_error(error, std::generic_category(), "cannot read " + path);
}

File::~File() { close(handle_); }

Index File::size() const {
  struct stat status;
  return fstat(handle_, &status) == 0 ? status.st_size : 0;
}

bool File::read(Index offset, Index bytes, void* out) const {
  constexpr Index kMost = 1 << 30;  // macOS refuses 2 GB at once
  for (Index done = 0; done < bytes;) {
    const Index got = pread(handle_, static_cast<char*>(out) + done, std::min(bytes - done, kMost), offset + done);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    done += std::max<Index>(got, 0);
  }
  return true;
}

std::shared_ptr<const char> File::map(Index bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, handle_, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the file");
  prefer_huge_pages(start, bytes);
  return {static_cast<const char*>(start), [=](const char*) { munmap(start, bytes); }};
}

}  // namespace dragoman
