// What avx2.h and avx_vnni.h share: all but their dot products.
#pragma once

#include <immintrin.h>

#define DRAGOMAN_LANES 8
#define DRAGOMAN_MASKED_MEMORY
#include "common/vector.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kVectorRegisters = 16;

inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline unsigned mask_above(Floats x, float limit) { return _mm256_movemask_ps(Floats(x > limit)); }
inline Bytes look_up(const void* table, Bytes indices) {
  return Bytes(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), __m256i(indices)));
}

// The first `count` lanes, from none to all. The memory of the others is not touched.
inline Floats load_first(const float* from, int count, float filler) {
  const Ints wanted = Ints(lane_indices()) < count;
  return wanted ? Floats(_mm256_maskload_ps(from, __m256i(wanted))) : broadcast(filler);
}
inline void store_first(float* to, int count, Floats v) {
  if (count == kLanes) return store(to, v);  // AMD's masked stores are slow
  std::memcpy(to, &v, count * sizeof(float));
}

// The low 16 bits of each, side by side in a word.
inline Words interleave_int16(Words low, Words high) {
  return Words(_mm256_blend_epi16(__m256i(low), __m256i(high << 16), 0xAA));
}

constexpr Word kInputFlip = 0;

}  // namespace dragoman::DRAGOMAN_ISA
