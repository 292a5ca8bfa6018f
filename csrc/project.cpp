// Linear layers. A block of tokens is packed once for all projections, and makes all its gradients while in cache.
#include "kernels.h"
#include "product.h"
#include "team.h"

namespace dragoman {
namespace {

// Each thread packs the weights for itself, which a few rows would not repay.
constexpr Index kLeastRows = 32;
constexpr Index kChoreRows = kBlockRows / 4;

Matrix through_relu(Matrix d_y, Matrix y, Buffer& memory) {
  const Matrix gated = memory.matrix(y.rows, y.columns);
  for (Index row = 0; row < y.rows; ++row) {
    const float *value = y[row], *gradient = d_y[row];
    float* out = gated[row];
    each_vector(y.columns, [=](Index i, auto lanes) {
      const Floats passed = lanes.load(gradient + i);
      lanes.store(out + i, lanes.load(value + i) > 0 ? passed : Floats{});
    });
  }
  return gated;
}

}  // namespace

void project(Matrix x, const std::vector<Projection>& projections, bool relu) {
  Chores chores(x.rows, kLeastRows, kChoreRows);
  chores.share_out([&](int thread, Range) {
    thread_local std::vector<Right> weights;
    thread_local Left tokens;
    weights.resize(std::max(weights.size(), projections.size()));
    for (std::size_t i = 0; i < projections.size(); ++i) weights[i].rows_of(projections[i].weight);
    chores.finish(thread, [&](Range block) {
      tokens.rows_of(x.rows_in(block));
      for (std::size_t i = 0; i < projections.size(); ++i)
        multiply(tokens, weights[i], projections[i].y.rows_in(block), projections[i].bias, relu ? 0 : -kInfinity);
    });
  });
}

void project_backward(Matrix x, const std::vector<ProjectionGradient>& projections, Matrix d_x) {
  std::vector<Matrix> gradients;
  for (const ProjectionGradient& p : projections) gradients.insert(gradients.end(), {p.d_weight, p.d_bias});
  Totals totals(gradients, Totals::kFromWhatTheyHold);
  Chores chores(x.rows, kLeastRows, kChoreRows);  // d_x alone: the other gradients are sums

  chores.share_out([&](int thread, Range share) {
    thread_local std::vector<Right> weights;
    thread_local Right inputs;
    thread_local Left left;
    thread_local std::vector<Buffer> gated;
    const std::vector<Matrix>& mine = totals.start(thread);
    gated.resize(std::max(gated.size(), projections.size()));
    weights.resize(std::max(weights.size(), projections.size()));
    for (std::size_t i = 0; i < projections.size(); ++i) weights[i].columns_of(projections[i].weight);

    // The gradients of the projections' outputs, before any ReLU, for the rows in `held`.
    std::vector<Matrix> d_ys(projections.size());
    Range held;
    const auto hold = [&](Range block) {
      held = block;
      for (std::size_t i = 0; i < projections.size(); ++i) {
        d_ys[i] = projections[i].d_y.rows_in(block);
        if (projections[i].relu_y) d_ys[i] = through_relu(d_ys[i], projections[i].relu_y.rows_in(block), gated[i]);
      }
    };
    const auto pass_back = [&](Range rows) {
      const Matrix d_input = d_x.rows_in(rows);
      for (std::size_t i = 0; i < projections.size(); ++i) {
        left.rows_of(d_ys[i].rows_in({rows.begin - held.begin, rows.end - held.begin}));
        multiply(left, weights[i], d_input, i ? d_input : Matrix{});
      }
    };

    each_block(share, kBlockRows, [&](Range block) {
      hold(block);
      inputs.columns_of(x.rows_in(block));
      for (std::size_t i = 0; i < projections.size(); ++i) {
        const Matrix d_weight = mine[2 * i], d_bias = mine[2 * i + 1], d_y = d_ys[i];
        if (d_bias.rows) add_rows_to(d_bias.data, d_y);
        multiply(left.columns_of(d_y), inputs, d_weight, d_weight);
      }
      chores.take(block, pass_back);
    });
    chores.finish(thread, [&](Range rows) {
      hold(rows);
      pass_back(rows);
    });
  });
  totals.finish();
}

}  // namespace dragoman
