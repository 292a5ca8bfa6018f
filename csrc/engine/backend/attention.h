// Multi-head attention with the heads side by side in the lanes of a vector. The projections are packed in that order,
// so keys and values are read just as they were written, one token after another, and nothing is ever transposed.
#pragma once

#include <numeric>

#include "engine/backend/linear.h"

namespace dragoman::DRAGOMAN_ISA {

// A row is [group][vector][lane]. Lane l of a group belongs to its head l % per_group. A group has at most eight
// heads, as in a model file, so that the same projections suit vectors of 8 lanes and of 16.
struct HeadLayout {
  Index count, size, per_group, groups, vectors;
  float scale;
  bool fp32;  // if not, keys and values are kept in bf16, two vectors to a vector of words

  HeadLayout(Index count, Index size, float scale, bool fp32)
      : count(count),
        size(size),
        per_group(std::gcd(count, std::min(kLanes, 8))),
        groups(count / per_group),
        vectors(padded(size * per_group) / kLanes),
        scale(scale),
        fp32(fp32) {}

  Index width() const { return groups * vectors * kLanes; }
  Index head_width() const { return padded(size); }  // of a head that has been split from the others
  Index entry_words() const { return fp32 ? 2 * width() : width(); }

  // Where a feature of the model's own order lies.
  Index place(Index feature) const {
    const Index head = feature / size;
    return head / per_group * vectors * kLanes + feature % size * per_group + head % per_group;
  }

  // From rows of all heads to a matrix for each, and back. `first` is head 0's, and the next is `stride` further on.
  void split(Matrix all, Matrix first, Index stride) const;
  void concat(Matrix first, Index stride, Matrix all) const;

  // Writes an entry of the KV cache from a token's key, followed by its value.
  void write_entry(const float* key_and_value, Word* entry) const;
};

struct KVEntries {
  Word* const* entries;
  Index count, offset;  // the offset leads to the layer's part of each entry
};

// Relative positions. Query i and key j have the bias biases[buckets[i - j]][group].
struct RelativeBias {
  const Floats* biases = nullptr;
  const int* buckets = nullptr;
};

constexpr Index kMaxQueries = 8;  // at a time

// If there are `weights`, they get each query's weight of each key, as a mean over the heads.
void attend(const HeadLayout& heads, Matrix queries, KVEntries keys, RelativeBias relative, Matrix out, Matrix weights,
            Buffer& buffer);

}  // namespace dragoman::DRAGOMAN_ISA
