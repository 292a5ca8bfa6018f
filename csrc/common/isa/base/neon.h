// What neon_dot.h and neon_i8mm.h share: all but their tiles.
#pragma once

#include <arm_neon.h>

#define DRAGOMAN_LANES 4
#define DRAGOMAN_DOT_INT8
#define DRAGOMAN_INT8_TILE
#include "common/vector.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kVectorRegisters = 32;

inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline unsigned mask_above(Floats x, float limit) { return vaddvq_u32(Words(x > limit) & Words{1, 2, 4, 8}); }
inline Bytes look_up(const void* table, Bytes indices) { return vqtbl1q_u8(load<Bytes>(table), indices); }

constexpr int kEngineTileRows = 6, kEngineTileVectors = 4;
constexpr int kDotWords = 1, kTileWords = 2;
constexpr Word kInputFlip = 0x80808080;

inline void dot_int8(Ints& sums, const Words (&inputs)[kDotWords], const Words (&weights)[kDotWords]) {
  sums = vdotq_s32(sums, int8x16_t(inputs[0]), int8x16_t(weights[0]));
}

// The same for one word in every lane. The instruction takes it from the first, since to spread it while loading
// would take a turn of the units that multiply.
inline void dot_int8(Ints& sums, const Word* input, Words weights) {
  asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(load<float>(input)));
}

inline Words interleave_int8(const Words (&parts)[4]) {
  return vsliq_n_u32(vsliq_n_u32(parts[0], parts[1], 8), vsliq_n_u32(parts[2], parts[3], 8), 16);
}

}  // namespace dragoman::DRAGOMAN_ISA
