// The output projection. Each block of logits is reduced while it is in the nearest cache, to what a search needs.
#pragma once

#include "model.h"
#include "sentence.h"

namespace dragoman::engine {

struct Candidate {
  float logit;
  int column;
  bool operator<(const Candidate& other) const {  // the better comes first
    return logit > other.logit || (logit == other.logit && column < other.column);
  }
};

// One row's question, and its answer.
struct Prediction {
  int forced = -1;           // a token whose logit is wanted
  std::vector<int> repeats;  // tokens that it may not write just now

  std::vector<Candidate> best;  // of the tokens that it may write, other than the end
  float end_logit, forced_logit;
  float top, log_sum;  // of the softmax
  float* logits;       // all of them, for sampling alone

  float log_probability(float logit) const { return logit - top - log_sum; }
};

class Generator {
 public:
  Generator(const Model& model, const Method& method, Team& team);

  // At least so many, to fill in before `predict`.
  std::vector<Prediction>& rows(Index count);
  void predict(const Inputs& inputs);
  bool allows(const Prediction& row, int column) const;

 private:
  void reduce(Index row, Index block, const float* logits, std::vector<Candidate>& best);
  void conclude(Index row);

  const Model& model_;
  const Method& method_;
  Team& team_;
  const std::size_t wanted_;  // candidates a row
  std::vector<char> banned_;  // by column
  std::vector<Prediction> rows_;
  std::vector<std::vector<std::vector<Candidate>>> best_;  // [thread][row]
  Matrix tops_, sums_, logits_;  // the first two by block, so that the softmax is summed alike on any threads
  Buffer top_memory_, sum_memory_, logit_memory_;
};

}  // namespace dragoman::engine
