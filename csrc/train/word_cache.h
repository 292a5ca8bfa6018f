// Tokenising by the word: each distinct word of a corpus is cut once, by the caller, and looked up from then on.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/index.h"

namespace dragoman::DRAGOMAN_ISA {

class WordCache {
 public:
  using Ids = std::vector<std::int32_t>;

  WordCache() : slots_(kFirstSlots) {}

  // Finds the words of some texts: what lies between their spaces, be it nothing. An empty text has none.
  // Text i begins at offsets[i], and one byte that is no part of it follows each.
  void read(const char* data, const Index* offsets, Index texts);

  // The words that have been read and not yet defined. `define` takes the ids of each, in this order.
  const std::vector<std::string>& new_words() const { return new_words_; }
  void define(const std::vector<Ids>& spellings);

  // Of the texts that were read last, once every word is defined: their ids, with `closing` after each text.
  void write(const Ids& closing, Ids& ids, std::vector<Index>& lengths) const;

  Index bytes() const { return bytes_; }  // about as many as it holds

 private:
  // A word of under 16 bytes. Each is XORed with a space, and so differs from the zeros that fill the key up.
  struct Key {
    std::uint64_t low, high;
    bool operator==(const Key&) const = default;
  };
  struct Slot {
    Key key;
    std::int32_t word = -1;
  };
  static constexpr Index kFirstSlots = 1 << 10;
  static constexpr Index kCopied = 4;  // ids of a word that are copied however few it has, which spares a branch

  std::int32_t number_of_next(const char*& at);
  std::int32_t add(const char* begin, const char* end);
  Slot& slot_of(Key key);
  void grow();

  std::vector<Slot> slots_;  // with linear probing, at most half full
  std::unordered_map<std::string, std::int32_t> long_words_;
  std::vector<std::string> new_words_;
  Ids spellings_ = Ids(kCopied);  // those of all words end to end, and room to copy past them
  std::vector<std::uint32_t> starts_{0};
  Index bytes_ = 0;

  std::string text_;  // of the last reading, with a space after each text
  std::vector<std::int32_t> words_;
  std::vector<Index> text_ends_;  // among those
};

}  // namespace dragoman::DRAGOMAN_ISA
