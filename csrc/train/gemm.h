// Training's GEMM: out[i][j] is the dot product of the left operand's line i and the right operand's line j.
// An operand's lines are the rows or the columns of a matrix, so no caller ever transposes. It is quantized and packed
// once, in a format of quantization.h, and can then serve in many products. All of this runs on the calling thread.
#pragma once

#include <initializer_list>

#include "train/arena.h"

namespace dragoman::DRAGOMAN_ISA {

// How many tokens a kernel takes at a time: few enough to stay in cache, and a whole number of tiles and words.
constexpr Index kBlockRows = 192;

// Which of the two formats of quantization.h. Low is int8 where the instruction set has that, and else the same as
// high.
enum class Precision { kHigh, kLow };

bool is_int8(Precision precision);

struct PackedOperand {
  explicit PackedOperand(Arena* arena = nullptr) : buffer(arena) {}

  Precision precision = Precision::kHigh;
  Index lines = 0, padded_lines = 0;
  Index depth = 0, span = 0;  // a line's length, and that of each part with a scale of its own, in words
  Index line_stride = 0, word_stride = 0;
  Word* words = nullptr;
  float* scales = nullptr;       // [span][line]: what 1 stands for, if the format is scaled
  Word* compensation = nullptr;  // [span][line]: where the sums start, if the format has a zero point
  ArenaBuffer buffer;
};

struct LeftOperand : PackedOperand {
  using PackedOperand::PackedOperand;
  const LeftOperand& pack_rows(Matrix matrix, Precision precision = Precision::kHigh);
  const LeftOperand& pack_columns(Matrix matrix, Precision precision = Precision::kHigh);
};

struct RightOperand : PackedOperand {
  using PackedOperand::PackedOperand;
  const RightOperand& pack_rows(Matrix matrix, Precision precision = Precision::kHigh);
  const RightOperand& pack_columns(Matrix matrix, Precision precision = Precision::kHigh);
};

// Of two operands of one precision. It may be a part of their product, from a row and a column on. That column must
// be a multiple of 64.
struct Product {
  const LeftOperand& left;
  const RightOperand& right;
  Index first_row = 0, first_column = 0;
};

// out = max(floor, the sum of the products + addend). The addend may be absent, `out` itself, or one row for all.
void gemm(std::initializer_list<Product> products, Matrix out, Matrix addend = {}, float floor = -kInfinity);

inline void gemm(const LeftOperand& left, const RightOperand& right, Matrix out, Matrix addend = {},
                 float floor = -kInfinity) {
  gemm({{left, right}}, out, addend, floor);
}

}  // namespace dragoman::DRAGOMAN_ISA
