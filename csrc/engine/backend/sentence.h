// The state of a sentence while it is being decoded.
#pragma once

#include <optional>

#include "engine/backend/attention_history.h"
#include "engine/backend/hints.h"
#include "engine/backend/kv_cache.h"
#include "engine/backend/large_buffer.h"
#include "engine/backend/shortlist.h"
#include "engine/engine.h"

namespace dragoman::DRAGOMAN_ISA {

// The beginning of a translation.
struct Hypothesis {
  std::vector<int> ids;
  std::vector<Word*> kv_entries;  // for BOS and each id that the decoder has read
  double log_probability = 0;     // under the model and the hints
  float score = 0;                // what a beam goes by: the same, unless it penalizes or renormalizes
  Index last_row = AttentionHistory::kNoRow;
};

struct Sentence {
  Sentence(const Model& model, Job& job) : job(&job), hints(model, job.hints), beams(1) {
    if (model.shortlist) shortlist.emplace(model, job);
    if (job.keeps_attention) attention.emplace(model.settings.decoder_layers, job.source_length());
  }

  // Ends the search, whose result is the hypothesis with this last row.
  void finish(Index last_row) {
    if (attention) job->attention = attention->path_to(last_row);
    beams.clear();
  }

  bool finished() const { return beams.empty(); }
  Index length() const { return beams[0].ids.size(); }
  bool is_choosing() const { return !job->choices.empty() && length() == Index(job->target.size()); }

  Job* job;
  Hints hints;
  std::optional<Shortlist> shortlist;
  std::optional<AttentionHistory> attention;
  KVCache::PageTable pages;
  std::vector<Word*> memory;      // for cross-attention: a KV entry for each source token
  Word* packed_memory = nullptr;  // in its place, for a long source: a PackedHead for each layer and head
  LargeBuffer packed_buffer;      // which holds those
  std::vector<Hypothesis> beams;  // the live ones: one, except in beam search
  Index first_row = 0;            // in the present step's batch

  // For beam search
  std::vector<Hypothesis> next_beams;  // kept for their capacity
  double prefix_score = 0;             // of the forced prefix
  double score_to_beat = -kInfinity;   // what a hypothesis must be able to reach for the search to go on
};

using Sentences = std::vector<std::unique_ptr<Sentence>>;

}  // namespace dragoman::DRAGOMAN_ISA
