#include "product.h"

#include "arithmetic.h"
#include "stopwatch.h"

namespace dragoman {
namespace {

// A tile's sums fill three quarters of the vector registers.
constexpr int kTileRows = 6, kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kTileColumns = kTileVectors * kLanes;
// This much of the right operand stays in the L2 cache while the left one passes by.
constexpr Index kResidentBytes = 128 << 10;

// A group of entries makes one vector of words. If it has n words, entry k shares its word with k + n, k + 2 n, ...
template <class F>
constexpr int kGroup = F::kPerWord * kLanes;

// An even number, since the inner loop takes two at a time.
template <class F>
Index words_for(Index entries) {
  return round_up(divide_up(entries, F::kPerWord), 2);
}

// Whole vectors, and one word more, so that the panels do not all start in the same set of the cache.
Index room_for(Index words) { return round_up(words, kLanes) + 1; }

template <class Work>
void in_format(Precision precision, Work work) {
  precision == Precision::kCoarse ? work(Coarse{}) : work(Fine{});
}

template <class F>
void reserve(Operand& operand, Precision precision, Index lines, Index length, Index padded_lines) {
  const Index spans = divide_up(length, F::kSpan);
  operand.precision = precision;
  operand.lines = lines;
  operand.padded_lines = padded_lines;
  operand.depth = words_for<F>(length);
  operand.span = round_up(divide_up(operand.depth, spans), kLanes);
  const Index words = padded_lines * room_for(operand.depth), units = padded_lines * spans;
  operand.words = operand.memory.take<std::uint32_t>(words + 2 * units);
  operand.starts = operand.words + words;
  operand.units = reinterpret_cast<float*>(operand.starts + units);
}

// Calls work(index, entries) for each span of a line.
template <class F, class Work>
[[gnu::always_inline]] inline void each_span(const Operand& operand, Index length, Work work) {
  const Index size = operand.span * F::kPerWord;
  for (Index index = 0; index * size < length; ++index)
    work(index, Range{index * size, std::min((index + 1) * size, length)});
}

// Calls visit(first word, read) for each group of a span, where read(row, x) gets a row's entries in it.
template <class F, class Visit>
[[gnu::always_inline]] inline void each_group(Range span, Visit visit) {
  Index begin = span.begin;
  for (; begin + kGroup<F> <= span.end; begin += kGroup<F>) {
    visit(std::size_t(begin) / F::kPerWord, [=](const float* row, Floats* x) {
      for (int i = 0; i < F::kPerWord; ++i) x[i] = load(row + begin + i * kLanes);
    });
  }
  if (begin == span.end) return;
  visit(begin / F::kPerWord, [=, words = words_for<F>(span.end - begin)](const float* row, Floats* x) {
    for (int i = 0; i < F::kPerWord; ++i) {
      const Index first = std::min(begin + i * words, span.end);
      x[i] = FirstLanes{std::min(words, span.end - first)}.load(row + first);
    }
  });
}

// Stores the units of a vector of lines, and returns what their entries are to be multiplied by.
template <class F>
Floats set_units(float* units, const Floats* measures, bool left) {
  const Floats unit = sqrt(F::squared_unit(measures, left) + 1e-36f);
  store(units, unit);
  return 1 / unit;
}

// A vector of rows at a time, so that one square root serves them all. The last row repeats to fill the last vector.
template <class F, bool kLeft>
void encode_rows(Matrix matrix, Operand& operand) {
  for (Index first = 0; first < matrix.rows; first += kLanes) {
    const float* rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = matrix[std::min(first + i, matrix.rows - 1)];
    each_span<F>(operand, matrix.columns, [&](Index index, Range span) {
      float scales[kLanes] = {};
      if constexpr (F::kMeasures > 0) {
        Floats by_row[F::kMeasures][kLanes], measures[F::kMeasures];
        for (int i = 0; i < kLanes; ++i) {
          Floats found[F::kMeasures] = {}, x[F::kPerWord];
          each_group<F>(span, [&](Index, auto read) { read(rows[i], x), F::measure(found, x); });
          for (int m = 0; m < F::kMeasures; ++m) by_row[m][i] = found[m];
        }
#pragma GCC unroll 3
        for (int m = 0; m < F::kMeasures; ++m)
          measures[m] = fold_each(by_row[m], [m](Floats a, Floats b) { return F::merge(m, a, b); });
        store(scales, set_units<F>(operand.units + index * operand.padded_lines + first, measures, kLeft));
      }
      const Index stride = operand.line_stride;
      std::uint32_t* out = operand.words + (kLeft ? first : first / kTileColumns) * stride;
      each_group<F>(span, [&](Index word, auto read) {
        Words words[kLanes];
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          Floats x[F::kPerWord];
          read(rows[i], x);
          words[i] = F::encode(x, splat(scales[i]), kLeft);
          if (kLeft) store(out + i * stride + word, words[i]);
        }
        if (kLeft) return;
        transpose(words);
        for (int i = 0; i < kLanes; ++i) store(out + (word + i) * kTileColumns + first % kTileColumns, words[i]);
      });
    });
  }
}

template <class F, bool kLeft>
void encode_columns(Matrix matrix, Operand& operand) {
  thread_local Buffer zero_memory, measure_memory, scale_memory;
  const Index padded = round_up(matrix.columns, kLanes);
  const float* zeros = zero_memory.take<float>(padded);  // never written
  float* scales = scale_memory.take<float>(padded);

  each_span<F>(operand, matrix.rows, [&](Index index, Range span) {
    // Calls visit(word, column, entries) for each word of each vector of columns.
    const auto each_word = [&](auto visit) {
      each_block(span, kGroup<F>, [&](Range group) {
        const Index words = words_for<F>(group.size());
        for (Index word = 0; word < words; ++word) {
          const float* rows[F::kPerWord];
          for (Index i = 0, row = group.begin + word; i < F::kPerWord; ++i, row += words)
            rows[i] = row < group.end ? matrix[row] : zeros;
          each_vector(matrix.columns, [=, place = group.begin / F::kPerWord + word](Index c, auto lanes) {
            Floats x[F::kPerWord];
            for (int i = 0; i < F::kPerWord; ++i) x[i] = lanes.load(rows[i] + c);
            visit(place, std::size_t(c), x);
          });
        }
      });
    };
    if constexpr (F::kMeasures > 0) {
      float* measures = measure_memory.take<float>(padded * F::kMeasures);
      const auto of = [=](Index c) { return reinterpret_cast<Floats*>(measures + c * F::kMeasures); };
      std::fill_n(measures, padded * F::kMeasures, 0.0f);
      each_word([=](Index, Index c, const Floats* x) { F::measure(of(c), x); });
      for (Index c = 0; c < padded; c += kLanes)
        store(scales + c, set_units<F>(operand.units + index * operand.padded_lines + c, of(c), kLeft));
    }
    each_word([=, out = operand.words, down = operand.word_stride, across = operand.line_stride](
                  Index word, std::size_t c, const Floats* x) {
      const Index place = kLeft ? c : c / kTileColumns * across + c % kTileColumns;
      store(out + word * down + place, F::encode(x, load(scales + c), kLeft));
    });
  });
}

// Both right layouts are [panel of kTileColumns lines][word][line], and line_stride is that of the panels.
template <class F, class Encode>
void pack_right(Right& right, Precision precision, Index lines, Index length, Encode encode) {
  reserve<F>(right, precision, lines, length, round_up(lines, kTileColumns));
  right.word_stride = kTileColumns;
  right.line_stride = room_for(right.depth) * kTileColumns;
  encode();
  if constexpr (F::kBias != 0) {
    std::uint32_t* starts = right.starts;
    each_block({0, right.depth}, right.span, [&](Range span) {
      for (Index line = 0; line < right.padded_lines; line += kTileColumns, starts += kTileColumns) {
        const std::uint32_t* panel = right.words + line / kTileColumns * right.line_stride;
        typename F::Sums sums[kTileVectors] = {};
        for (Index word = span.begin; word < span.end; ++word)
          for (int v = 0; v < kTileVectors; ++v)
            F::multiply_add(sums[v], Words{} + F::kBias, load<Words>(panel + word * kTileColumns + v * kLanes));
        for (int v = 0; v < kTileVectors; ++v) store(starts + v * kLanes, -sums[v]);
      }
    });
  }
}

// One span of up to kTileRows lines, against some whole panels.
struct Strip {
  const std::uint32_t *left, *right, *starts;
  const float *left_units, *right_units;
  Index words, down, along, panel_stride;
  Matrix out, addend;
  float floor;
};

// The inner loop of training: a tile of sums stays in registers along the whole span.
template <class F, int kVectors, int kRows = kTileRows>
[[gnu::noinline]] void multiply_strip(const Strip& s) {
  if constexpr (kRows > 2)
    if (s.out.rows <= kRows - 2) return multiply_strip<F, kVectors, kRows - 2>(s);
  using Sums = typename F::Sums;
  const std::uint32_t* panel = s.right;
  for (Index column = 0; column < s.out.columns; column += kTileColumns, panel += s.panel_stride) {
    Sums sums[kRows][kVectors];
    float* out = s.out.data + column;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row, out += s.out.stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes % 16 == 0) __builtin_prefetch(out + v * kLanes, 1);
        sums[row][v] = F::kBias ? load<Sums>(s.starts + column + v * kLanes) : Sums{};
      }
    }
    const std::uint32_t *a = s.left, *b = panel, *const end = panel + s.words * kTileColumns;
    const Index down = s.down, along = s.along;
    const auto step = [&]() __attribute__((always_inline)) {
      Words columns[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) columns[v] = load<Words>(b + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Words repeated = Words{} + a[row * down];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) F::multiply_add(sums[row][v], repeated, columns[v]);
      }
      a += along, b += kTileColumns;
    };
    do step(), step(); while (b != end);

    const Floats floor = splat(s.floor);
    const float *addend = s.addend.data + column, *left_units = s.left_units, *right_units = s.right_units + column;
    const Index out_stride = s.out.stride, addend_stride = s.addend.stride;
    out = s.out.data + column;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row, out += out_stride, addend += addend_stride) {
      if (row == kRows - 1 && s.out.rows < kRows) break;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Floats product = F::total(sums[row][v]);
        if (F::kMeasures) product = product * left_units[row] * load(right_units + v * kLanes);
        store(out + v * kLanes, at_least(floor, product + load(addend + v * kLanes)));
      }
    }
  }
}

// The columns that fill no whole tile go through a copy.
template <class F>
void multiply_edge(const Strip& strip) {
  const Matrix out = strip.out;
  const auto kernel = out.columns > 2 * kLanes ? multiply_strip<F, kTileVectors> : multiply_strip<F, 2>;
  if (out.columns == 2 * kLanes) return kernel(strip);
  float entries[kTileRows * kTileColumns] = {};
  Strip edge = strip;
  edge.out = edge.addend = {entries, out.rows, out.columns, kTileColumns};
  for (Index row = 0; row < out.rows; ++row) std::copy_n(strip.addend[row], out.columns, edge.out[row]);
  kernel(edge);
  for (Index row = 0; row < out.rows; ++row) std::copy_n(edge.out[row], out.columns, out[row]);
}

}  // namespace

// Layout: [row][word].
const Left& Left::rows_of(Matrix matrix, Precision precision) {
  const Stopwatch watch(kPacking);
  in_format(precision, [&](auto format) {
    using F = decltype(format);
    reserve<F>(*this, precision, matrix.rows, matrix.columns, round_up(matrix.rows, kLanes));
    line_stride = round_up(depth, kLanes), word_stride = 1;
    encode_rows<F, true>(matrix, *this);
  });
  return *this;
}

// Layout: [word][column], an odd number of cache lines apart so that a strip spreads over the whole cache.
const Left& Left::columns_of(Matrix matrix, Precision precision) {
  const Stopwatch watch(kPacking);
  in_format(precision, [&](auto format) {
    using F = decltype(format);
    line_stride = 1, word_stride = round_up(matrix.columns, 16) | 16;
    reserve<F>(*this, precision, matrix.columns, matrix.rows, word_stride);
    encode_columns<F, true>(matrix, *this);
  });
  return *this;
}

const Right& Right::rows_of(Matrix matrix, Precision precision) {
  const Stopwatch watch(kPacking);
  in_format(precision, [&](auto format) {
    using F = decltype(format);
    pack_right<F>(*this, precision, matrix.rows, matrix.columns, [&] { encode_rows<F, false>(matrix, *this); });
  });
  return *this;
}

const Right& Right::columns_of(Matrix matrix, Precision precision) {
  const Stopwatch watch(kPacking);
  in_format(precision, [&](auto format) {
    using F = decltype(format);
    pack_right<F>(*this, precision, matrix.columns, matrix.rows, [&] { encode_columns<F, false>(matrix, *this); });
  });
  return *this;
}

void multiply(const Left& left, const Right& right, Matrix out, Matrix addend, float floor, Index first_row) {
  const Stopwatch watch(kMultiplying);
  thread_local Buffer zeros;  // never written
  if (!addend) addend = {zeros.take<float>(out.columns), 1, out.columns};
  if (addend.rows == 1) addend.stride = 0;
  const Index whole = out.columns / kTileColumns * kTileColumns;
  const Index resident = round_up(std::max<Index>(kResidentBytes / (4 * left.depth), 1), kTileColumns);
  in_format(left.precision, [&](auto format) {
    using F = decltype(format);
    const auto each_strip = [&](Range columns, auto kernel) {
      each_block({0, out.rows}, kTileRows, [&](Range rows) {
        const Matrix part = out.rows_in(rows).columns_in(columns);
        const Index row = first_row + rows.begin;
        for (Index span = 0, word = 0; word < left.depth; ++span, word += left.span) {
          const Index rest = left.depth - word, column = span * right.padded_lines + columns.begin;
          kernel({left.words + row * left.line_stride + word * left.word_stride,
                  right.words + columns.begin / kTileColumns * right.line_stride + word * kTileColumns,
                  right.starts + column, left.units + span * left.padded_lines + row, right.units + column,
                  std::min(rest, left.span), left.line_stride, left.word_stride, right.line_stride, part,
                  span ? part : addend.rows_in(rows).columns_in(columns), rest > left.span ? -kInfinity : floor});
        }
      });
    };
    each_block({0, whole}, resident, [&](Range columns) { each_strip(columns, multiply_strip<F, kTileVectors>); });
    if (whole < out.columns) each_strip({whole, out.columns}, multiply_edge<F>);
  });
}

}  // namespace dragoman
