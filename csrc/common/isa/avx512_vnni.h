// The instruction-set layer for AVX-512 with VNNI. portable.h explains what every such file has, and avx2.h why the
// dot products are in assembly.
#pragma once

#include <immintrin.h>

#define DRAGOMAN_LANES 16
#define DRAGOMAN_DOT_INT16
#define DRAGOMAN_DOT_INT8
#define DRAGOMAN_MASKED_MEMORY
#include "common/vector.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kVectorRegisters = 32;

inline Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline unsigned mask_above(Floats x, float limit) { return _mm512_cmp_ps_mask(x, broadcast(limit), _CMP_GT_OQ); }
inline Bytes look_up(const void* table, Bytes indices) {
  return Bytes(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), __m512i(indices)));
}

inline Floats load_first(const float* from, int count, float filler) {
  return _mm512_mask_loadu_ps(broadcast(filler), (1u << count) - 1, from);
}
inline void store_first(float* to, int count, Floats v) { _mm512_mask_storeu_ps(to, (1u << count) - 1, v); }

constexpr int kEngineTileRows = 6, kEngineTileVectors = 4;
constexpr int kDotWords = 1;
constexpr Word kInputFlip = 0;

inline void dot_int8(Ints& sums, const Words (&inputs)[kDotWords], const Words (&weights)[kDotWords]) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs[0]), "v"(weights[0]));
}

inline void dot_int16(Ints& sums, Words a, Words b) { asm("vpdpwssd %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b)); }

// The low 8 bits of each, side by side in a word.
inline Words interleave_int8(const Words (&parts)[4]) {
  const __m512i low_bytes = __m512i(lane_indices() % 4 * 0x04040404);
  __m512i word = __m512i(parts[0]);
  for (int i = 1; i < 4; ++i)
    word = _mm512_mask_shuffle_epi8(word, 0x1111111111111111u << i, __m512i(parts[i]), low_bytes);
  return Words(word);
}

inline Words interleave_int16(Words low, Words high) {
  return Words(_mm512_mask_blend_epi16(0xAAAAAAAA, __m512i(low), __m512i(high << 16)));
}

}  // namespace dragoman::DRAGOMAN_ISA
