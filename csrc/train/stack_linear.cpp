#include "train/stack_linear.h"

#include "train/kernels.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// The adapter's scale times what product(out) gives, which has a column for each of its ranks.
template <class Product>
Matrix reduce_rank(const Linear& linear, Index rows, Product product) {
  thread_local ScratchBuffer buffer;
  const Matrix reduced = buffer.matrix(rows, linear.down.values.rows);
  product(reduced);
  for (Index row = 0; linear.scale != 1 && row < rows; ++row) multiply(reduced[row], linear.scale, reduced.columns);
  return reduced;
}

// It lasts until this thread's next one.
const LeftOperand& pack_reduced(Matrix reduced, Precision precision) {
  thread_local LeftOperand left;
  return left.pack_rows(reduced, precision);
}

}  // namespace

void Linear::pack_forward(Sparse sparse) const {
  for (const Parameter* matrix : {&weight, &down}) {
    if (*matrix && sparse == Sparse::kInputs) matrix->packed->pack_by_input(matrix->values);
    if (*matrix && sparse != Sparse::kInputs) matrix->packed->pack_forward(matrix->values);
  }
  if (up) up.packed->pack_forward(up.values);
}

void Linear::pack_backward(bool propagates, Sparse sparse) const {
  const auto pack = [=](const Parameter& matrix) {
    if (matrix && sparse == Sparse::kOutputs) matrix.packed->pack_by_output(matrix.values);
    if (matrix && sparse != Sparse::kOutputs) matrix.packed->pack_backward(matrix.values);
  };
  pack(up);
  if (!propagates || sparse == Sparse::kInputs) return;
  pack(weight);
  if (down) down.packed->pack_backward(down.values);
}

void LinearTape::forward(const Linear& linear, const LeftOperand& x, Matrix y, float floor) {
  const RightOperand& weight = linear.weight.packed->forward();
  if (!linear.down) return gemm(x, weight, y, linear.bias.values, floor);
  const Matrix reduced = reduce_rank(linear, y.rows, [&](Matrix out) { gemm(x, linear.down.packed->forward(), out); });
  if (linear.up.trained) reduced_.pack_columns(reduced, x.precision);
  gemm({{x, weight}, {pack_reduced(reduced, x.precision), linear.up.packed->forward()}}, y, linear.bias.values, floor);
}

void LinearTape::forward(const Linear& linear, const SparseMatrix& x, Matrix y) {
  linear.weight.packed->by_input().multiply(x, y, linear.bias.values);
  if (!linear.down) return;
  const Matrix reduced =
      reduce_rank(linear, y.rows, [&](Matrix out) { linear.down.packed->by_input().multiply(x, out, {}); });
  if (linear.up.trained) reduced_.pack_columns(reduced, linear.precision());
  gemm(pack_reduced(reduced, linear.precision()), linear.up.packed->forward(), y, y);
}

void LinearTape::save_gradient(const Linear& linear, Matrix d_y) {
  if (linear.bias.trained) {
    d_bias_ = d_bias_buffer_.get<float>(d_y.columns);
    std::fill_n(d_bias_, d_y.columns, 0.0f);
    add_rows_to(d_bias_, d_y);
  }
  if (linear.weight.trained || linear.up.trained) d_y_.pack_columns(d_y, linear.precision());
}

Matrix LinearTape::backward_through_up(const Linear& linear, const LeftOperand& d_y) {
  const Matrix d_reduced =
      reduce_rank(linear, d_y.lines, [&](Matrix out) { gemm(d_y, linear.up.packed->backward(), out); });
  if (linear.down.trained) d_reduced_.pack_columns(d_reduced, d_y.precision);
  return d_reduced;
}

void LinearTape::backward(const Linear& linear, Matrix d_y, Matrix d_x, Matrix addend) {
  thread_local LeftOperand left;
  save_gradient(linear, d_y);
  if (!d_x && !linear.down.trained) return;
  left.pack_rows(d_y, linear.precision());
  const RightOperand& weight = linear.weight.packed->backward();
  if (!linear.down) return gemm(left, weight, d_x, addend);
  const Matrix d_reduced = backward_through_up(linear, left);
  if (d_x)
    gemm({{left, weight}, {pack_reduced(d_reduced, left.precision), linear.down.packed->backward()}}, d_x, addend);
}

void LinearTape::backward(const Linear& linear, Matrix d_y, SparseMatrix& d_x) {
  thread_local LeftOperand left;
  save_gradient(linear, d_y);
  std::fill_n(d_x.values, d_x.size(), 0.0f);
  linear.weight.packed->by_input().add_sampled(d_y, d_x);
  if (!linear.down) return;
  const Matrix d_reduced = backward_through_up(linear, left.pack_rows(d_y, linear.precision()));
  linear.down.packed->by_input().add_sampled(d_reduced, d_x);
}

void LinearTape::backward(const Linear& linear, const SparseMatrix& d_y, Matrix room, Matrix d_x, Matrix addend) {
  if (linear.weight.trained || linear.bias.trained || linear.up.trained) {
    d_y.expand(room);
    save_gradient(linear, room);
  }
  if (d_x) linear.weight.packed->by_output().multiply(d_y, d_x, addend);
  if (!linear.down) return;
  const Matrix d_reduced =
      reduce_rank(linear, d_y.rows, [&](Matrix out) { linear.up.packed->by_output().multiply(d_y, out, {}); });
  if (linear.down.trained) d_reduced_.pack_columns(d_reduced, linear.precision());
  if (d_x) gemm(pack_reduced(d_reduced, linear.precision()), linear.down.packed->backward(), d_x, d_x);
}

void LinearTape::add_gradient(const Linear& linear, const Parameter& matrix, const RightOperand& x, Range rows,
                              Range columns, Matrix total) const {
  const LeftOperand& d_outputs = &matrix == &linear.down ? d_reduced_ : d_y_;
  const RightOperand& inputs = &matrix == &linear.up ? reduced_ : x;
  const Matrix part = total.rows_in(rows).columns_in(columns);
  gemm({{d_outputs, inputs, rows.begin, columns.begin}}, part, part);
}

}  // namespace dragoman::DRAGOMAN_ISA
