// Views of row-major float matrices, and memory to work in.
#pragma once

#include <algorithm>
#include <memory>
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

// The same for scratch memory: it is not zeroed, and forgets what it held when it grows.
class RawBuffer {
 public:
  template <class T>
  T* take(Index count) {
    const std::size_t needed = count * sizeof(T) + kLine;
    if (size_ < needed) bytes_.reset(new char[needed]), size_ = needed;
    return reinterpret_cast<T*>(bytes_.get() + -reinterpret_cast<std::uintptr_t>(bytes_.get()) % kLine);
  }

  // The rows are an odd number of cache lines apart, so that a column spreads over the whole cache.
  Matrix matrix(Index rows, Index columns) {
    const Index stride = round_up(columns, kLine / sizeof(float)) | kLine / sizeof(float);
    return {take<float>(rows * stride), rows, columns, stride};
  }

 private:
  static constexpr std::size_t kLine = 64;
  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0;
};

inline void add_to(float* total, const float* row, Index length) {
  each_vector(length,
              [&](Index i, auto lanes) { lanes.store(total + i, lanes.load(total + i) + lanes.load(row + i)); });
}

inline void add_multiple(float* total, const float* row, float factor, Index length) {
  each_vector(length, [=](Index i, auto lanes) {
    lanes.store(total + i, lanes.load(total + i) + factor * lanes.load(row + i));
  });
}

inline void add_rows_to(float* total, Matrix m) {
  Index row = 0;
  for (; row + 4 <= m.rows; row += 4) {
    each_vector(m.columns, [=](Index i, auto lanes) {
      const auto at = [=](int step) { return lanes.load(m[row + step] + i); };
      lanes.store(total + i, lanes.load(total + i) + ((at(0) + at(1)) + (at(2) + at(3))));
    });
  }
  for (; row < m.rows; ++row) add_to(total, m[row], m.columns);
}

// If `to` has more columns than `from` has rows, the last row repeats.
inline void transpose(Matrix from, Matrix to) {
  for (Index row = 0; row < to.columns; row += kLanes) {
    each_vector(from.columns, [&](Index column, auto lanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = lanes.load(from[std::min(row + i, from.rows - 1)] + column);
      transpose(square);
      if (row + kLanes <= to.columns && column + kLanes <= to.rows)
        for (int i = 0; i < kLanes; ++i) store(to[column + i] + row, square[i]);
      else
        for (Index i = 0; i < std::min<Index>(kLanes, to.rows - column); ++i)
          FirstLanes{std::min<Index>(kLanes, to.columns - row)}.store(to[column + i] + row, square[i]);
    });
  }
}

}  // namespace dragoman
