#include "train/stack_linear.h"

#include "train/kernels.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// scale times a product with as many columns as the adapter's rank. It lasts until this thread's next one.
Matrix reduce_rank(const LeftOperand& left, const RightOperand& right, float scale) {
  thread_local ScratchBuffer buffer;
  const Matrix reduced = buffer.matrix(left.lines, right.lines);
  gemm(left, right, reduced);
  for (Index row = 0; scale != 1 && row < reduced.rows; ++row) multiply(reduced[row], scale, reduced.columns);
  return reduced;
}

}  // namespace

void Linear::pack(bool learns, bool propagates) const {
  weight.packed->pack_forward(weight.values);
  if (propagates) weight.packed->pack_backward(weight.values);
  if (!down) return;
  down.packed->pack_forward(down.values);
  up.packed->pack_forward(up.values);
  if (propagates) down.packed->pack_backward(down.values);
  if (learns) up.packed->pack_backward(up.values);
}

void LinearTape::forward(const Linear& linear, const LeftOperand& x, Matrix y, float floor) {
  const RightOperand& weight = linear.weight.packed->forward();
  if (!linear.down) return gemm(x, weight, y, linear.bias.values, floor);
  thread_local LeftOperand left;
  const Matrix reduced = reduce_rank(x, linear.down.packed->forward(), linear.scale);
  if (linear.up.trained) reduced_.pack_columns(reduced, x.precision);
  left.pack_rows(reduced, x.precision);
  gemm({{x, weight}, {left, linear.up.packed->forward()}}, y, linear.bias.values, floor);
}

void LinearTape::backward(const Linear& linear, Matrix d_y, Matrix d_x, Matrix addend) {
  thread_local LeftOperand left, reduced_left;
  const Precision precision = linear.weight.packed->precision;
  if (linear.bias.trained) {
    d_bias_.assign(d_y.columns, 0);
    add_rows_to(d_bias_.data(), d_y);
  }
  if (linear.weight.trained || linear.up.trained) d_y_.pack_columns(d_y, precision);
  if (!d_x && !linear.down.trained) return;
  left.pack_rows(d_y, precision);
  const RightOperand& weight = linear.weight.packed->backward();
  if (!linear.down) return gemm(left, weight, d_x, addend);
  const Matrix d_reduced = reduce_rank(left, linear.up.packed->backward(), linear.scale);
  if (linear.down.trained) d_reduced_.pack_columns(d_reduced, precision);
  if (!d_x) return;
  reduced_left.pack_rows(d_reduced, precision);
  gemm({{left, weight}, {reduced_left, linear.down.packed->backward()}}, d_x, addend);
}

void LinearTape::add_gradient(const Linear& linear, const Parameter& matrix, const RightOperand& x, Range rows,
                              Range columns, Matrix total) const {
  const LeftOperand& d_outputs = &matrix == &linear.down ? d_reduced_ : d_y_;
  const RightOperand& inputs = &matrix == &linear.up ? reduced_ : x;
  const Matrix part = total.rows_in(rows).columns_in(columns);
  gemm({{d_outputs, inputs, rows.begin, columns.begin}}, part, part);
}

}  // namespace dragoman::DRAGOMAN_ISA
