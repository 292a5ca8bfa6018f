// Attention over a long source, as two GEMMs with a softmax between them that never leaves the L1 cache, in the manner
// of FlashAttention (Dao et al. 2022). A head's keys and values are packed once, like a linear layer's weights, and
// serve all the encoder's queries or all of a beam's steps.
//
// In int8 both GEMMs multiply bytes. The keys and values have a scale and an offset for each feature. The offsets are
// added afterwards, in float32. The softmax is rounded in blocks of keys, each relative to its own highest score, so
// that many small weights are not lost beside one large one.
#pragma once

#include <optional>

#include "engine/backend/attention.h"

namespace dragoman::DRAGOMAN_ISA {

// What a thread needs while it attends.
struct AttentionScratch {
  ScratchBuffer queries, scores, weights, sums;
};

// One head's keys and values, in memory that is the caller's. Rows are `heads.head_width()` wide, padded with zeros.
class PackedHead {
 public:
  // The memory holds any number of heads, one after another.
  PackedHead(const HeadLayout& heads, Index keys, Word* memory, Index number);
  static Index words(const HeadLayout& heads, Index keys);

  void pack(Matrix keys, Matrix values) const;

  struct Extras;
  // `out` may be `queries`.
  void attend(Matrix queries, Matrix out, const Extras& extras, AttentionScratch& scratch) const;

 private:
  struct Softmax;

  void pack_keys(Matrix keys) const;
  void pack_values(Matrix values) const;
  std::pair<float, float> prepare_query(const float* query, Word* words) const;
  template <bool kFp32>
  void weigh_keys(Matrix queries, const float* biases, Softmax& softmax, AttentionScratch& scratch) const;
  template <bool kFp32>
  void add_values(const Softmax& softmax, Matrix out, AttentionScratch& scratch) const;
  template <bool kFp32>
  void attend_strip(Matrix queries, Matrix out, const Extras& extras, AttentionScratch& scratch) const;

  const HeadLayout& heads_;
  const Index keys_, width_, packing_;  // a word holds `packing_` numbers
  float *key_scales_, *key_offsets_, *value_scales_, *value_offsets_;
  Word *key_panels_, *value_panels_;  // [panel of keys][word][key], and [block of keys][panel][word][feature]
  float* value_sums_;                 // [block of keys][feature], only to make up for a kInputShift
};

struct PackedHead::Extras {
  const float* biases = nullptr;      // of relative positions: query i and key j have biases[j - i], up to a padded j
  Matrix weights;                     // to which each query's weight of each key is added, over the number of heads
  std::optional<PackedHead> padding;  // a longer head, whose keys and values go on where these end
};

}  // namespace dragoman::DRAGOMAN_ISA
