#include "search.h"

#include <cmath>

namespace dragoman::engine {

Search::Search(const Model& model, const Method& method, Team& team)
    : model_(model),
      method_(method),
      rules_(method.rules),
      penalizes_end_(method.penalizes() && std::count(rules_.penalized.begin(), rules_.penalized.end(), kEnd) > 0),
      generator_(model, method, team) {}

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
  if (!method_.penalizes()) return;
  row.seen.clear();
  for (const std::vector<int>* tokens : {&rules_.penalized, &beam.ids})
    for (const int token : *tokens)
      if (token != kEnd && model_.columns[token] >= 0) row.seen.push_back({0, model_.columns[token]});
  std::sort(row.seen.begin(), row.seen.end());
  const auto same = [](const Candidate& a, const Candidate& b) { return a.column == b.column; };
  row.seen.erase(std::unique(row.seen.begin(), row.seen.end(), same), row.seen.end());
}

// As in transformers, the penalty meets a beam's log-probabilities, and any other search's logits.
float Search::penalized(float value) const {
  return value < 0 ? value * rules_.repetition_penalty : value / rules_.repetition_penalty;
}

float Search::penalized_logit(const Prediction& row, float logit) const {
  return penalized(logit + row.offset) - row.offset;
}

float Search::end_score(const Prediction& row) const {
  const float value = row.log_probability(row.end_logit);
  return penalizes_end_ ? penalized(value) : value;
}

// What renormalizing takes from each score: the logarithm of all that the rules leave.
float Search::log_mass(const Prediction& row, bool may_end) const {
  double mass = std::exp(double(row.log_rest));
  if (may_end) mass += std::exp(double(end_score(row)));
  for (const Candidate& seen : row.seen)
    if (generator_.allows(row, seen.column)) mass += std::exp(double(penalized(row.log_probability(seen.logit))));
  return mass > 0 ? std::log(mass) : 0;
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
  beam.log_probability += row.log_probability(choice.logit);
  if (choice.token != kEnd) return beam.ids.push_back(choice.token);
  job.outputs.push_back({std::move(beam.ids), beam.log_probability, 0});
  sentence.beams.clear();
}

Search::Choice Search::likeliest(const Prediction& row, bool may_end) const {
  Choice choice{kEnd, row.end_logit};
  float highest = -kInfinity;
  if (may_end) highest = penalizes_end_ ? penalized_logit(row, row.end_logit) : row.end_logit;
  const auto consider = [&](Candidate candidate, float value) {
    if (value > highest) highest = value, choice = {model_.tokens[candidate.column], candidate.logit};
  };
  if (!row.best.empty()) consider(row.best[0], row.best[0].logit);
  for (const Candidate& seen : row.seen)
    if (generator_.allows(row, seen.column)) consider(seen, penalized_logit(row, seen.logit));
  return choice;
}

// Temperature first, then top-k, then top-p.
Search::Choice Search::draw(Prediction& row, bool may_end, float uniform) {
  const Index count = model_.tokens.size();
  for (const Candidate& seen : row.seen) row.logits[seen.column] = penalized_logit(row, seen.logit);
  if (const int end = model_.columns[kEnd]; penalizes_end_ && end >= 0)
    row.logits[end] = penalized_logit(row, row.end_logit);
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
  const int token = model_.tokens[chosen.column];
  if (token == kEnd) return {kEnd, row.end_logit};
  for (const Candidate& seen : row.seen)
    if (seen.column == chosen.column) return {token, seen.logit};  // as it was before the penalty
  return {token, chosen.logit};
}

void Search::widen(Sentence& sentence, const Prediction* rows) {
  std::vector<Hypothesis>& beams = sentence.beams;
  const Index length = sentence.length(), width = method_.width;
  extensions_.clear(), endings_.clear();
  for (int i = 0; i < int(beams.size()); ++i) {
    const Prediction& row = rows[i];
    const bool renormalizes = method_.renormalizes() && row.forced < 0;
    const float so_far = renormalizes ? beams[i].score - log_mass(row, may_end(length)) : beams[i].score;
    const auto extend = [&](int token, float logit, bool is_seen) {
      const float log_probability = row.log_probability(logit);
      const float score = (is_seen ? penalized(log_probability) : log_probability) + so_far;
      if (!(score > -kInfinity) || (Index(extensions_.size()) == width && score <= extensions_.back().score))
        return false;
      if (Index(extensions_.size()) == width) extensions_.pop_back();
      const auto worse = [score](const Extension& other) { return other.score < score; };
      extensions_.insert(std::find_if(extensions_.begin(), extensions_.end(), worse),
                         {score, log_probability + float(beams[i].log_probability), i, token});
      return true;
    };
    endings_.push_back((row.forced < 0 ? end_score(row) : row.log_probability(row.end_logit)) + so_far);
    if (row.forced >= 0) {
      extend(row.forced, row.forced_logit, false);
      continue;
    }
    for (const Candidate& candidate : row.best)
      if (!extend(model_.tokens[candidate.column], candidate.logit, false)) break;
    for (const Candidate& seen : row.seen)
      if (generator_.allows(row, seen.column)) extend(model_.tokens[seen.column], seen.logit, true);
  }
  const double hope = extensions_.empty() ? -kInfinity : extensions_[0].score;
  if (length < Index(rules_.opening.size())) sentence.given = hope;

  // An ending counts if it would have earned a place in the beam.
  const bool capped = length == sentence.job->cap;
  const float last = Index(extensions_.size()) < width ? -kInfinity : extensions_.back().score;
  // Where the count stops the search, it must beat the other endings to that place too, as in transformers.
  const auto is_crowded_out = [&](float score) {
    Index rivals = 0;
    for (const Extension& extension : extensions_) rivals += extension.score > score;
    for (const float ending : endings_) rivals += ending > score;
    return rivals >= width;
  };
  for (std::size_t i = 0; i < beams.size(); ++i) {
    const float ending = endings_[i];
    if (capped || (ending > last && may_end(length) && !(rules_.stop_early && is_crowded_out(ending))))
      finish(sentence, beams[i], rows[i], ending);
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
    next.score = extensions_[i].score, next.log_probability = extensions_[i].log_probability;
  }
  beams.swap(sentence.spare);
}

// What the rules force was no choice, and has no say in the ranking: the opening, and the end at a stated length.
void Search::finish(Sentence& sentence, const Hypothesis& beam, const Prediction& row, float ending) const {
  std::vector<Output>& outputs = sentence.job->outputs;
  const Index length = beam.ids.size();
  const double chosen = (length == rules_.stated_end ? beam.score : ending) - sentence.given;
  const double rank = chosen / std::pow(length + 1, rules_.length_penalty);
  const auto worse = [rank](const Output& other) { return other.rank < rank; };
  const float log_probability = row.log_probability(row.end_logit) + float(beam.log_probability);
  outputs.insert(std::find_if(outputs.begin(), outputs.end(), worse), {beam.ids, log_probability, rank});
  if (Index(outputs.size()) >= method_.width)
    sentence.to_beat = rules_.stop_early ? kInfinity : outputs[method_.width - 1].rank;
}

}  // namespace dragoman::engine
