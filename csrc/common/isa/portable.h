// The instruction-set layer for any processor: plain vector extensions, 128 bits wide.
//
// Each file in this folder is one instruction set, and no other code has an intrinsic. To add one, define what this
// file defines, and name it in CMakeLists.txt and platform/cpu.cpp. The engine needs nothing more. Training multiplies
// float32 unless the file also offers some of these, each announced by its macro:
//
//   DRAGOMAN_DOT_INT16        dot_int16, interleave_int16    as in avx2.h
//   DRAGOMAN_DOT_BF16         dot_bf16                       as in avx512_bf16.h
//   DRAGOMAN_DOT_INT8         dot_int8, interleave_int8      as in avx512_vnni.h
//   DRAGOMAN_DOT_INT8_NARROW  dot_int8_narrow, widen_sums    as in avx2.h
//
// With DRAGOMAN_MASKED_MEMORY, the tail of a row is read and written by load_first and store_first, as in base/avx.h.
// With DRAGOMAN_INT8_TILE, the GEMMs leave the inner step of int8 to add_to_tile and finish_tile, as in neon_dot.h.
#pragma once

#ifndef DRAGOMAN_LANES
#define DRAGOMAN_LANES 4
#endif
#include "common/vector.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kVectorRegisters = kLanes == 16 ? 32 : 16;

// a b + c. The engine spells this out, since a row must round alike in every shape of tile, whatever the compiler
// would contract.
inline Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }

// A bit for each lane of x that is above the limit.
inline unsigned mask_above(Floats x, float limit) {
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= unsigned(x[lane] > limit) << lane;
  return bits;
}

// Each index, from 0 to 15, becomes that byte of the table.
inline Bytes look_up(const void* table, Bytes indices) {
  std::uint8_t bytes[4 * kLanes];
  store(bytes, indices);
  for (std::uint8_t& byte : bytes) byte = static_cast<const std::uint8_t*>(table)[byte];
  return load<Bytes>(bytes);
}

// The engine's GEMM keeps a tile of so many rows by so many vectors of sums in registers.
constexpr int kEngineTileRows = 4, kEngineTileVectors = 2;

// dot_int8 adds to each 32-bit sum the products of the inputs' unsigned bytes and the weights' signed ones, over
// kDotWords words. With two words, four products meet in 16 bits first: a half of one word, and that half of the next.
// The caller must then keep any sum of four such weights within ±128, so that 255 times it fits.
constexpr int kDotWords = 2;

// Where the instruction takes signed inputs, this has the top bit of each byte. The caller flips those bits, and so
// each input counts for 128 less.
constexpr Word kInputFlip = 0;

inline void dot_int8(Ints& sums, const Words (&inputs)[kDotWords], const Words (&weights)[kDotWords]) {
  using Signed = Vector<std::int16_t, 2 * kLanes>;
  HalfWords fours = {};
  for (int i = 0; i < kDotWords; ++i) {
    const HalfWords a = HalfWords(inputs[i]), b = HalfWords(weights[i]);
    fours += (a & 0xFF) * HalfWords(Signed(b << 8) >> 8) + (a >> 8) * HalfWords(Signed(b) >> 8);
  }
  sums += (Ints(Words(fours) << 16) >> 16) + (Ints(fours) >> 16);
}

}  // namespace dragoman::DRAGOMAN_ISA
