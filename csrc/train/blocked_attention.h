// Attention for one head of a long sequence, a block of scores at a time (Dao et al. 2022), so that they stay in the
// cache. Its products are GEMMs in 16 bits. The forward pass saves the log of each softmax's denominator.
#pragma once

#include "train/kernels.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr Index kFewestBlockedRows = 64;  // of queries and of keys, to repay packing them

struct BlockedHead {
  Matrix q, k, v, y;
  float* log_totals;  // for each query
  const float* bias;  // if there is one, query i finds key j's at [i + (keys - 1 - j)]
  float scale;
  bool causal;
};

void blocked_attention(const BlockedHead& head);
// d_bias may be absent, and is added to.
void blocked_attention_backward(const BlockedHead& head, Matrix d_y, Matrix d_q, Matrix d_k, Matrix d_v, float* d_bias);

}  // namespace dragoman::DRAGOMAN_ISA
