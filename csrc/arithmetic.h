// The number formats of the matrix products. Operands are packed into 32-bit words, and one step adds
// the products of the numbers in two words to a word of sums. This is all that differs between processors.
#pragma once

#include <cmath>

#include "simd.h"

#if defined(DRAGOMAN_INT16) || defined(__AVX512BF16__)
#include <immintrin.h>
#endif

namespace dragoman {

// What a format is, unless it says otherwise.
struct Format {
  static constexpr int kMeasures = 0;         // numbers about a span of a line, from which its unit follows
  static constexpr Index kSpan = 1ll << 40;   // the most entries that share a unit and a sum
  static constexpr std::uint32_t kBias = 0;  // what the left operand's words are offset by
  using Sums = Floats;

  static Floats total(Floats sums) { return sums; }
};

using Integers = VectorOf<std::int32_t, kLanes>::type;

#if defined(DRAGOMAN_INT16)

// The low 16 bits of each.
inline Words side_by_side(Words low, Words high) {
#ifdef __AVX512VNNI__
  return Words(_mm512_mask_blend_epi16(0xAAAAAAAA, __m512i(low), __m512i(high << 16)));
#else
  return Words(_mm256_blend_epi16(__m256i(low), __m256i(high << 16), 0xAA));
#endif
}

// One instruction multiplies twice as many 16-bit integers as floats. Each row or column is scaled
// to the Euclidean length 32,766, so every entry fits 16 bits and, by Cauchy-Schwarz, every sum fits 32.
// For K entries the rounding error is about sqrt(K) / 110,000 of that length: less than bf16's up to K = 30,000.
struct Fine : Format {
  static constexpr int kPerWord = 2, kMeasures = 1;
  using Sums = Integers;

  static void measure(Floats* squares, const Floats* x) { *squares += x[0] * x[0] + x[1] * x[1]; }
  static Floats merge(int, Floats a, Floats b) { return a + b; }
  static Floats squared_unit(const Floats* squares, bool) { return *squares * (1 / (32766.0f * 32766)); }

  static Words encode(const Floats* x, Floats scale, bool) {
    return side_by_side(Words(x[0] * scale + kRounder), Words(x[1] * scale + kRounder));
  }

  // In assembly because the tile needs nearly every register: given intrinsics, compilers reorder and spill.
  static void multiply_add(Sums& sums, Words a, Words b) {
#ifdef __AVX512VNNI__
    asm("vpdpwssd %1, %2, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    Sums products;
    asm("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
#endif
  }

  static Floats total(Sums sums) { return __builtin_convertvector(sums, Floats); }
};

#elif defined(DRAGOMAN_BF16)

// bf16 is the upper half of a float.
struct Fine : Format {
  static constexpr int kPerWord = 2;

  static Words encode(const Floats* x, Floats, bool) {
    return (Words(x[0]) + 0x8000) >> 16 | ((Words(x[1]) + 0x8000) & 0xFFFF0000);
  }

  static void multiply_add(Sums& sums, Words a, Words b) {
#ifdef __AVX512BF16__
    sums = _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
#else  // the same arithmetic spelt out, so that any machine can test the rest of this path
    sums += Floats(a & 0xFFFF0000) * Floats(b & 0xFFFF0000) + Floats(a << 16) * Floats(b << 16);
#endif
  }
};

#else

struct Fine : Format {
  static constexpr int kPerWord = 1;

  static Words encode(const Floats* x, Floats, bool) { return Words(x[0]); }
  static void multiply_add(Sums& sums, Words a, Words b) { sums += Floats(a) * Floats(b); }
};

#endif

#ifdef __AVX512VNNI__

// Bytes are twice as quick again. A span is scaled so that its largest entry is 127, and the error of a product is
// about 1% of a typical one. The instruction wants the left bytes unsigned, so they are offset by 128, and the sums
// start at minus what that adds.
struct Coarse : Format {
  static constexpr int kPerWord = 4, kMeasures = 1;
  static constexpr Index kSpan = 256;
  static constexpr std::uint32_t kBias = 0x80808080;
  using Sums = Integers;

  static void measure(Floats* largest, const Floats* x) {
    const auto size = [&](int i) { return Floats(Words(x[i]) & 0x7FFFFFFF); };
    *largest = merge(0, *largest, merge(0, merge(0, size(0), size(1)), merge(0, size(2), size(3))));
  }

  // As integers, among which a NaN is the largest.
  static Floats merge(int, Floats a, Floats b) { return Floats(Words(a) > Words(b) ? Words(a) : Words(b)); }
  static Floats squared_unit(const Floats* largest, bool) { return *largest * *largest * (1 / (127.0f * 127)); }

  static Words encode(const Floats* x, Floats scale, bool left) {
    const auto rounded = [&](int i) { return __m512i(x[i] * scale + (left ? kRounder + 128 : kRounder)); };
    const __m512i lowest = __m512i(lane_numbers() % 4 * 0x04040404);
    __m512i word = rounded(0);
    for (int i = 1; i < 4; ++i) word = _mm512_mask_shuffle_epi8(word, 0x1111111111111111u << i, rounded(i), lowest);
    return Words(word);
  }

  static void multiply_add(Sums& sums, Words a, Words b) { asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b)); }
  static Floats total(Sums sums) { return __builtin_convertvector(sums, Floats); }
};

#elif defined(DRAGOMAN_INT16)

// On AVX2, bytes are quicker only if their sums stay in 16 bits. Each half of a word has its own sum, and a span is
// scaled so that neither half of it is longer than 176. Rounding adds at most sqrt(96) / 2 to that, and 181^2 fits.
// The error of a product is about 2% of a typical one.
//
// The left bytes are offset as above, and the sums may wrap on the way. A pair of products would saturate instead,
// so a right pair is no longer than 89: 255 (89 sqrt(2) + 1) fits too.
struct Coarse : Format {
  static constexpr int kPerWord = 4, kMeasures = 3;  // the squared lengths of each half, and of the longest pair
  static constexpr Index kSpan = 192;
  static constexpr std::uint32_t kBias = 0x80808080;
  using Sums = VectorOf<std::uint16_t, 2 * kLanes>::type;

  static void measure(Floats* squares, const Floats* x) {
    const Floats low = x[0] * x[0] + x[1] * x[1], high = x[2] * x[2] + x[3] * x[3];
    squares[0] += low;
    squares[1] += high;
    squares[2] = at_least(squares[2], at_least(low, high));
  }

  static Floats merge(int measure, Floats a, Floats b) { return measure < 2 ? a + b : at_least(a, b); }

  static Floats squared_unit(const Floats* squares, bool left) {
    const Floats by_half = at_least(squares[0], squares[1]) * (1 / (176.0f * 176));
    const Floats by_pair = squares[2] * (left ? 1 / (127.0f * 127) : 1 / (89.0f * 89));
    return at_least(by_pair, by_half) + 0 * squares[0];  // which keeps a NaN in either half
  }

  static Words encode(const Floats* x, Floats scale, bool left) {
    const auto byte = [&](int i) { return Words(x[i] * scale + (kRounder + 128)); };
    return (side_by_side(byte(0), byte(2)) | side_by_side(byte(1), byte(3)) << 8) ^ (left ? 0 : kBias);
  }

  static void multiply_add(Sums& sums, Words a, Words b) {
    Sums products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  }

  static Floats total(Sums sums) { return _mm256_cvtepi32_ps(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1))); }
};

#else

using Coarse = Fine;

#endif

}  // namespace dragoman
