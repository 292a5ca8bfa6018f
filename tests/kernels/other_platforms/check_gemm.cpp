// Training's GEMM against plain loops, for a platform without PyTorch. It
// prints the worst relative error of each precision, the higher first.
#include <cstdio>
#include <random>

#include "train/gemm.h"

using namespace dragoman;
using namespace dragoman::DRAGOMAN_ISA;

static std::mt19937 draw(0);

static Matrix random_matrix(Buffer &buffer, Index rows, Index columns) {
  const Matrix matrix = buffer.matrix(rows, columns);
  for (Index row = 0; row < rows; ++row)
    for (Index column = 0; column < columns; ++column)
      matrix[row][column] = draw() % 2001 / 1000.0f - 0.7f;
  return matrix;
}

static double error_of(Precision precision, bool left_by_rows,
                       bool right_by_rows, Index m, Index n, Index k) {
  Buffer buffers[4];
  const Matrix a = left_by_rows ? random_matrix(buffers[0], m, k)
                                : random_matrix(buffers[0], k, m);
  const Matrix b = right_by_rows ? random_matrix(buffers[1], n, k)
                                 : random_matrix(buffers[1], k, n);
  const Matrix addend = random_matrix(buffers[2], m, n),
               out = random_matrix(buffers[3], m, n);
  LeftOperand left;
  RightOperand right;
  gemm(left_by_rows ? left.pack_rows(a, precision)
                    : left.pack_columns(a, precision),
       right_by_rows ? right.pack_rows(b, precision)
                     : right.pack_columns(b, precision),
       out, addend);
  double worst = 0;
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < n; ++j) {
      double sum = addend[i][j];
      for (Index t = 0; t < k; ++t)
        sum += (left_by_rows ? a[i][t] : a[t][i]) *
               (right_by_rows ? b[j][t] : b[t][j]);
      const double error = std::abs(out[i][j] - sum) / std::sqrt(k);
      worst = std::max(worst, std::isnan(error) ? 1e9 : error);
    }
  }
  return worst;
}

int main() {
  for (const Precision precision : {Precision::kHigh, Precision::kLow}) {
    double worst = 0;
    for (Index trial = 0; trial < 56; ++trial) {
      const Index m = 1 + trial / 4, n = 1 + draw() % 90,
                  k = 1 + draw() % (trial % 3 ? 40 : 600);
      worst =
          std::max(worst, error_of(precision, trial & 1, trial & 2, m, n, k));
    }
    std::printf("%g\n", worst);
  }
}
