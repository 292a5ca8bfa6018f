// The instruction-set layer for AVX2 with FMA. portable.h explains what every such file has.
//
// The dot products are in assembly because a GEMM's tile needs nearly every register: given intrinsics, compilers
// reorder and spill.
#pragma once

#include <immintrin.h>

#define DRAGOMAN_LANES 8
#define DRAGOMAN_DOT_INT16
#define DRAGOMAN_DOT_INT8_NARROW
#define DRAGOMAN_MASKED_MEMORY
#include "common/vector.h"

namespace dragoman::DRAGOMAN_ISA {

inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline unsigned mask_above(Floats x, float limit) { return _mm256_movemask_ps(Floats(x > limit)); }

// The first `count` lanes, from none to all. The memory of the others is not touched.
inline Floats load_first(const float* from, int count, float filler) {
  const Ints wanted = Ints(lane_indices()) < count;
  return wanted ? Floats(_mm256_maskload_ps(from, __m256i(wanted))) : broadcast(filler);
}
inline void store_first(float* to, int count, Floats v) {
  if (count == kLanes) return store(to, v);  // AMD's masked stores are slow
  std::memcpy(to, &v, count * sizeof(float));
}

constexpr int kEngineTileRows = 4, kEngineTileVectors = 2;

// The multipliers are the limit, and widening takes one. So widening once for two words is a third faster.
constexpr int kDotWords = 2;

inline void dot_int8(Ints& sums, const Words (&inputs)[kDotWords], const Words (&weights)[kDotWords]) {
  static constexpr Words kOnes = Words{} + 0x00010001;
  Ints first, second;
  asm("vpmaddubsw %4, %3, %1\n\t"
      "vpmaddubsw %6, %5, %2\n\t"
      "vpaddw %2, %1, %1\n\t"
      "vpmaddwd %7, %1, %1\n\t"
      "vpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(first), "=&x"(second)
      : "x"(inputs[0]), "x"(weights[0]), "x"(inputs[1]), "x"(weights[1]), "m"(kOnes));
}

// Unsigned bytes by signed ones, into a 16-bit sum for each half of a word. A pair of products saturates; a sum wraps.
inline void dot_int8_narrow(HalfWords& sums, Words a, Words b) {
  HalfWords products;
  asm("vpmaddubsw %3, %2, %1\n\t"
      "vpaddw %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(a), "x"(b));
}

// Adds the two signed halves of each word.
inline Ints widen_sums(HalfWords sums) { return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1))); }

// Adds to each sum the two products of the signed halves of a word.
inline void dot_int16(Ints& sums, Words a, Words b) {
  Ints products;
  asm("vpmaddwd %2, %3, %1\n\t"
      "vpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(a), "x"(b));
}

// The low 16 bits of each, side by side in a word.
inline Words interleave_int16(Words low, Words high) {
  return Words(_mm256_blend_epi16(__m256i(low), __m256i(high << 16), 0xAA));
}

}  // namespace dragoman::DRAGOMAN_ISA
