// Muon's Newton-Schulz iteration. The matrices are small, so each thread takes whole ones.
#include <cmath>

#include "kernels.h"
#include "product.h"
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

void scale(Matrix m, float factor) {
  for (Index row = 0; row < m.rows; ++row)
    each_vector(m.columns, [=](Index i, auto lanes) { lanes.store(m[row] + i, lanes.load(m[row] + i) * factor); });
}

// X <- (a + b G + c G^2) X with G = X X^T, or the mirror image if that makes G smaller.
void iterate(Matrix x, Matrix steps) {
  thread_local Left left;
  thread_local Right right;
  thread_local Buffer gram_memory, factor_memory;
  const bool wide = x.rows < x.columns;
  const Index size = std::min(x.rows, x.columns);
  const Matrix gram = gram_memory.matrix(size, size), factor = factor_memory.matrix(size, size);

  scale(x, 1 / (frobenius_norm(x) + 1e-20f));
  for (Index step = 0; step < steps.rows; ++step) {
    wide ? multiply(left.rows_of(x), right.rows_of(x), gram) : multiply(left.columns_of(x), right.columns_of(x), gram);
    multiply(left.rows_of(gram), right.columns_of(gram), factor);
    // The first step also divides X by |G^2|^(1/4), a close bound on its largest singular value.
    const float s = step ? 1 : 1 / (std::sqrt(std::sqrt(frobenius_norm(factor))) + 1e-3f);
    const float a = steps[step][0] * s, b = steps[step][1] * s * s * s, c = steps[step][2] * s * s * s * s * s;
    for (Index row = 0; row < size; ++row) {
      each_vector(size, [=, g = gram[row], f = factor[row]](Index i, auto lanes) {
        lanes.store(f + i, b * lanes.load(g + i) + c * lanes.load(f + i));
      });
      factor[row][row] += a;
    }
    multiply(left.rows_of(wide ? factor : x), right.columns_of(wide ? x : factor), x);
  }
}

}  // namespace

void orthogonalize(Matrix stack, Index count, Matrix steps) {
  const Index rows = stack.rows / count;
  const auto work = [=](Range one) { iterate(stack.rows_in({one.begin * rows, one.end * rows}), steps); };
  Chores chores(count, 1, 1);
  chores.share_out([&](int thread, Range) { chores.finish(thread, work); });
}

}  // namespace dragoman
