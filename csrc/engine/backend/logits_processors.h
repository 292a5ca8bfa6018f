// Logits processors: forced prefix, hints, minimum length, no-repeat n-grams, suppressed tokens, repetition penalty and
// renormalization. engines/search/logits_processors.py is their reference.
//
// A whole row of logits seldom exists here. So before a step they tell the output layer which tokens they single out,
// and after it they adjust the few logits that it kept.
#pragma once

#include "engine/backend/output_layer.h"
#include "engine/backend/sentence.h"
#include "engine/backend/transcript_rules.h"

namespace dragoman::DRAGOMAN_ISA {

class LogitsProcessors {
 public:
  LogitsProcessors(const Model& model, const SearchOptions& options)
      : model_(model),
        options_(options),
        transcript_rules_(model, options),
        penalizes_eos_(options.penalizes() && std::count(begin(options.penalized), end(options.penalized), kEos) > 0) {}

  void prepare(Sentence& sentence, const Hypothesis& hypothesis, Prediction& row) const {
    const std::vector<int>& ids = hypothesis.ids;
    const std::vector<int>& forced = sentence.job->target;
    row.forced = ids.size() < forced.size() ? forced[ids.size()] : kNoToken;
    row.shortlist = sentence.shortlist ? &*sentence.shortlist : nullptr;
    row.is_choosing = sentence.is_choosing();
    sentence.hints.list_bonuses(ids, row.bonuses);
    row.blocked.clear();
    row.penalized.clear();
    row.keep_from = options_.method == DRAGOMAN_SAMPLING ? 0 : kBeyondColumns;
    transcript_rules_.prepare(sentence, ids, row);
    row.may_end = is_long_enough(sentence) && row.transcript.may_end;
    if (row.is_choosing) return list_choices(sentence.job->choices, row);  // like a forced token, they may repeat
    block_repeated_ngrams(ids, row);
    if (options_.penalizes()) list_penalized(ids, row);
  }

  // After the output layer.
  void complete(const Sentence& sentence, const Hypothesis& hypothesis, Prediction& row) {
    Job& job = *sentence.job;
    if (options_.no_speech) transcript_rules_.detect(job, sentence.length(), row);
    if (options_.first_timestamp && row.forced == kNoToken && !row.is_choosing) {
      const auto penalized = [&](float logit) {
        if (options_.method != DRAGOMAN_BEAM) return penalize_logit(row, logit);
        return penalize(row.log_probability(logit)) + row.max_logit + row.log_sum;
      };
      const float eos = penalizes_eos_ ? penalized(row.eos_logit) : row.eos_logit;
      transcript_rules_.pair_timestamps(std::span(hypothesis.ids).subspan(job.target.size()),
                                        row.may_end ? eos : -kInfinity, penalized, row);
      row.may_end &= row.transcript.may_end;
    }
  }

  bool is_long_enough(const Sentence& sentence) const {
    const Index shortest = std::max<Index>(options_.min_tokens, sentence.job->target.size());
    return sentence.length() >= shortest && !sentence.is_choosing();
  }

  // A token that is both forced and banned, as a language's is, is a condition and no output: so it is certain.
  // Whisper's are left as they are, since its detection reports them.
  float log_probability(const Prediction& row, int token, float logit) const {
    const bool is_given = token == row.forced && !options_.no_speech &&
                          std::find(begin(options_.banned), end(options_.banned), token) != end(options_.banned);
    return is_given ? 0 : row.log_probability(logit);
  }

  // As in transformers, the repetition penalty meets a beam's log-probabilities, and any other search's logits.
  float penalize(float value) const {
    return value < 0 ? value * options_.repetition_penalty : value / options_.repetition_penalty;
  }

  float penalize_logit(const Prediction& row, float logit) const {
    return penalize(logit + row.logit_offset) - row.logit_offset;
  }

  float eos_logit(const Prediction& row) const {
    return penalizes_eos_ ? penalize_logit(row, row.eos_logit) : row.eos_logit;
  }

  float eos_score(const Prediction& row) const {
    const float log_probability = row.log_probability(row.eos_logit);
    return penalizes_eos_ ? penalize(log_probability) : log_probability;
  }

  // What renormalizing takes from each score: the logarithm of all the probability that is left.
  float log_mass(const Prediction& row, bool may_end) const {
    double mass = std::exp(double(row.log_rest));
    if (may_end) mass += std::exp(double(eos_score(row)));
    for (const Candidate& candidate : row.penalized)
      if (row.is_unblocked(candidate.column)) mass += std::exp(double(penalize(row.log_probability(candidate.logit))));
    return mass > 0 ? std::log(mass) : 0;
  }

 private:
  void list_choices(const std::vector<int>& tokens, Prediction& row) const {
    row.choices.clear();
    for (const int token : tokens)
      if (model_.columns[token] != kNoColumn) row.choices.push_back(model_.columns[token]);
  }

  void block_repeated_ngrams(const std::vector<int>& ids, Prediction& row) const {
    const Index n = options_.no_repeat;
    for (Index start = 0; n > 0 && start + n <= Index(ids.size()); ++start) {
      const auto ngram = ids.begin() + start;
      if (std::equal(ngram, ngram + n - 1, ids.end() - (n - 1))) row.blocked.push_back(model_.columns[ngram[n - 1]]);
    }
  }

  void list_penalized(const std::vector<int>& ids, Prediction& row) const {
    std::vector<Candidate>& list = row.penalized;
    const auto add = [&](int token) {
      if (token != kEos && model_.columns[token] != kNoColumn) list.push_back({0, model_.columns[token]});
    };
    for (const int token : options_.penalized) add(token);
    for (const int token : ids) add(token);
    std::sort(list.begin(), list.end());
    const auto same = [](const Candidate& a, const Candidate& b) { return a.column == b.column; };
    list.erase(std::unique(list.begin(), list.end(), same), list.end());
  }

  const Model& model_;
  const SearchOptions& options_;
  TranscriptRules transcript_rules_;
  const bool penalizes_eos_;
};

}  // namespace dragoman::DRAGOMAN_ISA
