#include "train/gemm.h"

#include "train/profiler.h"
#include "train/quantization.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// A tile's sums fill three quarters of the vector registers.
constexpr int kTileRows = 6, kTileVectors = kVectorRegisters / 8;
constexpr int kTileColumns = kTileVectors * kLanes;
// This much of the right operand stays in the L2 cache while the left one passes by.
constexpr Index kResidentBytes = 128 << 10;
// An operand so large is a wide model's weight, and comes from main memory. It goes in smaller parts, and each strip
// prefetches its share of the next one.
constexpr Index kStreamedBytes = 256 << 10, kStreamedPartBytes = 32 << 10;

// A group of entries makes one vector of words. If it has n words, entry k shares its word with k + n, k + 2 n, ...
template <class F>
constexpr int kGroup = kLanes * F::kPerWord;

// An even number, since the inner loop may take two at a time.
template <class F>
Index words_for(Index entries) {
  return round_up(divide_up(entries, F::kPerWord), 2);
}

// Whole vectors, and one word more, so that the panels do not all start in the same set of the cache.
Index room_for(Index words) { return round_up(words, kLanes) + 1; }

template <class Work>
void with_format(Precision precision, Work work) {
  if (precision == Precision::kLow) return work(Low{});
  work(High{});
}

template <class F>
void reserve(PackedOperand& operand, Precision precision, Index lines, Index length, Index padded_lines) {
  const Index spans = divide_up(length, F::kSpan);
  operand.precision = precision;
  operand.lines = lines;
  operand.padded_lines = padded_lines;
  operand.depth = words_for<F>(length);
  operand.span = round_up(divide_up(operand.depth, spans), kLanes);
  const Index words = padded_lines * room_for(operand.depth), scales = padded_lines * spans;
  operand.words = operand.buffer.get<Word>(words + 2 * scales);
  operand.compensation = operand.words + words;
  operand.scales = reinterpret_cast<float*>(operand.compensation + scales);
}

// Calls work(index, entries) for each span of a line.
template <class F, class Work>
[[gnu::always_inline]] inline void each_span(const PackedOperand& operand, Index length, Work work) {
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

// Stores the scales of a vector of lines, and returns their inverses.
template <class F>
Floats set_scales(float* scales, const Floats* statistics, bool left) {
  const Floats scale = sqrt(F::squared_scale(statistics, left) + 1e-36f);
  store(scales, scale);
  return 1 / scale;
}

// A vector of rows at a time, so that one square root serves them all. The last row repeats to fill the last vector.
template <class F, bool kLeft>
void quantize_rows(Matrix matrix, PackedOperand& operand) {
  for (Index first = 0; first < matrix.rows; first += kLanes) {
    const float* rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = matrix[std::min(first + i, matrix.rows - 1)];
    each_span<F>(operand, matrix.columns, [&](Index index, Range span) {
      float inverse_scales[kLanes] = {};
      if constexpr (F::kStatistics > 0) {
        Floats by_row[F::kStatistics][kLanes], statistics[F::kStatistics];
        for (int i = 0; i < kLanes; ++i) {
          Floats observed[F::kStatistics] = {}, x[F::kPerWord];
          each_group<F>(span, [&](Index, auto read) {
            read(rows[i], x);
            F::observe(observed, x);
          });
          for (int m = 0; m < F::kStatistics; ++m) by_row[m][i] = observed[m];
        }
#pragma GCC unroll 3
        for (int m = 0; m < F::kStatistics; ++m)
          statistics[m] = reduce_each(by_row[m], [m](Floats a, Floats b) { return F::merge(m, a, b); });
        store(inverse_scales, set_scales<F>(operand.scales + index * operand.padded_lines + first, statistics, kLeft));
      }
      const Index stride = operand.line_stride;
      Word* out = operand.words + (kLeft ? first : first / kTileColumns) * stride;
      each_group<F>(span, [&](Index word, auto read) {
        Words words[kLanes];
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          Floats x[F::kPerWord];
          read(rows[i], x);
          words[i] = F::quantize(x, broadcast(inverse_scales[i]), kLeft);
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
void quantize_columns(Matrix matrix, PackedOperand& operand) {
  thread_local Buffer zero_buffer, statistics_buffer, inverse_scale_buffer;
  const Index padded = round_up(matrix.columns, kLanes);
  const float* zeros = zero_buffer.get<float>(padded);  // never written
  float* inverse_scales = inverse_scale_buffer.get<float>(padded);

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
    if constexpr (F::kStatistics > 0) {
      float* statistics = statistics_buffer.get<float>(padded * F::kStatistics);
      const auto statistics_of = [=](Index c) { return reinterpret_cast<Floats*>(statistics + c * F::kStatistics); };
      std::fill_n(statistics, padded * F::kStatistics, 0.0f);
      each_word([=](Index, Index c, const Floats* x) { F::observe(statistics_of(c), x); });
      for (Index c = 0; c < padded; c += kLanes)
        store(inverse_scales + c,
              set_scales<F>(operand.scales + index * operand.padded_lines + c, statistics_of(c), kLeft));
    }
    each_word([=, out = operand.words, word_stride = operand.word_stride, panel_stride = operand.line_stride](
                  Index word, std::size_t c, const Floats* x) {
      const Index place = kLeft ? c : c / kTileColumns * panel_stride + c % kTileColumns;
      store(out + word * word_stride + place, F::quantize(x, load(inverse_scales + c), kLeft));
    });
  });
}

// Both right layouts are [panel of kTileColumns lines][word][line], and line_stride is that of the panels.
template <class F, class Quantize>
void pack_right(RightOperand& right, Precision precision, Index lines, Index length, Quantize quantize) {
  reserve<F>(right, precision, lines, length, round_up(lines, kTileColumns));
  right.word_stride = kTileColumns;
  right.line_stride = room_for(right.depth) * kTileColumns;
  quantize();
  if constexpr (F::kZeroPoint != 0) {
    // Each sum starts at minus the product of the left zero point and its line.
    Word* compensation = right.compensation;
    each_block({0, right.depth}, right.span, [&](Range span) {
      for (Index line = 0; line < right.padded_lines; line += kTileColumns, compensation += kTileColumns) {
        const Word* panel = right.words + line / kTileColumns * right.line_stride;
        typename F::Sums sums[kTileVectors] = {};
        for (Index word = span.begin; word < span.end; ++word)
          for (int v = 0; v < kTileVectors; ++v)
            F::dot(sums[v], broadcast(F::kZeroPoint), load<Words>(panel + word * kTileColumns + v * kLanes));
        for (int v = 0; v < kTileVectors; ++v) store(compensation + v * kLanes, -sums[v]);
      }
    });
  }
}

// What a strip prefetches: so many cache lines for each tile, and each tile's so many bytes after the last one's.
struct Lookahead {
  const std::byte* start = nullptr;
  Index lines = 0, step = 0;
};

// As much of the queue as main memory can deliver while a strip is computed.
Lookahead from_queue(PrefetchQueue& queue, Range columns, Index words) {
  const Index tiles = divide_up(columns.size(), kTileColumns), lines = words * kLanes / 48 + 1;
  const PrefetchQueue::Bytes bytes = queue.pop(tiles * lines * kCacheLine);
  if (bytes.empty()) return {};
  return {bytes.data(), lines, lines * kCacheLine};
}

// One span of up to kTileRows lines, against some whole panels.
struct Strip {
  const Word *left, *right, *compensation;
  const float *left_scales, *right_scales;
  Index words, row_stride, word_stride, panel_stride;
  Lookahead ahead;
  Matrix out, addend;
  float floor;
};

// The inner loop of training: a tile of sums stays in registers along the whole span.
template <class F, int kVectors, int kRows = kTileRows>
[[gnu::noinline]] void microkernel(const Strip& s) {
  if constexpr (kRows > 2)
    if (s.out.rows <= kRows - 2) return microkernel<F, kVectors, kRows - 2>(s);
  using Sums = typename F::Sums;
  const Word* panel = s.right;
  const std::byte* ahead = s.ahead.start;
  for (Index column = 0; column < s.out.columns; column += kTileColumns, panel += s.panel_stride) {
    for (Index line = 0; line < s.ahead.lines; ++line) __builtin_prefetch(ahead + line * kCacheLine, 0, 2);
    ahead += s.ahead.step;
    Sums sums[kRows][kVectors];
    float* out = s.out.data + column;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row, out += s.out.stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes % kFloatsPerLine == 0) __builtin_prefetch(out + v * kLanes, 1);
        sums[row][v] = F::kZeroPoint ? load<Sums>(s.compensation + column + v * kLanes) : Sums{};
      }
    }
    const Word *a = s.left, *b = panel, *const end = panel + s.words * kTileColumns;
    const Index row_stride = s.row_stride, word_stride = s.word_stride;
    const auto step = [&]() __attribute__((always_inline)) {
      Words columns[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) columns[v] = load<Words>(b + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Words left = broadcast(a[row * row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) F::dot(sums[row][v], left, columns[v]);
      }
      a += word_stride;
      b += kTileColumns;
    };
#ifdef DRAGOMAN_INT8_TILE
    if constexpr (std::is_same_v<F, Int8>) {
      for (; b != end; a += kTileWords * word_stride, b += kTileWords * kTileColumns)
        add_to_tile(
            sums, [=](int row, int word) { return a + row * row_stride + word * word_stride; },
            [=](int v, int word) { return load<Words>(b + word * kTileColumns + v * kLanes); });
      finish_tile(sums);
    } else
#endif
      do {
        step();
        if constexpr (kVectors < 4) step();  // with more sums, GCC would shuffle them between registers
      } while (b != end);

    // The epilogue: dequantize, add, and clamp.
    const Floats floor = broadcast(s.floor);
    const float *addend = s.addend.data + column, *left_scales = s.left_scales, *right_scales = s.right_scales + column;
    const Index out_stride = s.out.stride, addend_stride = s.addend.stride;
    out = s.out.data + column;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row, out += out_stride, addend += addend_stride) {
      if (row == kRows - 1 && s.out.rows < kRows) break;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        Floats product = F::total(sums[row][v]);
        if (F::kStatistics > 0) product = product * left_scales[row] * load(right_scales + v * kLanes);
        store(out + v * kLanes, max(floor, product + load(addend + v * kLanes)));
      }
    }
  }
}

// The columns that fill no whole tile go through a copy.
template <class F>
void edge_kernel(const Strip& strip) {
  const Matrix out = strip.out;
  const auto kernel = out.columns > 2 * kLanes ? microkernel<F, kTileVectors>
                      : out.columns > kLanes   ? microkernel<F, 2>
                                               : microkernel<F, 1>;
  if (out.columns == kLanes || out.columns == 2 * kLanes) return kernel(strip);
  float entries[kTileRows * kTileColumns] = {};
  Strip edge = strip;
  edge.out = edge.addend = {entries, out.rows, out.columns, kTileColumns};
  for (Index row = 0; row < out.rows; ++row) std::copy_n(strip.addend[row], out.columns, edge.out[row]);
  kernel(edge);
  for (Index row = 0; row < out.rows; ++row) std::copy_n(edge.out[row], out.columns, out[row]);
}

}  // namespace

bool is_int8(Precision precision) { return precision == Precision::kLow && Low::kPerWord == 4; }

// Layout: [row][word].
const LeftOperand& LeftOperand::pack_rows(Matrix matrix, Precision precision) {
  const ScopedTimer timer(kPacking);
  with_format(precision, [&](auto format) {
    using F = decltype(format);
    reserve<F>(*this, precision, matrix.rows, matrix.columns, round_up(matrix.rows, kLanes));
    line_stride = round_up(depth, kLanes);
    word_stride = 1;
    quantize_rows<F, true>(matrix, *this);
  });
  return *this;
}

// Layout: [word][column], an odd number of cache lines apart so that a strip spreads over the whole cache.
const LeftOperand& LeftOperand::pack_columns(Matrix matrix, Precision precision) {
  const ScopedTimer timer(kPacking);
  with_format(precision, [&](auto format) {
    using F = decltype(format);
    line_stride = 1;
    word_stride = odd_stride(matrix.columns);
    reserve<F>(*this, precision, matrix.columns, matrix.rows, word_stride);
    quantize_columns<F, true>(matrix, *this);
  });
  return *this;
}

const RightOperand& RightOperand::pack_rows(Matrix matrix, Precision precision) {
  const ScopedTimer timer(kPacking);
  with_format(precision, [&](auto format) {
    using F = decltype(format);
    pack_right<F>(*this, precision, matrix.rows, matrix.columns, [&] { quantize_rows<F, false>(matrix, *this); });
  });
  return *this;
}

const RightOperand& RightOperand::pack_columns(Matrix matrix, Precision precision) {
  const ScopedTimer timer(kPacking);
  with_format(precision, [&](auto format) {
    using F = decltype(format);
    pack_right<F>(*this, precision, matrix.columns, matrix.rows, [&] { quantize_columns<F, false>(matrix, *this); });
  });
  return *this;
}

void gemm(std::initializer_list<Product> products, Matrix out, Matrix addend, float floor) {
  const ScopedTimer timer(kGemm);
  thread_local Buffer zeros;  // never written
  if (!addend) addend = {zeros.get<float>(out.columns), 1, out.columns};
  if (addend.rows == 1) addend.stride = 0;
  const LeftOperand& first = products.begin()->left;
  const Index whole = out.columns / kTileColumns * kTileColumns;
  const bool is_streamed = 4 * first.depth * out.columns >= kStreamedBytes;
  const Index part_bytes = is_streamed ? kStreamedPartBytes : kResidentBytes;
  const Index resident = round_up(std::max<Index>(part_bytes / (4 * first.depth), 1), kTileColumns);
  const float lines_per_word = float(kTileColumns / kFloatsPerLine) / divide_up(out.rows, kTileRows);
  PrefetchQueue& queue = prefetch_queue();
  with_format(first.precision, [&](auto format) {
    using F = decltype(format);
    const auto each_strip = [&](Range columns, auto kernel) {
      each_block({0, out.rows}, kTileRows, [&](Range rows) {
        const Matrix part = out.rows_in(rows).columns_in(columns);
        Matrix so_far = addend.rows_in(rows).columns_in(columns);
        for (const Product& product : products) {
          const PackedOperand &left = product.left, &right = product.right;
          const Index row = product.first_row + rows.begin, column = product.first_column + columns.begin;
          for (Index span = 0, word = 0; word < left.depth; ++span, word += left.span, so_far = part) {
            const Index rest = left.depth - word, line = span * right.padded_lines + column;
            const bool is_last = rest <= left.span && &product == products.end() - 1;
            const Index words = std::min(rest, left.span);
            const Word* panel = right.words + column / kTileColumns * right.line_stride + word * kTileColumns;
            const auto next_part = [&]() -> Lookahead {
              const Index lines = lines_per_word * words + 1, step = right.line_stride * sizeof(Word);
              const Index place = resident / kTileColumns * step + rows.begin / kTileRows * lines * kCacheLine;
              return {reinterpret_cast<const std::byte*>(panel) + place, lines, step};
            };
            kernel({
                .left = left.words + row * left.line_stride + word * left.word_stride,
                .right = panel,
                .compensation = right.compensation + line,
                .left_scales = left.scales + span * left.padded_lines + row,
                .right_scales = right.scales + line,
                .words = words,
                .row_stride = left.line_stride,
                .word_stride = left.word_stride,
                .panel_stride = right.line_stride,
                .ahead = is_streamed && columns.end < whole ? next_part() : from_queue(queue, columns, words),
                .out = part,
                .addend = so_far,
                .floor = is_last ? floor : -kInfinity,
            });
          }
        }
      });
    };
    each_block({0, whole}, resident, [&](Range columns) { each_strip(columns, microkernel<F, kTileVectors>); });
    if (whole < out.columns) each_strip({whole, out.columns}, edge_kernel<F>);
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
