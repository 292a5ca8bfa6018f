// As in attention.cpp, scores are held as [key][query], so the softmax runs down the lanes.
#include "train/blocked_attention.h"

#include <cmath>

#include "train/profiler.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// The keys and queries of a block of scores.
struct ScoreBlock {
  Range keys, queries;

  // The last query repeats to fill up the last vector.
  Matrix matrix(ScratchBuffer& buffer) const { return buffer.matrix(keys.size(), round_up(queries.size(), kLanes)); }
  Matrix unpadded(Matrix m) const { return m.columns_in({0, queries.size()}); }
};

// From q k^T to the scores.
class Scorer {
 public:
  explicit Scorer(const BlockedHead& head) : scale_(head.scale), causal_(head.causal) {
    if (!head.bias) return;
    thread_local Buffer buffer;  // a copy, since the lanes past the last query read on
    const Index distances = head.q.rows + head.k.rows - 1;
    float* copy = buffer.get<float>(distances + kLanes);
    std::copy_n(head.bias, distances, copy);
    bias_ = copy + head.k.rows - 1;
  }

  bool hides(ScoreBlock block) const { return causal_ && block.keys.begin >= block.queries.end; }

  // For one key, and a vector of queries from `query` on.
  Floats operator()(Floats products, Index key, Index query) const {
    Floats scores = products * scale_;
    if (bias_) scores += load(bias_ + query - key);
    return causal_ ? (lane_indices() + Word(query) < Word(key) ? broadcast(-kInfinity) : scores) : scores;
  }

 private:
  float scale_;
  bool causal_;
  const float* bias_ = nullptr;
};

// The softmax so far, for a block of queries: each one's highest score, and the sum of e^(score - highest).
struct RunningSoftmax {
  float highest[kBlockRows], totals[kBlockRows] = {};

  RunningSoftmax() { std::fill_n(highest, kBlockRows, -kInfinity); }

  // Turns the products into e^(score - highest), and brings the sums in y to the same scale.
  void add(Scorer scorer, ScoreBlock block, Matrix products, Matrix y) {
    const ScopedTimer timer(kAttention);
    for (Index i = 0; i < products.columns; i += kLanes) {
      Floats top = load(highest + i), total = {};
      for (Index key = 0; key < products.rows; ++key) {
        const Floats scores = scorer(load(products[key] + i), block.keys.begin + key, block.queries.begin + i);
        store(products[key] + i, scores);
        top = max(top, scores);
      }
      for (Index key = 0; key < products.rows; ++key) {
        const Floats weights = exp(load(products[key] + i) - top);
        store(products[key] + i, weights);
        total += weights;
      }
      const Floats shrink = exp(load(highest + i) - top);
      store(highest + i, top);
      store(totals + i, load(totals + i) * shrink + total);
      for (Index row = i; row < std::min(i + kLanes, y.rows); ++row) multiply(y[row], shrink[row - i], y.columns);
    }
  }
};

// Turns the products into the weights, and the gradient of the weights into that of the products.
void weigh_backward(Scorer scorer, float scale, ScoreBlock block, const float* log_totals, const float* means,
                    Matrix products, Matrix gradient) {
  const ScopedTimer timer(kAttention);
  for (Index key = 0; key < products.rows; ++key) {
    float *row = products[key], *d_row = gradient[key];
    for (Index i = 0, query = block.queries.begin; i < products.columns; i += kLanes, query += kLanes) {
      const Floats weights = exp(scorer(load(row + i), block.keys.begin + key, query) - load(log_totals + query));
      store(row + i, weights);
      store(d_row + i, weights * (load(d_row + i) - load(means + query)) * scale);
    }
  }
}

}  // namespace

void blocked_attention(const BlockedHead& head) {
  thread_local LeftOperand keys, weights;
  thread_local RightOperand queries;
  thread_local std::vector<RightOperand> values;
  thread_local ScratchBuffer buffer;
  const Scorer scorer(head);
  const Range all_keys{0, head.k.rows};
  keys.pack_rows(head.k);
  values.resize(std::max<Index>(values.size(), divide_up(head.k.rows, kBlockRows)));
  each_block(all_keys, kBlockRows,
             [&](Range rows) { values[rows.begin / kBlockRows].pack_columns(head.v.rows_in(rows)); });

  each_block({0, head.q.rows}, kBlockRows, [&](Range query_rows) {
    const Matrix y = head.y.rows_in(query_rows);
    RunningSoftmax softmax;
    y.clear();
    queries.pack_rows(head.q.rows_in(query_rows));
    each_block(all_keys, kBlockRows, [&](Range key_rows) {
      const ScoreBlock block{key_rows, query_rows};
      if (scorer.hides(block)) return;
      const Matrix scores = block.matrix(buffer);
      gemm({{keys, queries, key_rows.begin}}, scores);
      softmax.add(scorer, block, scores, y);
      gemm(weights.pack_columns(block.unpadded(scores)), values[key_rows.begin / kBlockRows], y, y);
    });
    for (Index row = 0; row < y.rows; ++row) {
      multiply(y[row], 1 / softmax.totals[row], y.columns);
      head.log_totals[query_rows.begin + row] = softmax.highest[row] + std::log(softmax.totals[row]);
    }
  });
}

void blocked_attention_backward(const BlockedHead& head, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v,
                                float* d_bias) {
  struct Queries {
    RightOperand q_rows, q_columns, d_y_rows, d_y_columns;
  };
  thread_local std::vector<Queries> packed;
  thread_local LeftOperand keys, values, left;
  thread_local RightOperand key_columns;
  thread_local ScratchBuffer weights_buffer, gradient_buffer;
  const Scorer scorer(head);
  const Range all_queries{0, head.q.rows};
  packed.resize(std::max<Index>(packed.size(), divide_up(head.q.rows, kBlockRows)));
  each_block(all_queries, kBlockRows, [&](Range rows) {
    Queries& each = packed[rows.begin / kBlockRows];
    each.q_rows.pack_rows(head.q.rows_in(rows));
    each.q_columns.pack_columns(head.q.rows_in(rows));
    each.d_y_rows.pack_rows(d_y.rows_in(rows));
    each.d_y_columns.pack_columns(d_y.rows_in(rows));
  });

  // A query's mean of its weights' gradients, weighted by them, is d_y y.
  std::vector<float> means(round_up(head.q.rows, kLanes)), log_totals(means.size(), kInfinity);
  std::copy_n(head.log_totals, head.q.rows, log_totals.begin());
  for (Index row = 0; row < d_y.rows; ++row) {
    Floats sums = {};
    each_vector(d_y.columns,
                [&](Index i, auto lanes) { sums += lanes.load(d_y[row] + i) * lanes.load(head.y[row] + i); });
    means[row] = reduce_sum(sums);
  }

  for (const Matrix& sums : {d_q, d_k, d_v}) sums.clear();
  each_block({0, head.k.rows}, kBlockRows, [&](Range key_rows) {
    const Matrix d_keys = d_k.rows_in(key_rows), d_values = d_v.rows_in(key_rows);
    keys.pack_rows(head.k.rows_in(key_rows));
    key_columns.pack_columns(head.k.rows_in(key_rows));
    values.pack_rows(head.v.rows_in(key_rows));
    each_block(all_queries, kBlockRows, [&](Range query_rows) {
      const ScoreBlock block{key_rows, query_rows};
      if (scorer.hides(block)) return;
      const Queries& queries = packed[query_rows.begin / kBlockRows];
      const Matrix weights = block.matrix(weights_buffer), gradient = block.matrix(gradient_buffer);
      gemm(keys, queries.q_rows, weights);
      gemm(values, queries.d_y_rows, gradient);
      weigh_backward(scorer, head.scale, block, log_totals.data(), means.data(), weights, gradient);
      const Matrix d_products = block.unpadded(gradient), d_queries = d_q.rows_in(query_rows);
      gemm(left.pack_rows(block.unpadded(weights)), queries.d_y_columns, d_values, d_values);
      gemm(left.pack_rows(d_products), queries.q_columns, d_keys, d_keys);
      gemm(left.pack_columns(d_products), key_columns, d_queries, d_queries);
      for (Index key = key_rows.begin; d_bias && key < key_rows.end; ++key)
        axpy(d_bias + query_rows.begin + (head.k.rows - 1 - key), 1 / head.scale, d_products[key - key_rows.begin],
             query_rows.size());
    });
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
