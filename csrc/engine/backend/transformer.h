// The Transformer's forward pass: the encoder, and one step of the decoder, for sentences of any lengths and at any
// positions, without padding.
#pragma once

#include "engine/backend/long_encoder.h"

namespace dragoman::DRAGOMAN_ISA {

// Of one decoder layer's part of a KV entry. With an SSRU, a target token's entry holds the cell's state instead.
inline Index kv_entry_words(const Model& model) {
  return std::max(model.heads.entry_words(), model.settings.ssru ? padded(model.settings.d_model) : 0);
}

class Transformer {
 public:
  // `silence` must be there by the time that it pads a source.
  Transformer(const Model& model, const std::optional<Silence>& silence, ThreadPool& pool);

  // Gives each sentence its memory: the keys and values for cross-attention.
  void encode(const Sentences& sentences);
  // Reads the last token of each hypothesis. Returns a row for each, ready for the output layer.
  const Activations& decode(const Sentences& sentences);
  void release(Sentence& sentence);

 private:
  // A few rows whose queries look at the same keys.
  struct AttentionTask {
    Range rows;
    Word* const* entries;
    Index keys, position;  // of its first row
    Matrix weights = {};   // to record, with the layers side by side
  };
  // The rows of a sentence with a long source, in some of the heads.
  struct BlockedTask {
    Range rows, heads;
    Word* memory;
    Index keys;
    bool is_padded;
    Matrix weights;
  };
  struct Scratch {
    Buffer rows, scores;
    AttentionScratch blocked;
  };

  void encode_long(Sentence& sentence);
  void encode_short(const std::vector<Sentence*>& sentences);
  void start_batch(Index rows);
  void plan_cross_attention(Sentence& sentence);
  void self_attention(const Stack& stack, const Sublayer& sublayer, Index offset);
  void ssru(const Sublayer& sublayer, Index offset);
  void cross_attention(const Sublayer& sublayer, Index layer);
  void attention(Matrix queries, const std::vector<AttentionTask>& tasks, Index offset, const Stack* stack,
                 Index layer);
  void blocked_attention(Matrix queries, Index layer);

  const Model& model_;
  const ModelSettings& s_;
  const std::optional<Silence>& silence_;
  ThreadPool& pool_;
  KVCache kv_cache_;
  PositionWise rows_;
  LongEncoder long_encoder_;
  Buffer x_buffer_, encoder_kv_buffer_, attended_buffer_;
  std::vector<LargeBuffer> free_memories_;  // that finished sentences have left
  std::vector<Scratch> scratch_;            // for each thread
  std::vector<Word*> kv_entries_;           // where each row's own key and value go
  std::vector<AttentionTask> self_attention_tasks_, cross_attention_tasks_;
  std::vector<BlockedTask> blocked_tasks_;
};

}  // namespace dragoman::DRAGOMAN_ISA
