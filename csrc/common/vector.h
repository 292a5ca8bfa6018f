// The vector types, in the compiler's vector extensions. A file of isa/ defines DRAGOMAN_LANES, then includes this.
//
// All code that uses them is compiled once for each instruction set, into a namespace of that name, so that the linker
// never takes one build's function for another's.
#pragma once

#include <cstdint>
#include <cstring>

#include "common/index.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kLanes = DRAGOMAN_LANES;  // of 32 bits

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vector = typename VectorOf<T, N>::type;

using Word = std::uint32_t;  // 32 bits that may hold a float, two 16-bit numbers or four bytes
using Words = Vector<Word, kLanes>;
using HalfWords = Vector<std::uint16_t, 2 * kLanes>;
using Bytes = Vector<std::uint8_t, 4 * kLanes>;
using Ints = Vector<std::int32_t, kLanes>;
using Floats = Vector<float, kLanes>;

template <class V = Floats>
inline V load(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
inline void store(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

inline Floats broadcast(float x) { return x - Floats{}; }
inline Words broadcast(Word x) { return x + Words{}; }
inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

// 0, 1, 2, ...
inline Words lane_indices() {
  static constexpr Word indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Words>(indices);
}

}  // namespace dragoman::DRAGOMAN_ISA
