// The backward pass of a group of sentences through the fused stack. The weights' gradients come later, in stack.cpp.
#include "train/stack_group.h"

namespace dragoman::DRAGOMAN_ISA {

void StackGroup::backward(Matrix all_d_y, const StackGradients& gradients) {
  const Matrix d_memory = gradients.d_memory ? gradients.d_memory.rows_in(memory_rows_) : Matrix{};
  d_memory.clear();
  Matrix d_y = all_d_y.rows_in(rows_);
  for (Index i = layers_.size(); i-- > lowest_;) {
    const Matrix d_x =
        i == 0 && gradients.d_x ? gradients.d_x.rows_in(rows_) : scratch(kResidual, d_y.rows, d_y.columns);
    sublayer_backward(i, d_y, d_x, d_memory, gradients.d_position_bias);
    d_y = d_x;
  }
}

void StackGroup::sublayer_backward(Index index, Matrix d_y, Matrix d_x, Matrix d_memory, Matrix d_position_bias) {
  const Layer& layer = layers_[index];
  const Saved& saved = saved_[slot(index)];
  const Index width = layer.inner_width();
  if (layer.kind == Sublayer::kFeedForward) {
    return each_block(index, false, [&](const Block& block, Tape& tape) {
      const Matrix d_inner = scratch(kInner, block.rows.size(), width);
      leave_backward(layer, block, tape, d_y, d_x, d_inner);
      const Matrix d[] = {d_inner, feed_forward_backward(layer, block, tape, d_inner)};
      enter_backward(layer, block, tape, d, d_y, d_x);
    });
  }
  const bool in_int16 = attends_in_int16(layer);
  std::array<Matrix, 3> d;
  if (in_int16) d = scratch_projections(layer);
  for (int i = 0; i < 3 && !in_int16; ++i) d[i] = scratch(kDProjections + i, saved.projections[i].rows, width);
  const Matrix d_inner = in_int16 ? d[kQuery] : scratch(kInner, d_y.rows, width);
  each_block(index, false, [&](const Block& block, Tape& tape) {
    leave_backward(layer, block, tape, d_y, d_x, d_inner.rows_in(block.rows));
  });
  const Range own{sentences_.begin * layer.heads, sentences_.end * layer.heads};
  const Matrix d_bias = layer.has_position_bias && d_position_bias ? d_position_bias.rows_in(own) : Matrix{};
  if (layer.kind == Sublayer::kRecurrence) {
    const Matrix input = saved.projections[0], forget = saved.projections[1], cells = saved.projections[2];
    each_sentence([&](Range r) {
      recur_backward(input.rows_in(r), forget.rows_in(r), cells.rows_in(r), d_inner.rows_in(r), d[0].rows_in(r),
                     d[1].rows_in(r));
    });
  } else if (in_int16) {
    if constexpr (kHasInt16)
      saved.int16.backward(attention_inputs(layer, saved), d_inner, d[kQuery], d[kKey], d[kValue], d_bias);
  } else {
    each_head(layer, [&](Range items) {
      attention_backward_serial(attention_inputs(layer, saved), items, d_inner, d[kQuery], d[kKey], d[kValue], d_bias);
    });
  }
  each_block(index, layer.kind == Sublayer::kCrossAttention, [&](const Block& block, Tape& tape) {
    if (!block.is_memory) {
      Matrix own[3];
      for (Index i = 0; i < layer.of_x().end; ++i) own[i] = d[i].rows_in(block.rows);
      return enter_backward(layer, block, tape, own, d_y, d_x);
    }
    const Matrix d_source = d_memory ? d_memory.rows_in(block.rows) : Matrix{};
    for (int i : {kKey, kValue})
      tape.linears[i].backward(layer.linear(i), d[i].rows_in(block.rows), d_source, d_source);
  });
}

void StackGroup::normalize_backward(const Layer& layer, Tape& tape, Matrix d_normed, Matrix d_residual, Matrix d_x) {
  if (layer.norm_is_trained()) {
    tape.d_norm = tape.d_norm_buffer.matrix(2, d_x.columns);
    tape.d_norm.clear();
  }
  layer_norm_backward(tape.standardized, layer.saved_gain.data(), bool(layer.bias), d_normed, d_residual, d_x,
                      tape.d_norm[0], tape.d_norm[1]);
}

// With post-norm, this leaves in d_x what comes back around the sublayer.
void StackGroup::leave_backward(const Layer& layer, const Block& block, Tape& tape, Matrix d_y, Matrix d_x,
                                Matrix d_inner) const {
  tape.relu_mask.prefetch_later();
  tape.activation.prefetch_later();
  if (!layer.post_norm) tape.standardized_buffer.prefetch_later();
  if (layer.post_norm) normalize_backward(layer, tape, d_y.rows_in(block.rows), {}, d_x.rows_in(block.rows));
  const Matrix d_total = (layer.post_norm ? d_x : d_y).rows_in(block.rows);
  const Dropout dropout = dropout_for(layer.dropout, block);
  if (!layer.output.weight) return dropout_add({}, d_total, dropout, d_inner);
  const Matrix d_update = dropout.rate > 0 ? scratch(kEnds, d_total.rows, d_total.columns) : d_total;
  if (dropout.rate > 0) dropout_add({}, d_total, dropout, d_update);
  if (tape.is_sparse) return tape.linears[kOutput].backward(layer.output, d_update, tape.hidden);
  tape.linears[kOutput].backward(layer.output, d_update, d_inner, {});
}

// Turns d_inner into the gradient of the first projection, and returns that of the gate.
Matrix StackGroup::feed_forward_backward(const Layer& layer, const Block& block, const Tape& tape,
                                         Matrix d_inner) const {
  if (layer.is_plain_relu()) {
    const float scale = 1 / (1 - layer.hidden_dropout.rate);
    tape.is_sparse ? multiply(tape.hidden.values, scale, tape.hidden.size()) : tape.relu_mask.apply(d_inner, scale);
    return {};
  }
  if (layer.hidden_dropout.rate > 0) dropout_add({}, d_inner, dropout_for(layer.hidden_dropout, block), d_inner);
  const Matrix d_gate = layer.is_gated() ? scratch(kDProjections, d_inner.rows, d_inner.columns) : Matrix{};
  tape.activation.backward(d_inner, d_inner, d_gate);
  return d_gate;
}

void StackGroup::enter_backward(const Layer& layer, const Block& block, Tape& tape, const Matrix* d_projections,
                                Matrix d_y, Matrix all_d_x) {
  const Matrix d_x = all_d_x.rows_in(block.rows);
  const Matrix d_input = !layer.propagates ? Matrix{} : layer.post_norm ? d_x : scratch(kEnds, d_x.rows, d_x.columns);
  for (Index i = 0; i < layer.of_x().end; ++i) {
    const Matrix addend = i > 0 || layer.post_norm ? d_input : Matrix{};
    if (tape.is_sparse)
      tape.linears[i].backward(layer.linear(i), tape.hidden, d_projections[i], d_input, addend);
    else
      tape.linears[i].backward(layer.linear(i), d_projections[i], d_input, addend);
  }
  if (d_input && !layer.post_norm) normalize_backward(layer, tape, d_input, d_y.rows_in(block.rows), d_x);
}

}  // namespace dragoman::DRAGOMAN_ISA
