// The fused kernels of training. kernels/reference.py gives each one's equation; bindings/train.cpp checks the shapes.
// d_x is the gradient of the loss with respect to x. A result is overwritten, unless it says otherwise.
#pragma once

#include "train/weight.h"

namespace dragoman::DRAGOMAN_ISA {

// y *= a
inline void multiply(float* y, float a, Index length) {
  each_vector(length, [=](Index i, auto lanes) { lanes.store(y + i, a * lanes.load(y + i)); });
}

// y = scale table[tokens]. d_table is added to.
void embedding(Matrix table, const Index* tokens, float scale, Matrix y);
void embedding_backward(Matrix d_y, const Index* tokens, float scale, Matrix d_table);

// y = x weight^T + bias, for several projections of one x. A bias may be absent.
struct Projection {
  Matrix weight, bias, y;
};
struct ProjectionGradient {
  Matrix weight, relu_y, d_y, d_weight,
      d_bias;  // relu_y is y if a ReLU made it; d_weight and d_bias, if any, are added to
};
void linear(Matrix x, const std::vector<Projection>& projections, bool relu);
// One projection, whose weight may be packed already.
void packed_linear(Matrix x, Projection projection, PackedWeight& packed);
void linear_backward(Matrix x, const std::vector<ProjectionGradient>& projections, Matrix d_x);

// Sequence i's queries attend to its keys, head by head. A score is scale q k^T plus, if there is a bias, the
// entry of the head's row that lies (query's place - key's place) from its middle. The last query stands at the
// last key. d_bias has a row for each sequence and head, so that no thread adds to another's.
struct AttentionInputs {
  Matrix q, k, v;
  const Index *query_offsets, *key_offsets;
  Index sequences, heads;
  bool causal;
  float scale;
  Matrix bias;
  // If there is room to save y, and a number for each head and query, a long sequence takes blocked_attention.h.
  Matrix saved_y = {}, log_totals = {};
};
// The part of a row of biases that these queries use: query i finds key j's at [i + (keys - 1 - j)].
inline float* relative_biases(Matrix biases, Index row, Index queries) {
  return biases[row] + biases.columns / 2 + 1 - queries;
}
void attention(const AttentionInputs& inputs, Matrix y);
void attention_backward(const AttentionInputs& inputs, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v, Matrix d_bias);
// The same on the calling thread, for some items, each of which is sequence * heads + head. d_bias is added to.
void attention_serial(const AttentionInputs& inputs, Range items, Matrix y);
void attention_backward_serial(const AttentionInputs& inputs, Range items, Matrix d_y, Matrix d_q, Matrix d_k,
                               Matrix d_v, Matrix d_bias);

// total = x + dropout(update) and normed = norm(total). The mask is a function of the seed.
// Either of x and update may be absent, and so may the norm.
struct Dropout {
  float rate;
  std::uint32_t seed;
  Dropout from_row(Index row) const { return {rate, seed + std::uint32_t(row)}; }
};
struct Norm {
  Matrix gain, bias;
  float epsilon;
  bool centered;  // if not, it is RMSNorm, which has no bias
};
void add_norm(Matrix x, Matrix update, Dropout dropout, Norm norm, Matrix total, Matrix normed);
void add_norm_backward(Matrix total, Dropout dropout, Norm norm, Matrix d_total, Matrix d_normed, Matrix d_x,
                       Matrix d_update, Matrix d_gain, Matrix d_bias);

// Their parts, on the calling thread. A result may take the place of an argument. d_gain and d_bias are added to,
// unless there is no d_gain.
struct Standardized {
  Matrix values;  // (total - mean) / std
  float* inverse_stds;
  bool in_bf16 = false;  // if so, `values` has half the columns. The rows must then be whole pairs of vectors
};
void dropout_add(Matrix x, Matrix update, Dropout dropout, Matrix total);
void layer_norm(Matrix total, const Norm& norm, Standardized standardized, Matrix normed);
void layer_norm_backward(Standardized standardized, const float* gain, bool centered, Matrix d_normed,
                         Matrix d_residual, Matrix d_x, float* d_gain, float* d_bias);

// The mean label-smoothed cross-entropy of softmax(x weight^T + bias) and, if d_x is present, the gradients that are.
// A share `epsilon` of each target goes not to its label but to all classes, in the proportions `prior`.
struct LabelSmoothing {
  float epsilon;
  Matrix prior;
};
double linear_cross_entropy(Matrix x, Matrix weight, PackedWeight& packed, Matrix bias, const Index* labels,
                            LabelSmoothing smoothing, Matrix d_x, Matrix d_weight, Matrix d_bias);

// Updates the running mean and variance of `clip` times the gradient, then the weights, and zeroes the gradient.
// All four are vectors. `decay` is what weight decay multiplies the weights by.
struct AdamStep {
  float clip, beta1, beta2, epsilon, rate, decay;
};
void adamw(Matrix weights, Matrix gradient, Matrix mean, Matrix variance, AdamStep step);

// Of one row, such as all the gradients, which are clipped by it.
float sum_of_squares(Matrix vector);

// Likewise, with a momentum alone. Each row of `steps` is the (a, b, c) of a Newton-Schulz step.
struct MuonStep {
  float clip, beta, rate, decay;
};
struct MuonMatrix {
  Matrix weights, gradient, momentum;
  Precision precision;
};
void muon(const std::vector<MuonMatrix>& matrices, MuonStep step, Matrix steps);

}  // namespace dragoman::DRAGOMAN_ISA
