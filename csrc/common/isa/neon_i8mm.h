// The instruction-set layer for NEON with i8mm, as on Apple's M2, Snapdragon X or Graviton 3. neon_dot.h explains the
// two functions.
//
// One smmla does the work of two sdot: two rows by two columns, over two words. So a pair of rows keeps its sums as
// 2 × 2 blocks, and the weights are paired as they are loaded, which leaves a model file the same for every processor.
#pragma once

#include "common/isa/base/neon.h"

namespace dragoman::DRAGOMAN_ISA {

template <int kRows, int kVectors, class Inputs, class Weights>
[[gnu::always_inline]] inline void add_to_tile(Ints (&sums)[kRows][kVectors], Inputs inputs, Weights weights) {
  Words pairs[kRows / 2 + 1];
#pragma GCC unroll 3
  for (int row = 0; row + 1 < kRows; row += 2) {
    const double first = load<double>(inputs(row, 0));  // two words: either a row's lie side by side, or the rows do
    if (inputs(0, 1) == inputs(0, 0) + 1)
      asm("zip1 %0.2d, %1.2d, %2.2d" : "=w"(pairs[row / 2]) : "w"(first), "w"(load<double>(inputs(row + 1, 0))));
    else
      asm("zip1 %0.4s, %1.4s, %2.4s" : "=w"(pairs[row / 2]) : "w"(first), "w"(load<double>(inputs(row, 1))));
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Words first = weights(v, 0), second = weights(v, 1);
    if constexpr (kRows % 2) {
      dot_int8(sums[kRows - 1][v], inputs(kRows - 1, 0), first);
      dot_int8(sums[kRows - 1][v], inputs(kRows - 1, 1), second);
    }
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const Words columns = half ? vzip2q_u32(first, second) : vzip1q_u32(first, second);
#pragma GCC unroll 3
      for (int row = 0; row + 1 < kRows; row += 2)
        sums[row + half][v] = vmmlaq_s32(sums[row + half][v], int8x16_t(pairs[row / 2]), int8x16_t(columns));
    }
    asm volatile("" ::: "memory");  // or Clang would load all the weights first, and lack the registers
  }
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void finish_tile(Ints (&sums)[kRows][kVectors]) {
#pragma GCC unroll 3
  for (int row = 0; row + 1 < kRows; row += 2) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64x2_t left = int64x2_t(sums[row][v]), right = int64x2_t(sums[row + 1][v]);
      sums[row][v] = Ints(vzip1q_s64(left, right));
      sums[row + 1][v] = Ints(vzip2q_s64(left, right));
    }
  }
}

}  // namespace dragoman::DRAGOMAN_ISA
