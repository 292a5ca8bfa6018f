// From floats to the bytes that the engine's dot products take, for linear layers and for attention.
#pragma once

#include "common/simd.h"

namespace dragoman::DRAGOMAN_ISA {

// Every width is padded with zeros to a multiple of this, so that no loop has a tail.
constexpr Index kPadding = 4 * kLanes;
constexpr Index padded(Index width) { return round_up(width, kPadding); }

constexpr float kTiny = 1e-30f;  // keeps a scale above 0

// A group of kPadding numbers makes one vector of words.
template <class Visit>
[[gnu::always_inline]] inline void each_group(const float* row, Index width, Visit visit) {
  for (Index i = 0; i < width; i += kPadding) {
    Floats x[4] = {load(row + i), load(row + i + kLanes), load(row + i + 2 * kLanes), load(row + i + 3 * kLanes)};
    visit(i / 4, x);
  }
}

// Rounds four vectors, and makes their low bytes the four bytes of each word.
[[gnu::always_inline]] inline Words quantize_by_lane(const Floats (&x)[4], Floats inverse_scale) {
  Words words = {};
  for (int i = 0; i < 4; ++i) words |= (Words(fma(x[i], inverse_scale, broadcast(kRoundingBias))) & 0xFF) << 8 * i;
  return words;
}

// Of the four signed bytes of each word.
[[gnu::always_inline]] inline Ints sum_of_bytes(Words words) {
  Ints sums = {};
  for (int shift = 0; shift < 32; shift += 8) sums += Ints(words << shift) >> 24;
  return sums;
}

// sum + factor e^(scale x), for x <= 0. Beside int8 products half a percent is nothing, so Schraudolph's approximation
// halves the work: the integer 2²³ (y + 127), read as a float, is 2^y drawn in straight lines, which a parabola then
// bends.
[[gnu::always_inline]] inline Floats add_fast_exp(Floats sum, Floats x, float scale = 1, float factor = 1) {
  const Floats y = fma(x, broadcast(scale * (1.44269504f * (1 << 23))), broadcast(127.0f * (1 << 23)));
  const Ints bits = __builtin_convertvector(y > 0 ? y : Floats{}, Ints);
  const Floats mantissa = Floats((bits & 0x7FFFFF) | 0x3F800000);
  const Floats slope = fma(mantissa, broadcast(0.234375f * factor), broadcast(-0.703125f * factor));
  return fma(Floats(bits), fma(slope, mantissa, broadcast(1.46875f * factor)), sum);
}

}  // namespace dragoman::DRAGOMAN_ISA
