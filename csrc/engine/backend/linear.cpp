#include "engine/backend/linear.h"

#include <array>
#include <chrono>

#include "engine/backend/tile.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kBlockBytes = 64 << 10;
constexpr Index kTileColumns = kEngineTileVectors * kLanes;

// Rounds four vectors to their low bytes, in order. No byte leaves its 128 bits until it is in its word, since
// instructions that move bytes further are rare.
[[gnu::always_inline]] inline Words quantize(const Floats (&x)[4], Floats inverse_scale) {
  const auto bytes = Bytes(quantize_by_lane(x, inverse_scale));
  const Words words = Words(shuffle(bytes, [](int byte) { return byte / 16 * 16 + byte % 4 * 4 + byte / 4 % 4; }));
  return shuffle(words, [](int lane) { return lane % (kLanes / 4) * 4 + lane / (kLanes / 4); });
}

// Of every eight weights, dot_int8 may sum numbers 0, 1, 4 and 5 in 16 bits, and so the other four. This is the
// furthest from 0 that a sum of some of such four can lie.
float max_partial_sum(const float* weights, Index width) {
  Floats highest = broadcast(kTiny);
  const auto with_neighbour = [](Floats x) { return x + shuffle_xor<1>(x); };
  for (Index i = 0; i < width; i += std::max(kLanes, 8)) {
    const Floats a = load(weights + i), b = kLanes < 8 ? load(weights + i + 4) : shuffle_xor<4 % kLanes>(a);
    const Floats total = with_neighbour(a) + with_neighbour(b);
    highest = max(highest, with_neighbour(abs(a)) + with_neighbour(abs(b)) + abs(total));
  }
  return reduce_max(highest) / 2;
}

float largest_weight(const float* weights, Index width) {
  Floats largest = {};
  for (Index i = 0; i < width; i += kLanes) largest = max(largest, abs(load(weights + i)));
  return reduce_max(largest);
}

[[gnu::always_inline]] inline Floats dequantize(Ints sums, Floats weight_scale, Floats column_sum, float row_scale,
                                                float row_minimum, Floats base) {
  return fma(to_floats(sums), weight_scale * row_scale, fma(column_sum, broadcast(row_minimum), base));
}

// What the tiles of a strip share.
struct Tile {
  const Word* rows;
  Index words, row_stride;
  const float *row_minima, *row_scales, *weight_scales, *column_sums, *biases;
  float* out;
  Index out_stride;
  bool accumulate;
};

// The inner loop of translation: a tile of sums stays in registers along the whole length of its rows.
// A line at `prefetch`, of the next block, is prefetched with each word.
// With `kStreams` it is the only tile to read its weights, and so prefetches all that the next one will read. That
// goes to the L1 cache, since a narrow layer's panels are too short for the processor to see a stream in them.
template <bool kFp32, bool kStreams, int kRows>
void microkernel(const Tile& tile, const Word* panel, const char* prefetch, Index column) {
  Sums<kFp32> sums[kRows][kEngineTileVectors] = {};
  const Word *a = tile.rows, *b = panel;
  const Index stride = tile.row_stride, panel_words = tile.words * kPanelRows;
  constexpr int kWords = kStepWords<kFp32>;
  for (const Word* end = a + tile.words; a < end; a += kWords, b += kWords * kPanelRows) {
    constexpr Index kBytes = kWords * sizeof(Words) * (kStreams ? kEngineTileVectors : 1);
#pragma GCC unroll 4
    for (Index i = 0; i < kBytes; i += kCacheLine) __builtin_prefetch(prefetch + i, 0, kStreams ? 3 : 2);
    prefetch += kBytes;
    tile_step(sums, a, stride, [=](int v, int word) {
      return load<Words>(b + v * kLanes / kPanelRows * panel_words + word * kPanelRows + v * kLanes % kPanelRows);
    });
  }
  end_tile(sums);
  // The epilogue: dequantize, and add the bias and the residual.
  const Tile t = tile;  // a copy, which no store can alias
#pragma GCC unroll 4
  for (int v = 0; v < kEngineTileVectors; ++v) {
    const Index at = column + v * kLanes;
    const Floats bias = load(t.biases + at), weight_scale = load(t.weight_scales + at);
    const Floats column_sum = load(t.column_sums + at);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      float* out = t.out + row * t.out_stride + at;
      const Floats base = t.accumulate ? bias + load(out) : bias;
      if constexpr (kFp32) {
        store(out, sums[row][v] + base);
      } else {
        store(out, dequantize(sums[row][v], weight_scale, column_sum, t.row_scales[row], t.row_minima[row], base));
      }
    }
  }
}

template <bool kFp32, bool kStreams, int... kIndices>
constexpr auto microkernels_by_height(std::integer_sequence<int, kIndices...>) {
  return std::array{microkernel<kFp32, kStreams, kIndices + 1>...};
}

constexpr std::make_integer_sequence<int, kEngineTileRows> kHeights;
constexpr auto kInt8Microkernels = microkernels_by_height<false, false>(kHeights);
constexpr auto kFp32Microkernels = microkernels_by_height<true, false>(kHeights);
constexpr auto kStreamingMicrokernels = microkernels_by_height<false, true>(kHeights);

}  // namespace

void Activations::resize(Index rows, Index width) {
  rows_ = rows;
  width_ = padded(width);
  stride_ = fp32_ ? width_ : width_ / 4;
  words_ = word_buffer_.get<Word>(rows * stride_);
  minima_ = scale_buffer_.get<float>(2 * rows);
  scales_ = minima_ + rows;
}

void Activations::set(Index row, const float* x) {
  Word* words = words_ + row * stride_;
  if (fp32_) {
    std::memcpy(words, x, width_ * sizeof(float));
    return;
  }
  Floats lows = {}, highs = broadcast(kTiny);
  each_group(x, width_, [&](Index, const Floats(&v)[4]) {
    lows = min(lows, min(min(v[0], v[1]), min(v[2], v[3])));
    highs = max(highs, max(max(v[0], v[1]), max(v[2], v[3])));
  });
  const float minimum = -reduce_max(-lows), range = reduce_max(highs) - minimum;
  minima_[row] = kInputShift ? minimum + range * (kInputShift / 255.0f) : minimum;
  scales_[row] = range / 255;
  each_group(x, width_, [=, inverse_scale = broadcast(255 / range)](Index word, Floats(&v)[4]) {
    for (Floats& values : v) values -= minimum;
    store(words + word, quantize(v, inverse_scale) ^ kInputFlip);
  });
}

void Activations::get(Index row, float* x) const {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(words_ + row * stride_);
  const float minimum = minima_[row], scale = scales_[row];
  for (Index i = 0; i < width_; ++i) x[i] = minimum + scale * ((bytes[i] ^ kInputShift) - kInputShift);
}

Linear::Linear(WeightArena& arena, bool fp32, Index inputs, Index outputs)
    : fp32_(fp32), inputs_(padded(inputs)), outputs_(padded(outputs)) {
  words_ = round_up(inputs, kStoredColumnStep) / (fp32 ? 1 : 4);
  block_ = std::clamp<Index>(kBlockBytes / (words_ * sizeof(Word)) / kPadding * kPadding, kPadding, kMaxBlock);
  groups_ = arena.allocate<const Word*>(outputs_ / kPadding);
  for (float** numbers : {&scales_, &column_sums_, &biases_}) *numbers = arena.allocate<float>(outputs_);
}

void Linear::allocate(WeightArena& arena, Range outputs) {
  for (Index group = outputs.begin / kPadding; group < divide_up(outputs.end, kPadding); ++group)
    if (!groups_[group]) groups_[group] = arena.allocate<Word>(kPadding * words_);
}

void Linear::set_weights(Index output, const float* weights, float scale) {
  Word* column = const_cast<Word*>(first_word(output));  // allocated, and so ours to write
  const auto put = [&](Index word, Words words) {
    for (int lane = 0; lane < kLanes; ++lane)
      if (word + lane < words_) column[(word + lane) * kPanelRows] = words[lane];
  };
  if (fp32_) {
    for (Index i = 0; i < inputs_; i += kLanes) put(i, load<Words>(weights + i));
    return;
  }
  // Rounding four weights may add 2 to their sum, which must stay within 128.
  const float largest = max_partial_sum(weights, inputs_);
  const bool fits = largest < 128.25f * scale || (kDotWords == 1 && largest_weight(weights, inputs_) < 127.5f * scale);
  if (!fits) scale = largest / 126;
  Ints total = {};
  each_group(weights, inputs_, [&, inverse_scale = broadcast(1 / scale)](Index word, const Floats(&x)[4]) {
    const Words bytes = quantize(x, inverse_scale);
    total += sum_of_bytes(bytes);
    put(word, bytes);
  });
  scales_[output] = scale;
  column_sums_[output] = scale * reduce_sum(to_floats(total));
}

bool Linear::can_borrow(Index first_output, Index words) const {
  return !fp32_ && words == words_ && first_output >= 0 && first_output % kPadding == 0;
}

void Linear::borrow(Range outputs, const char* panels, const float* scales) {
  const Index count = padded(outputs.size());
  for (Index i = 0; i < count; i += kPadding)
    groups_[(outputs.begin + i) / kPadding] = reinterpret_cast<const Word*>(panels) + i * words_;
  std::copy_n(scales, count, scales_ + outputs.begin);
  Words ones[kDotWords];
  std::fill_n(ones, kDotWords, broadcast(Word(0x01010101)));
  for (Index output = outputs.begin; output < outputs.begin + count; output += kLanes) {
    const Word* panel = first_word(output);
    Ints totals = {};
    for (Index word = 0; word < words_; word += kDotWords) {
      Words bytes[kDotWords];
      for (int i = 0; i < kDotWords; ++i) bytes[i] = load<Words>(panel + (word + i) * kPanelRows);
      dot_int8(totals, ones, bytes);
    }
    store(column_sums_ + output, load(scales_ + output) * to_floats(totals));
  }
}

Linear Linear::first(Index outputs) const {
  Linear layer = *this;
  layer.outputs_ = padded(outputs);
  return layer;
}

Linear Linear::select(std::span<const int> outputs, ScratchBuffer& storage) const {
  Linear layer = first(outputs.size());
  const Index count = layer.outputs_, listed = outputs.size(), words = words_;
  Word* panels = storage.get<Word>(count * (words + 3) + count / kPadding * sizeof(Word*) / sizeof(Word));
  layer.scales_ = reinterpret_cast<float*>(panels + count * words);
  layer.column_sums_ = layer.scales_ + count;
  layer.biases_ = layer.column_sums_ + count;
  layer.groups_ = reinterpret_cast<const Word**>(layer.biases_ + count);
  for (Index i = 0; i < count; i += kPadding) layer.groups_[i / kPadding] = panels + i * words;

  for (Index start = 0; start < count; start += kPanelRows) {
    const Word* columns[kPanelRows];
    for (Index i = start; i < start + kPanelRows; ++i) {
      const int output = outputs[std::min(i, listed - 1)];
      columns[i - start] = first_word(output);
      layer.scales_[i] = scales_[output];
      layer.column_sums_[i] = column_sums_[output];
      layer.biases_[i] = i < listed ? biases_[output] : -kInfinity;
    }
    for (Index at = 0; at < words * kPanelRows; at += kPanelRows)
      for (const Word* column : columns) *panels++ = column[at];
  }
  return layer;
}

void Linear::get_weights(Index output, float* weights) const {
  using Four = Vector<std::int32_t, 4>;
  const Word* column = first_word(output);
  const Index words = words_, width = fp32_ ? words : 4 * words;
  if (fp32_) {
    for (Index word = 0; word < words; ++word) store(weights + word, column[word * kPanelRows]);
  } else {
    const float scale = scales_[output];
    for (Index word = 0; word < words; ++word) {
      const Four bytes = Four((column[word * kPanelRows] + Vector<Word, 4>{}) << Vector<Word, 4>{24, 16, 8, 0}) >> 24;
      store(weights + 4 * word, __builtin_convertvector(bytes, Vector<float, 4>) * scale);
    }
  }
  std::fill(weights + width, weights + inputs_, 0.0f);
}

void Linear::gemm_strip(const Activations& x, Range rows, Range columns, float* out, Index stride,
                        bool accumulate) const {
  const bool streams = !fp32_ && x.rows() <= kEngineTileRows;
  const auto kernel = (fp32_     ? kFp32Microkernels
                       : streams ? kStreamingMicrokernels
                                 : kInt8Microkernels)[rows.size() - 1];
  // The first few strips of rows each prefetch their part of the next block.
  const Index part = std::min<Index>(rows.begin / kEngineTileRows, kEngineTileVectors - 1) * words_ * kLanes;
  const Index ahead = ((streams ? kTileColumns : columns.size()) * words_ + part) * sizeof(Word);
  Tile tile{
      .rows = x.words_ + rows.begin * x.stride_,
      .words = words_,
      .row_stride = x.stride_,
      .row_minima = x.minima_ + rows.begin,
      .row_scales = x.scales_ + rows.begin,
      .weight_scales = scales_ + columns.begin,
      .column_sums = column_sums_ + columns.begin,
      .biases = biases_ + columns.begin,
      .out = out,
      .out_stride = stride,
      .accumulate = accumulate,
  };
  for (Index column = 0; column < columns.size(); column += kTileColumns) {
    const Word* panel = first_word(columns.begin + column);
    kernel(tile, panel, reinterpret_cast<const char*>(std::uintptr_t(panel) + ahead), column);
  }
}

void Linear::gemv_panels(const Activations& x, Index row, std::span<const int> panels, float* out) const {
  constexpr int kVectors = 4, kPanels = kVectors * kLanes / kPanelRows;
  const Word* inputs = x.words_ + row * x.stride_;
  const auto first_output = [&](std::size_t i) { return panels[std::min(i, panels.size() - 1)] * kPanelRows; };
  for (std::size_t first = 0; first < panels.size(); first += kPanels, out += kVectors * kLanes) {
    const Word *own[kPanels], *next[kPanels];
    for (int i = 0; i < kPanels; ++i) {
      own[i] = first_word(first_output(first + i));
      next[i] = first_word(first_output(first + kPanels + i));
    }
    Ints sums[1][kVectors] = {};
    for (Index word = 0; word < words_; word += kStepWords<false>) {
      for (int i = 0; i < kStepWords<false>; ++i)
        for (const Word* panel : next) __builtin_prefetch(panel + (word + i) * kPanelRows);
      tile_step(sums, inputs + word, 0, [&](int v, int i) {
        return load<Words>(own[v * kLanes / kPanelRows] + (word + i) * kPanelRows + v * kLanes % kPanelRows);
      });
    }
    end_tile(sums);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Index at = first_output(first + v * kLanes / kPanelRows) + v * kLanes % kPanelRows;
      store(out + v * kLanes, dequantize(sums[0][v], load(scales_ + at), load(column_sums_ + at), x.scales_[row],
                                         x.minima_[row], load(biases_ + at)));
    }
  }
}

void Linear::gemm(ThreadPool& pool, const Activations& x, Matrix out, bool accumulate) const {
  if (x.rows() > 0 && x.rows() <= kEngineTileRows) {  // no weight is read twice, so each thread streams an even share
    const Index share = padded(divide_up(outputs_, pool.size()));
    return pool.parallel_for(divide_up(outputs_, share), [&](Index number, int) {
      const Range columns{number * share, std::min(outputs_, (number + 1) * share)};
      gemm_strip(x, {0, x.rows()}, columns, out[0] + columns.begin, out.stride, accumulate);
    });
  }
  pool.parallel_for(blocks(), [&](Index number, int) {
    const Range columns = block(number);
    each_block({0, x.rows()}, kEngineTileRows, [&](Range rows) {
      gemm_strip(x, rows, columns, out[rows.begin] + columns.begin, out.stride, accumulate);
    });
  });
}

void Embedding::look_up(Index token, float factor, float* out) const {
  table.get_weights(outputs ? outputs[token] : token, out);
  for (Index i = 0; i < table.inputs(); i += kLanes)
    store(out + i, (means ? fma(load(out + i), load(spreads + i), load(means + i)) : load(out + i)) * factor);
}

double measure_peak() {
  constexpr Index kTurns = 1 << 22;
  const Words bytes[kDotWords] = {Words{} + 0x01020304};
  Ints a{1}, b{2}, c{3}, d{4}, e{5}, f{6}, g{7}, h{8};  // enough to hide the instruction's latency
  const auto start = std::chrono::steady_clock::now();
  for (Index turn = 0; turn < kTurns; ++turn)
    [&](auto&... sums) { (dot_int8(sums, bytes, bytes), ...); }(a, b, c, d, e, f, g, h);
  [[maybe_unused]] const volatile int kept = (a ^ b ^ c ^ d ^ e ^ f ^ g ^ h)[0];
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return kTurns * 8 * kDotWords * kPadding / seconds.count();
}

}  // namespace dragoman::DRAGOMAN_ISA
