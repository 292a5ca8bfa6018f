#include "train/sparse.h"

#include <bit>
#include <cstdlib>

#include "train/profiler.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kSparsity = 8;   // an entry costs about seven of a dense product's
constexpr float kTiny = 1e-18f;  // so that zeros have a scale too

// A vector of words holds four vectors of features. A panel is as many of those as leave its sums in registers.
constexpr int kBytes = 4, kWordFeatures = kBytes * kLanes, kPanelWords = kLanes == 16 ? 4 : 2;
constexpr Index kAhead = 96;  // so many vectors of weights are prefetched

#ifndef DRAGOMAN_DOT_INT16  // such a build never comes here
void dot_int16(Ints&, Words, Words) { std::abort(); }
Words interleave_int16(Words, Words) { std::abort(); }
#endif

// The products take 16-bit numbers. A half of a word is its upper byte with the lower one as a fraction, which
// `encode` has allowed for; and shifted, it is the lower byte.
constexpr float kByteUnit = 256;
[[gnu::always_inline]] inline Words lower_bytes(Words words) { return Words(HalfWords(words) << 8); }

Words to_int16(Floats low, Floats high) {
  return interleave_int16(Words(low + kRoundingBias), Words(high + kRoundingBias));
}

// Of numbers from -127 to 127.
Words encode(const Floats (&x)[kBytes]) {
  const auto half = [](Floats lower, Floats upper) {
    const Words fraction = Words(lower + kRoundingBias) & 0xFF;
    return Words(upper - to_floats(Ints(fraction)) / kByteUnit + kRoundingBias) << 8 | fraction;
  };
  return interleave_int16(half(x[0], x[1]), half(x[2], x[3]));
}

// The lanes of a row that lie from `first` on, which may be none.
FirstLanes lanes_from(Index first, Index length) { return {std::clamp<Index>(length - first, 0, kLanes)}; }

// The weights of the entry's unit.
template <int kWords>
[[gnu::always_inline]] inline const Word* weights_of(const Word* panel, const std::uint32_t* unit) {
  constexpr Index kStride = kWords * kLanes;
  const Word* later = panel + unit[kAhead / kWords] * kStride;
  for (Index i = 0; i < kStride; i += kFloatsPerLine) __builtin_prefetch(later + i);
  return panel + *unit * kStride;
}

}  // namespace

bool SparseMatrix::compress(Matrix dense) {
  const ScopedTimer timer(kPacking);
  const Index most = dense.rows * dense.columns / kSparsity, room = most + dense.columns + kAhead + 1;
  rows = dense.rows;
  columns = dense.columns;
  units = buffer.get<std::uint32_t>(2 * room);
  values = reinterpret_cast<float*>(units + room);
  offsets.assign(1, 0);
  std::uint32_t* const found = units;
  for (Index row = 0, count = 0; row < rows; ++row) {
    const float* entries = dense[row];
    each_block({0, columns}, 64, [&](Range part) {
      std::uint64_t bits = 0;
      each_vector(part.size(), [&](Index i, auto lanes) {
        bits |= std::uint64_t(mask_above(lanes.load(entries + part.begin + i), 0)) << i;
      });
      // Several at a time, and some in vain, since a loop of their exact number would be mispredicted.
      const Index end = count + std::popcount(bits);
      do {
        for (int i = 0; i < 8; ++i, bits &= bits - 1) found[count++] = part.begin + std::countr_zero(bits);
      } while (count < end);
      count = end;
    });
    if (count > most) return false;
    for (Index i = offsets.back(); i < count; ++i) values[i] = entries[found[i]];
    offsets.push_back(count);
  }
  std::fill_n(units + size(), kAhead + 1, 0);
  return true;
}

void SparseMatrix::expand(Matrix dense) const {
  const ScopedTimer timer(kPacking);
  for (Index row = 0; row < rows; ++row) {
    std::fill_n(dense[row], columns, 0.0f);
    for (Index i = offsets[row]; i < offsets[row + 1]; ++i) dense[row][units[i]] = values[i];
  }
}

// Calls work(its vectors of words as a constant, its words, its first feature) for each panel.
template <class Work>
void UnitRows::each_panel(Work work) const {
  Index first = 0;
  for (; first + kPanelWords * kWordFeatures <= features_; first += kPanelWords * kWordFeatures)
    work(std::integral_constant<int, kPanelWords>{}, words_ + first / kBytes * units_, first);
  for (; first < features_; first += kWordFeatures)
    work(std::integral_constant<int, 1>{}, words_ + first / kBytes * units_, first);
}

void UnitRows::pack_rows(Matrix matrix) {
  const ScopedTimer timer(kPacking);
  units_ = matrix.rows;
  features_ = matrix.columns;
  const Index padded = round_up(features_, kWordFeatures);
  words_ = buffer_.get<Word>(units_ * padded / kBytes);
  feature_scales_.assign(padded, kTiny);
  unit_scales_.resize(units_);
  for (Index unit = 0; unit < units_; ++unit) {
    each_vector(features_, [scales = feature_scales_.data(), row = matrix[unit]](Index i, auto lanes) {
      store(scales + i, max(load(scales + i), abs(lanes.load(row + i))));
    });
  }
  std::vector<float> scaled(padded), inverse_scales(padded);
  for (Index i = 0; i < padded; i += kLanes) store(&inverse_scales[i], 1 / load(&feature_scales_[i]));
  for (Index unit = 0; unit < units_; ++unit) {
    Floats largest = broadcast(kTiny);
    each_vector(features_, [&](Index i, auto lanes) {
      store(&scaled[i], lanes.load(matrix[unit] + i) * load(&inverse_scales[i]));
      largest = max(largest, abs(load(&scaled[i])));
    });
    const float scale = reduce_max(largest) / 127, inverse_scale = 1 / scale;
    unit_scales_[unit] = scale / kByteUnit;
    each_panel([&](int count, Word* panel, Index first) {
      for (int word = 0; word < count; ++word) {
        Floats x[kBytes];
        for (int i = 0; i < kBytes; ++i)
          x[i] = load(&scaled[first + word * kWordFeatures + i * kLanes]) * inverse_scale;
        store(panel + (unit * count + word) * kLanes, encode(x));
      }
    });
  }
}

void UnitRows::pack_columns(Matrix matrix) {
  thread_local ScratchBuffer buffer;
  const Matrix transposed = buffer.matrix(matrix.columns, matrix.rows);
  transpose(matrix, transposed);
  pack_rows(transposed);
}

void UnitRows::multiply(const SparseMatrix& x, Matrix out, Matrix addend) const {
  const ScopedTimer timer(kGemm);
  // A row's factors are scaled so that their magnitudes add up to 30,000. Then neither they nor their sums overflow.
  thread_local ScratchBuffer factor_buffer, scaled_buffer, scale_buffer;
  std::int16_t* factors = factor_buffer.get<std::int16_t>(x.size() + x.rows + kLanes);  // a zero ends each row
  float *products = scaled_buffer.get<float>(x.size()), *scales = scale_buffer.get<float>(x.rows);
  for (Index i = 0; i < x.size(); ++i) products[i] = x.values[i] * unit_scales_[x.units[i]];
  for (Index row = 0; row < x.rows; ++row) {
    const Index begin = x.offsets[row], count = x.offsets[row + 1] - begin;
    const float* scaled = products + begin;
    Floats magnitudes = {};
    each_vector(count, [&](Index i, auto lanes) { magnitudes += abs(lanes.load(scaled + i)); });
    scales[row] = reduce_sum(magnitudes) / 30'000 + 1e-36f;
    each_vector(count + 1, [&, inverse = 1 / scales[row]](Index i, auto) {
      const Words rounded = Words(lanes_from(i, count).load(scaled + i) * inverse + kRoundingBias);
      store(factors + begin + row + i, __builtin_convertvector(rounded, Vector<std::int16_t, kLanes>));
    });
  }
  if (addend.rows == 1) addend.stride = 0;
  each_panel([&](auto words, const Word* panel, Index first) {
    constexpr int kWords = words;
    for (Index row = 0; row < x.rows; ++row) {
      Ints sums[kWords * kBytes] = {};
      const std::int16_t* factor = factors + x.offsets[row] + row;
      const std::uint32_t *unit = x.units + x.offsets[row], *const end = x.units + x.offsets[row + 1];
      for (; unit < end; unit += 2, factor += 2) {
        const Word *one = weights_of<kWords>(panel, unit), *other = weights_of<kWords>(panel, unit + 1);
        const Words pair = broadcast(load<Word>(factor));
#pragma GCC unroll 4
        for (int word = 0; word < kWords; ++word) {
          const Words a = load<Words>(one + word * kLanes), b = load<Words>(other + word * kLanes);
          const Words low = interleave_int16(a, b), high = interleave_int16(a >> 16, b >> 16);
          dot_int16(sums[word * kBytes], pair, lower_bytes(low));
          dot_int16(sums[word * kBytes + 1], pair, low);
          dot_int16(sums[word * kBytes + 2], pair, lower_bytes(high));
          dot_int16(sums[word * kBytes + 3], pair, high);
        }
      }
#pragma GCC unroll 16
      for (int v = 0; v < kWords * kBytes; ++v) {
        const Index i = first + v * kLanes;
        const FirstLanes lanes = lanes_from(i, features_);
        const Floats product = to_floats(sums[v]) * scales[row] * load(&feature_scales_[i]);
        lanes.store(out[row] + i, addend ? product + lanes.load(addend[row] + i) : product);
      }
    }
  });
}

void UnitRows::add_sampled(Matrix x, SparseMatrix& out) const {
  const ScopedTimer timer(kGemm);
  thread_local ScratchBuffer buffer;
  float* totals = buffer.get<float>(out.size() + kLanes);
  std::fill_n(totals, out.size() + kLanes, 0.0f);
  each_panel([&](auto words, const Word* panel, Index first) {
    constexpr int kWords = words;
    Floats waiting[kLanes] = {};  // until there are enough of them to add up the lanes of all at once
    const auto flush = [&](Index begin) {
      store(totals + begin, load(totals + begin) + reduce_each(waiting, [](Floats a, Floats b) { return a + b; }));
    };
    for (Index row = 0; row < x.rows; ++row) {
      Floats inputs[kWords * kBytes], largest = {};
#pragma GCC unroll 16
      for (int v = 0; v < kWords * kBytes; ++v) {
        const Index i = first + v * kLanes;
        inputs[v] = lanes_from(i, features_).load(x[row] + i) * load(&feature_scales_[i]);
        largest = max(largest, abs(inputs[v]));
      }
      const float scale = reduce_max(largest) / 4000 + 1e-36f, inverse = 1 / scale;  // 16 products fit a lane's sum
      Words pairs[kWords * 2];  // for the lower bytes and for the upper ones
#pragma GCC unroll 8
      for (int i = 0; i < kWords * 2; ++i)
        pairs[i] = to_int16(inputs[i / 2 * kBytes + i % 2] * inverse, inputs[i / 2 * kBytes + i % 2 + 2] * inverse);
      for (std::size_t entry = out.offsets[row], end = out.offsets[row + 1]; entry < end; ++entry) {
        const Word* weights = weights_of<kWords>(panel, out.units + entry);
        Ints lower = {}, upper = {};
#pragma GCC unroll 4
        for (int word = 0; word < kWords; ++word) {
          const Words bytes = load<Words>(weights + word * kLanes);
          dot_int16(lower, pairs[2 * word], lower_bytes(bytes));
          dot_int16(upper, pairs[2 * word + 1], bytes);
        }
        waiting[entry % kLanes] = to_floats(lower + upper) * scale;
        if (entry % kLanes == kLanes - 1) flush(entry + 1 - kLanes);
      }
    }
    if (out.size() % kLanes) flush(out.size() / kLanes * kLanes);
  });
  for (Index i = 0; i < out.size(); ++i) out.values[i] += totals[i] * unit_scales_[out.units[i]];
}

}  // namespace dragoman::DRAGOMAN_ISA
