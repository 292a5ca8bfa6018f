// A linear layer of the fused stack, frozen or trained, with or without a low-rank adapter:
// y = x weight^T + bias + scale (x down^T) up^T.
#pragma once

#include <memory>

#include "train/weight.h"

namespace dragoman::DRAGOMAN_ISA {

// It may be absent. After the forward pass, only the shape of its values stays valid.
struct Parameter {
  Matrix values;
  bool trained = false;
  Index place = 0;                       // of its gradient, among those that the backward pass is given
  std::shared_ptr<PackedWeight> packed;  // of a matrix
  bool is_kept = false;                  // whether that serves later steps too

  explicit operator bool() const { return bool(values); }
};

// Which side of a linear layer is a SparseMatrix: its x and d_x, or its d_y.
enum class Sparse { kNeither, kInputs, kOutputs };

struct Linear {
  Parameter weight, bias, down, up;
  float scale = 0;

  Index outputs() const { return weight.values.rows; }
  Precision precision() const { return weight.packed->precision; }
  bool is_trained() const { return weight.trained || bias.trained || down.trained || up.trained; }
  bool needs_inputs() const { return weight.trained || down.trained; }  // for a gradient

  // Both belong to the forward pass, which alone has the values. A backward pass `propagates` if it is to find d_x.
  void pack_forward(Sparse sparse = Sparse::kNeither) const;
  void pack_backward(bool propagates, Sparse sparse = Sparse::kNeither) const;
};

// A linear layer's passes over one block of tokens, and what the gradients of its parameters need of them.
// That is saved quantized, which takes less room.
class LinearTape {
 public:
  explicit LinearTape(Arena* arena) : reduced_(arena), d_y_(arena), d_reduced_(arena), d_bias_buffer_(arena) {}

  // The products of the weight and of the adapter share the packed x, and meet in y while it is in the cache.
  void forward(const Linear& linear, const LeftOperand& x, Matrix y, float floor = -kInfinity);
  // d_x = addend + the gradient of x, unless d_x is absent.
  void backward(const Linear& linear, Matrix d_y, Matrix d_x, Matrix addend);

  // The same with a sparse side. Of a sparse d_x, only the entries that x had are found. `room` has the shape of d_y.
  void forward(const Linear& linear, const SparseMatrix& x, Matrix y);
  void backward(const Linear& linear, Matrix d_y, SparseMatrix& d_x);
  void backward(const Linear& linear, const SparseMatrix& d_y, Matrix room, Matrix d_x, Matrix addend);

  // Adds this block's share to a part of the gradient of the weight, `down` or `up`. x is packed by columns.
  void add_gradient(const Linear& linear, const Parameter& matrix, const RightOperand& x, Range rows, Range columns,
                    Matrix total) const;
  void add_bias_gradient(Matrix total) const { add_to(total.data, d_bias_, total.columns); }
  void prefetch_later() const { d_y_.buffer.prefetch_later(); }

 private:
  void save_gradient(const Linear& linear, Matrix d_y);
  Matrix backward_through_up(const Linear& linear, const LeftOperand& d_y);

  RightOperand reduced_;  // scale x down^T
  LeftOperand d_y_, d_reduced_;
  ArenaBuffer d_bias_buffer_;
  float* d_bias_ = nullptr;
};

}  // namespace dragoman::DRAGOMAN_ISA
