#include "search.h"

#include <cmath>

namespace dragoman::engine {

void Search::advance(const Sentences& sentences, const Inputs& inputs) {
  std::vector<Prediction>& rows = generator_.rows(inputs.rows());
  for (const auto& sentence : sentences)
    for (std::size_t i = 0; i < sentence->beams.size(); ++i)
      ask(*sentence, sentence->beams[i], rows[sentence->first_row + i]);
  generator_.predict(inputs);
  for (const auto& sentence : sentences) {
    if (method_.kind == Method::kBeam)
      widen(*sentence, &rows[sentence->first_row]);
    else
      walk(*sentence, rows[sentence->first_row]);
  }
}

void Search::ask(const Sentence& sentence, const Hypothesis& beam, Prediction& row) const {
  const std::vector<int>& forced = method_.kind == Method::kForced ? sentence.job->target : rules_.opening;
  const Index length = beam.ids.size(), n = rules_.no_repeat;
  row.forced = length < Index(forced.size()) ? forced[length] : -1;
  row.repeats.clear();
  for (Index start = 0; n > 0 && start + n <= length; ++start) {
    const auto run = beam.ids.begin() + start;
    if (std::equal(run, run + n - 1, beam.ids.end() - (n - 1))) row.repeats.push_back(run[n - 1]);
  }
}

bool Search::may_end(Index length) const { return length >= std::max<Index>(rules_.min_tokens, rules_.opening.size()); }

void Search::walk(Sentence& sentence, Prediction& row) {
  Job& job = *sentence.job;
  Hypothesis& beam = sentence.beams[0];
  const Index length = sentence.length();
  if (method_.kind == Method::kForced) {
    job.log_probabilities.push_back(row.log_probability(row.forced_logit));
    beam.ids.push_back(row.forced);
    if (beam.ids.size() == job.target.size()) sentence.beams.clear();
    return;
  }
  const Choice choice = length == job.cap                 ? Choice{kEnd, row.end_logit}
                        : row.forced >= 0                 ? Choice{row.forced, row.forced_logit}
                        : method_.kind == Method::kGreedy ? likeliest(row, may_end(length))
                                                          : draw(row, may_end(length), job.draws[length]);
  beam.total += row.log_probability(choice.logit);
  if (choice.token != kEnd) return beam.ids.push_back(choice.token);
  job.outputs.push_back({std::move(beam.ids), beam.total, 0});
  sentence.beams.clear();
}

Search::Choice Search::likeliest(const Prediction& row, bool may_end) const {
  if (row.best.empty() || (may_end && row.end_logit >= row.best[0].logit)) return {kEnd, row.end_logit};
  return {model_.tokens[row.best[0].column], row.best[0].logit};
}

// Temperature first, then top-k, then top-p.
Search::Choice Search::draw(Prediction& row, bool may_end, float uniform) {
  const Index count = model_.tokens.size();
  float top = -kInfinity;
  candidates_.clear();
  for (int column = 0; column < count; ++column) {
    const float logit = row.logits[column];
    if (!std::isfinite(logit) || !(model_.tokens[column] == kEnd ? may_end : generator_.allows(row, column))) continue;
    candidates_.push_back({logit, column});
    top = std::max(top, logit);
  }
  if (candidates_.empty()) return {kEnd, row.end_logit};
  float* weights = weight_memory_.take<float>(padded(count));
  for (Index i = 0; i < count; i += kLanes)
    store(weights + i, exp(at_most(Floats{}, (load(row.logits + i) - top) / method_.temperature)));

  const auto first = candidates_.begin();
  const Index kept = method_.top_k ? std::min<Index>(method_.top_k, candidates_.size()) : candidates_.size();
  std::nth_element(first, first + kept, candidates_.end());
  double whole = 0, mass = 0;
  for (Index i = 0; i < kept; ++i) whole += weights[first[i].column];
  // The nucleus ends with the token that brings it up to top_p. It is mostly small, so little needs sorting.
  Index sorted = method_.top_k || method_.top_p < 1 ? 0 : kept;
  cumulative_.clear();
  for (Index i = 0; i < kept && (i == 0 || mass < method_.top_p * whole); ++i) {
    if (i == sorted) std::partial_sort(first + i, first + (sorted = std::min(kept, 8 * i + 32)), first + kept);
    cumulative_.push_back(mass += weights[first[i].column]);
  }
  const float point = std::max(uniform * cumulative_.back(), std::numeric_limits<float>::min());
  const Candidate chosen =
      first[std::lower_bound(cumulative_.begin(), cumulative_.end() - 1, point) - cumulative_.begin()];
  return {model_.tokens[chosen.column], chosen.logit};
}

void Search::widen(Sentence& sentence, const Prediction* rows) {
  std::vector<Hypothesis>& beams = sentence.beams;
  const Index length = sentence.length(), width = method_.width;
  extensions_.clear();
  for (int i = 0; i < int(beams.size()); ++i) {
    const auto extend = [&](int token, float logit) {
      const float total = rows[i].log_probability(logit) + float(beams[i].total);
      if (!(total > -kInfinity) || (Index(extensions_.size()) == width && total <= extensions_.back().total))
        return false;
      if (Index(extensions_.size()) == width) extensions_.pop_back();
      const auto worse = [total](const Extension& other) { return other.total < total; };
      extensions_.insert(std::find_if(extensions_.begin(), extensions_.end(), worse), {total, i, token});
      return true;
    };
    if (rows[i].forced >= 0) {
      extend(rows[i].forced, rows[i].forced_logit);
      continue;
    }
    for (const Candidate& candidate : rows[i].best)
      if (!extend(model_.tokens[candidate.column], candidate.logit)) break;
  }
  const double hope = extensions_.empty() ? -kInfinity : extensions_[0].total;
  if (length < Index(rules_.opening.size())) sentence.given = hope;

  // An ending counts if it would have earned a place in the beam.
  const bool capped = length == sentence.job->cap;
  const float last = Index(extensions_.size()) < width ? -kInfinity : extensions_.back().total;
  const auto ending = [&](std::size_t i) { return rows[i].log_probability(rows[i].end_logit) + float(beams[i].total); };
  // Where the count stops the search, it must beat the other endings to that place too, as in transformers.
  const auto is_crowded_out = [&](float total) {
    Index rivals = 0;
    for (const Extension& extension : extensions_) rivals += extension.total > total;
    for (std::size_t i = 0; i < beams.size(); ++i) rivals += ending(i) > total;
    return rivals >= width;
  };
  for (std::size_t i = 0; i < beams.size(); ++i) {
    const float total = ending(i);
    if (capped || (total > last && may_end(length) && !(rules_.stop_early && is_crowded_out(total))))
      finish(sentence, beams[i], total);
  }

  if (capped || !((hope - sentence.given) / std::pow(length + 2, rules_.length_penalty) > sentence.to_beat)) {
    std::vector<Output>& outputs = sentence.job->outputs;
    outputs.resize(std::min<Index>(outputs.size(), method_.outputs));
    return beams.clear();
  }
  sentence.spare.resize(extensions_.size());
  for (std::size_t i = 0; i < extensions_.size(); ++i) {
    Hypothesis& next = sentence.spare[i];
    if (Index(next.ids.capacity()) <= length) next.ids.reserve(2 * length + 32), next.entries.reserve(2 * length + 32);
    next = beams[extensions_[i].beam];
    next.ids.push_back(extensions_[i].token);
    next.total = extensions_[i].total;
  }
  beams.swap(sentence.spare);
}

// What the rules force was no choice, and has no say in the ranking: the opening, and the end at a stated length.
void Search::finish(Sentence& sentence, const Hypothesis& beam, float ending) const {
  std::vector<Output>& outputs = sentence.job->outputs;
  const Index length = beam.ids.size();
  const double chosen = (length == rules_.stated_end ? beam.total : ending) - sentence.given;
  const double rank = chosen / std::pow(length + 1, rules_.length_penalty);
  const auto worse = [rank](const Output& other) { return other.rank < rank; };
  outputs.insert(std::find_if(outputs.begin(), outputs.end(), worse), {beam.ids, ending, rank});
  if (Index(outputs.size()) >= method_.width)
    sentence.to_beat = rules_.stop_early ? kInfinity : outputs[method_.width - 1].rank;
}

}  // namespace dragoman::engine
