// The boundary between the C API, which is compiled once and checks everything, and backend/, which is compiled for
// each instruction set and computes.
#pragma once

#include <dragoman.h>

#include <atomic>
#include <functional>
#include <memory>

#include "engine/config.h"
#include "engine/safetensors.h"

inline const int* begin(dragoman_tokens tokens) { return tokens.ids; }
inline const int* end(dragoman_tokens tokens) { return tokens.ids + tokens.length; }

namespace dragoman {

// The caller's options, checked. Those that the method does not use are neutral: without a beam, `beam` is 1.
struct SearchOptions : dragoman_search_options {
  bool teacher_forcing = false;  // in place of the method: each job's target is scored

  bool penalizes() const { return repetition_penalty != 1; }
};

struct FinishedHypothesis {
  std::vector<int> ids;
  double log_probability;
  double rank_score;  // in a beam: with the length penalty
  Index last_row;     // in its sentence's AttentionHistory
};

struct Hint {
  std::vector<int> tokens;
  std::vector<float> bonuses;  // [token][DRAGOMAN_HINT_ORDERS]
};

// One source, and all that goes back for it.
struct Job {
  std::vector<int> source;
  dragoman_frames frames = {};  // in its place, for a speech model; they stay the caller's
  Index max_tokens = 0;
  std::vector<float> draws;  // for sampling: a number from [0, 1] for each step
  std::vector<int> target;   // what is forced: the opening and the prefix or, for teacher forcing, all up to EOS
  std::vector<int> choices;  // for the token after those, in rising order; none allows all
  std::vector<Hint> hints;
  std::vector<int> languages;  // of which the likeliest takes the place in `target` after the opening
  bool keeps_attention = false;

  std::vector<FinishedHypothesis> hypotheses;  // the best first
  std::vector<float> log_probabilities;        // of the target
  std::vector<float> attention;                // of the target or the best hypothesis: [layer][target][source]
  dragoman_detection detection = {};
  bool is_done = false;

  Index source_length() const { return frames.values ? frames.positions : source.size(); }
};

// Requests that share their options. One thread at a time may use it. Destroying it stops the work.
class Queue {
 public:
  virtual ~Queue() = default;

  // The threads that other calls have left idle begin on these jobs.
  virtual void submit(std::vector<Job> jobs) = 0;
  // The oldest request, answered. The calling thread works meanwhile, and now and then calls `poll`, which may throw.
  // After one failure, every call fails alike.
  virtual std::vector<Job> collect(const std::function<void()>& poll) = 0;
};

struct WorkCounts {
  std::atomic<Index> encoded{0}, decoded{0};  // tokens
  std::atomic<Index> logits{0};
};

// A loaded model.
class Engine {
 public:
  virtual ~Engine() = default;

  // The options must outlast it.
  virtual std::unique_ptr<Queue> open_queue(const SearchOptions& options) = 0;

  // Those that the model may write, in rising order.
  virtual const std::vector<int>& output_tokens() const = 0;

  WorkCounts counts;
};

// Each build of backend/ defines one, as kBackend in its own namespace.
struct Backend {
  std::unique_ptr<Engine> (*load)(const ModelSettings& settings, Safetensors& weights, bool fp32, int threads);
  double (*measure_peak)();
};

}  // namespace dragoman
