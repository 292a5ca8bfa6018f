// Multi-head attention over packed sequences, in fp32, one head of one sentence at a time.
// Scores are held as [key][query], so the softmax runs down the lanes and never across a vector.
// The backward pass computes the weights again, which is cheaper than keeping them.
#include <initializer_list>

#include "train/blocked_attention.h"
#include "train/parallel.h"
#include "train/profiler.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// A matrix read entry by entry, so that transposing it costs nothing.
struct Strided {
  const float* data;
  Index row_step, column_step;
};
Strided untransposed(Matrix m) { return {m.data, m.stride, 1}; }
Strided transposed(Matrix m) { return {m.data, 1, m.stride}; }

// out = a b, for up to kRows rows and kVectors vectors of kWidth columns.
template <int kWidth, int kVectors, int kRows>
[[gnu::always_inline]] inline void small_tile(Strided a, Matrix b, Matrix out) {
  if constexpr (kRows > 1)
    if (out.rows < kRows) return small_tile<kWidth, kVectors, kRows - 1>(a, b, out);
  using V = Vector<float, kWidth>;
  V sums[kRows][kVectors] = {};
  for (Index k = 0; k < b.rows; ++k, a.data += a.column_step, b.data += b.stride) {
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row)
      for (int v = 0; v < kVectors; ++v) sums[row][v] += a.data[row * a.row_step] * load<V>(b.data + v * kWidth);
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row)
    for (int v = 0; v < kVectors; ++v) store(out[row] + v * kWidth, sums[row][v]);
}

// out = a b, for matrices too small to be worth packing. Narrower tiles take the columns that are left.
template <int kWidth = kLanes, int kVectors = kVectorRegisters / 8>
void small_gemm(Strided a, Matrix b, Matrix out, Index column = 0) {
  constexpr int kRows = 6, kColumns = kWidth * kVectors;
  for (; column + kColumns <= out.columns; column += kColumns) {
    const Range columns{column, column + kColumns};
    each_block({0, out.rows}, kRows, [&](Range rows) {
      small_tile<kWidth, kVectors, kRows>({a.data + rows.begin * a.row_step, a.row_step, a.column_step},
                                          b.columns_in(columns), out.rows_in(rows).columns_in(columns));
    });
  }
  if constexpr (kColumns > 1)
    if (column < out.columns)
      small_gemm<kVectors == 1 ? kWidth / 2 : kWidth, std::max(kVectors / 2, 1)>(a, b, out, column);
}

// keys queries^T. The last query repeats to fill up the last vector.
Matrix dot_products(Matrix keys, Matrix queries, Buffer& buffer) {
  thread_local Buffer transposed_buffer;
  const Matrix queries_transposed = transposed_buffer.matrix(queries.columns, round_up(queries.rows, kLanes));
  transpose(queries, queries_transposed);
  const Matrix products = buffer.matrix(keys.rows, queries_transposed.columns);
  small_gemm(untransposed(keys), queries_transposed, products);
  return products;
}

// softmax(scale q k^T + bias), transposed.
Matrix attention_weights(const AttentionInputs& a, Matrix q, Matrix k, Index head) {
  thread_local Buffer buffer, bias_buffer;
  const Matrix scores = dot_products(k, q, buffer);
  const float scale = a.scale;
  const bool causal = a.causal;
  float* bias = nullptr;
  if (a.bias) {  // a copy, since the lanes past the last query read on
    bias = bias_buffer.get<float>(scores.columns + k.rows);
    std::copy_n(relative_biases(a.bias, head, q.rows), q.rows + k.rows - 1, bias);
  }
  for (Index first = 0; first < scores.columns; first += kLanes) {
    const Index visible = causal ? std::min(k.rows, first + kLanes) : k.rows;
    const Words queries = lane_indices() + std::uint32_t(first);
    Floats max_score = broadcast(-kInfinity), total = {};
    for (Index key = 0; key < visible; ++key) {
      Floats score = load(scores[key] + first) * scale;
      if (bias) score += load(bias + first + (k.rows - 1 - key));
      if (causal) score = queries < std::uint32_t(key) ? broadcast(-kInfinity) : score;
      store(scores[key] + first, score);
      max_score = max(max_score, score);
    }
    for (Index key = 0; key < visible; ++key) {
      const Floats weight = exp(load(scores[key] + first) - max_score);
      store(scores[key] + first, weight);
      total += weight;
    }
    const Floats inverse_total = 1 / total;
    for (Index key = 0; key < k.rows; ++key)
      store(scores[key] + first, key < visible ? load(scores[key] + first) * inverse_total : Floats{});
  }
  return scores;
}

// Turns the gradient of the weights into that of q k^T.
void softmax_backward(Matrix weights, Matrix gradient, float scale) {
  for (Index first = 0; first < weights.columns; first += kLanes) {
    Floats mean = {};
    for (Index key = 0; key < weights.rows; ++key) mean += load(weights[key] + first) * load(gradient[key] + first);
    for (Index key = 0; key < weights.rows; ++key)
      store(gradient[key] + first, load(weights[key] + first) * (load(gradient[key] + first) - mean) * scale);
  }
}

// One head of one sequence: cuts its part out of a matrix with a row for each query, or for each key.
struct Head {
  Index item;  // sequence * heads + head
  Range queries, keys, columns;
  Matrix of_queries(Matrix m) const { return m.rows_in(queries).columns_in(columns); }
  Matrix of_keys(Matrix m) const { return m.rows_in(keys).columns_in(columns); }
};

bool is_blocked(const AttentionInputs& a, const Head& head) {
  return a.log_totals && std::min(head.queries.size(), head.keys.size()) >= kFewestBlockedRows;
}

BlockedHead blocked(const AttentionInputs& a, const Head& head) {
  const Index number = head.item % a.heads;
  return {
      .q = head.of_queries(a.q),
      .k = head.of_keys(a.k),
      .v = head.of_keys(a.v),
      .y = head.of_queries(a.saved_y),
      .log_totals = a.log_totals[number] + head.queries.begin,
      .bias = a.bias ? relative_biases(a.bias, number, head.queries.size()) : nullptr,
      .scale = a.scale,
      .causal = a.causal,
  };
}

// A head's rows are too short and too far apart for the processor to foresee, so the next head's are prefetched.
template <class Work>
void each_head(const AttentionInputs& a, Range items, std::initializer_list<Matrix> by_query,
               std::initializer_list<Matrix> by_key, Work work) {
  const Index width = a.q.columns / a.heads;
  const auto head = [&](Index item) {
    const Index i = item / a.heads, column = item % a.heads * width;
    return Head{item,
                {a.query_offsets[i], a.query_offsets[i + 1]},
                {a.key_offsets[i], a.key_offsets[i + 1]},
                {column, column + width}};
  };
  for (Index item = items.begin; item < items.end; ++item) {
    if (item + 1 < items.end) {
      const Head next = head(item + 1);
      for (const Matrix& m : by_query) next.of_queries(m).prefetch();
      for (const Matrix& m : by_key) next.of_keys(m).prefetch();
    }
    work(head(item));
  }
}

template <class Work>
void parallel_heads(const AttentionInputs& a, Work work) {
  WorkStealing blocks(a.sequences * a.heads, 16, a.heads);
  blocks.run([&](int thread, Range) { blocks.drain(thread, work); });
}

}  // namespace

void attention_serial(const AttentionInputs& a, Range items, Matrix y) {
  each_head(a, items, {a.q, y}, {a.k, a.v}, [&](const Head& head) {
    if (head.queries.size() == 0) return;
    if (is_blocked(a, head)) return blocked_attention(blocked(a, head));
    const ScopedTimer timer(kAttention);
    const Matrix weights = attention_weights(a, head.of_queries(a.q), head.of_keys(a.k), head.item % a.heads);
    small_gemm(transposed(weights), head.of_keys(a.v), head.of_queries(y));
  });
}

void attention_backward_serial(const AttentionInputs& a, Range items, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v,
                               Matrix d_bias) {
  each_head(a, items, {a.q, d_y, d_q}, {a.k, a.v, d_k, d_v}, [&](const Head& head) {
    if (head.queries.size() == 0) {
      head.of_keys(d_k).clear();
      head.of_keys(d_v).clear();
      return;
    }
    float* d_biases = d_bias ? relative_biases(d_bias, head.item, head.queries.size()) : nullptr;
    if (is_blocked(a, head))
      return blocked_attention_backward(blocked(a, head), head.of_queries(d_y), head.of_queries(d_q), head.of_keys(d_k),
                                        head.of_keys(d_v), d_biases);
    const ScopedTimer timer(kAttention);
    thread_local Buffer buffer;
    const Matrix q = head.of_queries(a.q), k = head.of_keys(a.k), d_out = head.of_queries(d_y);
    const Matrix weights = attention_weights(a, q, k, head.item % a.heads);
    const Matrix d_scores = dot_products(head.of_keys(a.v), d_out, buffer);
    softmax_backward(weights, d_scores, a.scale);
    for (Index key = 0; d_biases && key < k.rows; ++key)
      axpy(d_biases + (k.rows - 1 - key), 1 / a.scale, d_scores[key], q.rows);
    small_gemm(untransposed(weights), d_out, head.of_keys(d_v));
    small_gemm(untransposed(d_scores), q, head.of_keys(d_k));
    small_gemm(transposed(d_scores), k, head.of_queries(d_q));
  });
}

void attention(const AttentionInputs& a, Matrix y) {
  parallel_heads(a, [&](Range items) { attention_serial(a, items, y); });
}

void attention_backward(const AttentionInputs& a, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v, Matrix d_bias) {
  d_bias.clear();
  parallel_heads(a, [&](Range items) { attention_backward_serial(a, items, d_y, d_q, d_k, d_v, d_bias); });
}

}  // namespace dragoman::DRAGOMAN_ISA
