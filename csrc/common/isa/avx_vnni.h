// The instruction-set layer for AVX2 with AVX-VNNI, as Intel's laptops have it since Alder Lake. portable.h explains
// what every such file has, and avx2.h why the dot products are in assembly.
#pragma once

#define DRAGOMAN_DOT_INT16
#define DRAGOMAN_DOT_INT8
#include "common/isa/base/avx.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kEngineTileRows = 6, kEngineTileVectors = 2;
constexpr int kDotWords = 1;

// Without {vex}, the assembler would choose AVX-512's encoding.
inline void dot_int8(Ints& sums, const Words (&inputs)[kDotWords], const Words (&weights)[kDotWords]) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs[0]), "x"(weights[0]));
}

inline void dot_int16(Ints& sums, Words a, Words b) {
  asm("%{vex%} vpdpwssd %1, %2, %0" : "+x"(sums) : "x"(a), "x"(b));
}

inline Words interleave_int8(const Words (&parts)[4]) {
  const Words odd = Words(HalfWords(interleave_int16(parts[1], parts[3])) << 8);
  return (interleave_int16(parts[0], parts[2]) & 0x00FF00FF) | odd;
}

}  // namespace dragoman::DRAGOMAN_ISA
