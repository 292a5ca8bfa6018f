// Vectors of the width that this build targets, written once with the compiler's vector extensions.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

namespace dragoman {

using Index = std::int64_t;

constexpr int kLanes = DRAGOMAN_LANES;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <int N>
using FloatsOf = typename VectorOf<float, N>::type;
using Floats = FloatsOf<kLanes>;
using Words = VectorOf<std::uint32_t, kLanes>::type;

template <class Vector = Floats>
inline Vector load(const void* from) {
  Vector v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class Vector>
inline void store(void* to, Vector v) {
  std::memcpy(to, &v, sizeof v);
}

inline Floats splat(float x) { return x - Floats{}; }

// 0, 1, 2, ...
inline Words lane_numbers() {
  static constexpr std::uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Words>(numbers);
}

// A NaN in x comes through.
inline Floats at_least(Floats floor, Floats x) { return floor > x ? floor : x; }

// Folds the lanes into one, half against half.
template <int N = kLanes, class Combine>
inline float fold(FloatsOf<N> v, Combine combine) {
  if constexpr (N == 4) {
    return combine(combine(v[0], v[2]), combine(v[1], v[3]));
  } else {
    FloatsOf<N / 2> halves[2];
    std::memcpy(halves, &v, sizeof v);
    return fold<N / 2>(combine(halves[0], halves[1]), combine);
  }
}

inline float sum(Floats v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}

inline float largest(Floats v) {
  return fold(v, [](auto a, auto b) { return a > b ? a : b; });
}

// Swaps the lanes of `a` that have the bit kBit in their number with those of `b` that have it not.
template <int kBit, class Vector, int... kLane>
[[gnu::always_inline]] inline void exchange(Vector& a, Vector& b, std::integer_sequence<int, kLane...>) {
  const Vector low = __builtin_shuffle(a, b, Words{(kLane & kBit ? kLanes + kLane - kBit : kLane)...});
  b = __builtin_shuffle(a, b, Words{(kLane & kBit ? kLanes + kLane : kLane + kBit)...});
  a = low;
}

// Of kLanes vectors, in place.
template <int kBit = kLanes / 2, class Vector>
[[gnu::always_inline]] inline void transpose(Vector* rows) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i)
    if (!(i & kBit)) exchange<kBit>(rows[i], rows[i + kBit], std::make_integer_sequence<int, kLanes>{});
  if constexpr (kBit > 1) transpose<kBit / 2>(rows);
}

// Folds each of kLanes vectors into one lane of the result, and spoils them.
template <int kBit = kLanes / 2, class Combine>
[[gnu::always_inline]] inline Floats fold_each(Floats* rows, Combine combine) {
#pragma GCC unroll 8
  for (int i = 0; i < kBit; ++i) {
    exchange<kBit>(rows[i], rows[i + kBit], std::make_integer_sequence<int, kLanes>{});
    rows[i] = combine(rows[i], rows[i + kBit]);
  }
  if constexpr (kBit > 1) return fold_each<kBit / 2>(rows, combine);
  return rows[0];
}

inline Floats sqrt(Floats x) {
  float lanes[kLanes];
  store(lanes, x);
#pragma GCC unroll 1
  for (float& lane : lanes) lane = std::sqrt(lane);
  return load(lanes);
}

// Adding this to a float of less than 2^22 leaves the nearest whole number in the low bits of the sum.
constexpr float kRounder = 1.5f * (1 << 23);

// e^x for x <= 0, as 2^n e^r with r = x - n ln 2 and the Taylor series of e^r. Exactly 0 below -87.7.
inline Floats exp(Floats x) {
  x = at_least(splat(-88.0f), x);
  const Floats rounded = x * 1.44269504f + kRounder;
  const Floats r = x - (rounded - kRounder) * 0.693147181f;
  const Floats series = 1.0f + r * (1.0f + r * (1.0f / 2 + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120)))));
  return series * Floats((Words(rounded) + 127) << 23);
}

// How a loop touches memory: whole vectors, or the first `count` lanes at the end of a row.
struct AllLanes {
  Floats load(const float* from, float = 0) const { return dragoman::load(from); }
  void store(float* to, Floats v) const { dragoman::store(to, v); }
};

struct FirstLanes {
  Index count;
  Floats load(const float* from, float filler = 0) const {
    float lanes[kLanes];
    for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : filler;
    return dragoman::load(lanes);
  }
  void store(float* to, Floats v) const { std::memcpy(to, &v, count * sizeof(float)); }
};

// Calls visit(i, lanes) for each vector of a row of `length` floats.
template <class Visit>
[[gnu::always_inline]] inline void each_vector(Index length, Visit visit) {
  Index i = 0;
  for (; i + kLanes <= length; i += kLanes) visit(i, AllLanes{});
  if (i < length) visit(i, FirstLanes{length - i});
}

constexpr Index divide_up(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return divide_up(n, step) * step; }

}  // namespace dragoman
