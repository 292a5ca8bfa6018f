// The few vector operations that differ between processors. All else in the engine is written once.
#pragma once

#include "../matrix.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace dragoman::engine {

using Word = std::uint32_t;
using Integers = VectorOf<std::int32_t, kLanes>::type;

// Every width is padded with zeros to a multiple of this, so that no loop has an edge.
constexpr Index kPadding = 4 * kLanes;
constexpr Index padded(Index width) { return round_up(width, kPadding); }

// a b + c. Spelt out, since a row must round alike in every shape of tile, whatever the compiler would contract.
inline Floats fused(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

// A bit for each lane of x that is above the limit.
inline unsigned lanes_above(Floats x, float limit) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(x, splat(limit), _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Floats(x > limit));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= unsigned(x[lane] > limit) << lane;
  return bits;
#endif
}

inline Floats magnitude(Floats x) { return Floats(Words(x) & 0x7FFFFFFF); }
inline Floats at_most(Floats ceiling, Floats x) { return ceiling < x ? ceiling : x; }

// multiply_bytes adds to each sum the products of the inputs' unsigned bytes and the weights' signed ones, for kDepth
// words of four. Without VNNI, four products meet in 16 bits first: a half of one word, and that half of the next.
// Packing keeps any sum of four such weights within ±128, so that 255 times it always fits, and nothing saturates.
#if defined(__AVX512VNNI__)

constexpr int kDepth = 1, kTileRows = 6, kTileVectors = 4;

// In assembly because the tile needs nearly every register: given intrinsics, compilers reorder and spill.
inline void multiply_bytes(Integers& sums, const Words (&inputs)[kDepth], const Words (&weights)[kDepth]) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs[0]), "v"(weights[0]));
}

#elif defined(__AVX2__)

constexpr int kDepth = 2, kTileRows = 4, kTileVectors = 2;

// The multipliers are the limit, and widening takes one. So widening half as often is a third faster.
inline void multiply_bytes(Integers& sums, const Words (&inputs)[kDepth], const Words (&weights)[kDepth]) {
  static constexpr Words kOnes = Words{} + 0x00010001;
  Integers first, second;
  asm("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(first), "=&x"(second)
      : "x"(inputs[0]), "x"(weights[0]), "x"(inputs[1]), "x"(weights[1]), "m"(kOnes));
}

#else

constexpr int kDepth = 2, kTileRows = 4, kTileVectors = 2;

inline void multiply_bytes(Integers& sums, const Words (&inputs)[kDepth], const Words (&weights)[kDepth]) {
  using Halves = VectorOf<std::uint16_t, 2 * kLanes>::type;
  using SignedHalves = VectorOf<std::int16_t, 2 * kLanes>::type;
  Halves fours = {};
  for (int i = 0; i < kDepth; ++i) {
    const Halves a = Halves(inputs[i]), b = Halves(weights[i]);
    fours += (a & 0xFF) * Halves(SignedHalves(b << 8) >> 8) + (a >> 8) * Halves(SignedHalves(b) >> 8);
  }
  sums += (Integers(Words(fours) << 16) >> 16) + (Integers(fours) >> 16);
}

#endif

// Rounds four vectors, and makes their low bytes the four bytes of each word.
inline Words to_bytes(const Floats (&x)[4], Floats scale) {
  Words words = {};
  for (int i = 0; i < 4; ++i) words |= (Words(fused(x[i], scale, splat(kRounder))) & 0xFF) << 8 * i;
  return words;
}

inline Floats signed_byte(Words words, int i) {
  return __builtin_convertvector(Integers(words << (24 - 8 * i)) >> 24, Floats);
}

}  // namespace dragoman::engine
