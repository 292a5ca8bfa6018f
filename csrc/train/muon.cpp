// The Muon optimizer. The matrices are small, so a thread takes a whole one from its gradient to its new weights while
// it is in cache.
#include <cmath>

#include "train/kernels.h"
#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

float frobenius_norm(Matrix m) {
  float total = 0;
  for (Index row = 0; row < m.rows; ++row) {
    Floats squares = {};
    each_vector(m.columns, [&](Index i, auto lanes) { squares += lanes.load(m[row] + i) * lanes.load(m[row] + i); });
    total += reduce_sum(squares);
  }
  return std::sqrt(total);
}

// y = b y + a x
void axpby(Matrix y, float b, Matrix x, float a) {
  for (Index row = 0; row < y.rows; ++row) {
    each_vector(y.columns, [=, to = y[row], from = x[row]](Index i, auto lanes) {
      lanes.store(to + i, b * lanes.load(to + i) + a * lanes.load(from + i));
    });
  }
}

// For a product that is known to be symmetric: what lies above the diagonal is mostly copied from below.
void symmetric_gemm(const LeftOperand& left, const RightOperand& right, Matrix out) {
  constexpr Index kBand = kLanes == 16 ? 192 : 48;  // whole tiles, both ways
  each_block({0, out.rows}, kBand, [&](Range band) {
    gemm({{left, right, band.begin}}, out.rows_in(band).columns_in({0, band.end}));
    transpose(out.rows_in(band).columns_in({0, band.begin}), out.rows_in({0, band.begin}).columns_in(band));
  });
}

// Newton-Schulz iteration: X <- a X + (b G + c G^2) X with G = X X^T, or the mirror image if that makes G smaller.
// X starts with the norm 1.
// Returns what X has still to be multiplied by: a X is never formed, and so stays out of the rounded product.
float orthogonalize(Matrix x, Matrix steps, Precision precision) {
  thread_local LeftOperand left;
  thread_local RightOperand right;
  thread_local ScratchBuffer gram_buffer, factor_buffer;
  const bool wide = x.rows < x.columns;
  const Index size = std::min(x.rows, x.columns);
  const Matrix gram = gram_buffer.matrix(size, size), factor = factor_buffer.matrix(size, size);

  float pending_scale = 1;
  for (Index step = 0; step < steps.rows; ++step) {
    if (wide)
      symmetric_gemm(left.pack_rows(x, precision), right.pack_rows(x, precision), gram);
    else
      symmetric_gemm(left.pack_columns(x, precision), right.pack_columns(x, precision), gram);
    symmetric_gemm(left.pack_rows(gram, precision), right.pack_rows(gram, precision), factor);
    // The first step also divides X by |G^2|^(1/4), a close bound on its largest singular value.
    if (step == 0) pending_scale = 1 / (std::sqrt(std::sqrt(frobenius_norm(factor))) + 1e-3f);
    const float a = steps[step][0], b = steps[step][1], c = steps[step][2], square = pending_scale * pending_scale;
    axpby(factor, c / a * square * square, gram, b / a * square);
    gemm(left.pack_rows(wide ? factor : x, precision), right.pack_columns(wide ? x : factor, precision), x, x);
    pending_scale *= a;
  }
  return pending_scale;
}

void update_matrix(const MuonMatrix& m, MuonStep step, Matrix steps) {
  thread_local ScratchBuffer buffer;
  const Matrix x = buffer.matrix(m.weights.rows, m.weights.columns);
  for (Index row = 0; row < x.rows; ++row) {
    each_vector(x.columns, [=, g = m.gradient[row], mean = m.momentum[row], out = x[row]](Index i, auto lanes) {
      const Floats gradient = lanes.load(g + i) * step.clip, before = lanes.load(mean + i);
      const Floats momentum = before + (1 - step.beta) * (gradient - before);
      lanes.store(mean + i, momentum);
      lanes.store(out + i, gradient + step.beta * (momentum - gradient));
      lanes.store(g + i, Floats{});
    });
  }
  axpby(x, 1 / (frobenius_norm(x) + 1e-20f), x, 0);
  const float pending_scale = orthogonalize(x, steps, m.precision);
  axpby(m.weights, step.decay, x, -step.rate * pending_scale * std::sqrt(std::max(1.0f, float(x.rows) / x.columns)));
}

}  // namespace

void muon(const std::vector<MuonMatrix>& matrices, MuonStep step, Matrix steps) {
  parallel_tasks(matrices.size(), [&](Index i) { update_matrix(matrices[i], step, steps); });
}

}  // namespace dragoman::DRAGOMAN_ISA
