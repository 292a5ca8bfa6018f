#include "train/arena.h"

#include <atomic>

#include "common/platform.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kLargeBuffer = 0;  // the sanitizer knows the bounds only of what malloc gives
#else
constexpr std::size_t kLargeBuffer = kHugePage / 3;  // from this size on, too much of a page would be left over
#endif
constexpr std::size_t kPrefetchedBytes = 192 << 10;  // past the latest buffer, for those that come next

std::atomic<std::uint64_t> arenas_made;
std::mutex spare_mutex;
std::vector<std::shared_ptr<char>> spare_pages;

std::shared_ptr<char> take_page() {
  const std::lock_guard lock(spare_mutex);
  if (spare_pages.empty()) return allocate_huge_pages(kHugePage);
  std::shared_ptr<char> page = std::move(spare_pages.back());
  spare_pages.pop_back();
  return page;
}

// The page that a thread is filling, and how many of its bytes are taken, and queued for prefetching.
struct OpenPage {
  std::uint64_t arena = 0;
  std::byte* start = nullptr;
  std::size_t used = 0, prefetched = 0;
};

}  // namespace

Arena::Arena() : id_(++arenas_made) {}

Arena::~Arena() {
  const std::lock_guard lock(spare_mutex);
  spare_pages.insert(spare_pages.end(), pages_.begin(), pages_.end());
}

std::byte* Arena::allocate(std::size_t bytes) {
  if (bytes >= kLargeBuffer) {
    const std::lock_guard lock(mutex_);
    return large_.emplace_back().get<std::byte>(bytes);
  }
  thread_local OpenPage page;
  if (page.arena != id_ || page.used + bytes > kHugePage) {
    const std::lock_guard lock(mutex_);
    page = {id_, reinterpret_cast<std::byte*>(pages_.emplace_back(take_page()).get())};
  }
  std::byte* const found = page.start + page.used;
  page.used += round_up(bytes, kCacheLine);
  const std::size_t from = std::max(page.prefetched, page.used);
  page.prefetched = std::min<std::size_t>(page.used + kPrefetchedBytes, kHugePage);
  prefetch_queue().push({page.start + from, page.start + page.prefetched});
  return found;
}

std::size_t Arena::release_spare_pages() {
  const std::lock_guard lock(spare_mutex);
  return std::exchange(spare_pages, {}).size();
}

}  // namespace dragoman::DRAGOMAN_ISA
