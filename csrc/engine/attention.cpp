#include "attention.h"

namespace dragoman::engine {
namespace {

constexpr int kKeysAtOnce = 4;

// The vectors 2 n and 2 n + 1 of a key or a value.
template <bool kExact>
[[gnu::always_inline]] inline std::pair<Floats, Floats> load_pair(const Word* row, Index n) {
  if (kExact) return {load(row + 2 * n * kLanes), load(row + (2 * n + 1) * kLanes)};
  const Words words = load<Words>(row + n * kLanes);
  return {Floats(words << 16), Floats(words & 0xFFFF0000)};
}

// Leaves each head's sum in all of its lanes.
inline Floats sum_by_head(Floats x, Index together) {
#pragma GCC unroll 4
  for (Word distance = kLanes / 2; distance > 0; distance /= 2)
    if (distance >= together) x += __builtin_shuffle(x, lane_numbers() ^ distance);
  return x;
}

// out = scale Σ weights[key] value[key], for 2 kPairs vectors.
template <bool kExact, int kPairs>
[[gnu::always_inline]] inline void blend(Keys keys, Index offset, const Floats* weights, Floats scale, float* out) {
  Floats sums[2 * kPairs] = {};
  for (Index key = 0; key < keys.count; ++key) {
    const Word* value = keys.entries[key] + offset;
#pragma GCC unroll 4
    for (int n = 0; n < kPairs; ++n) {
      const auto [even, odd] = load_pair<kExact>(value, n);
      sums[2 * n] = fused(weights[key], even, sums[2 * n]);
      sums[2 * n + 1] = fused(weights[key], odd, sums[2 * n + 1]);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < 2 * kPairs; ++v) store(out + v * kLanes, sums[v] * scale);
}

template <bool kExact>
void attend_group(const Heads heads, Index group, Matrix queries, Keys keys, Relative relative, Matrix out,
                  float* weights, Floats* scores) {
  constexpr Index kPacking = kExact ? 1 : 2;
  const Index first = group * heads.vectors * kLanes, stride = round_up(keys.count, kKeysAtOnce);
  const Index key_offset = keys.offset + first / kPacking, to_value = heads.width() / kPacking;

  for (Index key = 0; key < keys.count; key += kKeysAtOnce) {
    const Word* rows[kKeysAtOnce];
    for (int i = 0; i < kKeysAtOnce; ++i) rows[i] = keys.entries[std::min(key + i, keys.count - 1)] + key_offset;
    for (Index query = 0; query < queries.rows; ++query) {
      const float* q = queries[query] + first;
      Floats evens[kKeysAtOnce] = {}, odds[kKeysAtOnce] = {};
      for (Index n = 0; n < heads.vectors / 2; ++n) {
        const Floats q_even = load(q + 2 * n * kLanes), q_odd = load(q + (2 * n + 1) * kLanes);
#pragma GCC unroll 4
        for (int i = 0; i < kKeysAtOnce; ++i) {
          const auto [even, odd] = load_pair<kExact>(rows[i], n);
          __builtin_prefetch(rows[i] + to_value + n * kLanes * 2 / kPacking, 0, 2);
          evens[i] = fused(q_even, even, evens[i]), odds[i] = fused(q_odd, odd, odds[i]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kKeysAtOnce; ++i)
        scores[query * stride + key + i] = sum_by_head(evens[i] + odds[i], heads.together) * heads.scale;
    }
  }

  Floats shares[kMostQueries];  // 1 / the sum of each softmax
  for (Index query = 0; query < queries.rows; ++query) {
    Floats *row = scores + query * stride, top = splat(-kInfinity), total = {};
    for (Index key = 0; key < keys.count; ++key) {
      if (relative.biases) row[key] += relative.biases[relative.buckets[query - key] * heads.groups + group];
      top = at_least(top, row[key]);
    }
    for (Index key = 0; key < keys.count; ++key) total += row[key] = exp(row[key] - top);
    shares[query] = 1 / total;
  }
  for (Index key = 0; weights && key < keys.count; ++key)
    weights[key] += sum(scores[key] * shares[0]) / (kLanes * heads.groups);

  for (Index v = 0; v < heads.vectors; v += 8) {
    const Index offset = key_offset + to_value + v * kLanes / kPacking;
    for (Index query = 0; query < queries.rows; ++query) {
      float* result = out[query] + first + v * kLanes;
      if (v + 8 <= heads.vectors)
        blend<kExact, 4>(keys, offset, scores + query * stride, shares[query], result);
      else
        blend<kExact, 2>(keys, offset, scores + query * stride, shares[query], result);
    }
  }
}

}  // namespace

void Heads::write_entry(const float* key_and_value, Word* entry) const {
  const Index words = entry_words();
  if (exact) {
    std::memcpy(entry, key_and_value, words * sizeof(Word));
    return;
  }
  for (Index i = 0; i < words; i += kLanes) {
    const Words even = load<Words>(key_and_value + 2 * i), odd = load<Words>(key_and_value + 2 * i + kLanes);
    store(entry + i, (even + 0x8000) >> 16 | ((odd + 0x8000) & 0xFFFF0000));
  }
}

void attend(const Heads& heads, Matrix queries, Keys keys, Relative relative, Matrix out, float* weights,
            Buffer& memory) {
  Floats* scores = memory.take<Floats>(queries.rows * round_up(keys.count, kKeysAtOnce));
  for (Index group = 0; group < heads.groups; ++group)
    (heads.exact ? attend_group<true> : attend_group<false>)(heads, group, queries, keys, relative, out, weights,
                                                             scores);
}

}  // namespace dragoman::engine
