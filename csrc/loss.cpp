// The output projection and its loss. Logits exist for one block of tokens at a time: they become their own
// gradient in place, and are spent on the gradients of x and the weight before the next block begins.
#include <cmath>
#include <numeric>

#include "kernels.h"
#include "product.h"
#include "team.h"

namespace dragoman {
namespace {

// A row of logits, which become the softmax's numerators, and then the loss's gradient.
struct Row {
  float* entries;
  Index label;
  float partition = 0, loss = 0;

  void exponentiate(Smoothing smoothing) {
    const Index classes = smoothing.spread.columns;
    const float* spread = smoothing.spread.data;
    float* logits = entries;
    Floats tops = splat(-kInfinity), spread_total = {}, exp_total = {};
    each_vector(classes, [&](Index i, auto lanes) { tops = at_least(tops, lanes.load(logits + i, -kInfinity)); });
    const float top = largest(tops), right = logits[label];
    each_vector(classes, [&](Index i, auto lanes) {
      spread_total += lanes.load(logits + i) * lanes.load(spread + i);
      const Floats e = exp(lanes.load(logits + i, -kInfinity) - top);
      exp_total += e;
      lanes.store(logits + i, e);
    });
    partition = sum(exp_total);
    loss = top + std::log(partition) - (1 - smoothing.share) * right - smoothing.share * sum(spread_total);
  }
};

// Returns the row's loss, and leaves weight (softmax - target).
float cross_entropy(Row row, Smoothing smoothing, float weight) {
  row.exponentiate(smoothing);
  const float *spread = smoothing.spread.data, scale = weight / row.partition, share = weight * smoothing.share;
  each_vector(smoothing.spread.columns, [=, e = row.entries](Index i, auto lanes) {
    lanes.store(e + i, lanes.load(e + i) * scale - lanes.load(spread + i) * share);
  });
  row.entries[row.label] -= weight - share;
  return row.loss;
}

// The same for two rows, plus agreement (KL(p, q) + KL(q, p)). With d the difference of the logits, that sum is
// E_p d - E_q d, and its gradient for the first row is p - q + p (d - E_p d).
float cross_entropy(Row first, Row second, Smoothing smoothing, float agreement, float weight) {
  thread_local RawBuffer memory;
  const Index classes = smoothing.spread.columns;
  float *const a = first.entries, *const b = second.entries, *const d = memory.take<float>(classes);
  each_vector(classes, [=](Index i, auto lanes) { lanes.store(d + i, lanes.load(a + i) - lanes.load(b + i)); });
  first.exponentiate(smoothing), second.exponentiate(smoothing);
  Floats by_a = {}, by_b = {};
  each_vector(classes, [&](Index i, auto lanes) {
    by_a += lanes.load(a + i) * lanes.load(d + i), by_b += lanes.load(b + i) * lanes.load(d + i);
  });
  const float mean_p = sum(by_a) / first.partition, mean_q = sum(by_b) / second.partition;
  const float to_p = weight / first.partition, to_q = weight / second.partition, share = weight * smoothing.share;
  each_vector(classes, [=, spread = smoothing.spread.data](Index i, auto lanes) {
    const Floats p = lanes.load(a + i) * to_p, q = lanes.load(b + i) * to_q, gap = lanes.load(d + i);
    const Floats smooth = lanes.load(spread + i) * share;
    lanes.store(a + i, p - smooth + agreement * (p - q + p * (gap - mean_p)));
    lanes.store(b + i, q - smooth + agreement * (q - p - q * (gap - mean_q)));
  });
  a[first.label] -= weight - share, b[second.label] -= weight - share;
  return first.loss + second.loss + agreement * (mean_p - mean_q);
}

}  // namespace

double projected_loss(Matrix x, Matrix weight, Matrix bias, const Index* labels, Smoothing smoothing, float agreement,
                      Precision precision, Matrix d_x, Matrix d_weight, Matrix d_bias) {
  Totals totals(d_x ? std::vector{d_weight, d_bias} : std::vector<Matrix>{});
  std::vector<float> losses(x.rows);
  const Index together = agreement ? 2 : 1;
  share_out(x.rows / together, 32, [&](int thread, Range groups) {
    const Range share{groups.begin * together, groups.end * together};
    thread_local Right by_class, by_feature, inputs;
    thread_local Left left;
    thread_local RawBuffer memory;
    const std::vector<Matrix>& mine = totals.start(thread);
    by_class.rows_of(weight, precision);
    if (d_x) by_feature.columns_of(weight, precision);

    each_block(share, kBlockRows, [&](Range block) {
      const Matrix logits = memory.matrix(block.size(), weight.rows);
      multiply(left.rows_of(x.rows_in(block), precision), by_class, logits, bias);
      const auto at = [&](Index row) { return Row{logits[row - block.begin], labels[row]}; };
      for (Index row = block.begin; row < block.end; ++row) {
        float* entries = at(row).entries;
        const Index label = labels[row];
        if (!agreement) losses[row] = cross_entropy(at(row), smoothing, 1.0f / x.rows);
        else if (row % 2 == 0) losses[row] = cross_entropy(at(row), at(row + 1), smoothing, agreement, 1.0f / x.rows);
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
