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
  std::vector<Candidate> seen;  // under a repetition penalty, by column: the tokens that it meets. Logits are wanted

  std::vector<Candidate> best;  // of the tokens that it may write, other than the end and the seen
  float end_logit, forced_logit;
  float top, log_sum;  // of the softmax
  float log_rest;      // if the beam renormalizes: the log-probability of all the tokens that `best` is chosen from
  float offset;        // under a repetition penalty: what each logit lacks of the model's own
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
  struct Sums {  // of exponentials, by row and block, so that a softmax is summed alike on any threads
    Matrix tops, sums;
    Buffer top_memory, sum_memory;

    void resize(Index rows, Index blocks);
    std::pair<float, float> top_and_log_sum(Index row) const;
  };

  void reduce(Index row, Index block, float* logits, std::vector<Candidate>& best);
  void set_aside(Index row, Index block, float* logits);
  void find_offsets(const Inputs& inputs);
  void conclude(Index row);

  const Model& model_;
  const Method& method_;
  Team& team_;
  const std::size_t wanted_;  // candidates a row
  std::vector<char> banned_;  // by column
  std::vector<int> banned_columns_;  // the same, in order
  std::vector<Prediction> rows_;
  std::vector<std::vector<std::vector<Candidate>>> best_;  // [thread][row]
  Sums all_, rest_;
  Matrix logits_;
  Buffer logit_memory_;
};

}  // namespace dragoman::engine
