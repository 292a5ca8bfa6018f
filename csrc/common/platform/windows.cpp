// platform.h on Windows.
#include <windows.h>

#include <new>

#include "common/platform.h"

namespace dragoman {
namespace {

[[noreturn]] void throw_last_error(const char* what, const std::string& path = "") {
  const int error = GetLastError();
  throw std::system_error(error, std::system_category(), what + path);
}

HANDLE as_handle(std::intptr_t number) { return reinterpret_cast<HANDLE>(number); }

// Others may meanwhile rename or delete the file, as they may elsewhere.
std::intptr_t open_to_read(const std::string& path) {
  std::wstring wide(MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, nullptr, 0), L'\0');
  MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, wide.data(), wide.size());
  const HANDLE file = CreateFileW(wide.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                  nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) throw_last_error("cannot read ", path);
  return reinterpret_cast<std::intptr_t>(file);
}

}  // namespace

int process_id() { return GetCurrentProcessId(); }

// Windows gives large pages only to an account with the right to lock memory.
std::shared_ptr<char> allocate_huge_pages(Index bytes) {
  void* start = VirtualAlloc(nullptr, std::max<Index>(bytes, 1), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (!start) throw std::bad_alloc();
  return {static_cast<char*>(start), [](char* pages) { VirtualFree(pages, 0, MEM_RELEASE); }};
}

File::File(const std::string& path) : handle_(open_to_read(path)) {}

File::~File() { CloseHandle(as_handle(handle_)); }

Index File::size() const {
  LARGE_INTEGER bytes;
  return GetFileSizeEx(as_handle(handle_), &bytes) ? bytes.QuadPart : 0;
}

bool File::read(Index offset, Index bytes, void* out) const {
  constexpr Index kMost = 1 << 30;
  for (Index done = 0; done < bytes;) {
    OVERLAPPED place = {};
    place.Offset = DWORD(offset + done);
    place.OffsetHigh = DWORD((offset + done) >> 32);
    DWORD got = 0;
    if (!ReadFile(as_handle(handle_), static_cast<char*>(out) + done, std::min(bytes - done, kMost), &got, &place) ||
        got == 0)
      return false;
    done += got;
  }
  return true;
}

std::shared_ptr<const char> File::map(Index bytes) const {
  const HANDLE mapping = CreateFileMappingW(as_handle(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!mapping) throw_last_error("cannot map the file");
  const std::shared_ptr<void> closer(mapping, CloseHandle);  // a view keeps what it needs
  const void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
  if (!start) throw_last_error("cannot map the file");
  return {static_cast<const char*>(start), [](const char* view) { UnmapViewOfFile(view); }};
}

}  // namespace dragoman
