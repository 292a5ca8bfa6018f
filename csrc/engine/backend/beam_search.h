// Beam search, with a length penalty and early stopping. engines/search/beam_search.py is its reference.
#pragma once

#include "engine/backend/search.h"

namespace dragoman::DRAGOMAN_ISA {

class BeamSearch : public Search {
 public:
  using Search::Search;

  void step(Sentence& sentence, Prediction* rows) override {
    const Index length = sentence.length();
    extensions_.clear();
    eos_scores_.clear();
    for (int beam = 0; beam < int(sentence.beams.size()); ++beam) expand(sentence, beam, rows[beam]);
    const double best_score = extensions_.empty() ? -kInfinity : extensions_[0].score;
    if (length < Index(sentence.job->target.size())) sentence.prefix_score = best_score;

    const bool at_limit = length == sentence.job->max_tokens;
    for (std::size_t beam = 0; beam < sentence.beams.size(); ++beam)
      if (at_limit || (rows[beam].may_end && earns_a_place(eos_scores_[beam])))
        finish(sentence, sentence.beams[beam], rows[beam], eos_scores_[beam]);

    if (!at_limit && rank_score(sentence, best_score, length + 2) > sentence.score_to_beat) return reorder(sentence);
    std::vector<FinishedHypothesis>& finished = sentence.job->hypotheses;
    if (options_.n_best > 0 && Index(finished.size()) > options_.n_best) finished.resize(options_.n_best);
    sentence.finish(finished.empty() ? AttentionHistory::kNoRow : finished[0].last_row);
  }

 private:
  // A beam with one token more.
  struct Extension {
    float score, log_probability;  // of all its tokens
    int beam, token;
  };

  bool is_full() const { return Index(extensions_.size()) == options_.beam; }

  // Offers a beam's best extensions, and notes its score were it to end now.
  void expand(const Sentence& sentence, int beam, const Prediction& row) {
    const Hypothesis& hypothesis = sentence.beams[beam];
    const bool is_forced = row.forced != kNoToken, is_free = !is_forced && !row.is_choosing;
    float base = hypothesis.score;
    if (options_.renormalize && is_free) base -= processors_.log_mass(row, processors_.is_long_enough(sentence));
    eos_scores_.push_back((is_free ? processors_.eos_score(row) : row.log_probability(row.eos_logit)) + base);

    const auto extend = [&](int token, float logit, bool is_penalized) {
      const float log_probability = processors_.log_probability(row, token, logit);
      const float score = (is_penalized ? processors_.penalize(log_probability) : log_probability) + base;
      return offer({score, log_probability + float(hypothesis.log_probability), beam, token});
    };
    if (is_forced) {
      extend(row.forced, row.forced_logit, false);
      return;
    }
    for (const Candidate& candidate : row.top_k)
      if (!extend(model_.tokens[candidate.column], candidate.logit, false)) break;
    for (const Candidate& candidate : row.penalized)
      if (row.allows(candidate.column)) extend(model_.tokens[candidate.column], candidate.logit, true);
  }

  // Returns whether it is among the best so far.
  bool offer(const Extension& extension) {
    if (!(extension.score > -kInfinity) || (is_full() && extension.score <= extensions_.back().score)) return false;
    if (is_full()) extensions_.pop_back();
    const auto is_worse = [&](const Extension& other) { return other.score < extension.score; };
    extensions_.insert(std::find_if(extensions_.begin(), extensions_.end(), is_worse), extension);
    return true;
  }

  // An ending counts if it would have had a place in the beam. With early stopping it must beat the other endings to
  // that place too, as in transformers.
  bool earns_a_place(float eos_score) const {
    if (!(eos_score > (is_full() ? extensions_.back().score : -kInfinity))) return false;
    if (!options_.stop_early) return true;
    Index better =
        std::count_if(eos_scores_.begin(), eos_scores_.end(), [=](float other) { return other > eos_score; });
    for (const Extension& extension : extensions_)
      if (extension.score > eos_score) ++better;
    return better < options_.beam;
  }

  // The forced prefix was no choice, and has no say in the ranking.
  double rank_score(const Sentence& sentence, double score, Index tokens) const {
    return (score - sentence.prefix_score) / std::pow(tokens, options_.length_penalty);
  }

  void finish(Sentence& sentence, const Hypothesis& hypothesis, const Prediction& row, float eos_score) const {
    // Nor was the EOS at a limit that the options state, as opposed to the most that any model writes.
    const Index length = hypothesis.ids.size();
    const bool eos_is_forced = length == options_.max_tokens && length < kMaxPositions - 1;
    const double score = rank_score(sentence, eos_is_forced ? hypothesis.score : eos_score, length + 1);
    const float log_probability = row.log_probability(row.eos_logit) + float(hypothesis.log_probability);

    std::vector<FinishedHypothesis>& finished = sentence.job->hypotheses;
    const auto is_worse = [=](const FinishedHypothesis& other) { return other.rank_score < score; };
    finished.insert(std::find_if(finished.begin(), finished.end(), is_worse),
                    {hypothesis.ids, log_probability, score, hypothesis.last_row});
    if (Index(finished.size()) >= options_.beam)
      sentence.score_to_beat = options_.stop_early ? kInfinity : finished[options_.beam - 1].rank_score;
  }

  // The extensions become the beams. Of the KV cache, only pointers are copied.
  void reorder(Sentence& sentence) const {
    const std::size_t length = sentence.length();
    sentence.next_beams.resize(extensions_.size());
    for (std::size_t i = 0; i < extensions_.size(); ++i) {
      Hypothesis& next = sentence.next_beams[i];
      if (next.ids.capacity() <= length) {
        next.ids.reserve(2 * length + 32);
        next.kv_entries.reserve(2 * length + 32);
      }
      next = sentence.beams[extensions_[i].beam];
      next.ids.push_back(extensions_[i].token);
      next.score = extensions_[i].score;
      next.log_probability = extensions_[i].log_probability;
    }
    sentence.beams.swap(sentence.next_beams);
  }

  std::vector<Extension> extensions_;  // the best first
  std::vector<float> eos_scores_;      // for each beam
};

}  // namespace dragoman::DRAGOMAN_ISA
