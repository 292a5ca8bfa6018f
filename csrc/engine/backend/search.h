// What every search has in common, and the two simplest: greedy search and teacher forcing.
// The Python package engines/search/ is the reference for them all.
#pragma once

#include "engine/backend/logits_processors.h"

namespace dragoman::DRAGOMAN_ISA {

class Search {
 public:
  Search(const Model& model, const SearchOptions& options)
      : model_(model), options_(options), processors_(model, options) {}
  virtual ~Search() = default;

  LogitsProcessors& processors() { return processors_; }

  // Extends a sentence by one token, given a row for each of its beams. When it has finished, it is left with none.
  virtual void step(Sentence& sentence, Prediction* rows) = 0;

 protected:
  const Model& model_;
  const SearchOptions& options_;
  LogitsProcessors processors_;
};

// Scores a given target.
class TeacherForcing : public Search {
 public:
  using Search::Search;

  void step(Sentence& sentence, Prediction* row) override {
    Job& job = *sentence.job;
    job.log_probabilities.push_back(row->log_probability(row->forced_logit));
    sentence.beams[0].ids.push_back(row->forced);
    if (job.log_probabilities.size() == job.target.size()) sentence.finish(sentence.beams[0].last_row);
  }
};

// Takes the likeliest token at each step. Sampling differs in `choose` alone.
class GreedySearch : public Search {
 public:
  using Search::Search;

  void step(Sentence& sentence, Prediction* row) override {
    Hypothesis& hypothesis = sentence.beams[0];
    const Choice choice = sentence.length() == sentence.job->max_tokens ? Choice{kEos, row->eos_logit}
                          : row->forced != kNoToken                     ? Choice{row->forced, row->forced_logit}
                                                                        : choose(sentence, *row);
    hypothesis.log_probability += processors_.log_probability(*row, choice.token, choice.logit);
    if (choice.token != kEos) return hypothesis.ids.push_back(choice.token);
    sentence.job->hypotheses.push_back({std::move(hypothesis.ids), hypothesis.log_probability});
    sentence.finish(hypothesis.last_row);
  }

 protected:
  struct Choice {
    int token;
    float logit;  // before any penalty
  };

  virtual Choice choose(const Sentence&, Prediction& row) {
    Choice choice{kEos, row.eos_logit};
    float highest = row.may_end ? processors_.eos_logit(row) : -kInfinity;
    const auto consider = [&](Candidate candidate, float value) {
      if (!(value > highest)) return;
      highest = value;
      choice = {model_.tokens[candidate.column], candidate.logit};
    };
    if (!row.top_k.empty()) consider(row.top_k[0], row.top_k[0].logit);
    for (const Candidate& candidate : row.penalized)
      if (row.allows(candidate.column)) consider(candidate, processors_.penalize_logit(row, candidate.logit));
    return choice;
  }
};

}  // namespace dragoman::DRAGOMAN_ISA
