// The output projection and its loss. Logits exist for one block of tokens at a time: they become their own
// gradient in place, and are spent on the gradients of x and the weight before the next block begins.
#include <cmath>
#include <numeric>

#include "kernels.h"
#include "product.h"
#include "team.h"

namespace dragoman {
namespace {

// Returns the row's loss, and replaces its logits by weight (softmax - target).
float cross_entropy(float* logits, Index label, Smoothing smoothing, float weight) {
  const Index classes = smoothing.spread.columns;
  const float* spread = smoothing.spread.data;
  Floats tops = splat(-kInfinity), spread_total = {}, exp_total = {};
  each_vector(classes, [&](Index i, auto lanes) { tops = at_least(tops, lanes.load(logits + i, -kInfinity)); });
  const float top = largest(tops), right = logits[label];
  each_vector(classes, [&](Index i, auto lanes) {
    spread_total += lanes.load(logits + i) * lanes.load(spread + i);
    const Floats e = exp(lanes.load(logits + i, -kInfinity) - top);
    exp_total += e;
    lanes.store(logits + i, e);
  });
  const float partition = sum(exp_total), share = smoothing.share;
  each_vector(classes, [=, scale = weight / partition](Index i, auto lanes) {
    lanes.store(logits + i, lanes.load(logits + i) * scale - lanes.load(spread + i) * (weight * share));
  });
  logits[label] -= weight * (1 - share);
  return top + std::log(partition) - (1 - share) * right - share * sum(spread_total);
}

}  // namespace

double projected_loss(Matrix x, Matrix weight, Matrix bias, const Index* labels, Smoothing smoothing,
                      Precision precision, Matrix d_x, Matrix d_weight, Matrix d_bias) {
  Totals totals(d_x ? std::vector{d_weight, d_bias} : std::vector<Matrix>{});
  std::vector<float> losses(x.rows);
  share_out(x.rows, 32, [&](int thread, Range share) {
    thread_local Right by_class, by_feature, inputs;
    thread_local Left left;
    thread_local RawBuffer memory;
    const std::vector<Matrix>& mine = totals.start(thread);
    by_class.rows_of(weight, precision);
    if (d_x) by_feature.columns_of(weight, precision);

    each_block(share, kBlockRows, [&](Range block) {
      const Matrix logits = memory.matrix(block.size(), weight.rows);
      multiply(left.rows_of(x.rows_in(block), precision), by_class, logits, bias);
      for (Index row = block.begin; row < block.end; ++row) {
        float* entries = logits[row - block.begin];
        const Index label = labels[row];
        losses[row] = cross_entropy(entries, label, smoothing, 1.0f / x.rows);
        if (!d_x) continue;
        add_to(mine[1].data, entries, weight.rows);
        // The label's entry dwarfs the others, which would be rounded to zero beside it. So it is spent here.
        std::fill_n(d_x[row], x.columns, 0.0f);
        add_multiple(d_x[row], weight[label], entries[label], x.columns);
        add_multiple(mine[0][label], x[row], entries[label], x.columns);
        entries[label] = 0;
      }
      if (!d_x) return;
      multiply(left.rows_of(logits, precision), by_feature, d_x.rows_in(block), d_x.rows_in(block));
      inputs.columns_of(x.rows_in(block), precision);
      each_block({0, weight.rows}, 2 * kBlockRows, [&](Range classes) {
        const Matrix d_classes = mine[0].rows_in(classes);
        multiply(left.columns_of(logits.columns_in(classes), precision), inputs, d_classes, d_classes);
      });
    });
  });
  totals.finish();
  return std::accumulate(losses.begin(), losses.end(), 0.0) / x.rows;
}

}  // namespace dragoman
