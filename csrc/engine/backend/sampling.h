// Sampling: temperature first, then top-k, then top-p (nucleus).
#pragma once

#include "engine/backend/search.h"

namespace dragoman::DRAGOMAN_ISA {

class Sampling : public GreedySearch {
 public:
  using GreedySearch::GreedySearch;

 private:
  Choice choose(const Sentence& sentence, Prediction& row) override {
    const float max_logit = list_candidates(row);
    if (candidates_.empty()) return {kEos, row.eos_logit};

    const Index columns = model_.tokens.size();
    float* weights = weight_buffer_.get<float>(padded(columns));
    for (Index i = 0; i < columns; i += kLanes)
      store(weights + i, exp(min(Floats{}, (load(row.logits + i) - max_logit) / options_.temperature)));
    const Candidate chosen = draw(weights, sentence.job->draws[sentence.length()]);

    const int token = model_.tokens[chosen.column];
    if (token == kEos) return {kEos, row.eos_logit};
    for (const Candidate& before_penalty : row.penalized)
      if (before_penalty.column == chosen.column) return {token, before_penalty.logit};
    return {token, chosen.logit};
  }

  // Penalizes the row's logits, lists the tokens that may be drawn, and returns their highest logit.
  float list_candidates(Prediction& row) {
    const int columns = model_.tokens.size(), eos = model_.columns[kEos];
    for (const Candidate& candidate : row.penalized)
      row.logits[candidate.column] = processors_.penalize_logit(row, candidate.logit);
    if (eos != kNoColumn) row.logits[eos] = processors_.eos_logit(row);
    float max_logit = -kInfinity;
    candidates_.clear();
    for (int column = 0; column < columns; ++column) {
      const float logit = row.logits[column];
      if (!std::isfinite(logit) || !(column == eos ? row.may_end : row.allows(column))) continue;
      candidates_.push_back({logit, column});
      max_logit = std::max(max_logit, logit);
    }
    return max_logit;
  }

  // Turns a number from [0, 1] into a candidate, given an unnormalized probability for each column.
  Candidate draw(const float* weights, float uniform) {
    const auto first = candidates_.begin();
    const Index count = candidates_.size(), kept = options_.top_k > 0 ? std::min<Index>(options_.top_k, count) : count;
    std::nth_element(first, first + kept, candidates_.end());
    double total = 0, mass = 0;
    for (Index i = 0; i < kept; ++i) total += weights[first[i].column];

    // The nucleus ends with the token that brings it up to top_p. It is mostly small, so little needs sorting.
    const bool truncates = options_.top_k > 0 || options_.top_p < 1;
    Index sorted = truncates ? 0 : kept;
    cumulative_.clear();
    for (Index i = 0; i < kept && (i == 0 || mass < options_.top_p * total); ++i) {
      if (i == sorted) {
        sorted = std::min(kept, 8 * i + 32);
        std::partial_sort(first + i, first + sorted, first + kept);
      }
      mass += weights[first[i].column];
      cumulative_.push_back(mass);
    }
    // A point of exactly 0 would be reached by a token that has no probability.
    const float point = std::max(uniform * cumulative_.back(), std::numeric_limits<float>::min());
    return first[std::lower_bound(cumulative_.begin(), cumulative_.end() - 1, point) - cumulative_.begin()];
  }

  std::vector<Candidate> candidates_;
  std::vector<float> cumulative_;
  Buffer weight_buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
