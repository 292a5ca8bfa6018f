// The activations of a feed-forward layer, with and without a gate. Each but ReLU is x times a smooth step.
#pragma once

#include "train/arena.h"

namespace dragoman::DRAGOMAN_ISA {

enum class Activation { kRelu, kGelu, kGeluTanh, kSwish };

// y = activation(x), times the gate if there is one. y may be x.
void activate(Activation activation, Matrix x, Matrix gate, Matrix y);

// The same, which saves the derivatives of y by x and by the gate, so that the backward pass only multiplies.
class ActivationTape {
 public:
  explicit ActivationTape(Arena* arena) : buffer_(arena) {}

  // With a gate and `in_bf16`, the two derivatives share a word.
  void forward(Activation activation, Matrix x, Matrix gate, Matrix y, bool in_bf16);
  // d_x may be d_y.
  void backward(Matrix d_y, Matrix d_x, Matrix d_gate) const;
  void prefetch_later() const { buffer_.prefetch_later(); }

 private:
  ArenaBuffer buffer_;
  Floats* slopes_ = nullptr;
  bool in_bf16_ = false;
};

// The SSRU's recurrence down the rows of one sentence: c = f c_before + (1 - f) x with f = sigmoid(forget), and
// y = max(0, c). `cells` gets each c.
void recur(Matrix x, Matrix forget, Matrix cells, Matrix y);
void recur_backward(Matrix x, Matrix forget, Matrix cells, Matrix d_y, Matrix d_x, Matrix d_forget);

// Which entries of a matrix are above zero: a bit each, and a vector of words for every 32 vectors of a row.
// That is all that the backward pass of a ReLU and its dropout needs.
class ReluMask {
 public:
  explicit ReluMask(Arena* arena) : buffer_(arena) {}

  void set(Matrix values);
  void apply(Matrix gradient, float scale) const;
  void prefetch_later() const { buffer_.prefetch_later(); }

 private:
  template <class Visit>
  void each_part(Matrix m, Visit visit) const;

  ArenaBuffer buffer_;
  Words* bits_ = nullptr;
};

}  // namespace dragoman::DRAGOMAN_ISA
