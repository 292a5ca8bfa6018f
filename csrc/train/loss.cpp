// Fused linear cross-entropy: the output projection and its loss. Logits exist for one block of tokens at a time. They
// become their own gradient in place, which goes into those of x and the weight before the next block begins.
#include <cmath>
#include <numeric>

#include "train/kernels.h"
#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// Several vectors at a time, so that no comparison waits for the last.
float highest(const float* entries, Index count) {
  Floats maxima = broadcast(-kInfinity);
  for (; count >= 4 * kLanes; entries += 4 * kLanes, count -= 4 * kLanes) {
    const auto at = [=](int i) { return load(entries + i * kLanes); };
    maxima = max(maxima, max(max(at(0), at(1)), max(at(2), at(3))));
  }
  each_vector(count, [&](Index i, auto lanes) { maxima = max(maxima, lanes.load(entries + i, -kInfinity)); });
  return reduce_max(maxima);
}

// Returns the row's loss, and replaces its logits by weight (softmax - target). That is added to d_bias, if present.
float cross_entropy(float* logits, Index label, LabelSmoothing smoothing, float weight, float* d_bias) {
  const Index classes = smoothing.prior.columns;
  const float* prior = smoothing.prior.data;
  Floats prior_total = {}, exp_total = {};
  const float max_logit = highest(logits, classes), label_logit = logits[label];
  each_vector(classes, [&](Index i, auto lanes) {
    prior_total += lanes.load(logits + i) * lanes.load(prior + i);
    const Floats e = exp(lanes.load(logits + i, -kInfinity) - max_logit);
    exp_total += e;
    lanes.store(logits + i, e);
  });
  const float partition = reduce_sum(exp_total), epsilon = smoothing.epsilon;
  logits[label] -= partition * (1 - epsilon);
  each_vector(classes, [=, scale = weight / partition](Index i, auto lanes) {
    const Floats gradient = lanes.load(logits + i) * scale - lanes.load(prior + i) * (weight * epsilon);
    lanes.store(logits + i, gradient);
    if (d_bias) lanes.store(d_bias + i, lanes.load(d_bias + i) + gradient);
  });
  return max_logit + std::log(partition) - (1 - epsilon) * label_logit - epsilon * reduce_sum(prior_total);
}

}  // namespace

double linear_cross_entropy(Matrix x, Matrix weight, PackedWeight& packed, Matrix bias, const Index* labels,
                            LabelSmoothing smoothing, Matrix d_x, Matrix d_weight, Matrix d_bias) {
  const Precision precision = packed.precision;
  parallel_tasks(d_x ? 2 : 1, [&](Index i) { i == 0 ? packed.pack_forward(weight) : packed.pack_backward(weight); });
  Reduction reduction({d_weight, d_bias});
  std::vector<float> losses(x.rows);
  parallel_for(x.rows, 32, [&](int thread, Range share) {
    thread_local RightOperand inputs;
    thread_local LeftOperand left;
    thread_local ScratchBuffer buffer;
    const std::vector<Matrix>& partials = reduction.start(thread);
    const Matrix d_weight_part = partials[0], d_bias_part = partials[1];

    each_block(share, kBlockRows, [&](Range block) {
      const Matrix logits = buffer.matrix(block.size(), weight.rows);
      gemm(left.pack_rows(x.rows_in(block), precision), packed.forward(), logits, bias);
      for (Index row = block.begin; row < block.end; ++row) {
        float* entries = logits[row - block.begin];
        const Index label = labels[row];
        losses[row] = cross_entropy(entries, label, smoothing, 1.0f / x.rows, d_bias ? d_bias_part.data : nullptr);
        if (!d_x) continue;
        // The label's entry dwarfs the others, which would be rounded to zero beside it. So it is applied in fp32.
        std::fill_n(d_x[row], x.columns, 0.0f);
        axpy(d_x[row], entries[label], weight[label], x.columns);
        if (d_weight) axpy(d_weight_part[label], entries[label], x[row], x.columns);
        entries[label] = 0;
      }
      if (!d_x) return;
      gemm(left.pack_rows(logits, precision), packed.backward(), d_x.rows_in(block), d_x.rows_in(block));
      if (!d_weight) return;
      inputs.pack_columns(x.rows_in(block), precision);
      each_block({0, weight.rows}, 2 * kBlockRows, [&](Range classes) {
        const Matrix d_classes = d_weight_part.rows_in(classes);
        gemm(left.pack_columns(logits.columns_in(classes), precision), inputs, d_classes, d_classes);
      });
    });
  });
  reduction.finish();
  return std::accumulate(losses.begin(), losses.end(), 0.0) / x.rows;
}

}  // namespace dragoman::DRAGOMAN_ISA
