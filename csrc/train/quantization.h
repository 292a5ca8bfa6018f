// The number formats of training's GEMM, and how floats are quantized to each. An operand is packed into 32-bit
// words, and one `dot` adds the products of the numbers in two words to a word of sums.
//
// A build has two formats, the best that its instruction set offers: High, of 16 bits or more, and Low, of 8.
#pragma once

#include "common/simd.h"

namespace dragoman::DRAGOMAN_ISA {

// What a format is, unless it says otherwise. A scaled one gathers kStatistics numbers about each span of a line
// (`observe`), merges those of several lanes (`merge`), and derives from them what 1 stands for (`squared_scale`).
struct Format {
  static constexpr int kStatistics = 0;
  static constexpr Index kSpan = Index(1) << 40;  // the most entries that share a scale and a sum
  static constexpr Word kZeroPoint = 0;           // of the left operand's numbers, as a whole word
  using Sums = Floats;

  static Floats total(Floats sums) { return sums; }
};

#if defined(DRAGOMAN_DOT_BF16)

struct Bf16 : Format {
  static constexpr char kName[] = "16bit";
  static constexpr int kPerWord = 2;

  static Words quantize(const Floats* x, Floats, bool) { return pack_bf16(x[0], x[1]); }
  static void dot(Sums& sums, Words a, Words b) { dot_bf16(sums, a, b); }
};
using High = Bf16;

#elif defined(DRAGOMAN_DOT_INT16)

// One instruction multiplies twice as many 16-bit integers as floats. Each row or column is scaled
// to the Euclidean length 32,766, so every entry fits 16 bits and, by Cauchy-Schwarz, every sum fits 32.
// For K entries the rounding error is about sqrt(K) / 110,000 of that length: less than bf16's up to K = 30,000.
struct Int16 : Format {
  static constexpr char kName[] = "16bit";
  static constexpr int kPerWord = 2, kStatistics = 1;
  using Sums = Ints;

  static void observe(Floats* squares, const Floats* x) { *squares += x[0] * x[0] + x[1] * x[1]; }
  static Floats merge(int, Floats a, Floats b) { return a + b; }
  static Floats squared_scale(const Floats* squares, bool) { return *squares * (1 / (32766.0f * 32766)); }

  static Words quantize(const Floats* x, Floats inverse_scale, bool) {
    return interleave_int16(Words(x[0] * inverse_scale + kRoundingBias), Words(x[1] * inverse_scale + kRoundingBias));
  }

  static void dot(Sums& sums, Words a, Words b) { dot_int16(sums, a, b); }
  static Floats total(Sums sums) { return to_floats(sums); }
};
using High = Int16;

#else

struct Fp32 : Format {
  static constexpr char kName[] = "float32";
  static constexpr int kPerWord = 1;

  static Words quantize(const Floats* x, Floats, bool) { return Words(x[0]); }
  static void dot(Sums& sums, Words a, Words b) { sums += Floats(a) * Floats(b); }
};
using High = Fp32;

#endif

#if defined(DRAGOMAN_DOT_INT8)

// Absmax quantization, twice as quick again as 16 bits. A span is scaled so that its largest entry is 127, and the
// error of a product is about 1% of a typical one. Where the instruction wants the left bytes unsigned, their zero
// point is 128, and the sums start at minus what that adds.
struct Int8 : Format {
  static constexpr char kName[] = "int8";
  static constexpr int kPerWord = 4, kStatistics = 1;
  static constexpr Index kSpan = 256;
  static constexpr Word kZeroPoint = 0x80808080 ^ kInputFlip;
  using Sums = Ints;

  static void observe(Floats* absmax, const Floats* x) {
    *absmax = merge(0, *absmax, merge(0, merge(0, abs(x[0]), abs(x[1])), merge(0, abs(x[2]), abs(x[3]))));
  }

  // As integers, among which a NaN is the largest.
  static Floats merge(int, Floats a, Floats b) { return Floats(Words(a) > Words(b) ? Words(a) : Words(b)); }
  static Floats squared_scale(const Floats* absmax, bool) { return *absmax * *absmax * (1 / (127.0f * 127)); }

  static Words quantize(const Floats* x, Floats inverse_scale, bool left) {
    const float bias = left ? kRoundingBias + (kZeroPoint & 0xFF) : kRoundingBias;
    const auto byte = [&](int i) { return Words(x[i] * inverse_scale + bias); };
    return interleave_int8({byte(0), byte(1), byte(2), byte(3)});
  }

  static void dot(Sums& sums, Words a, Words b) { dot_int8(sums, {a}, {b}); }
  static Floats total(Sums sums) { return to_floats(sums); }
};
using Low = Int8;

#elif defined(DRAGOMAN_DOT_INT8_NARROW)

// Without VNNI, bytes are quicker only if their sums stay in 16 bits. Each half of a word has its own sum, and a span
// is scaled so that neither half of it is longer than 176. Rounding adds at most sqrt(96) / 2 to that, and 181^2 fits.
// The error of a product is about 2% of a typical one.
//
// The left bytes have a zero point as above, and the sums may wrap on the way. A pair of products would saturate
// instead, so a right pair is no longer than 89: 255 (89 sqrt(2) + 1) fits too.
struct NarrowInt8 : Format {
  static constexpr char kName[] = "int8";
  static constexpr int kPerWord = 4, kStatistics = 3;  // the squared lengths of each half, and of the longest pair
  static constexpr Index kSpan = 192;
  static constexpr Word kZeroPoint = 0x80808080;
  using Sums = HalfWords;

  static void observe(Floats* squares, const Floats* x) {
    const Floats low = x[0] * x[0] + x[1] * x[1], high = x[2] * x[2] + x[3] * x[3];
    squares[0] += low;
    squares[1] += high;
    squares[2] = max(squares[2], max(low, high));
  }

  static Floats merge(int statistic, Floats a, Floats b) { return statistic < 2 ? a + b : max(a, b); }

  static Floats squared_scale(const Floats* squares, bool left) {
    const Floats by_half = max(squares[0], squares[1]) * (1 / (176.0f * 176));
    const Floats by_pair = squares[2] * (left ? 1 / (127.0f * 127) : 1 / (89.0f * 89));
    return max(by_pair, by_half) + 0 * squares[0];  // which keeps a NaN in either half
  }

  static Words quantize(const Floats* x, Floats inverse_scale, bool left) {
    const auto byte = [&](int i) { return Words(x[i] * inverse_scale + (kRoundingBias + 128)); };
    return (interleave_int16(byte(0), byte(2)) | interleave_int16(byte(1), byte(3)) << 8) ^ (left ? 0 : kZeroPoint);
  }

  static void dot(Sums& sums, Words a, Words b) { dot_int8_narrow(sums, a, b); }
  static Floats total(Sums sums) { return to_floats(widen_sums(sums)); }
};
using Low = NarrowInt8;

#else

using Low = High;

#endif

}  // namespace dragoman::DRAGOMAN_ISA
