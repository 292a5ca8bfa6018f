#include "linear.h"

#include <array>
#include <chrono>
#include <utility>

namespace dragoman::engine {
namespace {

constexpr Index kBlockBytes = 64 << 10;
constexpr float kTiny = 1e-30f;

// A group of kPadding numbers makes one vector of words.
template <class Visit>
[[gnu::always_inline]] inline void each_group(const float* row, Index width, Visit visit) {
  for (Index i = 0; i < width; i += kPadding) {
    Floats x[4] = {load(row + i), load(row + i + kLanes), load(row + i + 2 * kLanes), load(row + i + 3 * kLanes)};
    visit(i / 4, x);
  }
}

// The furthest from 0 that a sum of some of the four weights can lie: those of a and b in two neighbouring lanes.
inline Floats reach(Floats a, Floats b) {
  const auto with_neighbour = [](Floats x) { return x + __builtin_shuffle(x, lane_numbers() ^ 1); };
  return 0.5f * (with_neighbour(magnitude(a) + magnitude(b)) + magnitude(with_neighbour(a + b)));
}

// What 1 stands for, if no weight is to pass 127; nor, with `fours`, a sum of four to pass 128 once each is rounded.
float unit_of(const float* weights, Index width, bool fours) {
  Floats top = splat(kTiny);
  each_group(weights, width, [&](Index, const Floats(&x)[4]) {
    for (int i = 0; i < 4; i += 2)
      top = at_least(top, fours ? reach(x[i], x[i + 1]) : at_least(magnitude(x[i]), magnitude(x[i + 1])));
  });
  return largest(top) / (fours ? 126 : 127);
}

struct Tile {
  const Word *rows, *panel;
  const char* ahead;  // a line of the next block is asked for with each word
  Index words, row_stride;
  const float *lows, *steps, *units, *sums, *biases;
  float* out;
  Index out_stride;
  bool add;
};

// The inner loop of translation: a tile of sums stays in registers along the whole length of its rows.
template <bool kExact, int kRows>
void multiply_tile(const Tile& tile) {
  std::conditional_t<kExact, Floats, Integers> sums[kRows][kTileVectors] = {};
  const Word *a = tile.rows, *b = tile.panel;
  const char* ahead = tile.ahead;
  const Index stride = tile.row_stride;
  constexpr int kWords = kExact ? 1 : kDepth;  // at a turn
  for (const Word* end = a + tile.words; a < end; a += kWords, b += kWords * Linear::kPanel) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += kWords * sizeof(Words);
    Words columns[kTileVectors][kWords], repeated[kWords];
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v)
      for (int i = 0; i < kWords; ++i) columns[v][i] = load<Words>(b + i * Linear::kPanel + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      for (int i = 0; i < kWords; ++i) repeated[i] = Words{} + a[row * stride + i];
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        if constexpr (kExact)
          sums[row][v] = fused(Floats(repeated[0]), Floats(columns[v][0]), sums[row][v]);
        else
          multiply_bytes(sums[row][v], repeated, columns[v]);
      }
    }
  }
  const Tile t = tile;  // a copy, which no store can alias
#pragma GCC unroll 4
  for (int v = 0; v < kTileVectors; ++v) {
    const Floats bias = load(t.biases + v * kLanes), unit = load(t.units + v * kLanes), sum = load(t.sums + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      float* out = t.out + row * t.out_stride + v * kLanes;
      const Floats base = t.add ? bias + load(out) : bias;
      if constexpr (kExact) {
        store(out, sums[row][v] + base);
      } else {
        const Floats products = __builtin_convertvector(sums[row][v], Floats);
        store(out, fused(products, unit * t.steps[row], fused(sum, splat(t.lows[row]), base)));
      }
    }
  }
}

template <bool kExact, int... kIndices>
constexpr auto tiles_by_height(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_tile<kExact, kIndices + 1>...};
}

constexpr std::make_integer_sequence<int, kTileRows> kHeights;
constexpr std::array kTiles{tiles_by_height<false>(kHeights), tiles_by_height<true>(kHeights)};

}  // namespace

void Inputs::resize(Index rows, Index width) {
  rows_ = rows, width_ = padded(width), stride_ = exact_ ? width_ : width_ / 4;
  words_ = word_memory_.take<Word>(rows * stride_);
  lows_ = scale_memory_.take<float>(2 * rows), steps_ = lows_ + rows;
}

void Inputs::set(Index row, const float* x) {
  Word* words = words_ + row * stride_;
  if (exact_) {
    std::memcpy(words, x, width_ * sizeof(float));
    return;
  }
  Floats lows = {}, highs = splat(kTiny);
  each_group(x, width_, [&](Index, const Floats(&v)[4]) {
    lows = at_most(lows, at_most(at_most(v[0], v[1]), at_most(v[2], v[3])));
    highs = at_least(highs, at_least(at_least(v[0], v[1]), at_least(v[2], v[3])));
  });
  const float low = -largest(-lows), range = largest(highs) - low;
  lows_[row] = low, steps_[row] = range / 255;
  each_group(x, width_, [=, scale = splat(255 / range)](Index word, Floats(&v)[4]) {
    for (Floats& values : v) values -= low;
    store(words + word, to_bytes(v, scale));
  });
}

Linear::Linear(Arena& arena, bool exact, Index inputs, Index outputs)
    : exact_(exact), inputs_(padded(inputs)), outputs_(padded(outputs)), words_(exact ? inputs_ : inputs_ / 4) {
  block_ = std::clamp<Index>(kBlockBytes / (words_ * sizeof(Word)) / kPadding * kPadding, kPadding, kWidestBlock);
  panels_ = arena.take<Word>(outputs_ * words_);
  for (float** numbers : {&units_, &sums_, &biases_}) *numbers = arena.take<float>(outputs_);
}

void Linear::set_weights(Index output, const float* weights) {
  Word* column = panels_ + output / kPanel * words_ * kPanel + output % kPanel;
  const auto put = [column](Index word, Words words) {
    for (int lane = 0; lane < kLanes; ++lane) column[(word + lane) * kPanel] = words[lane];
  };
  if (exact_) {
    for (Index i = 0; i < inputs_; i += kLanes) put(i, load<Words>(weights + i));
    return;
  }
  const float unit = units_[output] = unit_of(weights, inputs_, kDepth > 1);
  Floats total = {};
  each_group(weights, inputs_, [&, scale = splat(1 / unit)](Index word, const Floats(&x)[4]) {
    const Words bytes = to_bytes(x, scale);
    total += signed_byte(bytes, 0) + signed_byte(bytes, 1) + (signed_byte(bytes, 2) + signed_byte(bytes, 3));
    put(word, bytes);
  });
  sums_[output] = unit * sum(total);
}

void Linear::multiply(const Inputs& x, Range rows, Range columns, float* out, Index stride, bool add) const {
  const auto kernel = kTiles[exact_][rows.size() - 1];
  // The first few strips of rows each fetch their part of the next block.
  const Index part = std::min<Index>(rows.begin / kTileRows, kTileVectors - 1) * words_ * kLanes;
  for (Index column = columns.begin; column < columns.end; column += kPanel) {
    const Word* panel = panels_ + column * words_;
    const std::uintptr_t ahead = std::uintptr_t(panel) + (columns.size() * words_ + part) * sizeof(Word);
    kernel({x.words_ + rows.begin * x.stride_, panel, reinterpret_cast<const char*>(ahead), words_, x.stride_,
            x.lows_ + rows.begin, x.steps_ + rows.begin, units_ + column, sums_ + column, biases_ + column,
            out + column - columns.begin, stride, add});
  }
}

void Linear::multiply(Team& team, const Inputs& x, Matrix out, bool add) const {
  team.run(blocks(), [&](Index number, int) {
    const Range columns = block(number);
    each_block({0, x.rows()}, kTileRows,
               [&](Range rows) { multiply(x, rows, columns, out[rows.begin] + columns.begin, out.stride, add); });
  });
}

Table::Table(Arena& arena, bool exact, Index rows, Index width) : exact_(exact), width_(padded(width)) {
  words_ = arena.take<Word>(rows * (exact ? width_ : width_ / 4));
  units_ = arena.take<float>(rows);
}

void Table::set(Index row, const float* values) {
  if (exact_) {
    std::memcpy(words_ + row * width_, values, width_ * sizeof(float));
    return;
  }
  units_[row] = unit_of(values, width_, false);
  each_group(values, width_, [out = words_ + row * width_ / 4, scale = splat(1 / units_[row])](Index word, auto& x) {
    store(out + word, to_bytes(x, scale));
  });
}

void Table::look_up(Index row, float scale, float* out) const {
  for (Index i = 0; i < width_; i += kLanes) {
    if (exact_) {
      store(out + i, load(words_ + row * width_ + i) * scale);
    } else {
      const Words bytes = load<Words>(words_ + row * width_ / 4 + i / kPadding * kLanes);
      store(out + i, signed_byte(bytes, i / kLanes % 4) * (units_[row] * scale));
    }
  }
}

double peak_products() {
  constexpr Index kTurns = 1 << 22;
  const Words bytes[kDepth] = {Words{} + 0x01020304};
  Integers a{1}, b{2}, c{3}, d{4}, e{5}, f{6}, g{7}, h{8};  // enough to hide the instruction's latency
  const auto start = std::chrono::steady_clock::now();
  for (Index turn = 0; turn < kTurns; ++turn)
    [&](auto&... sums) { (multiply_bytes(sums, bytes, bytes), ...); }(a, b, c, d, e, f, g, h);
  [[maybe_unused]] const volatile int kept = (a ^ b ^ c ^ d ^ e ^ f ^ g ^ h)[0];
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return kTurns * 8 * kDepth * kPadding / seconds.count();
}

}  // namespace dragoman::engine
