// A weight matrix as the GEMM's right operand, for the forward and for the backward pass. Each form is packed when it
// is first asked for. A frozen weight's outlive the step, so its floats need not stay in memory.
#pragma once

#include <mutex>

#include "train/gemm.h"
#include "train/sparse.h"

namespace dragoman::DRAGOMAN_ISA {

class PackedWeight {
 public:
  PackedWeight(Matrix weight, Precision precision) : rows(weight.rows), columns(weight.columns), precision(precision) {}

  // Any thread may call these, always with the same values. Of several, one packs and the others wait.
  void pack_forward(Matrix weight) {
    std::call_once(once_[0], [&] { forward_.pack_rows(weight, precision); });
  }
  void pack_backward(Matrix weight) {
    std::call_once(once_[1], [&] { backward_.pack_columns(weight, precision); });
  }
  void pack_by_input(Matrix weight) {
    std::call_once(once_[2], [&] { by_input_.pack_columns(weight); });
  }
  void pack_by_output(Matrix weight) {
    std::call_once(once_[3], [&] { by_output_.pack_rows(weight); });
  }

  const RightOperand& forward() const { return forward_; }    // for x weight^T
  const RightOperand& backward() const { return backward_; }  // for d_y weight
  const UnitRows& by_input() const { return by_input_; }      // for both, if x is sparse
  const UnitRows& by_output() const { return by_output_; }    // for the latter, if d_y is

  const Index rows, columns;
  const Precision precision;

 private:
  RightOperand forward_, backward_;
  UnitRows by_input_, by_output_;
  std::once_flag once_[4];
};

}  // namespace dragoman::DRAGOMAN_ISA
