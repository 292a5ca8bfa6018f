// Views of row-major float matrices, and memory to work in.
#pragma once

#include <algorithm>
#include <vector>

#include "simd.h"

namespace dragoman {

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

// Calls work(block) for consecutive blocks of at most `size`.
template <class Work>
void each_block(Range range, Index size, Work work) {
  for (Index begin = range.begin; begin < range.end; begin += size)
    work(Range{begin, std::min(begin + size, range.end)});
}

// Owns nothing. A vector is a matrix of one row; an absent argument has no data.
struct Matrix {
  float* data = nullptr;
  Index rows = 0, columns = 0, stride = 0;

  explicit operator bool() const { return data != nullptr; }
  float* operator[](Index row) const { return data + row * stride; }
  Matrix rows_in(Range range) const { return {(*this)[range.begin], range.size(), columns, stride}; }
  Matrix columns_in(Range range) const { return {data + range.begin, rows, range.size(), stride}; }

  void prefetch() const {
    constexpr Index kCacheLine = 64 / sizeof(float);
    for (Index row = 0; row < rows; ++row)
      for (Index column = 0; column < columns; column += kCacheLine) __builtin_prefetch((*this)[row] + column, 0, 2);
  }

  void clear() const {
    for (Index row = 0; row < rows; ++row) std::fill_n((*this)[row], columns, 0.0f);
  }
};

// Aligned memory that grows and is kept, since each training step needs what the last one did.
class Buffer {
 public:
  template <class T>
  T* take(Index count) {
    const std::size_t needed = count * sizeof(T) / sizeof(Line) + 1;
    if (lines_.size() < needed) lines_.resize(needed);
    return reinterpret_cast<T*>(lines_.data());
  }

  // Each row starts on a cache line.
  Matrix matrix(Index rows, Index columns) {
    const Index stride = round_up(columns, sizeof(Line) / sizeof(float));
    return {take<float>(rows * stride), rows, columns, stride};
  }

 private:
  struct alignas(64) Line {
    unsigned char bytes[64];
  };
  std::vector<Line> lines_;
};

inline void add_to(float* total, const float* row, Index length) {
  each_vector(length,
              [&](Index i, auto lanes) { lanes.store(total + i, lanes.load(total + i) + lanes.load(row + i)); });
}

}  // namespace dragoman
