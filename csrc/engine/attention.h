// Attention with the heads side by side in the lanes of a vector. The projections are packed in that order, so keys
// and values are read just as they were written, one token after another, and nothing is ever transposed.
#pragma once

#include <numeric>

#include "lanes.h"

namespace dragoman::engine {

// A row is [group][vector][lane]. Lane l of a group belongs to its head l % together.
struct Heads {
  Index count, size, together, groups, vectors;
  float scale;
  bool exact;  // if not, keys and values are kept in bf16, two vectors to a vector of words

  Heads(Index count, Index size, float scale, bool exact)
      : count(count),
        size(size),
        together(std::gcd(count, kLanes)),
        groups(count / together),
        vectors(padded(size * together) / kLanes),
        scale(scale),
        exact(exact) {}

  Index width() const { return groups * vectors * kLanes; }
  Index entry_words() const { return exact ? 2 * width() : width(); }

  // Where a feature of the model's own order lies.
  Index place(Index feature) const {
    const Index head = feature / size;
    return head / together * vectors * kLanes + feature % size * together + head % together;
  }

  // From a token's key, followed by its value.
  void write_entry(const float* key_and_value, Word* entry) const;
};

struct Keys {
  Word* const* entries;
  Index count, offset;  // the offset leads to the layer's part of each entry
};

// Relative positions. Query i and key j have the bias biases[buckets[i - j]][group].
struct Relative {
  const Floats* biases = nullptr;
  const int* buckets = nullptr;
};

constexpr Index kMostQueries = 8;  // at a time

// If there are `weights`, they get the first query's weight of each key, as a mean over the heads.
void attend(const Heads& heads, Matrix queries, Keys keys, Relative relative, Matrix out, float* weights,
            Buffer& memory);

}  // namespace dragoman::engine
