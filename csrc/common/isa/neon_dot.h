// The instruction-set layer for NEON with dot products, as on Apple's M1, a Raspberry Pi 5 or Graviton 2.
// portable.h explains what every such file has.
#pragma once

#include "common/isa/base/neon.h"

namespace dragoman::DRAGOMAN_ISA {

// Adds the products of kTileWords words to a tile of sums. inputs(row, word) points to one word, and
// weights(vector, word) is a vector of them.
template <int kRows, int kVectors, class Inputs, class Weights>
[[gnu::always_inline]] inline void add_to_tile(Ints (&sums)[kRows][kVectors], Inputs inputs, Weights weights) {
#pragma GCC unroll 2
  for (int word = 0; word < kTileWords; ++word) {
    Words columns[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) columns[v] = weights(v, word);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) dot_int8(sums[row][v], inputs(row, word), columns[v]);
    }
  }
}

// A tile starts as zeros. After this, sums[row][v] is that row's, whatever order add_to_tile kept them in.
template <int kRows, int kVectors>
inline void finish_tile(Ints (&)[kRows][kVectors]) {}

}  // namespace dragoman::DRAGOMAN_ISA
