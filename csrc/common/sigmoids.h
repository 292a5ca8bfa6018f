// The S-shaped functions of the activations, for training and the engine alike. An unused slope costs nothing.
#pragma once

#include "common/simd.h"

namespace dragoman::DRAGOMAN_ISA {

// A function's value at x, and its derivative.
struct Tangent {
  Floats value, slope;
};

[[gnu::always_inline]] inline Tangent logistic(Floats x) {
  const Floats small = exp(-abs(x)), upper = 1 / (1 + small), lower = small * upper;
  return {x < 0 ? lower : upper, lower * upper};
}

// The normal distribution's, within 1e-7 (Abramowitz and Stegun, 26.2.17).
[[gnu::always_inline]] inline Tangent normal_cdf(Floats x) {
  const Floats density = 0.39894228f * exp(-0.5f * x * x), t = 1 / (1 + 0.2316419f * abs(x));
  const Floats tail =
      density * t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  return {x < 0 ? tail : 1 - tail, density};
}

// (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2
[[gnu::always_inline]] inline Tangent tanh_cdf(Floats x) {
  constexpr float kLinear = 1.59576912f, kCubic = kLinear * 0.044715f;
  const Tangent step = logistic(x * (kLinear + kCubic * x * x));
  return {step.value, step.slope * (kLinear + 3 * kCubic * x * x)};
}

}  // namespace dragoman::DRAGOMAN_ISA
