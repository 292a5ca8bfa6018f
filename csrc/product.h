// Matrix products: out[i][j] is the dot product of the left operand's line i and the right operand's line j.
// An operand's lines are the rows or the columns of a matrix, so no caller ever transposes. It is packed once,
// in the format of arithmetic.h, and can then serve in many products. All of this runs on the calling thread.
#pragma once

#include "matrix.h"

namespace dragoman {

// How many tokens a kernel takes at a time: few enough to stay in cache, and a whole number of tiles and words.
constexpr Index kBlockRows = 192;

struct Operand {
  Index lines = 0;
  Index groups = 0;  // a line's length, in vectors of words
  std::uint32_t* words = nullptr;
  float* units = nullptr;  // what 1 stands for in each line, if the format is scaled
  Buffer word_memory, unit_memory;
};

struct Left : Operand {
  const Left& rows_of(Matrix matrix);
  const Left& columns_of(Matrix matrix);
  Index word_stride = 0;  // for columns; 0 for rows
};

struct Right : Operand {
  const Right& rows_of(Matrix matrix);
  const Right& columns_of(Matrix matrix);
};

// out = max(floor, product + addend). The addend may be absent, `out` itself, or one row for all.
void multiply(const Left& left, const Right& right, Matrix out, Matrix addend = {}, float floor = -kInfinity);

// The time that this thread has spent in products, for profiles.
struct ProductTime {
  double packing = 0, multiplying = 0;
};
ProductTime& product_time();

}  // namespace dragoman
