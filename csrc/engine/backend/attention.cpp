#include "engine/backend/attention.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr int kKeysAtOnce = 4;

// The vectors 2 n and 2 n + 1 of a key or a value.
template <bool kFp32>
[[gnu::always_inline]] inline std::pair<Floats, Floats> load_pair(const Word* row, Index n) {
  if (kFp32) return {load(row + 2 * n * kLanes), load(row + (2 * n + 1) * kLanes)};
  return unpack_bf16(load<Words>(row + n * kLanes));
}

// Leaves each head's sum in all of its lanes.
template <int kDistance = kLanes / 2>
inline Floats sum_by_head(Floats x, Index per_group) {
  if (kDistance >= per_group) x += shuffle_xor<kDistance>(x);
  if constexpr (kDistance > 1) return sum_by_head<kDistance / 2>(x, per_group);
  return x;
}

// out = scale Σ weights[key] value[key], for 2 kPairs vectors.
template <bool kFp32, int kPairs>
[[gnu::always_inline]] inline void weighted_sum(KVEntries keys, Index offset, const Floats* weights, Floats scale,
                                                float* out) {
  Floats sums[2 * kPairs] = {};
  for (Index key = 0; key < keys.count; ++key) {
    const Word* value = keys.entries[key] + offset;
#pragma GCC unroll 4
    for (int n = 0; n < kPairs; ++n) {
      const auto [even, odd] = load_pair<kFp32>(value, n);
      sums[2 * n] = fma(weights[key], even, sums[2 * n]);
      sums[2 * n + 1] = fma(weights[key], odd, sums[2 * n + 1]);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < 2 * kPairs; ++v) store(out + v * kLanes, sums[v] * scale);
}

template <bool kFp32>
void attend_group(const HeadLayout heads, Index group, Matrix queries, KVEntries keys, RelativeBias relative,
                  Matrix out, Matrix weights, Floats* scores) {
  constexpr Index kPacking = kFp32 ? 1 : 2;
  const Index first = group * heads.vectors * kLanes, stride = round_up(keys.count, kKeysAtOnce);
  const Index key_offset = keys.offset + first / kPacking, to_value = heads.width() / kPacking;

  // scores = scale q kᵀ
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
          const auto [even, odd] = load_pair<kFp32>(rows[i], n);
          __builtin_prefetch(rows[i] + to_value + n * kLanes * 2 / kPacking, 0, 2);
          evens[i] = fma(q_even, even, evens[i]);
          odds[i] = fma(q_odd, odd, odds[i]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kKeysAtOnce; ++i)
        scores[query * stride + key + i] = sum_by_head(evens[i] + odds[i], heads.per_group) * heads.scale;
    }
  }

  Floats inverse_totals[kMaxQueries];  // of each softmax
  for (Index query = 0; query < queries.rows; ++query) {
    Floats *row = scores + query * stride, max_score = broadcast(-kInfinity), total = {};
    for (Index key = 0; key < keys.count; ++key) {
      if (relative.biases) row[key] += relative.biases[relative.buckets[query - key] * heads.groups + group];
      max_score = max(max_score, row[key]);
    }
    for (Index key = 0; key < keys.count; ++key) total += row[key] = exp(row[key] - max_score);
    inverse_totals[query] = 1 / total;
    for (Index key = 0; weights && key < keys.count; ++key)
      weights[query][key] += reduce_sum(row[key] * inverse_totals[query]) * (1.0f / (kLanes * heads.groups));
  }

  for (Index v = 0; v < heads.vectors; v += 8) {
    const Index offset = key_offset + to_value + v * kLanes / kPacking;
    for (Index query = 0; query < queries.rows; ++query) {
      float* result = out[query] + first + v * kLanes;
      if (v + 8 <= heads.vectors)
        weighted_sum<kFp32, 4>(keys, offset, scores + query * stride, inverse_totals[query], result);
      else
        weighted_sum<kFp32, 2>(keys, offset, scores + query * stride, inverse_totals[query], result);
    }
  }
}

// Of kCount vectors whose lanes take turns among kCount heads, makes one vector for each head; or the reverse.
template <bool kSplits, int kCount>
[[gnu::always_inline]] inline void regroup(Floats (&vectors)[kCount]) {
#pragma GCC unroll 3
  for (int stage = 1; stage < kCount; stage *= 2) {
    Floats before[kCount];
    std::copy_n(vectors, kCount, before);
#pragma GCC unroll 4
    for (int i = 0; i < kCount / 2; ++i) {
      if (kSplits) {
        vectors[i] = shuffle(before[2 * i], before[2 * i + 1], [](int lane) { return 2 * lane; });
        vectors[kCount / 2 + i] = shuffle(before[2 * i], before[2 * i + 1], [](int lane) { return 2 * lane + 1; });
      } else {
        const Floats a = before[i], b = before[kCount / 2 + i];
        vectors[2 * i] = shuffle(a, b, [](int lane) { return lane / 2 + lane % 2 * kLanes; });
        vectors[2 * i + 1] = shuffle(a, b, [](int lane) { return (lane + kLanes) / 2 + lane % 2 * kLanes; });
      }
    }
  }
}

// Both layouts are padded with zeros, but not equally far.
template <bool kSplits, int kPerGroup = std::min(kLanes, 8)>
void rearrange(const HeadLayout heads, Matrix all, Matrix first, Index stride) {
  if constexpr (kPerGroup > 1)
    if (heads.per_group < kPerGroup) return rearrange<kSplits, kPerGroup / 2>(heads, all, first, stride);
  for (Index group = 0; group < heads.groups; ++group) {
    for (Index row = 0; row < all.rows; ++row) {
      float *together = all[row] + group * heads.vectors * kLanes, *apart = first[row] + group * kPerGroup * stride;
      for (Index n = 0; n < first.columns / kLanes; ++n) {
        Floats vectors[kPerGroup] = {};
#pragma GCC unroll 8
        for (int i = 0; i < kPerGroup; ++i) {
          if (!kSplits) vectors[i] = load(apart + i * stride + n * kLanes);
          if (kSplits && n * kPerGroup + i < heads.vectors) vectors[i] = load(together + (n * kPerGroup + i) * kLanes);
        }
        regroup<kSplits>(vectors);
#pragma GCC unroll 8
        for (int i = 0; i < kPerGroup; ++i) {
          if (kSplits) store(apart + i * stride + n * kLanes, vectors[i]);
          if (!kSplits && n * kPerGroup + i < heads.vectors) store(together + (n * kPerGroup + i) * kLanes, vectors[i]);
        }
      }
    }
  }
}

}  // namespace

void HeadLayout::split(Matrix all, Matrix first, Index stride) const { rearrange<true>(*this, all, first, stride); }

void HeadLayout::concat(Matrix first, Index stride, Matrix all) const { rearrange<false>(*this, all, first, stride); }

void HeadLayout::write_entry(const float* key_and_value, Word* entry) const {
  const Index words = entry_words();
  if (fp32) {
    std::memcpy(entry, key_and_value, words * sizeof(Word));
    return;
  }
  for (Index i = 0; i < words; i += kLanes)
    store(entry + i, pack_bf16(load(key_and_value + 2 * i), load(key_and_value + 2 * i + kLanes)));
}

void attend(const HeadLayout& heads, Matrix queries, KVEntries keys, RelativeBias relative, Matrix out, Matrix weights,
            Buffer& buffer) {
  Floats* scores = buffer.get<Floats>(queries.rows * round_up(keys.count, kKeysAtOnce));
  const auto kernel = heads.fp32 ? attend_group<true> : attend_group<false>;
  for (Index group = 0; group < heads.groups; ++group)
    kernel(heads, group, queries, keys, relative, out, weights, scores);
}

}  // namespace dragoman::DRAGOMAN_ISA
