// A sublayer of the fused stack, with how much of its backward pass is needed, and its packed weights.
#pragma once

#include "train/stack.h"

namespace dragoman::DRAGOMAN_ISA {

enum { kQuery, kKey, kValue, kOutput, kLinears };

struct StackLayer : Sublayer {
  bool learns;             // it has a backward pass,
  bool propagates;         // which goes on through its projections of x,
  bool propagates_memory;  // and through those of the memory
  std::vector<float> saved_gain;

  const Linear& linear(Index i) const { return i == kOutput ? output : projections[i]; }
  Precision precision() const { return projections[0].precision(); }
  Index inner_width() const { return projections[0].outputs(); }
  bool attends() const { return kind != kFeedForward && kind != kRecurrence; }
  bool is_gated() const { return projections.size() > 1; }
  bool is_plain_relu() const { return activation == Activation::kRelu && !is_gated(); }
  bool norm_is_trained() const { return gain.trained || bias.trained; }
  Norm norm() const { return {gain.values, bias.values, epsilon, bool(bias)}; }

  // The projections of x come first, and then those of the memory.
  Range of_x() const { return {0, kind == kCrossAttention ? kKey : Index(projections.size())}; }
  Range of_memory() const { return {of_x().end, Index(projections.size())}; }

  bool needs_inputs(Range linears) const {
    return std::any_of(projections.begin() + linears.begin, projections.begin() + linears.end,
                       [](const Linear& each) { return each.needs_inputs(); });
  }

  bool is_trained() const {
    return norm_is_trained() || output.is_trained() ||
           std::any_of(projections.begin(), projections.end(), [](const Linear& each) { return each.is_trained(); });
  }

  // Such a layer's weights come from main memory, which more tokens at a time repay. And beside its quick products,
  // attention in float32 would take a large share.
  bool is_wide_int8() const { return precision() == Precision::kLow && gain.values.columns > 256; }

  // Packing by unit takes too long for weights that change with each step.
  bool may_be_sparse() const {
    return kHasInt16 && kind == kFeedForward && is_plain_relu() && is_int8(precision()) &&
           projections[0].weight.is_kept && output.weight.is_kept;
  }

  void pack() {
    saved_gain.assign(gain.values.data, gain.values.data + gain.values.columns);
    if (may_be_sparse()) return projections[0].pack_forward();
    for (Index i = 0; i < Index(projections.size()); ++i) {
      projections[i].pack_forward();
      if (learns) projections[i].pack_backward(of_x().contains(i) ? propagates : propagates_memory);
    }
    if (output.weight) output.pack_forward();
    if (output.weight && learns) output.pack_backward(true);
  }

  // The rest of a layer that may be sparse waits until a block shows which form it needs, since most need only one.
  void pack_rest(bool is_sparse) const {
    output.pack_forward(is_sparse ? Sparse::kInputs : Sparse::kNeither);
    if (!learns) return;
    output.pack_backward(true, is_sparse ? Sparse::kInputs : Sparse::kNeither);
    projections[0].pack_backward(propagates, is_sparse ? Sparse::kOutputs : Sparse::kNeither);
  }
};

}  // namespace dragoman::DRAGOMAN_ISA
