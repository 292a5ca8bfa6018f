#include "train/word_cache.h"

#include <bit>
#include <cstring>
#include <utility>

namespace dragoman::DRAGOMAN_ISA {

void WordCache::read(const char* data, const Index* offsets, Index texts) {
  text_.assign(data, offsets[texts]).append(sizeof(Key), ' ');
  words_.clear();
  text_ends_.clear();
  for (Index i = 1; i <= texts; ++i) text_[offsets[i] - 1] = ' ';
  for (Index i = 0; i < texts; ++i) {
    const char *at = text_.data() + offsets[i], *const end = text_.data() + offsets[i + 1];
    if (end - at > 1)
      while (at < end) words_.push_back(number_of_next(at));
    text_ends_.push_back(words_.size());
  }
}

// Moves past the word and its space. A branch on the word's length would be mispredicted, so a short one takes none.
inline std::int32_t WordCache::number_of_next(const char*& at) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  const char* const begin = at;
  Key key;
  std::memcpy(&key, begin, sizeof key);
  key = {key.low ^ (' ' * kOnes), key.high ^ (' ' * kOnes)};
  // The lowest bit of this is the lowest of the first byte that is zero.
  const auto zeros = [](std::uint64_t bytes) { return ((bytes - kOnes) & ~bytes) >> 7 & kOnes; };
  const std::uint64_t low = zeros(key.low), high = zeros(key.high);
  if (!(low | high)) [[unlikely]] {
    const char* const end = std::find(begin, std::as_const(text_).data() + text_.size(), ' ');
    at = end + 1;
    const auto [found, is_new] = long_words_.try_emplace(std::string(begin, end));
    return is_new ? found->second = add(begin, end) : found->second;
  }
  const std::uint64_t reaches_high = -std::uint64_t(low == 0);
  key = {key.low & (low - 1) & ~low, key.high & (high - 1) & ~high & reaches_high};
  at += (std::countr_zero(low) + (std::countr_zero(high) & reaches_high)) / 8 + 1;
  Slot& slot = slot_of(key);
  if (slot.word >= 0) [[likely]]
    return slot.word;
  const std::int32_t word = add(begin, at - 1);
  slot = {key, word};
  if (2 * (word + 1 - long_words_.size()) > slots_.size()) grow();
  return word;
}

std::int32_t WordCache::add(const char* begin, const char* end) {
  new_words_.emplace_back(begin, end);
  bytes_ += end - begin + 4 * sizeof(Slot);
  return starts_.size() + new_words_.size() - 2;
}

inline WordCache::Slot& WordCache::slot_of(Key key) {
  const std::uint64_t hash = (key.low ^ std::rotl(key.high * 0xC2B2AE3D27D4EB4F, 31)) * 0x9E3779B97F4A7C15;
  const std::size_t last = slots_.size() - 1;
  for (std::size_t i = hash >> std::countl_zero(last);; i = (i + 1) & last)
    if (slots_[i].key == key || slots_[i].word < 0) return slots_[i];
}

// The oldest words are the commonest, so they choose their slots first.
void WordCache::grow() {
  std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  std::erase_if(old, [](const Slot& slot) { return slot.word < 0; });
  std::ranges::sort(old, {}, &Slot::word);
  for (const Slot& slot : old) slot_of(slot.key) = slot;
}

void WordCache::define(const std::vector<Ids>& spellings) {
  spellings_.resize(starts_.back());
  for (const Ids& ids : spellings) {
    spellings_.insert(spellings_.end(), ids.begin(), ids.end());
    starts_.push_back(spellings_.size());
    bytes_ += ids.size() * sizeof ids[0];
  }
  spellings_.resize(starts_.back() + kCopied);
  new_words_.clear();
}

void WordCache::write(const Ids& closing, Ids& ids, std::vector<Index>& lengths) const {
  Index total = text_ends_.size() * closing.size();
  for (const std::int32_t word : words_) total += starts_[word + 1] - starts_[word];
  ids.resize(total + kCopied);
  lengths.clear();
  std::int32_t* to = ids.data();
  Index i = 0;
  for (const Index end : text_ends_) {
    const std::int32_t* const first = to;
    for (; i < end; ++i) {
      const std::int32_t* const from = &spellings_[starts_[words_[i]]];
      const Index count = starts_[words_[i] + 1] - starts_[words_[i]];
      std::memcpy(to, from, kCopied * sizeof *to);
      if (count > kCopied) std::copy_n(from, count, to);
      to += count;
    }
    to = std::ranges::copy(closing, to).out;
    lengths.push_back(to - first);
  }
  ids.resize(total);
}

}  // namespace dragoman::DRAGOMAN_ISA
