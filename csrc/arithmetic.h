// The number format of the matrix products. Operands are packed into 32-bit words, and one step adds
// the products of the numbers in two words to a 32-bit sum. This is all that differs between processors.
#pragma once

#include "simd.h"

#if defined(DRAGOMAN_INT16) || defined(__AVX512BF16__)
#include <immintrin.h>
#endif

namespace dragoman {

#if defined(DRAGOMAN_INT16)

// One instruction multiplies twice as many 16-bit integers as floats. Each row or column is scaled
// to the Euclidean length 32,767, so every entry fits 16 bits and, by Cauchy-Schwarz, every sum fits 32.
// For K entries the rounding error is about sqrt(K) / 110,000 of that length: less than bf16's up to K = 30,000.
constexpr int kPerWord = 2;
constexpr float kScaledLength = 32766;
using Sums = VectorOf<std::int32_t, kLanes>::type;

inline Words encode(const Floats (&x)[kPerWord], Floats scale) {
  const Words low = Words(x[0] * scale + kRounder), high = Words(x[1] * scale + kRounder) << 16;
#ifdef __AVX512VNNI__
  return Words(_mm512_mask_blend_epi16(0xAAAAAAAA, __m512i(low), __m512i(high)));
#else
  return Words(_mm256_blend_epi16(__m256i(low), __m256i(high), 0xAA));
#endif
}

// In assembly because the tile needs nearly every register: given intrinsics, compilers reorder and spill.
inline void multiply_add(Sums& sums, Words a, Words b) {
#ifdef __AVX512VNNI__
  asm("vpdpwssd %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  Sums products;
  asm("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
#endif
}

#elif defined(DRAGOMAN_BF16)

constexpr int kPerWord = 2;
constexpr float kScaledLength = 0;
using Sums = Floats;

// bf16 is the upper half of a float.
inline Words encode(const Floats (&x)[kPerWord], Floats) {
  return (Words(x[0]) + 0x8000) >> 16 | ((Words(x[1]) + 0x8000) & 0xFFFF0000);
}

inline void multiply_add(Sums& sums, Words a, Words b) {
#ifdef __AVX512BF16__
  sums = _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
#else  // the same arithmetic spelt out, so that any machine can test the rest of this path
  sums += Floats(a & 0xFFFF0000) * Floats(b & 0xFFFF0000) + Floats(a << 16) * Floats(b << 16);
#endif
}

#else

constexpr int kPerWord = 1;
constexpr float kScaledLength = 0;
using Sums = Floats;

inline Words encode(const Floats (&x)[kPerWord], Floats) { return Words(x[0]); }
inline void multiply_add(Sums& sums, Words a, Words b) { sums += Floats(a) * Floats(b); }

#endif

constexpr bool kScaled = kScaledLength != 0;

}  // namespace dragoman
