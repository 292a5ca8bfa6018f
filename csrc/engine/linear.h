// Linear layers in 8 bits or, when `exact`, in float32. No row's result depends on any other row.
#pragma once

#include "memory.h"
#include "team.h"

namespace dragoman::engine {

// The rows that a layer multiplies. In 8 bits each has a scale of its own: x ≈ low + step × byte.
class Inputs {
 public:
  explicit Inputs(bool exact) : exact_(exact) {}
  void resize(Index rows, Index width);
  void set(Index row, const float* x);  // of the padded width
  Index rows() const { return rows_; }

 private:
  friend class Linear;
  const bool exact_;
  Index rows_ = 0, width_ = 0, stride_ = 0;
  Word* words_ = nullptr;
  float *lows_ = nullptr, *steps_ = nullptr;
  Buffer word_memory_, scale_memory_;
};

// x Wᵀ + b. W lies in panels, [panel][word][column], in the order in which a tile reads it.
class Linear {
 public:
  static constexpr Index kPanel = kTileVectors * kLanes, kWidestBlock = 512;

  Linear() = default;
  Linear(Arena& arena, bool exact, Index inputs, Index outputs);
  void set_weights(Index output, const float* weights);  // of the padded width
  void set_bias(Index output, float bias) { biases_[output] = bias; }

  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }

  // A block of columns stays in the cache while all rows pass by.
  Index blocks() const { return (outputs_ + block_ - 1) / block_; }
  Range block(Index number) const { return {number * block_, std::min(outputs_, (number + 1) * block_)}; }

  // Up to kTileRows rows by one block. `out` is for just those; with `add`, what it holds is added.
  void multiply(const Inputs& x, Range rows, Range columns, float* out, Index stride, bool add) const;
  void multiply(Team& team, const Inputs& x, Matrix out, bool add = false) const;

 private:
  bool exact_ = false;
  Index inputs_ = 0, outputs_ = 0, words_ = 0, block_ = 0;
  Word* panels_ = nullptr;
  float *units_ = nullptr, *sums_ = nullptr, *biases_ = nullptr;  // what 1 stands for in a column, and its sum
};

// Embeddings, row by row.
class Table {
 public:
  Table() = default;
  Table(Arena& arena, bool exact, Index rows, Index width);
  void set(Index row, const float* values);
  void look_up(Index row, float scale, float* out) const;

 private:
  bool exact_ = false;
  Index width_ = 0;
  Word* words_ = nullptr;
  float* units_ = nullptr;
};

// The products a second of one thread that does nothing but multiply bytes in its registers.
double peak_products();

}  // namespace dragoman::engine
