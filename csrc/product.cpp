#include "product.h"

#include <chrono>
#include <cmath>

#include "arithmetic.h"
#include "team.h"

namespace dragoman {
namespace {

// A tile's sums fill three quarters of the vector registers.
constexpr int kTileRows = 6, kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kTileColumns = kTileVectors * kLanes;
// A group of entries makes one vector of words: entry k shares its word with entry k + kLanes.
constexpr int kGroup = kPerWord * kLanes;
// This much of the right operand stays in the L2 cache while the left one passes by.
constexpr Index kResidentBytes = 128 << 10;

class Stopwatch {
 public:
  explicit Stopwatch(double& total) : total_(total) {}
  ~Stopwatch() { total_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double& total_;
  const Clock::time_point start_ = Clock::now();
};

void reserve(Operand& operand, Index lines, Index length, Index padded_lines) {
  operand.lines = lines;
  operand.groups = round_up(length, kGroup) / kGroup;
  operand.words = operand.word_memory.take<std::uint32_t>(padded_lines * operand.groups * kLanes);
  operand.units = operand.unit_memory.take<float>(padded_lines);
}

float unit_for(float squared_length) { return std::sqrt(squared_length + 1e-30f) * (1 / kScaledLength); }

// Calls visit(group, entries) along a row, with zeros past its end.
template <class Visit>
[[gnu::always_inline]] inline void each_group(const float* row, Index length, Visit visit) {
  Floats x[kPerWord];
  Index group = 0;
  for (; (group + 1) * kGroup <= length; ++group) {
    for (int i = 0; i < kPerWord; ++i) x[i] = load(row + group * kGroup + i * kLanes);
    visit(group, x);
  }
  if (group * kGroup < length) {
    float rest[kGroup] = {};
    std::copy(row + group * kGroup, row + length, rest);
    for (int i = 0; i < kPerWord; ++i) x[i] = load(rest + i * kLanes);
    visit(group, x);
  }
}

// Calls put(row, group, words) for every group of every row.
template <class Put>
void encode_rows(Matrix matrix, float* units, Put put) {
  // Several rows at a time, so that no row waits for its own square root.
  each_block({0, matrix.rows}, kTileRows, [&](Range rows) {
    for (Index row = rows.begin; kScaled && row < rows.end; ++row) {
      Floats squares[kPerWord] = {};
      each_group(matrix[row], matrix.columns, [&](Index, const Floats(&x)[kPerWord]) {
        for (int i = 0; i < kPerWord; ++i) squares[i] += x[i] * x[i];
      });
      units[row] = unit_for(sum(squares[0] + squares[kPerWord - 1]));
    }
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Floats scale = splat(kScaled ? 1 / units[row] : 1);
      auto put_in_row = put(row);
      each_group(matrix[row], matrix.columns,
                 [&](Index group, const Floats(&x)[kPerWord]) { put_in_row(group, encode(x, scale)); });
    }
  });
}

// Stores the word at `depth` in column c at words[depth * depth_stride + place(c)].
template <class Place>
void encode_columns(Matrix matrix, Operand& operand, Index depth_stride, Place place) {
  thread_local Buffer zero_memory, scale_memory;
  const float* zeros = zero_memory.take<float>(matrix.columns);  // never written
  float* scales = scale_memory.take<float>(round_up(matrix.columns, kLanes));
  float* units = operand.units;
  std::uint32_t* words = operand.words;
  const auto row_or_zeros = [&](Index row) { return row < matrix.rows ? matrix[row] : zeros; };

  if constexpr (kScaled) {
    std::fill_n(units, round_up(matrix.columns, kLanes), 0.0f);
    for (Index row = 0; row < matrix.rows; row += 4) {
      const float* rows[] = {matrix[row], row_or_zeros(row + 1), row_or_zeros(row + 2), row_or_zeros(row + 3)};
      each_vector(matrix.columns, [&](Index c, auto lanes) {
        Floats squares = load(units + c);
        for (const float* entries : rows) squares += lanes.load(entries + c) * lanes.load(entries + c);
        store(units + c, squares);
      });
    }
    for (Index c = 0; c < round_up(matrix.columns, kLanes); ++c) scales[c] = 1 / (units[c] = unit_for(units[c]));
  }
  for (Index depth = 0; depth < operand.groups * kLanes; ++depth) {
    const float* rows[kPerWord];
    for (int i = 0; i < kPerWord; ++i) rows[i] = row_or_zeros(depth / kLanes * kGroup + depth % kLanes + i * kLanes);
    std::uint32_t* out = words + depth * depth_stride;
    each_vector(matrix.columns, [=](Index c, auto lanes) {
      Floats x[kPerWord];
      for (int i = 0; i < kPerWord; ++i) x[i] = lanes.load(rows[i] + c);
      store(out + place(std::size_t(c)), encode(x, load(scales + c)));
    });
  }
}

struct Tile {
  const std::uint32_t *left, *right;
  const float *left_units, *right_units;
  Index groups, word_stride;
  float floor;
};

// The inner loop of training: a tile of sums stays in registers along the whole length of its lines.
template <bool kLeftRows, int kVectors>
[[gnu::noinline]] void multiply_tile(const Tile& tile, float* out, Index out_stride, const float* addend,
                                     Index addend_stride) {
  for (int row = 0; row < kTileRows; ++row)
    for (int v = 0; v < kVectors; ++v) __builtin_prefetch(out + row * out_stride + v * kLanes, 1);
  Sums sums[kTileRows][kVectors] = {};
  const std::uint32_t *a = tile.left, *b = tile.right;
  const Index word_stride = kLeftRows ? 1 : tile.word_stride;
  for (Index groups = tile.groups; groups > 0; --groups) {
#pragma GCC unroll 4
    for (int word = 0; word < kLanes; ++word, a += word_stride, b += kTileColumns) {
      Words columns[kVectors];
      for (int v = 0; v < kVectors; ++v) columns[v] = load<Words>(b + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kTileRows; ++row) {
        const Words repeated = Words{} + a[row * (kLeftRows ? kLanes : 1)];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) multiply_add(sums[row][v], repeated, columns[v]);
      }
    }
    if (kLeftRows) a += (kTileRows - 1) * kLanes;
  }
  const float *left_units = tile.left_units, *right_units = tile.right_units;
  const Floats floor = splat(tile.floor);
#pragma GCC unroll 6
  for (int row = 0; row < kTileRows; ++row, out += out_stride, addend += addend_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      Floats product = __builtin_convertvector(sums[row][v], Floats);
      if (kScaled) product = product * left_units[row] * load(right_units + v * kLanes);
      store(out + v * kLanes, at_least(floor, product + load(addend + v * kLanes)));
    }
  }
}

}  // namespace

// Layout: [strip of kTileRows rows][group][row][word].
const Left& Left::rows_of(Matrix matrix) {
  const Stopwatch watch(product_time().packing);
  reserve(*this, matrix.rows, matrix.columns, round_up(matrix.rows, kTileRows));
  word_stride = 0;
  encode_rows(matrix, units, [&](Index row) {
    std::uint32_t* out = words + (row / kTileRows * groups * kTileRows + row % kTileRows) * kLanes;
    return [out](Index group, Words encoded) { store(out + group * kTileRows * kLanes, encoded); };
  });
  return *this;
}

// Layout: [word][column], an odd number of cache lines apart so that a strip spreads over the whole cache.
const Left& Left::columns_of(Matrix matrix) {
  const Stopwatch watch(product_time().packing);
  word_stride = round_up(round_up(matrix.columns, kTileRows), 16) | 16;
  reserve(*this, matrix.columns, matrix.rows, word_stride);
  encode_columns(matrix, *this, word_stride, [](std::size_t column) { return column; });
  return *this;
}

// Both right layouts: [panel of kTileColumns lines][word][line].
const Right& Right::rows_of(Matrix matrix) {
  const Stopwatch watch(product_time().packing);
  reserve(*this, matrix.rows, matrix.columns, round_up(matrix.rows, kTileColumns));
  encode_rows(matrix, units, [&](Index row) {
    std::uint32_t* out = words + row / kTileColumns * groups * kLanes * kTileColumns + row % kTileColumns;
    return [out](Index group, Words encoded) {
      for (int word = 0; word < kLanes; ++word) out[(group * kLanes + word) * kTileColumns] = encoded[word];
    };
  });
  return *this;
}

const Right& Right::columns_of(Matrix matrix) {
  const Stopwatch watch(product_time().packing);
  reserve(*this, matrix.columns, matrix.rows, round_up(matrix.columns, kTileColumns));
  encode_columns(matrix, *this, kTileColumns, [panel = groups * kLanes * kTileColumns](std::size_t column) {
    return column / kTileColumns * panel + column % kTileColumns;
  });
  return *this;
}

void multiply(const Left& left, const Right& right, Matrix out, Matrix addend, float floor) {
  const Stopwatch watch(product_time().multiplying);
  static constexpr float zeros[kTileColumns] = {};
  const auto wide = left.word_stride ? multiply_tile<false, kTileVectors> : multiply_tile<true, kTileVectors>;
  const auto narrow = left.word_stride ? multiply_tile<false, 2> : multiply_tile<true, 2>;
  const Index line_words = left.groups * kLanes;
  const Index addend_stride = addend.rows > 1 ? addend.stride : 0;
  const Index resident = round_up(std::max<Index>(kResidentBytes / (4 * line_words), 1), kTileColumns);

  each_block({0, right.lines}, resident, [&](Range columns) {
    for (Index row = 0; row < left.lines; row += kTileRows) {
      const std::uint32_t* strip = left.words + row * (left.word_stride ? 1 : line_words);
      for (Index column = columns.begin; column < columns.end; column += kTileColumns) {
        const Tile tile{strip,
                        right.words + column * line_words,
                        left.units + row,
                        right.units + column,
                        left.groups,
                        left.word_stride,
                        floor};
        const float* extra = addend ? addend.data + row * addend_stride + column : zeros;
        const Index height = std::min<Index>(kTileRows, left.lines - row);
        const Index width = std::min<Index>(kTileColumns, right.lines - column);
        const auto kernel = width > 2 * kLanes ? wide : narrow;
        if (height == kTileRows && (width == kTileColumns || width == 2 * kLanes)) {
          kernel(tile, out[row] + column, out.stride, extra, addend_stride);
        } else {
          float edge[kTileRows][kTileColumns] = {};
          for (Index i = 0; i < height; ++i) std::copy_n(extra + i * addend_stride, width, edge[i]);
          kernel(tile, &edge[0][0], kTileColumns, &edge[0][0], kTileColumns);
          for (Index i = 0; i < height; ++i) std::copy_n(edge[i], width, out[row + i] + column);
        }
      }
    }
  });
}

ProductTime& product_time() {
  thread_local ProductTime time;
  return time;
}

}  // namespace dragoman
