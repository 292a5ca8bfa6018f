// The inner step of the engine's GEMMs, those of a linear layer and of attention alike.
#pragma once

#include <type_traits>

#include "common/simd.h"

namespace dragoman::DRAGOMAN_ISA {

template <bool kFp32>
using Sums = std::conditional_t<kFp32, Floats, Ints>;

// How far along its rows a tile gets in one step.
template <bool kFp32>
#ifdef DRAGOMAN_INT8_TILE
constexpr int kStepWords = kFp32 ? 1 : kTileWords;
#else
constexpr int kStepWords = kFp32 ? 1 : kDotWords;
#endif

// Which side of an int8 product holds what dot_int8 calls inputs. The other holds its weights.
enum class Inputs { kRows, kColumns };

// Adds the products of the next words of the rows, and of columns(vector, word).
template <Inputs kInputs = Inputs::kRows, class V, int kRows, int kVectors, class Columns>
[[gnu::always_inline]] inline void tile_step(V (&sums)[kRows][kVectors], const Word* rows, Index stride,
                                             Columns columns) {
  constexpr bool kFp32 = std::is_same_v<V, Floats>;
  constexpr int kWords = kFp32 ? 1 : kDotWords;
#ifdef DRAGOMAN_INT8_TILE
  if constexpr (!kFp32)
    return add_to_tile(
        sums, [=](int row, int word) { return rows + row * stride + word; }, columns);
#endif
  Words right[kVectors][kWords], left[kWords];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v)
    for (int i = 0; i < kWords; ++i) right[v][i] = columns(v, i);
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    for (int i = 0; i < kWords; ++i) left[i] = broadcast(rows[row * stride + i]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kFp32)
        sums[row][v] = fma(Floats(left[0]), Floats(right[v][0]), sums[row][v]);
      else if constexpr (kInputs == Inputs::kRows)
        dot_int8(sums[row][v], left, right[v]);
      else
        dot_int8(sums[row][v], right[v], left);
    }
  }
}

// After the last step.
template <class V, int kRows, int kVectors>
[[gnu::always_inline]] inline void end_tile([[maybe_unused]] V (&sums)[kRows][kVectors]) {
#ifdef DRAGOMAN_INT8_TILE
  if constexpr (std::is_same_v<V, Ints>) finish_tile(sums);
#endif
}

}  // namespace dragoman::DRAGOMAN_ISA
