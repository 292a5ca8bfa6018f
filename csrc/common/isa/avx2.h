// The instruction-set layer for AVX2 with FMA. portable.h explains what every such file has.
//
// The dot products are in assembly because a GEMM's tile needs nearly every register: given intrinsics, compilers
// reorder and spill.
#pragma once

#define DRAGOMAN_DOT_INT16
#define DRAGOMAN_DOT_INT8_NARROW
#include "common/isa/base/avx.h"

namespace dragoman::DRAGOMAN_ISA {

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

}  // namespace dragoman::DRAGOMAN_ISA
