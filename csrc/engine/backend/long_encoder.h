// The encoder for one long source, and for any recording. Its rows do not fit in a core's cache, so each thread takes a
// block of them through all that lies between two attentions, which are blocked too.
#pragma once

#include <deque>

#include "engine/backend/blocked_attention.h"
#include "engine/backend/front_end.h"
#include "engine/backend/sentence.h"

namespace dragoman::DRAGOMAN_ISA {

// Whether a source goes through LongEncoder. It depends on that source alone, since the two encoders round differently.
inline bool is_long(const Job& job) {
  constexpr Index kLongSource = 160;  // tokens
  return job.frames.values || job.source_length() >= kLongSource;
}

// Whisper was trained on windows that silence fills up, and fails on shorter ones. But what it computes for that
// padding hardly depends on the speech before it. So a short recording attends to its own keys and values, and from
// there on to those of a window that is all silence, which are computed once. Its cost then follows its length.
class Silence {
 public:
  static bool pads(const ModelSettings& s, const Job& job) {
    return s.pad_source && job.source_length() < s.source_positions;
  }

  Silence(const Model& model, ThreadPool& pool);
  // Of the encoder's self-attention, and of the decoder's cross-attention.
  PackedHead encoder_head(Index layer, Index head) const {
    return {heads_, positions_, encoder_, layer * heads_.count + head};
  }
  PackedHead decoder_head(Index layer, Index head) const {
    return {heads_, positions_, decoder_, layer * heads_.count + head};
  }

 private:
  const HeadLayout& heads_;
  const Index positions_;
  LargeBuffer buffer_;
  Word *encoder_, *decoder_;
};

class LongEncoder {
 public:
  // `silence` must be there by the time that it pads a source.
  LongEncoder(const Model& model, const std::optional<Silence>& silence, ThreadPool& pool);

  // Packs the keys and values for cross-attention into `memory`: a PackedHead for each decoder layer and head.
  // Those for its own self-attention are kept in `own_memory`, if there is one.
  void encode(const Job& job, Word* memory, Word* own_memory = nullptr);
  static Index memory_words(const Model& model, const Job& job);

 private:
  // What each thread has for itself.
  struct Workspace {
    explicit Workspace(const Model& model) : rows(model, alone), front_end(model, rows) {}
    ThreadPool alone{1};
    PositionWise rows;
    FrontEnd front_end;
    AttentionScratch attention;
    Buffer attended;
  };
  enum Part { kQueries, kKeys, kValues };

  Index head_stride() const { return x_.rows * heads_.head_width(); }
  Matrix head_rows(Part part, Index head) const;
  template <class Work>
  void each_row_block(Work work);
  void project_to_heads(Workspace& own, Range block, const Linear& layer, Part first);
  void pack_heads(Word* memory);
  void list_relative_biases();
  void self_attention(Index layer, bool is_padded, Word* packed);
  void finish_layer(Workspace& own, Range block, const Layer& layer);

  const Model& model_;
  const HeadLayout& heads_;
  const std::optional<Silence>& silence_;
  ThreadPool& pool_;
  std::deque<Workspace> workspaces_;
  Matrix x_;        // the residual stream
  float* by_head_;  // [part][head][position][feature]; attention's result replaces the queries
  Matrix biases_;   // of relative positions: [head][from the last query to the first key, and on]
  LargeBuffer x_buffer_, by_head_buffer_, packed_buffer_;
  Buffer bias_buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
