// Linear layers and embeddings, in int8 or fp32, with the engine's GEMM. No row's result depends on any other row.
#pragma once

#include <span>

#include "common/thread_pool.h"
#include "engine/backend/arena.h"
#include "engine/backend/quantization.h"
#include "engine/model_file.h"

namespace dragoman::DRAGOMAN_ISA {

// The input of a linear layer. In int8 each row is quantized dynamically and asymmetrically:
// x ≈ minimum + scale × byte.
class Activations {
 public:
  explicit Activations(bool fp32) : fp32_(fp32) {}
  void resize(Index rows, Index width);
  void set(Index row, const float* x);  // of the padded width
  void get(Index row, float* x) const;  // as it has been rounded. In int8 alone
  Index rows() const { return rows_; }

 private:
  friend class Linear;
  const bool fp32_;
  Index rows_ = 0, width_ = 0, stride_ = 0;
  Word* words_ = nullptr;
  float *minima_ = nullptr, *scales_ = nullptr;
  Buffer word_buffer_, scale_buffer_;
};

// x Wᵀ + b. W is packed in panels, [panel][word][output], in the order in which a tile reads it. In int8 it is
// quantized symmetrically, with a scale for each output. The panels and their bytes are the same on every instruction
// set, and are those of a model file.
class Linear {
 public:
  static constexpr Index kMaxBlock = 512;  // columns

  Linear() = default;
  Linear(WeightArena& arena, bool fp32, Index inputs, Index outputs);  // as yet without its panels

  // The panels of some outputs, or of all, are either allocated and then set, or borrowed.
  void allocate(WeightArena& arena, Range outputs);
  void allocate(WeightArena& arena) { allocate(arena, {0, outputs_}); }
  // `weights` is of the padded width. If they have been in int8 before, their `scale` saves rounding them twice.
  void set_weights(Index output, const float* weights, float scale = 0);
  bool can_borrow(Index first_output, Index words) const;
  void borrow(Range outputs, const char* panels, const float* scales);
  void set_bias(Index output, float bias) { biases_[output] = bias; }

  // A layer that shares this one's first outputs.
  Linear first(Index outputs) const;
  // A layer with copies of these outputs, which lasts as long as `storage`. Its padding gives -∞.
  Linear select(std::span<const int> outputs, ScratchBuffer& storage) const;
  void get_weights(Index output, float* weights) const;  // of the padded width
  float bias(Index output) const { return biases_[output]; }

  Index inputs() const { return inputs_; }
  Index outputs() const { return outputs_; }

  // A block of columns stays in the cache while all rows pass by.
  Index blocks() const { return divide_up(outputs_, block_); }
  Range block(Index number) const { return {number * block_, std::min(outputs_, (number + 1) * block_)}; }

  // With `accumulate`, the result is added to what `out` holds.
  void gemm(ThreadPool& pool, const Activations& x, Matrix out, bool accumulate = false) const;
  // Up to kEngineTileRows rows by one block. `out` is for just those.
  void gemm_strip(const Activations& x, Range rows, Range columns, float* out, Index stride, bool accumulate) const;
  // One row by some panels, in int8, with the same results. `out` has room for a multiple of kPadding.
  void gemv_panels(const Activations& x, Index row, std::span<const int> panels, float* out) const;

 private:
  // Of an output. Its next is kPanelRows further on.
  const Word* first_word(std::size_t output) const {
    return groups_[output / kPadding] + output % kPadding / kPanelRows * words_ * kPanelRows + output % kPanelRows;
  }

  bool fp32_ = false;
  Index inputs_ = 0, outputs_ = 0, words_ = 0, block_ = 0;
  const Word** groups_ = nullptr;  // the panels of each kPadding outputs, which lie together
  float *scales_ = nullptr, *column_sums_ = nullptr, *biases_ = nullptr;
};

// A token's vector is the weights of one output of `table`, so the output layer's own can serve.
struct Embedding {
  Linear table;
  const int* outputs = nullptr;                      // by token, unless they are in the tokens' order
  const float *means = nullptr, *spreads = nullptr;  // by feature, if the table is standardized

  void look_up(Index token, float factor, float* out) const;
};

// The products a second of one thread that does nothing but multiply bytes in its registers.
double measure_peak();

}  // namespace dragoman::DRAGOMAN_ISA
