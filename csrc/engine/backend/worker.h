// Continuous batching: one thread's batch, in which a finished sentence's place is refilled at the next step.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "engine/backend/beam_search.h"
#include "engine/backend/sampling.h"
#include "engine/backend/transformer.h"

namespace dragoman::DRAGOMAN_ISA {

// A step takes enough rows to hide the fetching of the weights. More would only push the keys out of the CPU's cache.
constexpr Index kBatchRows = 60, kBatchSentences = 36;
constexpr Index kBatchRecordings = 12;      // whose keys and values then outweigh the weights
constexpr Index kEncoderBatchTokens = 192;  // at least

// The jobs of a queue that no worker has yet, and all else that its workers share.
struct Backlog {
  const Model& model;
  const SearchOptions& options;
  const std::optional<Silence>& silence;
  WorkCounts& counts;
  std::atomic<Index> sentences_per_worker{1};  // the most that one holds, so that a small request is spread too
  std::atomic<Index> kv_bytes_per_worker{1};

  std::mutex mutex;  // for `waiting`, and each job's `is_done`
  std::deque<Job*> waiting;
  std::condition_variable progress;

  Job* take(const bool* is_dismissed) {
    const std::lock_guard lock(mutex);
    if (waiting.empty() || (is_dismissed && *is_dismissed)) return nullptr;
    Job* job = waiting.front();
    waiting.pop_front();
    return job;
  }

  // The job may be gone as soon as this begins.
  void finish(Job& job) {
    const std::lock_guard lock(mutex);
    job.is_done = true;
    progress.notify_one();
  }

  Index max_kv_bytes(const Job& job) const {
    const Index rows = job.target.size() + options.beam * (job.max_tokens + 1), length = job.source_length();
    const Index words =
        (rows + (is_long(job) ? 0 : length)) * kv_entry_words(model) + (job.keeps_attention ? rows * length : 0);
    const Index packed = is_long(job) ? LongEncoder::memory_words(model, job) : 0;
    return (packed + words * model.settings.decoder_layers) * sizeof(Word);
  }
};

inline std::unique_ptr<Search> make_search(const Model& model, const SearchOptions& options) {
  if (options.teacher_forcing) return std::make_unique<TeacherForcing>(model, options);
  if (options.method == DRAGOMAN_BEAM) return std::make_unique<BeamSearch>(model, options);
  if (options.method == DRAGOMAN_SAMPLING) return std::make_unique<Sampling>(model, options);
  return std::make_unique<GreedySearch>(model, options);
}

// One batch, and the decoding loop over it.
class Worker {
 public:
  Worker(Backlog& backlog, int threads, const bool* is_dismissed = nullptr)
      : backlog_(backlog),
        is_dismissed_(is_dismissed),
        pool_(threads),
        transformer_(backlog.model, backlog.silence, pool_),
        output_layer_(backlog.model, backlog.options, pool_),
        search_(make_search(backlog.model, backlog.options)) {}

  // One token for each sentence in the batch. Returns false when none is left, or as soon as `goes_on` says so, which
  // is asked before the step and between the encoder's batches.
  bool step(const std::function<bool()>& goes_on) {
    if (!refill(goes_on) || batch_.empty()) return false;
    const Activations& states = transformer_.decode(batch_);
    backlog_.counts.decoded += states.rows();

    std::vector<Prediction>& rows = output_layer_.rows(states.rows());
    for (const auto& sentence : batch_)
      for (std::size_t i = 0; i < sentence->beams.size(); ++i)
        search_->processors().prepare(*sentence, sentence->beams[i], rows[sentence->first_row + i]);
    backlog_.counts.logits += output_layer_.predict(states);

    for (auto& sentence : batch_) {
      for (std::size_t i = 0; i < sentence->beams.size(); ++i)
        search_->processors().complete(*sentence, sentence->beams[i], rows[sentence->first_row + i]);
      search_->step(*sentence, &rows[sentence->first_row]);
      if (!sentence->finished()) continue;
      Job& job = *sentence->job;
      kv_bytes_ -= backlog_.max_kv_bytes(job);
      transformer_.release(*sentence);
      sentence.reset();
      backlog_.finish(job);
    }
    batch_.erase(std::remove(batch_.begin(), batch_.end(), nullptr), batch_.end());
    return true;
  }

 private:
  bool refill(const std::function<bool()>& goes_on) {
    const Index most = std::min<Index>(backlog_.sentences_per_worker,
                                       backlog_.model.settings.speech ? kBatchRecordings : kBatchSentences);
    const Index capacity = std::clamp<Index>(kBatchRows / backlog_.options.beam, 1, most);
    while (Index(batch_.size()) < capacity && kv_bytes_ < backlog_.kv_bytes_per_worker) {
      if (encoded_.empty()) {
        if (!goes_on()) return false;
        encode_more();
        if (encoded_.empty()) break;
      }
      kv_bytes_ += backlog_.max_kv_bytes(*encoded_.back()->job);
      batch_.push_back(std::move(encoded_.back()));
      encoded_.pop_back();
    }
    return goes_on();
  }

  void encode_more() {
    Index tokens = 0;
    do {
      Job* job = backlog_.take(is_dismissed_);
      if (!job) break;
      tokens += job->source_length();
      encoded_.push_back(std::make_unique<Sentence>(backlog_.model, *job));
    } while (tokens < kEncoderBatchTokens && Index(batch_.size() + encoded_.size()) < backlog_.sentences_per_worker);
    if (tokens == 0) return;
    transformer_.encode(encoded_);
    backlog_.counts.encoded += tokens;
  }

  Backlog& backlog_;
  const bool* is_dismissed_;
  ThreadPool pool_;
  Transformer transformer_;
  OutputLayer output_layer_;
  std::unique_ptr<Search> search_;
  Sentences batch_, encoded_;  // being decoded; waiting for a place
  Index kv_bytes_ = 0;         // that the batch may come to need
};

}  // namespace dragoman::DRAGOMAN_ISA
