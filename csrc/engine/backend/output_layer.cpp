#include "engine/backend/output_layer.h"

#include <tuple>

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kPanelsPerCandidate = 3;  // in the first round of screening
constexpr Index kMaxScreenedShare = 3;    // a row that needs more than one panel in so many takes the whole layer
constexpr Index kSpareParts = 24;         // of a screened row's log-sum-exp: the end of each round, and the rest

// Σ e^(logit - max_logit)
float sum_of_exps(const float* logits, Index width, float max_logit, bool fp32) {
  Floats totals[4] = {};
  for (const float* at = logits; at < logits + width; at += kPadding) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Floats x = load(at + v * kLanes) - max_logit;
      totals[v] = fp32 ? totals[v] + exp(x) : add_fast_exp(totals[v], x);
    }
  }
  return reduce_sum(totals[0] + totals[1] + (totals[2] + totals[3]));
}

// The highest logit in each lane.
inline Floats lane_maxima(const float* logits, Index width) {
  Floats maxima = broadcast(-kInfinity);
  for (const float* at = logits; at < logits + width; at += kPadding) {
    const Floats first = max(load(at), load(at + kLanes)), second = max(load(at + 2 * kLanes), load(at + 3 * kLanes));
    maxima = max(maxima, max(first, second));
  }
  return maxima;
}

// A logit that at least `count` of the lanes' maxima are above, or -∞. None of the `count` best is at or below it.
float initial_threshold(Floats maxima, int count) {
  float threshold = -kInfinity;
  for (int lane = 0; count < kLanes && lane < kLanes; ++lane) {
    const int above = __builtin_popcount(mask_above(maxima, maxima[lane]));
    threshold = std::max(threshold, above >= count ? maxima[lane] : -kInfinity);
  }
  return threshold;
}

bool keeps_logits(const SearchOptions& options) {
  return options.method == DRAGOMAN_SAMPLING || options.no_speech || options.first_timestamp;
}

}  // namespace

OutputLayer::OutputLayer(const Model& model, const SearchOptions& options, ThreadPool& pool)
    : model_(model),
      options_(options),
      pool_(pool),
      k_(options.teacher_forcing || (options.method == DRAGOMAN_SAMPLING && !options.first_timestamp) ? 0
                                                                                                      : options.beam),
      suppressed_(model.tokens.size(), false),
      top_k_(pool.size()),
      picked_(pool.size()) {
  const bool has_room = 2 * kPanelsPerCandidate * Index(k_) < model.output_signs.panels / kMaxScreenedShare;
  if (k_ > 0 && has_room && !keeps_logits(options)) screening_.emplace(model.output_signs, options.scored, pool);
  suppressed_.resize(model.output.outputs(), true);
  const auto suppress = [&](int token) {
    if (model.columns[token] == kNoColumn) return;
    suppressed_[model.columns[token]] = true;
    suppressed_columns_.push_back(model.columns[token]);
  };
  suppress(kEos);
  for (const int token : options.banned) suppress(token);
  std::sort(suppressed_columns_.begin(), suppressed_columns_.end());
}

void OutputLayer::LogSumExp::resize(Index rows, Index blocks) {
  maxima = maxima_buffer.matrix(rows, blocks);
  sums = sums_buffer.matrix(rows, blocks);
}

std::pair<float, float> OutputLayer::LogSumExp::max_and_log_sum(Index row, Index blocks) const {
  Floats highest = broadcast(-kInfinity), total = {};
  each_vector(blocks, [&](Index i, auto lanes) { highest = max(highest, lanes.load(maxima[row] + i, -kInfinity)); });
  const float max_logit = reduce_max(highest);
  each_vector(blocks, [&](Index i, auto lanes) {
    total = fma(lanes.load(sums[row] + i), exp(lanes.load(maxima[row] + i, -kInfinity) - max_logit), total);
  });
  return {max_logit, std::log(reduce_sum(total))};
}

float* OutputLayer::Block::find(Index column) const {
  if (!columns.contains(column)) return nullptr;
  if (listed.empty()) return logits + column - columns.begin;
  const auto found = std::lower_bound(listed.begin(), listed.end(), column);
  return *found == column ? logits + (found - listed.begin()) : nullptr;
}

const Linear& OutputLayer::layer_of(Index row) const {
  return rows_[row].shortlist ? rows_[row].shortlist->layer() : model_.output;
}

std::vector<Prediction>& OutputLayer::rows(Index count) {
  if (Index(rows_.size()) < count) {
    rows_.resize(count, {.suppressed = suppressed_.data()});
    for (auto& by_row : top_k_) by_row.resize(count);
  }
  return rows_;
}

Index OutputLayer::predict(const Activations& inputs) {
  const Linear& layer = model_.output;
  const Index rows = inputs.rows();
  all_.resize(rows, layer.blocks() + kSpareParts);
  if (options_.renormalize) rest_.resize(rows, layer.blocks() + kSpareParts);
  if (options_.penalizes()) compute_logit_offsets(inputs);
  if (keeps_logits(options_)) logits_ = logit_buffer_.matrix(rows, layer.outputs());
  for (Index row = 0; row < rows; ++row) {
    rows_[row].eos_logit = rows_[row].forced_logit = -kInfinity;
    for (Candidate& candidate : rows_[row].penalized) candidate.logit = -kInfinity;
    if (logits_ && rows_[row].shortlist) std::fill_n(logits_[row], logits_.columns, -kInfinity);
    for (auto& by_row : top_k_) by_row[row].clear();
  }
  screened_.assign(rows, {});
  if (screening_) {
    screening_->estimate(inputs);
    pool_.parallel_for(rows, [&](Index row, int thread) {
      if (predict_screened(inputs, row, thread)) return;
      screened_[row].parts = 0;
      top_k_[thread][row].clear();
    });
  }
  tasks_.clear();
  for (Index first = 0, end = 0; first < rows; first = end) {
    end = first + 1;
    if (screened_[first].parts) continue;
    while (end < rows && !screened_[end].parts && rows_[end].shortlist == rows_[first].shortlist) ++end;
    // A run of blocks is prefetched as one stream, and fills whole cache lines of the log-sum-exp's parts.
    const Index blocks = layer_of(first).blocks(),
                run = std::clamp<Index>(blocks / (8 * pool_.size()), 1, kFloatsPerLine);
    each_block({0, blocks}, run, [&](Range some) { tasks_.push_back({{first, end}, some}); });
  }
  pool_.parallel_for(tasks_.size(), [&](Index task, int thread) {
    const auto [some_rows, blocks] = tasks_[task];
    for (Index block = blocks.begin; block < blocks.end; ++block) predict_block(inputs, some_rows, block, thread);
  });
  Index logits = 0;
  for (Index row = 0; row < rows; ++row) {
    merge_blocks(row);
    logits += screened_[row].panels * kPanelRows + (screened_[row].parts ? 0 : layer_of(row).outputs());
  }
  return logits;
}

// In rounds of doubling size, the likeliest panels first, until none is left that could rival the best logit so far.
// Returns false if they are so many that the row does better with the whole layer.
bool OutputLayer::predict_screened(const Activations& inputs, Index row, int thread) {
  const Prediction& prediction = rows_[row];
  if (prediction.is_choosing) return false;
  std::vector<Candidate>& top_k = top_k_[thread][row];
  std::vector<int>& panels = picked_[thread];
  panels.clear();
  screening_->pick_column(row, model_.columns[kEos], panels);
  if (prediction.forced != kNoToken) screening_->pick_column(row, model_.columns[prediction.forced], panels);
  for (const auto* singled_out : {&prediction.bonuses, &prediction.penalized})
    for (const Candidate& candidate : *singled_out) screening_->pick_column(row, candidate.column, panels);

  float best = -kInfinity;
  for (Index count = kPanelsPerCandidate * k_, room = model_.output_signs.panels / kMaxScreenedShare;; count *= 2) {
    screening_->pick_best(row, count, best, panels);
    if (panels.empty()) break;
    if ((room -= std::max<Index>(panels.size(), count / 2)) < 0) return false;
    predict_panels(inputs, row, panels, thread);
    panels.clear();
    // However far the best leads, a beam's other candidates must be more than its neighbours.
    if (top_k.size() < k_ || screened_[row].panels < kPanelsPerCandidate * Index(k_)) continue;
    const bool eos_counts = prediction.may_end && !options_.penalizes();
    best = std::max(top_k[0].logit, eos_counts ? prediction.eos_logit : -kInfinity);
  }
  std::sort(top_k.begin(), top_k.end());  // equal logits too, which came in the order of their rounds

  const Index part = screened_[row].parts++;
  if (!options_.scored) return true;
  all_.maxima[row][part] = screening_->log_unpicked(row);
  all_.sums[row][part] = 1;
  if (options_.renormalize) {
    rest_.maxima[row][part] = all_.maxima[row][part];
    rest_.sums[row][part] = 1;
  }
  return true;
}

void OutputLayer::predict_panels(const Activations& inputs, Index row, std::vector<int>& panels, int thread) {
  std::ranges::sort(panels);
  screened_[row].panels += panels.size();
  alignas(kCacheLine) float logits[Linear::kMaxBlock];
  int columns[Linear::kMaxBlock];
  each_block({0, Index(panels.size())}, Linear::kMaxBlock / kPanelRows, [&](Range some) {
    const Index count = some.size() * kPanelRows;
    model_.output.gemv_panels(inputs, row, std::span(panels).subspan(some.begin, some.size()), logits);
    std::fill(logits + count, logits + padded(count), -kInfinity);
    for (Index i = 0; i < some.size(); ++i)
      std::iota(columns + i * kPanelRows, columns + (i + 1) * kPanelRows, panels[some.begin + i] * int(kPanelRows));
    const Range within{columns[0], columns[count - 1] + 1};
    reduce_block(row, {screened_[row].parts++, padded(count), within, {columns, std::size_t(count)}, logits},
                 top_k_[thread][row]);
  });
}

void OutputLayer::predict_block(const Activations& inputs, Range rows, Index number, int thread) {
  const Linear& layer = layer_of(rows.begin);
  const Range outputs = layer.block(number);
  Block block{number, outputs.size(), outputs};
  if (const Shortlist* shortlist = rows_[rows.begin].shortlist) {
    const std::span<const int> rest = std::span(shortlist->columns()).subspan(outputs.begin);
    block.listed = rest.first(std::min<Index>(rest.size(), outputs.size()));
    block.columns = {block.listed.front(), block.listed.back() + 1};
  }
  alignas(kCacheLine) float logits[kEngineTileRows][Linear::kMaxBlock];
  each_block(rows, kEngineTileRows, [&](Range strip) {
    layer.gemm_strip(inputs, strip, outputs, logits[0], Linear::kMaxBlock, false);
    for (Index row = strip.begin; row < strip.end; ++row) {
      block.logits = logits[row - strip.begin];
      reduce_block(row, block, top_k_[thread][row]);
    }
  });
}

void OutputLayer::compute_logit_offsets(const Activations& inputs) {
  const Linear& layer = model_.logit_offset;
  alignas(kCacheLine) float offsets[kEngineTileRows][Linear::kMaxBlock];
  each_block({0, inputs.rows()}, kEngineTileRows, [&](Range strip) {
    layer.gemm_strip(inputs, strip, layer.block(0), offsets[0], Linear::kMaxBlock, false);
    for (Index row = strip.begin; row < strip.end; ++row) rows_[row].logit_offset = offsets[row - strip.begin][0];
  });
}

void OutputLayer::reduce_block(Index row, const Block& block, std::vector<Candidate>& top_k) {
  Prediction& prediction = rows_[row];
  const Range columns = block.columns;
  const Index width = block.width;
  const float* logits = block.logits;
  const auto is_earlier = [&](const Candidate& bonus) { return bonus.column < columns.begin; };
  auto bonus = std::partition_point(prediction.bonuses.begin(), prediction.bonuses.end(), is_earlier);
  for (; bonus != prediction.bonuses.end() && bonus->column < columns.end; ++bonus)
    if (float* logit = block.find(bonus->column)) *logit += bonus->logit;

  const auto gather = [&](int token, float& logit) {
    if (const float* found = block.find(model_.columns[token])) logit = *found;
  };
  gather(kEos, prediction.eos_logit);
  if (prediction.forced != kNoToken) gather(prediction.forced, prediction.forced_logit);
  if (columns.end > prediction.keep_from && block.listed.empty())
    std::copy_n(logits, width, logits_[row] + columns.begin);
  for (std::size_t at = 0; logits_ && at < block.listed.size(); ++at) logits_[row][block.listed[at]] = logits[at];

  const Floats maxima = lane_maxima(logits, width);
  const float max_logit = all_.maxima[row][block.number] = reduce_max(maxima);
  if (options_.scored) all_.sums[row][block.number] = sum_of_exps(logits, width, max_logit, model_.fp32);
  if (options_.penalizes() || options_.renormalize) mask_block(row, block);
  if (k_ == 0 || columns.begin >= prediction.transcript.text_end) return;

  // At most so many of the highest logits are no candidates.
  const int excluded = prediction.is_choosing || columns.end > prediction.transcript.text_end
                           ? width
                           : suppressed_columns_.size() + prediction.blocked.size() + prediction.penalized.size() +
                                 prediction.transcript.banned.size();
  float threshold = top_k.size() == k_ ? top_k.back().logit : initial_threshold(maxima, k_ + excluded);
  for (Index i = 0; max_logit > threshold && i < width; i += kLanes) {
    for (unsigned above = mask_above(load(logits + i), threshold); above; above &= above - 1) {
      const Index at = i + __builtin_ctz(above);
      const Candidate candidate{logits[at], block.column(at)};
      if (candidate.logit <= threshold || !prediction.allows(candidate.column)) continue;
      if (top_k.size() < k_) top_k.push_back(candidate);
      auto place = top_k.end() - 1;  // insertion sort
      for (; place != top_k.begin() && candidate.logit > place[-1].logit; --place) *place = place[-1];
      *place = candidate;
      if (top_k.size() == k_) threshold = top_k.back().logit;
    }
  }
}

// Masks the columns that the logits processors single out. What is left is summed anew, and not by subtraction,
// since a banned token can hold nearly all of the probability.
void OutputLayer::mask_block(Index row, const Block& block) {
  Prediction& prediction = rows_[row];
  const Range columns = block.columns;
  bool changed = false;
  const auto mask = [&](Index column) {
    float* logit = block.find(column);
    if (!logit) return;
    *logit = -kInfinity;
    changed = true;
  };
  for (Candidate& candidate : prediction.penalized) {
    if (const float* logit = block.find(candidate.column)) candidate.logit = *logit;
    mask(candidate.column);
  }
  if (!options_.renormalize) return;

  for (const int column : prediction.blocked) mask(column);
  auto column = std::lower_bound(suppressed_columns_.begin(), suppressed_columns_.end(), columns.begin);
  for (; column != suppressed_columns_.end() && columns.contains(*column); ++column) mask(*column);
  float &max_logit = rest_.maxima[row][block.number], &sum = rest_.sums[row][block.number];
  if (changed) {
    max_logit = reduce_max(lane_maxima(block.logits, block.width));
    sum = max_logit > -kInfinity ? sum_of_exps(block.logits, block.width, max_logit, model_.fp32) : 0;
  } else {
    max_logit = all_.maxima[row][block.number];
    sum = all_.sums[row][block.number];
  }
}

void OutputLayer::merge_blocks(Index row) {
  Prediction& prediction = rows_[row];
  std::vector<Candidate>& top_k = prediction.top_k;
  top_k.swap(top_k_[0][row]);
  if (top_k_.size() > 1) {
    for (std::size_t thread = 1; thread < top_k_.size(); ++thread)
      top_k.insert(top_k.end(), top_k_[thread][row].begin(), top_k_[thread][row].end());
    std::sort(top_k.begin(), top_k.end());
    top_k.resize(std::min(top_k.size(), k_));
  }
  prediction.logits = logits_ ? logits_[row] : nullptr;
  prediction.max_logit = prediction.log_sum = NAN;
  if (!options_.scored) return;
  const Index blocks = screened_[row].parts ? screened_[row].parts : layer_of(row).blocks();
  std::tie(prediction.max_logit, prediction.log_sum) = all_.max_and_log_sum(row, blocks);
  if (!options_.renormalize) return;
  const auto [max_logit, log_sum] = rest_.max_and_log_sum(row, blocks);
  prediction.log_rest = max_logit > -kInfinity ? prediction.log_probability(max_logit) + log_sum : -kInfinity;
}

}  // namespace dragoman::DRAGOMAN_ISA
