// Views of row-major float matrices, and the buffers that hold them.
#pragma once

#include <memory>
#include <vector>

#include "common/simd.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr Index kCacheLine = 64, kFloatsPerLine = kCacheLine / sizeof(float);

// Puts rows an odd number of cache lines apart, so that a column spreads over the whole cache.
constexpr Index odd_stride(Index columns) { return round_up(columns, kFloatsPerLine) | kFloatsPerLine; }

// Owns nothing. A vector is a matrix of one row; an absent argument has no data.
struct Matrix {
  float* data = nullptr;
  Index rows = 0, columns = 0, stride = 0;

  explicit operator bool() const { return data != nullptr; }
  float* operator[](Index row) const { return data + row * stride; }
  Matrix rows_in(Range range) const { return {(*this)[range.begin], range.size(), columns, stride}; }
  Matrix columns_in(Range range) const { return {data + range.begin, rows, range.size(), stride}; }

  void prefetch() const {
    for (Index row = 0; row < rows; ++row)
      for (Index i = 0; i < columns; i += kFloatsPerLine) __builtin_prefetch((*this)[row] + i, 0, 2);
  }

  void clear() const {
    for (Index row = 0; row < rows; ++row) std::fill_n((*this)[row], columns, 0.0f);
  }
};

// Aligned memory that starts as zeros. It only grows, since each step needs about what the last one did.
class Buffer {
 public:
  template <class T>
  T* get(Index count) {
    const std::size_t needed = count * sizeof(T) / kCacheLine + 1;
    if (lines_.size() < needed) lines_.resize(needed);
    return reinterpret_cast<T*>(lines_.data());
  }

  // Each row starts on a cache line.
  Matrix matrix(Index rows, Index columns) {
    const Index stride = round_up(columns, kFloatsPerLine);
    return {get<float>(rows * stride), rows, columns, stride};
  }

 private:
  struct alignas(kCacheLine) Line {
    unsigned char bytes[kCacheLine];
  };
  std::vector<Line> lines_;
};

// The same, but it is not zeroed, and forgets what it held when it grows.
class ScratchBuffer {
 public:
  template <class T>
  T* get(Index count) {
    const std::size_t needed = count * sizeof(T) + kCacheLine;
    if (size_ < needed) {
      bytes_.reset(new char[needed]);
      size_ = needed;
    }
    return reinterpret_cast<T*>(bytes_.get() + -reinterpret_cast<std::uintptr_t>(bytes_.get()) % kCacheLine);
  }

  Matrix matrix(Index rows, Index columns) {
    const Index stride = odd_stride(columns);
    return {get<float>(rows * stride), rows, columns, stride};
  }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0;
};

// y += x
inline void add_to(float* y, const float* x, Index length) {
  each_vector(length, [&](Index i, auto lanes) { lanes.store(y + i, lanes.load(y + i) + lanes.load(x + i)); });
}

// y += a x
inline void axpy(float* y, float a, const float* x, Index length) {
  each_vector(length, [=](Index i, auto lanes) { lanes.store(y + i, lanes.load(y + i) + a * lanes.load(x + i)); });
}

// y += the sum of m's rows
inline void add_rows_to(float* y, Matrix m) {
  Index row = 0;
  for (; row + 4 <= m.rows; row += 4) {
    each_vector(m.columns, [=](Index i, auto lanes) {
      const auto at = [=](int step) { return lanes.load(m[row + step] + i); };
      lanes.store(y + i, lanes.load(y + i) + ((at(0) + at(1)) + (at(2) + at(3))));
    });
  }
  for (; row < m.rows; ++row) add_to(y, m[row], m.columns);
}

// If `to` has more columns than `from` has rows, the last row repeats.
inline void transpose(Matrix from, Matrix to) {
  for (Index row = 0; row < to.columns; row += kLanes) {
    each_vector(from.columns, [&](Index column, auto lanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = lanes.load(from[std::min(row + i, from.rows - 1)] + column);
      transpose(square);
      if (row + kLanes <= to.columns && column + kLanes <= to.rows) {
        for (int i = 0; i < kLanes; ++i) store(to[column + i] + row, square[i]);
      } else {
        for (Index i = 0; i < std::min<Index>(kLanes, to.rows - column); ++i)
          FirstLanes{std::min<Index>(kLanes, to.columns - row)}.store(to[column + i] + row, square[i]);
      }
    });
  }
}

}  // namespace dragoman::DRAGOMAN_ISA
