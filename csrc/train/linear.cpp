// Linear layers. A block of tokens is packed once for all projections, and makes all its gradients while in cache.
#include "train/kernels.h"
#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// Each thread packs the weights for itself, which a few rows would not repay.
constexpr Index kLinearGrainRows = 32;
constexpr Index kStolenRows = kBlockRows / 4;  // at a time

Matrix relu_backward(Matrix d_y, Matrix y, Buffer& buffer) {
  const Matrix gated = buffer.matrix(y.rows, y.columns);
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

void linear(Matrix x, const std::vector<Projection>& projections, bool relu) {
  WorkStealing blocks(x.rows, kLinearGrainRows, kStolenRows);
  blocks.run([&](int thread, Range) {
    thread_local std::vector<RightOperand> weights;
    thread_local LeftOperand tokens;
    weights.resize(std::max(weights.size(), projections.size()));
    for (std::size_t i = 0; i < projections.size(); ++i) weights[i].pack_rows(projections[i].weight);
    blocks.drain(thread, [&](Range block) {
      tokens.pack_rows(x.rows_in(block));
      for (std::size_t i = 0; i < projections.size(); ++i)
        gemm(tokens, weights[i], projections[i].y.rows_in(block), projections[i].bias, relu ? 0 : -kInfinity);
    });
  });
}

void packed_linear(Matrix x, Projection projection, PackedWeight& packed) {
  packed.pack_forward(projection.weight);
  parallel_for(x.rows, kLinearGrainRows, [&](int, Range share) {
    thread_local LeftOperand tokens;
    each_block(share, kBlockRows, [&](Range block) {
      tokens.pack_rows(x.rows_in(block), packed.precision);
      gemm(tokens, packed.forward(), projection.y.rows_in(block), projection.bias);
    });
  });
}

void linear_backward(Matrix x, const std::vector<ProjectionGradient>& projections, Matrix d_x) {
  std::vector<Matrix> gradients;
  for (const ProjectionGradient& p : projections) gradients.insert(gradients.end(), {p.d_weight, p.d_bias});
  const bool has_weight_gradient =
      std::any_of(projections.begin(), projections.end(), [](const ProjectionGradient& p) { return bool(p.d_weight); });
  Reduction reduction(gradients, Reduction::kAccumulate);
  WorkStealing blocks(x.rows, kLinearGrainRows, kStolenRows);  // d_x alone: the other gradients are sums

  blocks.run([&](int thread, Range share) {
    thread_local std::vector<RightOperand> weights;
    thread_local RightOperand inputs;
    thread_local LeftOperand left;
    thread_local std::vector<Buffer> gated;
    const std::vector<Matrix>& partials = reduction.start(thread);
    gated.resize(std::max(gated.size(), projections.size()));
    weights.resize(std::max(weights.size(), projections.size()));
    for (std::size_t i = 0; i < projections.size(); ++i) weights[i].pack_columns(projections[i].weight);

    // The gradients of the projections' outputs, before any ReLU, for the rows in `loaded`.
    std::vector<Matrix> d_ys(projections.size());
    Range loaded;
    const auto load_gradients = [&](Range block) {
      loaded = block;
      for (std::size_t i = 0; i < projections.size(); ++i) {
        d_ys[i] = projections[i].d_y.rows_in(block);
        if (projections[i].relu_y) d_ys[i] = relu_backward(d_ys[i], projections[i].relu_y.rows_in(block), gated[i]);
      }
    };
    const auto input_gradient = [&](Range rows) {
      const Matrix d_input = d_x.rows_in(rows);
      for (std::size_t i = 0; i < projections.size(); ++i) {
        left.pack_rows(d_ys[i].rows_in({rows.begin - loaded.begin, rows.end - loaded.begin}));
        gemm(left, weights[i], d_input, i > 0 ? d_input : Matrix{});
      }
    };

    each_block(share, kBlockRows, [&](Range block) {
      load_gradients(block);
      if (has_weight_gradient) inputs.pack_columns(x.rows_in(block));
      for (std::size_t i = 0; i < projections.size(); ++i) {
        const Matrix d_weight = partials[2 * i], d_bias = partials[2 * i + 1], d_y = d_ys[i];
        if (d_bias.rows) add_rows_to(d_bias.data, d_y);
        if (d_weight.rows) gemm(left.pack_columns(d_y), inputs, d_weight, d_weight);
      }
      blocks.claim(block, input_gradient);
    });
    blocks.drain(thread, [&](Range rows) {
      load_gradients(rows);
      input_gradient(rows);
    });
  });
  reduction.finish();
}

}  // namespace dragoman::DRAGOMAN_ISA
