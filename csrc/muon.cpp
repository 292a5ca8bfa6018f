// Muon. The matrices are small, so a thread takes a whole one from its gradient to its new weights while it is in cache.
#include <cmath>

#include "kernels.h"
#include "team.h"

namespace dragoman {
namespace {

float frobenius_norm(Matrix m) {
  float total = 0;
  for (Index row = 0; row < m.rows; ++row) {
    Floats squares = {};
    each_vector(m.columns, [&](Index i, auto lanes) { squares += lanes.load(m[row] + i) * lanes.load(m[row] + i); });
    total += sum(squares);
  }
  return std::sqrt(total);
}

// to = keep to + share from.
void blend(Matrix to, float keep, Matrix from, float share) {
  for (Index row = 0; row < to.rows; ++row) {
    each_vector(to.columns, [=, a = to[row], b = from[row]](Index i, auto lanes) {
      lanes.store(a + i, keep * lanes.load(a + i) + share * lanes.load(b + i));
    });
  }
}

// For a product that is known to be symmetric: what lies above the diagonal is mostly copied from below.
void multiply_symmetric(const Left& left, const Right& right, Matrix out) {
  constexpr Index kBand = kLanes == 16 ? 192 : 48;  // whole tiles, both ways
  each_block({0, out.rows}, kBand, [&](Range band) {
    multiply(left, right, out.rows_in(band).columns_in({0, band.end}), {}, -kInfinity, band.begin);
    transpose(out.rows_in(band).columns_in({0, band.begin}), out.rows_in({0, band.begin}).columns_in(band));
  });
}

// X <- a X + (b G + c G^2) X with G = X X^T, or the mirror image if that makes G smaller. X starts with the norm 1.
// Returns what X has still to be multiplied by: a X is never formed, and so stays out of the rounded product.
float orthogonalize(Matrix x, Matrix steps, Precision precision) {
  thread_local Left left;
  thread_local Right right;
  thread_local RawBuffer gram_memory, factor_memory;
  const bool wide = x.rows < x.columns;
  const Index size = std::min(x.rows, x.columns);
  const Matrix gram = gram_memory.matrix(size, size), factor = factor_memory.matrix(size, size);

  float owed = 1;
  for (Index step = 0; step < steps.rows; ++step) {
    if (wide)
      multiply_symmetric(left.rows_of(x, precision), right.rows_of(x, precision), gram);
    else
      multiply_symmetric(left.columns_of(x, precision), right.columns_of(x, precision), gram);
    multiply_symmetric(left.rows_of(gram, precision), right.rows_of(gram, precision), factor);
    // The first step also divides X by |G^2|^(1/4), a close bound on its largest singular value.
    if (!step) owed = 1 / (std::sqrt(std::sqrt(frobenius_norm(factor))) + 1e-3f);
    const float a = steps[step][0], b = steps[step][1], c = steps[step][2], square = owed * owed;
    blend(factor, c / a * square * square, gram, b / a * square);
    multiply(left.rows_of(wide ? factor : x, precision), right.columns_of(wide ? x : factor, precision), x, x);
    owed *= a;
  }
  return owed;
}

void update(const MuonMatrix& m, MuonStep step, Matrix steps) {
  thread_local RawBuffer memory;
  const Matrix x = memory.matrix(m.weights.rows, m.weights.columns);
  for (Index row = 0; row < x.rows; ++row) {
    each_vector(x.columns, [=, g = m.gradient[row], mean = m.momentum[row], out = x[row]](Index i, auto lanes) {
      const Floats gradient = lanes.load(g + i) * step.clip, before = lanes.load(mean + i);
      const Floats momentum = before + (1 - step.beta) * (gradient - before);
      lanes.store(mean + i, momentum);
      lanes.store(out + i, gradient + step.beta * (momentum - gradient));
      lanes.store(g + i, Floats{});
    });
  }
  blend(x, 1 / (frobenius_norm(x) + 1e-20f), x, 0);
  const float owed = orthogonalize(x, steps, m.precision);
  blend(m.weights, step.keep, x, -step.rate * owed * std::sqrt(std::max(1.0f, float(x.rows) / x.columns)));
}

}  // namespace

void muon(const std::vector<MuonMatrix>& matrices, MuonStep step, Matrix steps) {
  each_task(matrices.size(), [&](Index i) { update(matrices[i], step, steps); });
}

}  // namespace dragoman
