// A word holds two numbers that one instruction multiplies and adds, so an operand is paired along the axis that its
// product sums over. As in attention.cpp, scores are held as [key][query], and the softmax runs down the lanes.
//
// The weights are never normalized: they are e = e^(score - the query's highest), and 1 / their total multiplies
// whatever else belongs to the query. So their rounding is small beside each query's largest.
#include "train/int16_attention.h"

#include "train/profiler.h"

#ifdef DRAGOMAN_DOT_INT16

namespace dragoman::DRAGOMAN_ISA {
namespace int16 {
namespace {

constexpr float kLevels = 2047;  // what the largest entry of a head's q, k, v or e is rounded to
constexpr int kRows = 6;         // of a tile

// What 1 stands for in a gradient, so that its largest entry fits 16 bits, and its products with those fit 32 even
// if they are added up along a line whose magnitudes have the largest sum.
float gradient_scale(float largest, float largest_sum) { return largest / 32000 + largest_sum / 1e6f; }

Words pair(Floats low, Floats high) {
  return interleave_int16(Words(low + kRoundingBias), Words(high + kRoundingBias));
}

// From a vector of pairs of two rows, to pairs of neighbours in the one row and in the other by turns.
Words pair_neighbours(Words pairs) {
  return Words(shuffle(HalfWords(pairs), [](int half) { return half / 4 * 4 + half % 2 * 2 + half / 2 % 2; }));
}

// As integers, among which a NaN is the largest.
Floats larger_magnitude(Floats largest, Floats x) {
  const Words a = Words(largest), b = Words(abs(x));
  return Floats(a > b ? a : b);
}

// Never 0, and a NaN in any lane comes through.
float largest_lane(Floats magnitudes) { return reduce_max(magnitudes) + reduce_sum(0 * magnitudes) + 1e-25f; }

float largest_entry(Matrix m) {
  Floats largest = {};
  for (Index row = 0; row < m.rows; ++row) {
    Floats in_row = abs(load(m[row]));
    for (Index i = kLanes; i < m.columns; i += kLanes) in_row = larger_magnitude(in_row, load(m[row] + i));
    largest = larger_magnitude(largest, in_row);
  }
  return largest_lane(largest);
}

struct WordMatrix {
  Word* data;
  Index rows, columns;  // whole vectors of columns
  Word* operator[](Index row) const { return data + row * columns; }
};

WordMatrix in_buffer(Buffer& buffer, Index rows, Index columns) {
  return {buffer.get<Word>(rows * columns), rows, columns};
}

// A factor for each row of a matrix, or one for all.
struct RowFactors {
  float common;
  const float* own = nullptr;
  float operator[](Index row) const { return own ? common * own[row] : common; }
};

// [row][word], for a sum along the rows: each entry of the left half, with that of the right half.
void pair_halves(Matrix m, float factor, WordMatrix out) {
  const Index half = m.columns / 2;
  for (Index row = 0; row < m.rows; ++row) {
    each_vector(half, [=, from = m[row], to = out[row]](Index i, auto lanes) {
      store(to + i, pair(lanes.load(from + i) * factor, lanes.load(from + half + i) * factor));
    });
  }
}

// The same as [word][row]. Zeros fill up the last vector of rows.
WordMatrix pair_halves_transposed(Matrix m, float common_factor) {
  thread_local Buffer buffer;
  const Index half = m.columns / 2;
  const WordMatrix out = in_buffer(buffer, round_up(half, kLanes), round_up(m.rows, kLanes));
  for (Index first = 0; first < m.rows; first += kLanes) {
    each_vector(half, [&](Index word, auto lanes) {
      Words square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        const float *from = m[std::min(first + i, m.rows - 1)] + word, factor = first + i < m.rows ? common_factor : 0;
        square[i] = pair(lanes.load(from) * factor, lanes.load(from + half) * factor);
      }
      transpose(square);
      for (int i = 0; i < kLanes; ++i) store(out[word + i] + first, square[i]);
    });
  }
  return {out.data, half, out.columns};
}

// [pair of rows][column], for a sum down the columns. An odd last row is paired with zeros.
void pair_rows(Matrix m, RowFactors factors, WordMatrix out) {
  for (Index row = 0; row < m.rows; row += 2) {
    const bool is_whole = row + 1 < m.rows;
    const float *low = m[row], *high = is_whole ? m[row + 1] : low;
    const float low_factor = factors[row], high_factor = is_whole ? factors[row + 1] : 0;
    for (Index i = 0; i < m.columns; i += kLanes)
      store(out[row / 2] + i, pair(load(low + i) * low_factor, load(high + i) * high_factor));
  }
}

// A product's left operand, which is read word by word. It must have room for an even number of lines.
struct Lines {
  const Word* data;
  Index second_line, third_line, next_word;  // how far each is from the first
};
Lines rows_of(WordMatrix m) { return {m.data, m.columns, 2 * m.columns, 1}; }
Lines columns_of(WordMatrix m) { return {m.data, 1, 2, m.columns}; }
Lines neighbours_of(WordMatrix m) { return {m.data, 1, m.columns, 2}; }  // see pair_neighbours

// What a causal mask spares a product, by what its rows stand for and what it sums over.
enum class Skip { kNothing, kLaterKeyRows, kLaterKeyTerms, kEarlierQueryTerms };

// Computes products, and meanwhile prefetches the next head's part of the tape.
class Multiplier {
 public:
  Multiplier(bool causal, const Word* ahead, Index words) : causal_(causal), ahead_(ahead), end_(ahead + words) {}

  // out = factors (a b)
  void operator()(Lines a, WordMatrix b, RowFactors factors, Matrix out, Skip skip) {
    if (!causal_) skip = Skip::kNothing;
    Index column = 0;
    for (; column + 2 * kLanes <= out.columns; column += 2 * kLanes) strip<2>(a, b, factors, out, skip, column);
    if (column < out.columns) strip<1>(a, b, factors, out, skip, column);
  }

 private:
  template <int kVectors>
  [[gnu::noinline]] void strip(Lines a, WordMatrix b, RowFactors factors, Matrix out, Skip skip, Index column) {
    const Index rows = skip == Skip::kLaterKeyRows ? std::min(out.rows, column + kVectors * kLanes) : out.rows;
    for (Index row = 0; row < rows; row += kRows) {
      for (int i = 0; i < kLanes / 2 && ahead_ < end_; ++i, ahead_ += kFloatsPerLine) __builtin_prefetch(ahead_, 0, 2);
      const Range words{skip == Skip::kEarlierQueryTerms ? row / 2 : 0,
                        skip == Skip::kLaterKeyTerms ? std::min(b.rows, (row + kRows) / 2) : b.rows};
      Lines part = a;
      part.data += row / 2 * a.third_line + words.begin * a.next_word;
      tile<kVectors>(part, {b[words.begin] + column, words.size(), b.columns},
                     {factors.common, factors.own ? factors.own + row : nullptr},
                     {out[row] + column, rows - row, kVectors * kLanes, out.stride});
    }
  }

  template <int kVectors, int kTile = kRows>
  [[gnu::always_inline]] static void tile(Lines a, WordMatrix b, RowFactors factors, Matrix out) {
    if constexpr (kTile > 2)
      if (out.rows <= kTile - 2) return tile<kVectors, kTile - 2>(a, b, factors, out);
    Ints sums[kTile][kVectors];
#pragma GCC unroll 12
    for (int i = 0; i < kTile * kVectors; ++i) sums[i / kVectors][i % kVectors] = Ints{};
    const Word *even = a.data, *odd = a.data + a.second_line, *right = b.data, *const end = b[b.rows];
    do {
      Words columns[kVectors];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) columns[v] = load<Words>(right + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kTile; ++row) {
        const Word* line = row % 2 ? odd : even;
        const Words left = broadcast(line[row / 2 * a.third_line]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) dot_int16(sums[row][v], left, columns[v]);
      }
      even += a.next_word;
      odd += a.next_word;
      right += b.columns;
    } while (right != end);
#pragma GCC unroll 6
    for (int row = 0; row < kTile; ++row) {
      if (row == kTile - 1 && out.rows < kTile) break;
      const float factor = factors[row];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) store(out[row] + v * kLanes, to_floats(sums[row][v]) * factor);
    }
  }

  bool causal_;
  const Word *ahead_, *end_;
};

// One head of one sequence, and its part of the tape, which is in the order in which the backward pass reads it.
struct SavedHead {
  SavedHead(const AttentionInputs& a, Index sequence, Range columns, Word* start = nullptr)
      : queries{a.query_offsets[sequence], a.query_offsets[sequence + 1]},
        keys{a.key_offsets[sequence], a.key_offsets[sequence + 1]},
        columns(columns) {
    const Index padded_queries = round_up(queries.size(), kLanes), key_pairs = divide_up(keys.size(), 2);
    const auto take = [&](Index rows, Index width) {
      const Index place = std::exchange(words, words + rows * width);
      return WordMatrix{start ? start + place : nullptr, rows, width};
    };
    scales = reinterpret_cast<float*>(take(1, kLanes).data);
    inverse_totals = reinterpret_cast<float*>(take(1, padded_queries).data);
    v = take(2 * key_pairs, round_up(columns.size() / 2, kLanes));
    e = take(key_pairs, padded_queries);
    q = take(divide_up(queries.size(), 2), columns.size());
    k = take(key_pairs, columns.size());
  }

  Matrix of_queries(Matrix m) const { return m.rows_in(queries).columns_in(columns); }
  Matrix of_keys(Matrix m) const { return m.rows_in(keys).columns_in(columns); }

  // For a vector of queries from `first` on.
  Index visible_pairs(bool causal, Index first) const {
    return causal ? std::min(e.rows, (first + kLanes) / 2) : e.rows;
  }

  Range queries, keys, columns;
  Index words = 0;
  float *scales, *inverse_totals;  // what 1 stands for in q, k and v; and for each query
  WordMatrix v, e, q, k;           // v in pairs of halves, and the others in pairs of rows
};

// Calls work(sequence * heads + head, head, multiplier) for each.
template <class Work>
void each_saved_head(const AttentionInputs& a, Index d_k, Word* tape, Work work) {
  for (Index item = 0; item < a.sequences * a.heads; ++item) {
    const Index column = item % a.heads * d_k;
    const SavedHead head(a, item / a.heads, {column, column + d_k}, tape);
    tape += head.words;
    work(item, head, Multiplier(a.causal, tape, head.words));
  }
}

// With a row for the odd last key's partner, and a vector's margin at each end for add_bias_gradient.
Matrix score_matrix(const SavedHead& head) {
  thread_local Buffer buffer;
  float* start = buffer.get<float>(2 * head.e.rows * head.e.columns + 2 * kLanes) + kLanes;
  return {start, head.keys.size(), head.e.columns, head.e.columns};
}

void add_biases(Matrix scores, Index queries, const float* biases) {
  for (Index key = 0; key < scores.rows; ++key) {
    each_vector(queries, [row = scores[key], own = biases + (scores.rows - 1 - key)](Index i, auto lanes) {
      store(row + i, load(row + i) + lanes.load(own + i));
    });
  }
}

// The scores that share a bias lie on a diagonal, and a lane sums each. Adding row after row to d_biases would be far
// slower, since each load would straddle the store before it.
void add_bias_gradient(Matrix d_scores, Index queries, bool causal, float factor, float* d_biases) {
  const Index last_key = d_scores.rows - 1, nearest = causal ? last_key : 0;
  each_vector(queries + last_key - nearest, [&](Index i, auto lanes) {
    const Index first = nearest + i, shift = first - last_key;  // from a key to its query in the first lane
    Floats sums = {};
    for (Index key = std::max<Index>(0, 1 - kLanes - shift); key <= std::min(last_key, queries - 1 - shift); ++key) {
      const Floats terms = load(d_scores[key] + key + shift);
      sums += lane_indices() + Word(key + shift) < Word(queries) ? terms : Floats{};
    }
    lanes.store(d_biases + first, lanes.load(d_biases + first) + factor * sums);
  });
}

void softmax(Matrix scores, bool causal, const SavedHead& head) {
  const WordMatrix e = head.e;
  if (scores.rows % 2) std::fill_n(scores[scores.rows], scores.columns, -kInfinity);
  for (Index first = 0; first < e.columns; first += kLanes) {
    const Index pairs = head.visible_pairs(causal, first);
    for (Index key = first + 1; causal && key < 2 * pairs; ++key) {
      float* row = scores[key] + first;
      store(row, lane_indices() < Word(key - first) ? broadcast(-kInfinity) : load(row));
    }
    Floats highest = broadcast(-kInfinity), total = {};
    for (Index i = 0; i < pairs; ++i)
      highest = max(highest, max(load(scores[2 * i] + first), load(scores[2 * i + 1] + first)));
    for (Index i = 0; i < pairs; ++i) {
      const Floats low = exp(load(scores[2 * i] + first) - highest) * kLevels + kRoundingBias;
      const Floats high = exp(load(scores[2 * i + 1] + first) - highest) * kLevels + kRoundingBias;
      total += (low - kRoundingBias) + (high - kRoundingBias);
      store(e[i] + first, interleave_int16(Words(low), Words(high)));
    }
    for (Index i = pairs; i < e.rows; ++i) store(e[i] + first, Words{});
    store(head.inverse_totals + first, 1 / total);
  }
}

void head_forward(const AttentionInputs& a, const SavedHead& head, Multiplier multiply, const float* biases, Matrix y) {
  thread_local Buffer buffer;
  const Matrix q = head.of_queries(a.q), k = head.of_keys(a.k), v = head.of_keys(a.v), scores = score_matrix(head);
  const float q_scale = head.scales[0] = largest_entry(q) / kLevels;
  const float k_scale = head.scales[1] = largest_entry(k) / kLevels;
  const float v_scale = head.scales[2] = largest_entry(v) / kLevels;

  const WordMatrix keys = in_buffer(buffer, head.v.rows, head.v.columns);
  pair_halves(k, 1 / k_scale, keys);
  multiply(rows_of(keys), pair_halves_transposed(q, 1 / q_scale), {a.scale * q_scale * k_scale}, scores,
           Skip::kLaterKeyRows);
  if (biases) add_biases(scores, q.rows, biases);
  softmax(scores, a.causal, head);
  const WordMatrix values = in_buffer(buffer, head.k.rows, head.k.columns);
  pair_rows(v, {1 / v_scale}, values);
  pair_halves(v, 1 / v_scale, head.v);
  pair_rows(q, {1 / q_scale}, head.q);
  pair_rows(k, {1 / k_scale}, head.k);
  multiply(columns_of(head.e), values, {v_scale, head.inverse_totals}, head.of_queries(y), Skip::kLaterKeyTerms);
}

// d_scores = weights (d_weights - their mean, by the weights). Returns what 1 stands for in it.
// d_weights is left with the same before rounding.
float softmax_backward(Matrix d_weights, bool causal, const SavedHead& head, WordMatrix d_scores) {
  thread_local Buffer buffer;
  const WordMatrix e = head.e;
  float* means = buffer.get<float>(e.columns);
  const auto weights = [=](Index i, Index first) {
    const Words both = load<Words>(e[i] + first);
    return std::pair{to_floats(Ints(both & 0xFFFF)), to_floats(Ints(both >> 16))};
  };
  if (d_weights.rows % 2) std::fill_n(d_weights[d_weights.rows], d_weights.columns, 0.0f);
  Floats query_bounds = {}, largest_bound = {}, largest_sum = {};  // on the magnitudes in d_scores
  for (Index first = 0; first < e.columns; first += kLanes) {
    Floats total = {}, largest = {}, magnitudes = {};
    for (Index i = 0, pairs = head.visible_pairs(causal, first); i < pairs; ++i) {
      const auto [low, high] = weights(i, first);
      const Floats low_term = low * load(d_weights[2 * i] + first);
      const Floats high_term = high * load(d_weights[2 * i + 1] + first);
      total += low_term + high_term;
      largest = max(largest, max(abs(low_term), abs(high_term)));
      magnitudes += abs(low_term) + abs(high_term);
    }
    const Floats inverse_total = load(head.inverse_totals + first), mean = total * inverse_total;
    const Floats bound = (largest + kLevels * abs(mean)) * inverse_total;
    store(means + first, mean);
    query_bounds += bound;
    largest_bound = max(largest_bound, bound);
    largest_sum = max(largest_sum, 2 * magnitudes * inverse_total);
  }
  const float scale =
      gradient_scale(largest_lane(largest_bound), std::max(reduce_sum(query_bounds), reduce_max(largest_sum)));
  for (Index first = 0; first < e.columns; first += kLanes) {
    const Floats factor = load(head.inverse_totals + first) * (1 / scale), mean = load(means + first) * factor;
    const Index pairs = head.visible_pairs(causal, first);
    for (Index i = 0; i < pairs; ++i) {
      const auto [low, high] = weights(i, first);
      float *low_row = d_weights[2 * i] + first, *high_row = d_weights[2 * i + 1] + first;
      const Floats d_low = low * (load(low_row) * factor - mean), d_high = high * (load(high_row) * factor - mean);
      store(low_row, d_low);
      store(high_row, d_high);
      store(d_scores[i] + first, pair(d_low, d_high));
    }
    for (Index i = pairs; i < e.rows; ++i) store(d_scores[i] + first, Words{});
  }
  return scale;
}

// From pairs of keys to pairs of queries. `out` may be m.
Lines by_key(WordMatrix m, WordMatrix out) {
  for (Index i = 0; i < m.rows * m.columns; i += kLanes) store(out.data + i, pair_neighbours(load<Words>(m.data + i)));
  return neighbours_of(out);
}

void head_backward(const AttentionInputs& a, const SavedHead& head, Multiplier multiply, Matrix all_d_y, Matrix d_q,
                   Matrix d_k, Matrix d_v, float* d_biases) {
  thread_local Buffer rows_buffer, scores_buffer;
  const Matrix d_y = head.of_queries(all_d_y), d_weights = score_matrix(head);
  const float q_scale = head.scales[0], k_scale = head.scales[1], v_scale = head.scales[2];

  Floats inverse_totals = {};  // each is 1 / kLevels at most
  each_vector(d_y.rows, [&](Index i, auto lanes) { inverse_totals += lanes.load(head.inverse_totals + i); });
  const float largest = largest_entry(d_y), d_y_scale = gradient_scale(largest, largest * d_y.columns);
  const float normalized_scale = gradient_scale(largest / kLevels, largest * reduce_sum(inverse_totals));

  multiply(rows_of(head.v), pair_halves_transposed(d_y, 1 / d_y_scale), {1}, d_weights, Skip::kLaterKeyRows);
  const WordMatrix d_y_pairs = in_buffer(rows_buffer, head.q.rows, head.q.columns);
  const WordMatrix pairs = in_buffer(scores_buffer, head.e.rows, head.e.columns);
  pair_rows(d_y, {1 / normalized_scale, head.inverse_totals}, d_y_pairs);
  multiply(by_key(head.e, pairs), d_y_pairs, {normalized_scale}, head.of_keys(d_v), Skip::kEarlierQueryTerms);

  const float d_scores_scale = softmax_backward(d_weights, a.causal, head, pairs) * d_y_scale * v_scale;
  if (d_biases) add_bias_gradient(d_weights, d_y.rows, a.causal, d_scores_scale, d_biases);
  const float scale = d_scores_scale * a.scale;
  multiply(columns_of(pairs), head.k, {scale * k_scale}, head.of_queries(d_q), Skip::kLaterKeyTerms);
  multiply(by_key(pairs, pairs), head.q, {scale * q_scale}, head.of_keys(d_k), Skip::kEarlierQueryTerms);
}

}  // namespace
}  // namespace int16

void Int16Attention::forward(const AttentionInputs& a, Matrix y) {
  const ScopedTimer timer(kAttention);
  const Index d_k = y.columns / a.heads;
  Index words = 0;
  for (Index i = 0; i < a.sequences; ++i) words += a.heads * int16::SavedHead(a, i, {0, d_k}).words;
  saved_ = buffer_.get<Word>(words);
  int16::each_saved_head(a, d_k, saved_, [&](Index item, const auto& head, auto multiply) {
    head_forward(a, head, multiply, a.bias ? relative_biases(a.bias, item % a.heads, head.queries.size()) : nullptr, y);
  });
}

void Int16Attention::backward(const AttentionInputs& a, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v,
                              Matrix d_bias) const {
  const ScopedTimer timer(kAttention);
  int16::each_saved_head(a, d_y.columns / a.heads, saved_, [&](Index item, const auto& head, auto multiply) {
    float* d_biases = d_bias ? relative_biases(d_bias, item, head.queries.size()) : nullptr;
    head_backward(a, head, multiply, d_y, d_q, d_k, d_v, d_biases);
  });
}

}  // namespace dragoman::DRAGOMAN_ISA

#endif
