// Tiny probabilities underflow, and x86 processors take up to a hundred times longer over such numbers.
#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace dragoman {

struct FlushDenormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

}  // namespace dragoman
