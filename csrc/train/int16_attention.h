// Attention in 16-bit integers, for the short sequences of a stack whose other products are in 8 bits. Its products
// take half the multiplications of attention.cpp's. The forward pass saves each head's operands and weights as the
// backward pass multiplies them, which takes about the room of q, k and v in fp32, and leaves nothing to compute again.
#pragma once

#include "train/kernels.h"

namespace dragoman::DRAGOMAN_ISA {

class Int16Attention {
 public:
  static constexpr Index kLongest = 500;  // sequence, whose sums still fit 32 bits

  static bool fits(Index d_k) { return kHasInt16 && d_k % kLanes == 0 && d_k <= 128; }

  explicit Int16Attention(Arena* arena) : buffer_(arena) {}

  // All heads of all sequences, on the calling thread. No sequence may be empty. y may be q.
  void forward(const AttentionInputs& inputs, Matrix y);
  // Of the inputs, q, k and v are not read. d_q may be d_y. d_bias, if any, is added to.
  void backward(const AttentionInputs& inputs, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v, Matrix d_bias) const;

 private:
  ArenaBuffer buffer_;
  Word* saved_ = nullptr;
};

}  // namespace dragoman::DRAGOMAN_ISA
