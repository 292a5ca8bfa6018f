#include "engine/backend/blocked_attention.h"

#include <array>
#include <tuple>

#include "engine/backend/tile.h"
#include "engine/config.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kKeyBlock = 256, kMaxKeyBlocks = round_up(divide_up(kMaxSourcePositions, kKeyBlock), kLanes);
constexpr Index kPanelWidth = kEngineTileVectors * kLanes;
constexpr Index kPrefetchWords = 1024;
constexpr float kMiddleByte = 127.5f;  // which stands for a key's offset

enum class Product { kScores, kValues };

struct Strip {
  const Word *rows, *panels;
  Index row_stride, words;
  Matrix out;
  const float* factors;  // of values: for each row, kMaxKeyBlocks apart
};

// out = queries keysᵀ, or out += factor weights values. The keys and the weights are dot_int8's inputs.
template <bool kFp32, Product kProduct, int kRows>
void multiply_strip(const Strip& given) {
  const Strip strip = given;  // a copy, which no store can alias
  constexpr int kWords = kStepWords<kFp32>;
  const Word* b = strip.panels;
  for (Index column = 0; column < strip.out.columns; column += kPanelWidth) {
    Sums<kFp32> sums[kRows][kEngineTileVectors] = {};
    for (const Word *a = strip.rows, *end = a + strip.words; a < end; a += kWords, b += kWords * kPanelWidth) {
#pragma GCC unroll 4
      for (Index i = 0; i < kWords * kPanelWidth; i += kFloatsPerLine) __builtin_prefetch(b + kPrefetchWords + i);
      tile_step<kProduct == Product::kScores ? Inputs::kColumns : Inputs::kRows>(
          sums, a, strip.row_stride, [=](int v, int word) { return load<Words>(b + word * kPanelWidth + v * kLanes); });
    }
    end_tile(sums);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kEngineTileVectors; ++v) {
        float* out = strip.out[row] + column + v * kLanes;
        const Floats sum = __builtin_convertvector(sums[row][v], Floats);
        store(out,
              kProduct == Product::kScores ? sum : fma(sum, broadcast(strip.factors[row * kMaxKeyBlocks]), load(out)));
      }
    }
  }
}

template <bool kFp32, Product kProduct>
constexpr auto kStripKernels = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_strip<kFp32, kProduct, kIndices + 1>...};
}
(std::make_integer_sequence<int, kEngineTileRows>{});

// Where dot_int8 sums four products in 16 bits, any sum of their signed bytes must stay within 128, to which rounding
// may add 2. They are bytes 0 and 1, or 2 and 3, of two neighbouring words.
constexpr float kLargestByte = kDotWords > 1 ? 126 : 127;

// The furthest from 0 that a sum of some of these can lie.
inline Floats furthest_sum(Floats a, Floats b, Floats c, Floats d) {
  return 0.5f * (abs(a) + abs(b) + (abs(c) + abs(d)) + abs(a + b + (c + d)));
}

inline void hide(float* scores, Range keys) {
  for (Index i = keys.begin / kLanes * kLanes; i < keys.end; i += kLanes) {
    const Words offsets = lane_indices() + Word(i - keys.begin);  // those before the range wrap around
    store(scores + i, offsets < Word(keys.size()) ? broadcast(-kInfinity) : load(scores + i));
  }
}

inline float highest_score(const float* scores, Index count) {
  Floats highest = broadcast(-kInfinity);
  each_group(scores, count,
             [&](Index, const Floats(&x)[4]) { highest = max(highest, max(max(x[0], x[1]), max(x[2], x[3]))); });
  return reduce_max(highest);
}

// Writes e^(scale (score - highest)), and returns their sums by lane. In int8 they are bytes, with 255 for 1.
template <bool kFp32>
inline Floats exponentiate(const float* scores, Index count, float scale, float highest, Word* weights) {
  if constexpr (kFp32) {
    Floats totals = {};
    for (Index i = 0; i < count; i += kLanes) {
      const Floats weight = exp((load(scores + i) - highest) * scale);
      store(weights + i, weight);
      totals += weight;
    }
    return totals;
  }
  const Words bias = Words(broadcast(kRoundingBias));
  Words totals = {};
  each_group(scores, count, [&](Index word, const Floats(&x)[4]) {
    Words bytes[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) bytes[i] = Words(add_fast_exp(Floats(bias), x[i] - highest, scale, 255));
    totals += bytes[0] + bytes[1] + (bytes[2] + bytes[3]);
    store(weights + word,
          (bytes[0] ^ bytes[1] << 8 ^ bytes[2] << 16) ^ (bytes[3] << 24 ^ (bias ^ bias << 8 ^ kInputFlip)));
  });
  return to_floats(Ints(totals - bias * Word(count / kLanes)));
}

// The rounding of `quantize_by_lane`, undone.
inline float weight_of(const Word* weights, Index key, bool fp32) {
  if (fp32) return load<float>(weights + key);
  return (weights[key / kPadding * kLanes + key % kLanes] ^ kInputFlip) >> 8 * (key / kLanes % 4) & 0xFF;
}

}  // namespace

PackedHead::PackedHead(const HeadLayout& heads, Index keys, Word* memory, Index number)
    : heads_(heads), keys_(keys), width_(heads.head_width()), packing_(heads.fp32 ? 1 : 4) {
  memory += number * words(heads, keys);
  key_scales_ = reinterpret_cast<float*>(memory);
  key_offsets_ = key_scales_ + width_;
  value_scales_ = key_offsets_ + width_;
  value_offsets_ = value_scales_ + width_;
  key_panels_ = memory + 4 * width_;
  value_panels_ = key_panels_ + padded(keys) * width_ / packing_;
  value_sums_ = reinterpret_cast<float*>(value_panels_ + padded(keys) * width_ / packing_);
}

Index PackedHead::words(const HeadLayout& heads, Index keys) {
  const Index sums = kInputShift ? divide_up(keys, kKeyBlock) : 0;
  return heads.head_width() * (4 + 2 * padded(keys) / (heads.fp32 ? 1 : 4) + sums);
}

// The last key and value stand in for the padding, whose weights are 0.
void PackedHead::pack(Matrix keys, Matrix values) const {
  pack_keys(keys);
  pack_values(values);
}

void PackedHead::pack_keys(Matrix keys) const {
  const auto put = [&](Index word, auto words_of) {
    for (Index key = 0; key < padded(keys_); key += kLanes) {
      Words square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = words_of(keys[std::min(key + i, keys_ - 1)]);
      transpose(square);
      Word* first = key_panels_ + (key / kPanelWidth * width_ / packing_ + word) * kPanelWidth + key % kPanelWidth;
      for (int i = 0; i < kLanes; ++i) store(first + i * kPanelWidth, square[i]);
    }
  };
  if (heads_.fp32) {
    for (Index i = 0; i < width_; i += kLanes) put(i, [=](const float* key) { return load<Words>(key + i); });
    return;
  }
  for (Index first = 0; first < width_; first += kPadding) {
    Floats lows[4], highs[4], inverse_scales[4];
    for (int i = 0; i < 4; ++i) lows[i] = highs[i] = load(keys[0] + first + i * kLanes);
    for (Index key = 1; key < keys_; ++key) {
      for (int i = 0; i < 4; ++i) {
        lows[i] = min(lows[i], load(keys[key] + first + i * kLanes));
        highs[i] = max(highs[i], load(keys[key] + first + i * kLanes));
      }
    }
    for (int i = 0; i < 4; ++i) {
      const Floats scales = max(broadcast(kTiny), highs[i] - lows[i]) / 255;
      store(key_scales_ + first + i * kLanes, scales);
      store(key_offsets_ + first + i * kLanes, fma(scales, broadcast(kMiddleByte), lows[i]));
      inverse_scales[i] = 1 / scales;
    }
    put(first / 4, [&](const float* key) {
      Floats x[4];
      for (int i = 0; i < 4; ++i) x[i] = (load(key + first + i * kLanes) - lows[i]) * inverse_scales[i];
      return quantize_by_lane(x, broadcast(1.0f)) ^ kInputFlip;
    });
  }
}

// A word has the four keys that `exponentiate` puts in one, kLanes apart.
void PackedHead::pack_values(Matrix values) const {
  for (Index feature = 0; feature < width_; feature += kLanes) {
    const auto value = [&](Index key) { return load(values[std::min(key, keys_ - 1)] + feature); };
    const auto put = [&](auto words_at) {
      each_block({0, padded(keys_)}, kKeyBlock, [&](Range block) {
        const Index words = block.size() / packing_;
        Word* panel = value_panels_ + block.begin / packing_ * width_ + feature / kPanelWidth * words * kPanelWidth;
        Ints sums = {};
        for (Index word = 0; word < words; ++word) {
          const Words packed = Words(words_at(block.begin / packing_ + word));
          store(panel + word * kPanelWidth + feature % kPanelWidth, packed);
          if (kInputShift) sums += sum_of_bytes(packed);
        }
        if (kInputShift) store(value_sums_ + block.begin / kKeyBlock * width_ + feature, to_floats(sums));
      });
    };
    if (heads_.fp32) {
      store(value_scales_ + feature, broadcast(1.0f));
      store(value_offsets_ + feature, Floats{});
      put(value);
      continue;
    }
    Floats low = value(0), high = low;
    for (Index key = 1; key < keys_; ++key) {
      low = min(low, value(key));
      high = max(high, value(key));
    }
    const Floats offset = (low + high) / 2;
    Floats bound = max(broadcast(kTiny), max(high - offset, offset - low));
    for (Index pair = 0; kDotWords > 1 && pair < padded(keys_); pair += 2 * kLanes) {
      for (Index key = pair; key < pair + kLanes; key += 2) {
        bound = max(bound, furthest_sum(value(key) - offset, value(key + 1) - offset, value(key + kLanes) - offset,
                                        value(key + kLanes + 1) - offset));
      }
    }
    const Floats scale = bound / kLargestByte, inverse_scale = 1 / scale;
    store(value_scales_ + feature, scale);
    store(value_offsets_ + feature, offset);
    put([&](Index word) {
      Floats x[4];
      for (int i = 0; i < 4; ++i) x[i] = value(word / kLanes * kPadding + i * kLanes + word % kLanes) - offset;
      return quantize_by_lane(x, inverse_scale);
    });
  }
}

// Returns a scale and an offset, which make scores of its products with the keys.
std::pair<float, float> PackedHead::prepare_query(const float* query, Word* words) const {
  if (heads_.fp32) {
    std::memcpy(words, query, width_ * sizeof(float));
    return {heads_.scale, 0};
  }
  float* scaled = reinterpret_cast<float*>(words);
  Floats bound = broadcast(kTiny), offset = {};
  for (Index i = 0; i < width_; i += kLanes) {
    store(scaled + i, load(query + i) * load(key_scales_ + i));
    offset = fma(load(query + i), load(key_offsets_ + i), offset);
  }
  for (Index i = 0; i < width_; i += 2 * kLanes) {
    const Floats a = load(scaled + i), b = load(scaled + i + kLanes);
    bound = max(bound, kDotWords > 1 ? furthest_sum(a, b, shuffle_xor<1>(a), shuffle_xor<1>(b)) : max(abs(a), abs(b)));
  }
  const float scale = reduce_max(bound) / kLargestByte;
  each_group(scaled, width_, [&](Index word, const Floats(&x)[4]) {
    const Words bytes = quantize_by_lane(x, broadcast(1 / scale));
    store(words + word, bytes);
    offset = fma(to_floats(sum_of_bytes(bytes)), broadcast((kInputShift - kMiddleByte) * scale), offset);
  });
  return {scale * heads_.scale, reduce_sum(offset) * heads_.scale};
}

// The softmax of a strip of queries over one head's keys, from `first` on. Each block of keys has it on a scale of its
// own, until the highest score of all is known.
struct PackedHead::Softmax {
  Index first;
  Word* weights;                                  // [row][key]
  Range blocks;                                   // that hold those keys
  float maxima[kEngineTileRows][kMaxKeyBlocks];   // of the scores
  Floats totals[kEngineTileRows][kMaxKeyBlocks];  // of the weights, by lane
  float factors[kEngineTileRows][kMaxKeyBlocks];  // that turn the weights into probabilities
  float masses[kEngineTileRows];                  // of all its probabilities

  Floats highest(Index row) const {
    Floats found = load(maxima[row]);
    for (Index i = kLanes; i < kMaxKeyBlocks; i += kLanes) found = max(found, load(maxima[row] + i));
    return found;
  }

  // Makes the factors relative to this score, and returns the mass.
  float rescale(Index row, float score) {
    for (Index i = 0; i < kMaxKeyBlocks; i += kLanes) store(factors[row] + i, exp(load(maxima[row] + i) - score));
    Floats total = {};
    for (Index i = blocks.begin; i < blocks.end; ++i) total = fma(totals[row][i], broadcast(factors[row][i]), total);
    return masses[row] = reduce_sum(total);
  }

  void normalize(Index row, float total) {
    for (Index i = 0; i < kMaxKeyBlocks; i += kLanes) store(factors[row] + i, load(factors[row] + i) * (1 / total));
    masses[row] /= total;
  }
};

template <bool kFp32>
void PackedHead::weigh_keys(Matrix queries, const float* biases, Softmax& softmax, AttentionScratch& scratch) const {
  constexpr Index kPacking = kFp32 ? 1 : 4;
  const Index rows = queries.rows, stride = padded(keys_) / kPacking;
  Word* query_words = scratch.queries.get<Word>(kEngineTileRows * width_);
  const Matrix scores = scratch.scores.matrix(kEngineTileRows, kKeyBlock);
  float scales[kEngineTileRows], offsets[kEngineTileRows], maxima[kEngineTileRows];
  for (Index row = 0; row < rows; ++row) {
    std::tie(scales[row], offsets[row]) = prepare_query(queries[row], query_words + row * width_);
    std::fill_n(softmax.maxima[row], kMaxKeyBlocks, -kInfinity);
  }
  softmax.blocks = {softmax.first / kKeyBlock, divide_up(keys_, kKeyBlock)};
  for (Index block = softmax.blocks.begin; block < softmax.blocks.end; ++block) {
    const Index start = block * kKeyBlock, count = std::min(kKeyBlock, padded(keys_) - start);
    kStripKernels<kFp32, Product::kScores>[rows - 1]({query_words, key_panels_ + start * width_ / kPacking, width_,
                                                      width_ / kPacking, scores.columns_in({0, count})});
    for (Index row = 0; row < rows; ++row) {
      if (biases) axpy(scores[row], 1 / scales[row], biases + start - row, count);
      if (start < softmax.first) hide(scores[row], {0, softmax.first - start});
      if (start + count > keys_) hide(scores[row], {keys_ - start, count});
      maxima[row] = highest_score(scores[row], count);
    }
    for (Index row = 0; row < rows; ++row) {
      Word* weights = softmax.weights + row * stride + start / kPacking;
      softmax.totals[row][block] = exponentiate<kFp32>(scores[row], count, scales[row], maxima[row], weights);
      softmax.maxima[row][block] = maxima[row] * scales[row] + offsets[row];
    }
  }
}

template <bool kFp32>
void PackedHead::add_values(const Softmax& softmax, Matrix out, AttentionScratch& scratch) const {
  constexpr Index kPacking = kFp32 ? 1 : 4;
  const Matrix sums = scratch.sums.matrix(out.rows, width_);
  for (Index row = 0; row < out.rows; ++row)
    for (Index i = 0; i < width_; i += kLanes) store(sums[row] + i, Floats{});
  for (Index block = softmax.blocks.begin; block < softmax.blocks.end; ++block) {
    const Index stride = padded(keys_) / kPacking, word = block * kKeyBlock / kPacking;
    kStripKernels<kFp32, Product::kValues>[out.rows - 1]({softmax.weights + word, value_panels_ + word * width_, stride,
                                                          std::min(kKeyBlock / kPacking, stride - word), sums,
                                                          &softmax.factors[0][block]});
    for (Index row = 0; kInputShift && !kFp32 && row < out.rows; ++row) {
      const Floats lost = broadcast(kInputShift * softmax.factors[row][block]);
      for (Index i = 0; i < width_; i += kLanes)
        store(sums[row] + i, fma(load(value_sums_ + block * width_ + i), lost, load(sums[row] + i)));
    }
  }
  for (Index row = 0; row < out.rows; ++row) {
    for (Index i = 0; i < width_; i += kLanes) {
      const Floats base = fma(load(value_offsets_ + i), broadcast(softmax.masses[row]),
                              softmax.first > 0 ? load(out[row] + i) : Floats{});
      store(out[row] + i, fma(load(sums[row] + i), load(value_scales_ + i), base));
    }
  }
}

template <bool kFp32>
void PackedHead::attend_strip(Matrix queries, Matrix out, const Extras& extras, AttentionScratch& scratch) const {
  const PackedHead* padding = extras.padding ? &*extras.padding : nullptr;
  const Index room = kEngineTileRows * padded((padding ? padding : this)->keys_) / packing_;
  Softmax own, rest;
  own.first = 0;
  own.weights = scratch.weights.get<Word>(2 * room);
  rest.first = keys_;
  rest.weights = own.weights + room;

  weigh_keys<kFp32>(queries, extras.biases, own, scratch);
  if (padding) padding->weigh_keys<kFp32>(queries, nullptr, rest, scratch);
  for (Index row = 0; row < queries.rows; ++row) {
    const float highest = reduce_max(padding ? max(own.highest(row), rest.highest(row)) : own.highest(row));
    const float total = own.rescale(row, highest) + (padding ? rest.rescale(row, highest) : 0);
    own.normalize(row, total);
    if (padding) rest.normalize(row, total);
    const Word* weights = own.weights + row * padded(keys_) / packing_;
    for (Index key = 0; extras.weights && key < keys_; ++key)
      extras.weights[row][key] += weight_of(weights, key, kFp32) * own.factors[row][key / kKeyBlock] / heads_.count;
  }
  add_values<kFp32>(own, out, scratch);
  if (padding) padding->add_values<kFp32>(rest, out, scratch);
}

void PackedHead::attend(Matrix queries, Matrix out, const Extras& extras, AttentionScratch& scratch) const {
  const auto kernel = heads_.fp32 ? &PackedHead::attend_strip<true> : &PackedHead::attend_strip<false>;
  each_block({0, queries.rows}, kEngineTileRows, [&](Range rows) {
    const Extras own{extras.biases ? extras.biases - rows.begin : nullptr,
                     extras.weights ? extras.weights.rows_in(rows) : Matrix{}, extras.padding};
    (this->*kernel)(queries.rows_in(rows), out.rows_in(rows), own, scratch);
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
