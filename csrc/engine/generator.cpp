#include "generator.h"

#include <cmath>
#include <tuple>

namespace dragoman::engine {
namespace {

// Σ e^(logit - top). Beside 8-bit products, half a percent on the smaller terms is nothing, and it halves the work:
// the integer 2²³ (y + 127), read as a float, is 2^y drawn in straight lines, which a parabola then bends.
float sum_of_exps(const float* logits, Index width, float top, bool exact) {
  Floats totals[4] = {};
  for (const float* at = logits; at < logits + width; at += kPadding) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Floats x = load(at + v * kLanes) - top;
      if (exact) {
        totals[v] += exp(x);
        continue;
      }
      const Floats y = fused(x, splat(1.44269504f * (1 << 23)), splat(127 << 23));
      const Integers bits = __builtin_convertvector(y > 0 ? y : Floats{}, Integers);
      const Floats m = Floats((bits & 0x7FFFFF) | 0x3F800000);
      totals[v] =
          fused(Floats(bits), fused(fused(m, splat(0.234375f), splat(-0.703125f)), m, splat(1.46875f)), totals[v]);
    }
  }
  return sum(totals[0] + totals[1] + (totals[2] + totals[3]));
}

// The highest logit in each lane.
inline Floats tops_of(const float* logits, Index width) {
  Floats tops = splat(-kInfinity);
  for (const float* at = logits; at < logits + width; at += kPadding) {
    const Floats first = at_least(load(at), load(at + kLanes)),
                 second = at_least(load(at + 2 * kLanes), load(at + 3 * kLanes));
    tops = at_least(tops, at_least(first, second));
  }
  return tops;
}

// A logit that at least `count` of the lanes' own highest are above, or -∞. No best candidate is at or below it.
float bar_from(Floats tops, int count) {
  float bar = -kInfinity;
  for (int lane = 0; count < kLanes && lane < kLanes; ++lane)
    bar = std::max(bar, __builtin_popcount(lanes_above(tops, tops[lane])) >= count ? tops[lane] : -kInfinity);
  return bar;
}

}  // namespace

Generator::Generator(const Model& model, const Method& method, Team& team)
    : model_(model),
      method_(method),
      team_(team),
      wanted_(method.kind == Method::kGreedy || method.kind == Method::kBeam ? method.width : 0),
      banned_(model.tokens.size()),
      best_(team.size()) {
  for (const int token : method.rules.banned)
    if (const int column = model.columns[token]; column >= 0) banned_[column] = true, banned_columns_.push_back(column);
  std::sort(banned_columns_.begin(), banned_columns_.end());
}

void Generator::Sums::resize(Index rows, Index blocks) {
  tops = top_memory.matrix(rows, blocks), sums = sum_memory.matrix(rows, blocks);
}

std::pair<float, float> Generator::Sums::top_and_log_sum(Index row) const {
  Floats highest = splat(-kInfinity), total = {};
  each_vector(tops.columns,
              [&](Index i, auto lanes) { highest = at_least(highest, lanes.load(tops[row] + i, -kInfinity)); });
  const float top = largest(highest);
  each_vector(tops.columns, [&](Index i, auto lanes) {
    total = fused(lanes.load(sums[row] + i), exp(lanes.load(tops[row] + i, -kInfinity) - top), total);
  });
  return {top, std::log(sum(total))};
}

std::vector<Prediction>& Generator::rows(Index count) {
  if (Index(rows_.size()) < count) {
    rows_.resize(count);
    for (auto& best : best_) best.resize(count);
  }
  return rows_;
}

bool Generator::allows(const Prediction& row, int column) const {
  if (column >= Index(banned_.size()) || banned_[column]) return false;
  const int token = model_.tokens[column];
  return token != kEnd && std::find(row.repeats.begin(), row.repeats.end(), token) == row.repeats.end();
}

void Generator::predict(const Inputs& inputs) {
  const Linear& layer = model_.generator;
  const Index rows = inputs.rows();
  all_.resize(rows, layer.blocks());
  if (method_.renormalizes()) rest_.resize(rows, layer.blocks());
  if (method_.penalizes()) find_offsets(inputs);
  if (method_.kind == Method::kSampling) logits_ = logit_memory_.matrix(rows, layer.outputs());
  for (Index row = 0; row < rows; ++row) {
    rows_[row].end_logit = rows_[row].forced_logit = -kInfinity;
    for (auto& best : best_) best[row].clear();
  }
  team_.run(layer.blocks(), [&](Index block, int thread) {
    alignas(64) float logits[kTileRows][Linear::kWidestBlock];
    each_block({0, rows}, kTileRows, [&](Range strip) {
      layer.multiply(inputs, strip, layer.block(block), logits[0], Linear::kWidestBlock, false);
      for (Index row = strip.begin; row < strip.end; ++row)
        reduce(row, block, logits[row - strip.begin], best_[thread][row]);
    });
  });
  for (Index row = 0; row < rows; ++row) conclude(row);
}

void Generator::find_offsets(const Inputs& inputs) {
  const Linear& layer = model_.logit_offset;
  alignas(64) float offsets[kTileRows][Linear::kWidestBlock];
  each_block({0, inputs.rows()}, kTileRows, [&](Range strip) {
    layer.multiply(inputs, strip, layer.block(0), offsets[0], Linear::kWidestBlock, false);
    for (Index row = strip.begin; row < strip.end; ++row) rows_[row].offset = offsets[row - strip.begin][0];
  });
}

void Generator::reduce(Index row, Index block, float* logits, std::vector<Candidate>& best) {
  Prediction& prediction = rows_[row];
  const Range columns = model_.generator.block(block);
  const Index width = columns.size();
  const auto pick = [&](int token, float& logit) {
    if (const Index at = model_.columns[token] - columns.begin; at >= 0 && at < width) logit = logits[at];
  };
  pick(kEnd, prediction.end_logit);
  if (prediction.forced >= 0) pick(prediction.forced, prediction.forced_logit);
  if (logits_) std::copy_n(logits, width, logits_[row] + columns.begin);

  const Floats tops = tops_of(logits, width);
  const float top = all_.tops[row][block] = largest(tops);
  if (method_.scored) all_.sums[row][block] = sum_of_exps(logits, width, top, model_.settings.exact);
  if (method_.penalizes() || method_.renormalizes()) set_aside(row, block, logits);
  if (!wanted_) return;

  // At most so many of the highest logits are no candidates.
  const int forbidden = 1 + method_.rules.banned.size() + prediction.repeats.size() + prediction.seen.size();
  float bar = best.size() == wanted_ ? best.back().logit : bar_from(tops, wanted_ + forbidden);
  for (Index i = 0; top > bar && i < width; i += kLanes) {
    for (unsigned above = lanes_above(load(logits + i), bar); above; above &= above - 1) {
      const Index at = i + __builtin_ctz(above);
      const Candidate candidate{logits[at], int(columns.begin + at)};
      if (candidate.logit <= bar || !allows(prediction, candidate.column)) continue;
      if (best.size() < wanted_) best.push_back(candidate);
      auto place = best.end() - 1;
      for (; place != best.begin() && candidate.logit > place[-1].logit; --place) *place = place[-1];
      *place = candidate;
      if (best.size() == wanted_) bar = best.back().logit;
    }
  }
}

// Takes out of a block the tokens that the rules single out. What is left is summed anew, and not by subtraction,
// since a banned token can hold nearly all of the probability.
void Generator::set_aside(Index row, Index block, float* logits) {
  Prediction& prediction = rows_[row];
  const Range columns = model_.generator.block(block);
  const auto is_here = [&](Index column) { return column >= columns.begin && column < columns.end; };
  bool changed = false;
  const auto take_out = [&](Index column) {
    if (is_here(column)) logits[column - columns.begin] = -kInfinity, changed = true;
  };
  for (Candidate& seen : prediction.seen) {
    if (is_here(seen.column)) seen.logit = logits[seen.column - columns.begin];
    take_out(seen.column);
  }
  if (!method_.renormalizes()) return;

  take_out(model_.columns[kEnd]);
  for (const int token : prediction.repeats) take_out(model_.columns[token]);
  auto banned = std::lower_bound(banned_columns_.begin(), banned_columns_.end(), columns.begin);
  for (; banned != banned_columns_.end() && is_here(*banned); ++banned) take_out(*banned);
  float &top = rest_.tops[row][block], &sum = rest_.sums[row][block];
  top = all_.tops[row][block], sum = all_.sums[row][block];
  if (!changed) return;
  top = largest(tops_of(logits, columns.size()));
  sum = top > -kInfinity ? sum_of_exps(logits, columns.size(), top, model_.settings.exact) : 0;
}

void Generator::conclude(Index row) {
  Prediction& prediction = rows_[row];
  std::vector<Candidate>& best = prediction.best;
  best.swap(best_[0][row]);
  if (best_.size() > 1) {
    for (std::size_t thread = 1; thread < best_.size(); ++thread)
      best.insert(best.end(), best_[thread][row].begin(), best_[thread][row].end());
    std::sort(best.begin(), best.end());
    best.resize(std::min(best.size(), wanted_));
  }
  prediction.logits = logits_ ? logits_[row] : nullptr;
  prediction.top = prediction.log_sum = NAN;
  if (!method_.scored) return;
  std::tie(prediction.top, prediction.log_sum) = all_.top_and_log_sum(row);
  if (!method_.renormalizes()) return;
  const auto [top, log_sum] = rest_.top_and_log_sum(row);
  prediction.log_rest = top > -kInfinity ? prediction.log_probability(top) + log_sum : -kInfinity;
}

}  // namespace dragoman::engine
