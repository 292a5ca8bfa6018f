// A weight matrix as the GEMM's right operand, for the forward and for the backward pass. Each is packed when it is
// first asked for. A frozen weight's outlives the step, and its floats are then never read again.
#pragma once

#include <mutex>

#include "train/gemm.h"

namespace dragoman::DRAGOMAN_ISA {

class PackedWeight {
 public:
  PackedWeight(Matrix weight, Precision precision) : rows(weight.rows), columns(weight.columns), precision(precision) {}

  // Any thread may call these, always with the same values. Of several, one packs and the others wait.
  void pack_forward(Matrix weight) {
    std::call_once(has_forward_, [&] { forward_.pack_rows(weight, precision); });
  }
  void pack_backward(Matrix weight) {
    std::call_once(has_backward_, [&] { backward_.pack_columns(weight, precision); });
  }

  const RightOperand& forward() const { return forward_; }    // for x weight^T
  const RightOperand& backward() const { return backward_; }  // for d_y weight

  const Index rows, columns;
  const Precision precision;

 private:
  RightOperand forward_, backward_;
  std::once_flag has_forward_, has_backward_;
};

}  // namespace dragoman::DRAGOMAN_ISA
