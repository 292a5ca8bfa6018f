// The output projection, fused with softmax and top-k: each block of logits is reduced while it is in the L1 cache.
// A column stands for a token that the model may write; Model::tokens and Model::columns convert.
// With a shortlist, each sentence has an output layer of its own, and the logit of every other column is -∞.
// With screening, a row has the logits of the panels that matter to it, and an estimate of the others' softmax sum.
#pragma once

#include <optional>

#include "engine/backend/shortlist.h"
#include "engine/engine.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kNoToken = -1;

struct Candidate {
  float logit;
  int column;
  bool operator<(const Candidate& other) const {  // the better comes first
    return logit > other.logit || (logit == other.logit && column < other.column);
  }
};

constexpr Index kBeyondColumns = std::numeric_limits<int>::max();

// The columns that Whisper's rules allow: the text before `text_end` that is not `banned`, and these times.
struct TranscriptMask {
  Index text_end = kBeyondColumns;
  Range times = {};
  std::span<const int> banned;
  bool may_end = true;

  bool allows(int column) const {
    return (column < text_end || times.contains(column)) &&
           std::find(banned.begin(), banned.end(), column) == banned.end();
  }
};

// What a search needs of one row of logits.
struct Prediction {
  // Set by the logits processors
  const Shortlist* shortlist;        // if the model has one
  int forced = kNoToken;             // a token whose logit is wanted
  bool is_choosing = false;          // only `choices` are allowed
  std::vector<int> choices;          // columns, in order
  std::vector<Candidate> bonuses;    // what the hints add to the logits, in order of column
  std::vector<int> blocked;          // columns that would repeat an n-gram
  std::vector<Candidate> penalized;  // what the repetition penalty meets, in order of column; the logits are wanted
  TranscriptMask transcript;
  Index keep_from;  // the first column of `logits` that is wanted
  bool may_end;     // with EOS. Whisper's rules may yet forbid it, after the output layer

  // Set by the output layer
  const char* suppressed;        // by column: EOS, which has its own rules, the banned tokens and the padding
  std::vector<Candidate> top_k;  // of the columns that are allowed and not penalized
  float eos_logit, forced_logit;
  float max_logit, log_sum;  // of the softmax
  float log_rest;            // if renormalizing: the log-probability of all the columns that `top_k` is chosen from
  float logit_offset;        // under a repetition penalty: what each logit lacks of the model's own
  float* logits;             // by column

  float log_probability(float logit) const { return logit - max_logit - log_sum; }
  bool allows(int column) const { return is_unblocked(column) && transcript.allows(column); }
  bool is_unblocked(int column) const {
    if (is_choosing && !std::binary_search(choices.begin(), choices.end(), column)) return false;
    return !suppressed[column] && std::find(blocked.begin(), blocked.end(), column) == blocked.end();
  }
};

class OutputLayer {
 public:
  OutputLayer(const Model& model, const SearchOptions& options, ThreadPool& pool);

  // At least so many, for the logits processors to prepare before `predict`.
  std::vector<Prediction>& rows(Index count);
  // Returns how many logits it has computed.
  Index predict(const Activations& inputs);

 private:
  // A log-sum-exp in parts, by row and block, so that it is summed alike on any threads.
  struct LogSumExp {
    Matrix maxima, sums;
    Buffer maxima_buffer, sums_buffer;

    void resize(Index rows, Index blocks);
    std::pair<float, float> max_and_log_sum(Index row, Index blocks) const;
  };

  // The logits of one row for one block of its layer.
  struct Block {
    Index number, width;          // with the padding
    Range columns;                // that they lie within
    std::span<const int> listed;  // with a shortlist, the column of each logit
    float* logits;

    int column(Index at) const { return listed.empty() ? columns.begin + at : listed[at]; }
    float* find(Index column) const;  // null if it is not here
  };

  struct Screened {
    Index panels = 0;  // that have been multiplied
    Index parts = 0;   // of its log-sum-exp. With none, the row takes the whole layer
  };

  const Linear& layer_of(Index row) const;
  void compute_logit_offsets(const Activations& inputs);
  bool predict_screened(const Activations& inputs, Index row, int thread);
  void predict_panels(const Activations& inputs, Index row, std::vector<int>& panels, int thread);
  void predict_block(const Activations& inputs, Range rows, Index number, int thread);
  void reduce_block(Index row, const Block& block, std::vector<Candidate>& top_k);
  void mask_block(Index row, const Block& block);
  void merge_blocks(Index row);

  const Model& model_;
  const SearchOptions& options_;
  ThreadPool& pool_;
  const std::size_t k_;                  // candidates a row
  std::vector<int> suppressed_columns_;  // in order
  std::vector<char> suppressed_;         // by column
  std::vector<Prediction> rows_;
  std::vector<std::vector<std::vector<Candidate>>> top_k_;  // [thread][row]
  std::vector<std::pair<Range, Range>> tasks_;              // rows that share a layer, and some of its blocks
  std::optional<Screening> screening_;
  std::vector<std::vector<int>> picked_;  // panels, for each thread
  std::vector<Screened> screened_;        // by row
  LogSumExp all_, rest_;
  Matrix logits_;
  ScratchBuffer logit_buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
