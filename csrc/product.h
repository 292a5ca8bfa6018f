// Matrix products: out[i][j] is the dot product of the left operand's line i and the right operand's line j.
// An operand's lines are the rows or the columns of a matrix, so no caller ever transposes. It is packed once,
// in a format of arithmetic.h, and can then serve in many products. All of this runs on the calling thread.
#pragma once

#include "matrix.h"

namespace dragoman {

// How many tokens a kernel takes at a time: few enough to stay in cache, and a whole number of tiles and words.
constexpr Index kBlockRows = 192;

// Coarse is 8 bits in the builds that have such a format, and the same as fine in the others.
enum class Precision { kFine, kCoarse };

struct Operand {
  Precision precision = Precision::kFine;
  Index lines = 0, padded_lines = 0;
  Index depth = 0, span = 0;  // a line's length, and that of each part with a unit of its own, in words
  Index line_stride = 0, word_stride = 0;
  std::uint32_t* words = nullptr;
  float* units = nullptr;           // [span][line]: what 1 stands for, if the format is scaled
  std::uint32_t* starts = nullptr;  // [span][line]: of the sums, if the format has a bias
  RawBuffer memory;
};

struct Left : Operand {
  const Left& rows_of(Matrix matrix, Precision precision = Precision::kFine);
  const Left& columns_of(Matrix matrix, Precision precision = Precision::kFine);
};

struct Right : Operand {
  const Right& rows_of(Matrix matrix, Precision precision = Precision::kFine);
  const Right& columns_of(Matrix matrix, Precision precision = Precision::kFine);
};

// out = max(floor, product + addend), for operands of one precision. The addend may be absent, `out` itself, or one
// row for all. `out` may be a part of the product: its first columns, and its rows from `first_row` on.
void multiply(const Left& left, const Right& right, Matrix out, Matrix addend = {}, float floor = -kInfinity,
              Index first_row = 0);

}  // namespace dragoman
