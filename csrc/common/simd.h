// SIMD math, written once for vectors of any width, over the instruction-set layer in isa/.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include DRAGOMAN_ISA_HEADER

namespace dragoman::DRAGOMAN_ISA {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Adding this to a float of less than 2^22 leaves the nearest whole number in the low bits of the sum.
constexpr float kRoundingBias = 1.5f * (1 << 23);

#ifdef DRAGOMAN_DOT_INT16
constexpr bool kHasInt16 = true;
#else
constexpr bool kHasInt16 = false;
#endif

// What dot_int8 takes off each input byte.
constexpr int kInputShift = kInputFlip & 0xFF;

// A NaN in b comes through.
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline Floats abs(Floats x) { return Floats(Words(x) & 0x7FFFFFFF); }

inline Floats sqrt(Floats x) {
  float lanes[kLanes];
  store(lanes, x);
#pragma GCC unroll 1
  for (float& lane : lanes) lane = std::sqrt(lane);
  return load(lanes);
}

// e^x for x <= 0, as 2^n e^r with r = x - n ln 2 and the Taylor series of e^r. Exactly 0 below -87.7.
[[gnu::always_inline]] inline Floats exp(Floats x) {
  x = max(broadcast(-88.0f), x);
  const Floats rounded = x * 1.44269504f + kRoundingBias;
  const Floats r = x - (rounded - kRoundingBias) * 0.693147181f;
  const Floats series = 1.0f + r * (1.0f + r * (1.0f / 2 + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120)))));
  return series * Floats((Words(rounded) + 127) << 23);
}

// bf16 is the upper half of a float. Rounds two vectors, and puts them side by side in each word.
inline Words pack_bf16(Floats low, Floats high) {
  return (Words(low) + 0x8000) >> 16 | ((Words(high) + 0x8000) & 0xFFFF0000);
}

inline std::pair<Floats, Floats> unpack_bf16(Words words) { return {Floats(words << 16), Floats(words & 0xFFFF0000)}; }

template <class Pick, class V, int... kLane>
[[gnu::always_inline]] inline V shuffle_lanes(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick{}(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick{}(kLane)...});
#endif
}

// Lane i gets lane pick(i) of a and b, end to end. `pick` is a lambda that captures nothing.
template <class V, class Pick>
[[gnu::always_inline]] inline V shuffle(V a, V b, Pick) {
  return shuffle_lanes<Pick>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

template <class V, class Pick>
[[gnu::always_inline]] inline V shuffle(V x, Pick pick) {
  return shuffle(x, x, pick);
}

template <int kDistance>
inline Floats shuffle_xor(Floats x) {
  return shuffle(x, [](int lane) { return lane ^ kDistance; });
}

// A horizontal reduction, half against half.
template <int N = kLanes, class Combine>
inline float reduce(Vector<float, N> v, Combine combine) {
  if constexpr (N == 4) {
    return combine(combine(v[0], v[2]), combine(v[1], v[3]));
  } else {
    Vector<float, N / 2> halves[2];
    std::memcpy(halves, &v, sizeof v);
    return reduce<N / 2>(combine(halves[0], halves[1]), combine);
  }
}

inline float reduce_sum(Floats v) {
  return reduce(v, [](auto a, auto b) { return a + b; });
}

inline float reduce_max(Floats v) {
  return reduce(v, [](auto a, auto b) { return a > b ? a : b; });
}

// Swaps the lanes of `a` that have the bit kBit in their index with those of `b` that have it not.
template <int kBit, class V>
[[gnu::always_inline]] inline void butterfly(V& a, V& b) {
  const V low = shuffle(a, b, [](int lane) { return lane & kBit ? kLanes + lane - kBit : lane; });
  b = shuffle(a, b, [](int lane) { return lane & kBit ? kLanes + lane : lane + kBit; });
  a = low;
}

// Of kLanes vectors, in place.
template <int kBit = kLanes / 2, class V>
[[gnu::always_inline]] inline void transpose(V* rows) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i)
    if (!(i & kBit)) butterfly<kBit>(rows[i], rows[i + kBit]);
  if constexpr (kBit > 1) transpose<kBit / 2>(rows);
}

// Reduces each of kLanes vectors into one lane of the result, and overwrites them.
template <int kBit = kLanes / 2, class Combine>
[[gnu::always_inline]] inline Floats reduce_each(Floats* rows, Combine combine) {
#pragma GCC unroll 8
  for (int i = 0; i < kBit; ++i) {
    butterfly<kBit>(rows[i], rows[i + kBit]);
    rows[i] = combine(rows[i], rows[i + kBit]);
  }
  if constexpr (kBit > 1) return reduce_each<kBit / 2>(rows, combine);
  return rows[0];
}

// How a loop touches memory: whole vectors, or the first `count` lanes in the tail of a row.
struct AllLanes {
  Floats load(const float* from, float = 0) const { return DRAGOMAN_ISA::load(from); }
  void store(float* to, Floats v) const { DRAGOMAN_ISA::store(to, v); }
};

struct FirstLanes {
  Index count;
#ifdef DRAGOMAN_MASKED_MEMORY
  Floats load(const float* from, float filler = 0) const { return load_first(from, count, filler); }
  void store(float* to, Floats v) const { store_first(to, count, v); }
#else
  Floats load(const float* from, float filler = 0) const {
    float lanes[kLanes];
    for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : filler;
    return DRAGOMAN_ISA::load(lanes);
  }
  void store(float* to, Floats v) const { std::memcpy(to, &v, count * sizeof(float)); }
#endif
};

// Calls visit(i, lanes) for each vector of a row of `length` floats.
template <class Visit>
[[gnu::always_inline]] inline void each_vector(Index length, Visit visit) {
  Index i = 0;
  for (; i + kLanes <= length; i += kLanes) visit(i, AllLanes{});
  if (i < length) visit(i, FirstLanes{length - i});
}

}  // namespace dragoman::DRAGOMAN_ISA
