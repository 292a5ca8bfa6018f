// What a search is asked, what it keeps for each source while it runs, and what it answers.
#pragma once

#include "memory.h"

namespace dragoman::engine {

// As in rules.py.
struct Rules {
  double length_penalty = 1;
  bool stop_early = false;
  Index min_tokens = 0, no_repeat = 0;
  Index stated_end = -1;  // the length at which the model's own rules force the end, if they do
  std::vector<int> opening, banned, penalized;
  float repetition_penalty = 1;
  bool renormalize = false;
};

struct Method {
  enum Kind { kGreedy, kBeam, kSampling, kForced } kind = kGreedy;
  Rules rules;
  bool scored = true;
  Index width = 1, outputs = 1;  // of a beam, and the most that it answers with
  float temperature = 1, top_p = 1;
  Index top_k = 0;
  bool attention = false;  // whether a forced pass records it

  bool penalizes() const { return rules.repetition_penalty != 1; }
  bool renormalizes() const { return rules.renormalize && kind == kBeam; }  // no other search would notice
};

struct Output {
  std::vector<int> ids;
  double log_probability, rank;
};

// One source, and all that goes back for it.
struct Job {
  std::vector<int> source;
  Index cap = 0;
  std::vector<float> draws;  // for sampling: a number from [0, 1] for each step
  std::vector<int> target;   // for a forced pass, with its end

  std::vector<Output> outputs;
  std::vector<float> log_probabilities, attention;  // of a forced pass: [target], and [layer][target][source]
};

// A beginning of a translation.
struct Hypothesis {
  std::vector<int> ids;
  std::vector<Word*> entries;  // the keys and values of its start and of each id that has been read
  double log_probability = 0;  // under the model as it is
  float score = 0;             // what a beam goes by: the same, unless the rules penalize or renormalize
};

struct Sentence {
  Job* job;
  Cache::Lease lease;
  std::vector<Word*> memory;  // an entry for each source token
  std::vector<Hypothesis> beams, spare;
  Index first_row = 0;  // in the present step
  double given = 0, to_beat = -kInfinity;

  explicit Sentence(Job& job) : job(&job), beams(1) {}
  Index length() const { return beams[0].ids.size(); }
};

using Sentences = std::vector<std::unique_ptr<Sentence>>;

}  // namespace dragoman::engine
