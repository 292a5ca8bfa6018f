// The fused stack: a whole encoder or decoder in one call. Sentences are independent, so a thread takes a group of them
// through all the layers while it is in its cache, and waits for no other thread on the way. Long sequences are too few
// and too large for that, so the threads share each of their sublayers.
#pragma once

#include "train/activation.h"
#include "train/kernels.h"
#include "train/stack_linear.h"

namespace dragoman::DRAGOMAN_ISA {

struct Sublayer {
  enum Kind { kFeedForward, kSelfAttention, kCausalAttention, kCrossAttention, kRecurrence } kind;
  std::vector<Linear> projections;  // inner, and perhaps a gate; or query, key and value; or input and forget
  Linear output;                    // a recurrence has none
  Parameter gain, bias;             // of the norm, which is RMSNorm if it has no bias
  float epsilon;
  bool post_norm;
  Dropout dropout;
  // Of a feed-forward layer:
  Activation activation;
  Dropout hidden_dropout;
  // Of attention:
  Index heads;
  float scale;
  bool has_position_bias;
};

// Sentence i has the rows from offsets[i] to offsets[i + 1].
struct PackedSequences {
  Matrix vectors;
  const Index* offsets;
};

struct StackInputs {
  Index sentences;
  PackedSequences x, memory;  // the memory is absent unless a sublayer attends to it
  Matrix position_bias;       // as in AttentionInputs
  bool needs_d_x, needs_d_memory, needs_d_position_bias;
};

// Those of the inputs are absent unless they were asked for. The position bias's and the parameters' are added to.
struct StackGradients {
  Matrix d_x, d_memory, d_position_bias;
  std::vector<Matrix> parameters;
};

struct StackLayer;
class StackGroup;

// One forward pass, with all that its backward pass needs. It borrows nothing from the arguments of the forward pass.
// Nothing is saved for a gradient that nobody wants, and the layers below the lowest that learns have no backward pass.
class FusedStack {
 public:
  FusedStack(std::vector<Sublayer> sublayers, const StackInputs& inputs, Matrix y);  // the forward pass
  ~FusedStack();

  void backward(Matrix d_y, const StackGradients& gradients);

 private:
  template <class Work>
  void each_group(Work work);
  void add_parameter_gradients(const std::vector<Matrix>& totals) const;

  Arena arena_;
  std::vector<StackLayer> layers_;
  std::vector<StackGroup> groups_;
  std::vector<float> position_bias_;
};

}  // namespace dragoman::DRAGOMAN_ISA
