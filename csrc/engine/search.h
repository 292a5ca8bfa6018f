// Greedy search, beam search, sampling and forced passes, a sentence at a time. The package search/ is their reference.
#pragma once

#include "generator.h"

namespace dragoman::engine {

class Search {
 public:
  Search(const Model& model, const Method& method, Team& team);

  // Chooses each sentence's next tokens from the decoder's rows. One that has finished is left without beams.
  void advance(const Sentences& sentences, const Inputs& rows);

 private:
  struct Choice {
    int token;
    float logit;
  };
  struct Extension {
    float score, log_probability;  // of the whole beginning
    int beam, token;
  };

  void ask(const Sentence& sentence, const Hypothesis& beam, Prediction& row) const;
  bool may_end(Index length) const;
  float penalized(float value) const;
  float penalized_logit(const Prediction& row, float logit) const;
  float log_mass(const Prediction& row, bool may_end) const;
  float end_score(const Prediction& row) const;
  void walk(Sentence& sentence, Prediction& row);
  Choice likeliest(const Prediction& row, bool may_end) const;
  Choice draw(Prediction& row, bool may_end, float uniform);
  void widen(Sentence& sentence, const Prediction* rows);
  void finish(Sentence& sentence, const Hypothesis& beam, const Prediction& row, float ending) const;

  const Model& model_;
  const Method& method_;
  const Rules& rules_;
  const bool penalizes_end_;
  Generator generator_;
  std::vector<Extension> extensions_;
  std::vector<float> endings_;  // the score of each of a sentence's beams, were it to end now
  std::vector<Candidate> candidates_;
  std::vector<float> cumulative_;
  Buffer weight_memory_;
};

}  // namespace dragoman::engine
