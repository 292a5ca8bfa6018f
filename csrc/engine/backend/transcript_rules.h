// Whisper's part of a search: the language and the silence that it detects at the first step, and the rules by which
// its timestamps pair up. engines/search/detection.py and logits_processors.py are the reference.
#pragma once

#include "engine/backend/output_layer.h"
#include "engine/backend/sentence.h"

namespace dragoman::DRAGOMAN_ISA {

class TranscriptRules {
 public:
  TranscriptRules(const Model& model, const SearchOptions& options)
      : model_(model), options_(options), first_time_(column_from(options.first_timestamp)) {
    for (const int token : options.banned_first) banned_first_.push_back(model.columns[token]);
    for (const int token : options.banned)
      if (is_time(token)) banned_times_.push_back(model.columns[token]);
  }

  // Before the output layer. The timestamps are no candidates yet: their logits are kept for `pair_timestamps`.
  void prepare(const Sentence& sentence, const std::vector<int>& ids, Prediction& row) const {
    TranscriptMask& mask = row.transcript = {};
    if (ids.empty() && options_.no_speech) row.keep_from = 0;
    const Index forced = sentence.job->target.size();
    if (Index(ids.size()) < forced || row.is_choosing) return;
    const std::span written = std::span(ids).subspan(forced);
    if (written.empty()) {
      mask.banned = banned_first_;
      mask.may_end = std::count(begin(options_.banned_first), end(options_.banned_first), kEos) == 0;
    }
    if (!options_.first_timestamp) return;
    row.keep_from = std::min(row.keep_from, first_time_);
    mask.text_end = written.empty() || has_closed(written) ? 0 : first_time_;
    if (written.empty()) mask.may_end = false;
  }

  // After it: forces the likeliest language, and notes what the job reports.
  void detect(Job& job, Index length, Prediction& row) const {
    const auto logit = [&](int token) {
      return model_.columns[token] == kNoColumn ? -kInfinity : row.logits[model_.columns[token]];
    };
    if (length == 0) job.detection = {std::exp(row.log_probability(logit(options_.no_speech))), 1, 0};
    if (length == 0 && !job.languages.empty()) {
      const auto is_less_likely = [&](int a, int b) { return logit(a) < logit(b); };
      const int language = *std::max_element(job.languages.begin(), job.languages.end(), is_less_likely);
      double total = 0;
      for (const int other : job.languages) total += std::exp(logit(other) - logit(language));
      job.detection.language = 1 / total;
      job.target[options_.opening.length] = language;
      if (options_.opening.length == 0) {
        row.forced = language;
        row.forced_logit = logit(language);
      }
    }
    if (row.forced != kNoToken && length >= Index(options_.opening.length))
      job.detection.forced += row.log_probability(row.forced_logit);
  }

  // After it too: admits the timestamps that may follow what has been written since the forced tokens.
  // penalize(logit) is what a repetition penalty leaves of one.
  template <class Penalize>
  void pair_timestamps(std::span<const int> written, float eos_logit, Penalize penalize, Prediction& row) {
    const Range times = row.transcript.times = allowed_times(written);
    if (times.size() <= 0) return;

    // A time is never sure to the frame, so all of them together compete with the best other token.
    float* logits = buffer_.get<float>(times.size());
    std::copy_n(row.logits + times.begin, times.size(), logits);
    for (const std::span<const int> columns :
         {std::span<const int>(banned_times_), std::span<const int>(row.blocked), row.transcript.banned})
      for (const int column : columns)
        if (times.contains(column)) logits[column - times.begin] = -kInfinity;
    float best_other = std::max(eos_logit, row.top_k.empty() ? -kInfinity : row.top_k[0].logit);
    for (const Candidate& candidate : row.penalized) {
      if (!row.allows(candidate.column)) continue;
      if (times.contains(candidate.column))
        logits[candidate.column - times.begin] = penalize(candidate.logit);
      else
        best_other = std::max(best_other, penalize(candidate.logit));
    }
    const auto [highest, log_total] = log_sum_exp(logits, times.size());
    if (log_total > best_other) {
      row.transcript.text_end = 0;
      row.transcript.may_end = false;
      row.top_k.clear();
    }

    if (Index(row.top_k.size()) == options_.beam && highest <= row.top_k.back().logit) return;
    for (const Candidate& candidate : row.penalized)
      if (times.contains(candidate.column)) logits[candidate.column - times.begin] = -kInfinity;
    for (Index i = 0; i < times.size(); ++i) {
      const bool is_full = Index(row.top_k.size()) == options_.beam;
      if (!(logits[i] > (is_full ? row.top_k.back().logit : -kInfinity))) continue;
      if (is_full) row.top_k.pop_back();
      const Candidate candidate{logits[i], int(times.begin + i)};
      row.top_k.insert(std::upper_bound(row.top_k.begin(), row.top_k.end(), candidate), candidate);
    }
  }

 private:
  // The first column whose token is this one or a later one.
  Index column_from(Index token) const {
    return std::lower_bound(model_.tokens.begin(), model_.tokens.end(), token) - model_.tokens.begin();
  }

  bool is_time(int token) const { return token >= options_.first_timestamp; }

  // A segment is a time, some text and a later time. The next one may begin at that same time.
  bool has_closed(std::span<const int> written) const {
    return written.size() > 1 && is_time(written.back()) && !is_time(written[written.size() - 2]);
  }

  Range allowed_times(std::span<const int> written) const {
    if (written.empty()) return {first_time_, column_from(options_.first_timestamp + DRAGOMAN_LATEST_START + 1)};
    const bool closed = has_closed(written);
    if (is_time(written.back()) && !closed) return {};
    const int latest = *std::max_element(written.begin(), written.end());
    return {std::max(first_time_, column_from(closed ? latest : latest + 1)), Index(model_.tokens.size())};
  }

  // After the highest logit.
  static std::pair<float, float> log_sum_exp(const float* logits, Index count) {
    Floats maxima = broadcast(-kInfinity), totals = {};
    each_vector(count, [&](Index i, auto lanes) { maxima = max(maxima, lanes.load(logits + i, -kInfinity)); });
    const float highest = reduce_max(maxima);
    if (highest == -kInfinity) return {highest, highest};
    each_vector(count, [&](Index i, auto lanes) { totals += exp(lanes.load(logits + i, -kInfinity) - highest); });
    return {highest, highest + std::log(reduce_sum(totals))};
  }

  const Model& model_;
  const SearchOptions& options_;
  const Index first_time_;                        // as a column
  std::vector<int> banned_first_, banned_times_;  // columns
  Buffer buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
