#include "engine/backend/position_wise.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// x Φ(x) within 10⁻³, for a result that is rounded to bytes. Φ is a least-squares polynomial, from 0 at -4 to 1 at 4.
inline Floats fast_gelu(Floats x) {
  constexpr float kCoefficients[] = {2.16571935e-08f, -1.53685783e-06f, 4.66303735e-05f, -0.000800037349f,
                                     0.00869794474f,  -0.0643912793f,   0.397736255f};
  x = max(broadcast(-4.0f), x);
  const Floats z = min(broadcast(4.0f), x), square = z * z;
  Floats series = broadcast(kCoefficients[0]);
#pragma GCC unroll 6
  for (int i = 1; i < 7; ++i) series = fma(series, square, broadcast(kCoefficients[i]));
  return x * fma(series, z, broadcast(0.5f));
}

}  // namespace

void activate(ModelSettings::Activation activation, bool gated, bool fp32, float* hidden, Index width) {
  const auto apply = [=](auto function) {
    for (float* at = hidden; at < hidden + width; at += kLanes)
      store(at, gated ? function(load(at)) * load(at + width) : function(load(at)));
  };
  switch (activation) {
    case ModelSettings::kRelu:
      return apply([](Floats x) { return max(Floats{}, x); });
    case ModelSettings::kGelu:
      if (!fp32) return apply([](Floats x) { return fast_gelu(x); });
      return apply([](Floats x) { return x * normal_cdf(x).value; });
    case ModelSettings::kGeluTanh:
      return apply([](Floats x) { return x * tanh_cdf(x).value; });
    case ModelSettings::kSwish:
      return apply([](Floats x) { return x * logistic(x).value; });
  }
}

PositionWise::PositionWise(const Model& model, ThreadPool& pool)
    : inputs(model.fp32), s_(model.settings), fp32_(model.fp32), pool_(pool), normed_(pool.size()) {}

void PositionWise::embed(const Stack& stack, Index row, int token, Index position) {
  stack.embedding.look_up(token, s_.scale_embeddings ? std::sqrt(float(s_.d_model)) : 1, x[row]);
  add_position(stack, row, position);
}

void PositionWise::add_position(const Stack& stack, Index row, Index position) {
  if (stack.positions) add_to(x[row], stack.positions[position], x.columns);
  if (stack.embedding_norm) layer_norm(stack.embedding_norm, x[row], x[row]);
}

// The padding has a gain and a bias of 0, and so stays 0.
void PositionWise::layer_norm(Norm norm, const float* row, float* out) const {
  const Index width = x.columns;
  // Several sums at once, since a row is short and each addition waits for the last.
  Floats totals[4] = {}, squares[4] = {};
  const auto reduce_four = [](const Floats(&v)[4]) { return reduce_sum(v[0] + v[1] + (v[2] + v[3])); };
  float mean = 0;
  if (norm.bias) {
    each_group(row, width, [&](Index, const Floats(&x)[4]) {
      for (int v = 0; v < 4; ++v) totals[v] += x[v];
    });
    mean = reduce_four(totals) / s_.d_model;
  }
  const Index whole = s_.d_model / kPadding * kPadding;
  each_group(row, whole, [&](Index, const Floats(&x)[4]) {
    for (int v = 0; v < 4; ++v) squares[v] = fma(x[v] - mean, x[v] - mean, squares[v]);
  });
  each_vector(s_.d_model - whole, [&](Index i, auto lanes) {
    const Floats centered = lanes.load(row + whole + i, mean) - mean;
    squares[0] = fma(centered, centered, squares[0]);
  });
  const float scale = 1 / std::sqrt(reduce_four(squares) / s_.d_model + norm.epsilon);
  for (Index i = 0; i < width; i += kLanes)
    store(out + i,
          fma((load(row + i) - mean) * scale, load(norm.gain + i), norm.bias ? load(norm.bias + i) : Floats{}));
}

void PositionWise::norm_to_inputs(Norm norm) {
  inputs.resize(x.rows, x.columns);
  each_row([&](Index row, int thread) {
    float* normed = s_.pre_norm ? normed_[thread].get<float>(x.columns) : x[row];
    if (norm) layer_norm(norm, x[row], normed);
    inputs.set(row, normed);
  });
}

void PositionWise::set_inputs(Matrix rows) {
  inputs.resize(x.rows, rows.columns);
  each_row([&](Index row, int) { inputs.set(row, rows[row]); });
}

Matrix PositionWise::project(const Linear& layer) {
  const Matrix projected = projected_buffer_.matrix(inputs.rows(), layer.outputs() + kLanes);  // off the cache's stride
  layer.gemm(pool_, inputs, projected);
  return projected;
}

void PositionWise::feed_forward(const Sublayer& sublayer) {
  norm_to_inputs(sublayer.norm);
  const Matrix hidden = project(sublayer.input);
  inputs.resize(x.rows, s_.d_ff);
  each_row([&](Index row, int) {
    activate(s_.activation, s_.gated, fp32_, hidden[row], padded(s_.d_ff));
    inputs.set(row, hidden[row]);
  });
  add_output(sublayer);
}

}  // namespace dragoman::DRAGOMAN_ISA
