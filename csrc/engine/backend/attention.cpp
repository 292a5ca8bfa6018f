#include "engine/backend/attention.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr int kKeysAtOnce = 4;
constexpr float kBeyond[] = {0, -kInfinity};  // a table, since a branch there is seldom foreseen

// The vectors 2 n and 2 n + 1 of a key or a value.
template <bool kFp32>
[[gnu::always_inline]] inline std::pair<Floats, Floats> load_pair(const Word* row, Index n) {
  if (kFp32) return {load(row + 2 * n * kLanes), load(row + (2 * n + 1) * kLanes)};
  const Words words = load<Words>(row + n * kLanes);
  return {Floats(words << 16), Floats(words)};
}

// Two bf16 in a word. The upper is rounded with the lower as its last bits, so that reading it takes no mask.
[[gnu::always_inline]] inline Words pack_pair(Floats even, Floats odd) {
  const Words low = (Words(even) + 0x8000) >> 16, magnitude = Words(abs(odd)), sign = Words(odd) ^ magnitude;
  const Words remainder = magnitude > low ? magnitude - low : Words{};
  return sign | ((remainder + 0x8000) & 0xFFFF0000) | low;
}

// Leaves each head's sum in all of its lanes, within each run of 2 kDistance lanes.
template <int kDistance>
inline Floats sum_by_head(Floats x, Index per_group) {
  if constexpr (kDistance == 0)
    return x;
  else
    return sum_by_head<kDistance / 2>(kDistance >= per_group ? x + shuffle_xor<kDistance>(x) : x, per_group);
}

// A group with few heads would waste most lanes of the softmax. So a vector holds the scores of kKeys keys, in runs.
template <int kKeys>
struct PackedScores {
  static constexpr int kRun = kLanes / kKeys;

  // From the products of kKeysAtOnce keys, which it overwrites.
  [[gnu::always_inline]] static void pack(Floats* products, const HeadLayout& heads, Floats* scores) {
    const auto fold = [&]<int kBit>(int a, int b) {
      butterfly<kBit>(products[a], products[b]);
      products[a] += products[b];
    };
    if constexpr (kKeys == 2) {
      fold.template operator()<kLanes / 2>(0, 1);
      fold.template operator()<kLanes / 2>(2, 3);
    } else if constexpr (kKeys == 4) {
      fold.template operator()<kLanes / 2>(0, 2);
      fold.template operator()<kLanes / 2>(1, 3);
      fold.template operator()<kLanes / 4>(0, 1);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kKeysAtOnce / kKeys; ++i)
      scores[i] = sum_by_head<kRun / 2>(products[i * kKeys], heads.per_group) * heads.scale;
  }

  template <class Combine>
  [[gnu::always_inline]] static Floats over_keys(Floats x, Combine combine) {
    if constexpr (kKeys > 1) x = combine(x, shuffle_xor<kLanes / 2>(x));
    if constexpr (kKeys > 2) x = combine(x, shuffle_xor<kLanes / 4>(x));
    return x;
  }

  // To a whole vector for each key.
  template <int kKey = 0>
  [[gnu::always_inline]] static void unpack(Floats packed, Floats* out) {
    out[kKey] = shuffle(packed, [](int lane) { return kKey * kRun + lane % kRun; });
    if constexpr (kKey + 1 < kKeys) unpack<kKey + 1>(packed, out);
  }
};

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

template <bool kFp32, int kKeys>
void attend_group(const HeadLayout heads, Index group, Matrix queries, KVEntries keys, RelativeBias relative,
                  Matrix out, Matrix weights, Floats* scores) {
  using Packed = PackedScores<kKeys>;
  constexpr Index kPacking = kFp32 ? 1 : 2;
  const Index first = group * heads.vectors * kLanes, stride = round_up(keys.count, kKeysAtOnce);
  const Index key_offset = keys.offset + first / kPacking, to_value = heads.width() / kPacking;

  Floats* packed = scores + queries.rows * stride;
  const float bias_share = heads.per_group / (heads.scale * kLanes);  // of each lane, before they are summed and scaled

  // scores = scale q kᵀ + bias, and -∞ beyond the last key
  for (Index key = 0; key < keys.count; key += kKeysAtOnce) {
    const Word* rows[kKeysAtOnce];
    float beyond[kKeysAtOnce];
    for (int i = 0; i < kKeysAtOnce; ++i) {
      rows[i] = keys.entries[std::min(key + i, keys.count - 1)] + key_offset;
      beyond[i] = kBeyond[key + i >= keys.count];
    }
    for (Index query = 0; query < queries.rows; ++query) {
      const float* q = queries[query] + first;
      Floats evens[kKeysAtOnce] = {}, odds[kKeysAtOnce] = {};
      if (relative.biases) {
#pragma GCC unroll 4
        for (int i = 0; i < kKeysAtOnce; ++i)
          evens[i] =
              relative.biases[relative.buckets[query - std::min(key + i, keys.count - 1)] * heads.groups + group] *
              bias_share;
      }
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
      for (int i = 0; i < kKeysAtOnce; ++i) evens[i] += odds[i] + beyond[i];
      Packed::pack(evens, heads, packed + (query * stride + key) / kKeys);
    }
  }

  Floats inverse_totals[kMaxQueries];  // of each softmax
  for (Index query = 0; query < queries.rows; ++query) {
    const Floats* own = packed + query * stride / kKeys;
    Floats *row = scores + query * stride, max_score = broadcast(-kInfinity), total = {};
    for (Index i = 0; i < stride / kKeys; ++i) max_score = max(max_score, own[i]);
    max_score = Packed::over_keys(max_score, [](Floats a, Floats b) { return max(a, b); });
    for (Index i = 0; i < stride / kKeys; ++i) {
      const Floats exponentials = exp(own[i] - max_score);
      total += exponentials;
      Packed::unpack(exponentials, row + i * kKeys);
    }
    inverse_totals[query] = 1 / Packed::over_keys(total, [](Floats a, Floats b) { return a + b; });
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

template <bool kFp32>
auto kernel_for(const HeadLayout& heads) {
  const Index keys = kLanes / heads.per_group;
  return keys >= 4 ? attend_group<kFp32, 4> : keys == 2 ? attend_group<kFp32, 2> : attend_group<kFp32, 1>;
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
    store(entry + i, pack_pair(load(key_and_value + 2 * i), load(key_and_value + 2 * i + kLanes)));
}

void attend(const HeadLayout& heads, Matrix queries, KVEntries keys, RelativeBias relative, Matrix out, Matrix weights,
            Buffer& buffer) {
  Floats* scores = buffer.get<Floats>(2 * queries.rows * round_up(keys.count, kKeysAtOnce));
  const auto kernel = heads.fp32 ? kernel_for<true>(heads) : kernel_for<false>(heads);
  for (Index group = 0; group < heads.groups; ++group)
    kernel(heads, group, queries, keys, relative, out, weights, scores);
}

}  // namespace dragoman::DRAGOMAN_ISA
