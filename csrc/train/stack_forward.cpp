// The forward pass of a group of sentences through the fused stack.
#include "train/blocked_attention.h"
#include "train/stack_group.h"

namespace dragoman::DRAGOMAN_ISA {

void StackGroup::forward(Matrix all_x, Matrix all_memory, Matrix all_y) {
  if (all_memory) pack_memory(all_memory.rows_in(memory_rows_));
  Matrix x = all_x.rows_in(rows_);
  for (Index i = 0; i < Index(layers_.size()); ++i) {
    const Matrix y = i + 1 < Index(layers_.size()) ? scratch(kResidual, x.rows, x.columns) : all_y.rows_in(rows_);
    sublayer_forward(i, x, y);
    x = y;
  }
}

void StackGroup::pack_memory(Matrix memory) {
  const bool is_saved = std::any_of(layers_.begin(), layers_.end(),
                                    [](const Layer& layer) { return layer.needs_inputs(layer.of_memory()); });
  each_task(blocks_.size() - own_blocks_, [&](Index i) {
    Block& block = blocks_[own_blocks_ + i];
    block.memory_rows.pack_rows(memory.rows_in(block.rows), layers_[0].precision());
    if (is_saved) block.memory_columns.pack_columns(memory.rows_in(block.rows), layers_[0].precision());
  });
}

void StackGroup::sublayer_forward(Index index, Matrix x, Matrix y) {
  const Layer& layer = layers_[index];
  if (layer.kind == Sublayer::kFeedForward) {
    return each_block(index, false, [&](const Block& block, Tape& tape) {
      const LeftOperand& input = enter(layer, tape, x.rows_in(block.rows));
      leave(layer, block, tape, feed_forward(layer, block, tape, input), x, y);
    });
  }
  Saved& saved = saved_[slot(index)];
  const Index width = layer.inner_width();
  const bool in_int16 = attends_in_int16(layer);
  if (in_int16) saved.projections = scratch_projections(layer);
  for (Index i = 0; i < Index(layer.projections.size()) && !in_int16; ++i)
    saved.reserve(i, layer.of_x().contains(i) ? x.rows : memory_rows_.size(), width);
  each_block(index, layer.kind == Sublayer::kCrossAttention, [&](const Block& block, Tape& tape) {
    const LeftOperand& input = block.is_memory ? block.memory_rows : enter(layer, tape, x.rows_in(block.rows));
    const Range linears = block.is_memory ? layer.of_memory() : layer.of_x();
    for (Index i = linears.begin; i < linears.end; ++i)
      tape.linears[i].forward(layer.linear(i), input, saved.projections[i].rows_in(block.rows));
  });
  const bool has_long = longest(sentences_.size(), offsets_.data()) >= kFewestBlockedRows;
  if (is_shared_ || (!in_int16 && layer.is_wide_int8() && has_long)) {
    saved.attended = saved.attended_buffer.matrix(x.rows, width);
    saved.log_totals = saved.log_totals_buffer.matrix(layer.heads, x.rows);
  }
  const Matrix inner = in_int16         ? saved.projections[kQuery]
                       : saved.attended ? saved.attended
                                        : scratch(kInner, x.rows, width);
  if (layer.kind == Sublayer::kRecurrence) {
    saved.reserve(2, x.rows, width);
    const Matrix input = saved.projections[0], forget = saved.projections[1], cells = saved.projections[2];
    each_sentence([&](Range r) { recur(input.rows_in(r), forget.rows_in(r), cells.rows_in(r), inner.rows_in(r)); });
  } else if (in_int16) {
    if constexpr (kHasInt16) saved.int16.forward(attention_inputs(layer, saved), inner);
  } else {
    each_head(layer, [&](Range items) { attention_serial(attention_inputs(layer, saved), items, inner); });
  }
  each_block(index, false,
             [&](const Block& block, Tape& tape) { leave(layer, block, tape, inner.rows_in(block.rows), x, y); });
}

void StackGroup::normalize(const Layer& layer, Tape& tape, Matrix x, Matrix normed) {
  const bool in_bf16 = is_int8(layer.precision()) && x.columns % (2 * kLanes) == 0;
  const Index width = in_bf16 ? x.columns / 2 : x.columns;
  tape.standardized = {{tape.standardized_buffer.get<float>(x.rows * width), x.rows, width, width},
                       tape.inverse_stds_buffer.get<float>(x.rows),
                       in_bf16};
  layer_norm(x, layer.norm(), tape.standardized, normed);
}

// From the residual stream to what the projections multiply.
const LeftOperand& StackGroup::enter(const Layer& layer, Tape& tape, Matrix x) {
  thread_local LeftOperand left;
  const Matrix input = layer.post_norm ? x : scratch(kEnds, x.rows, x.columns);
  if (!layer.post_norm) normalize(layer, tape, x, input);
  left.pack_rows(input, layer.precision());
  if (layer.needs_inputs(layer.of_x())) tape.input.pack_columns(input, layer.precision());
  return left;
}

Matrix StackGroup::feed_forward(const Layer& layer, const Block& block, Tape& tape, const LeftOperand& input) const {
  const Matrix inner = scratch(kInner, input.lines, layer.inner_width());
  if (layer.is_plain_relu()) {
    tape.linears[0].forward(layer.linear(0), input, inner, 0);
  } else {
    const Matrix gate = layer.is_gated() ? scratch(kDProjections, inner.rows, inner.columns) : Matrix{};
    tape.linears[0].forward(layer.linear(0), input, inner);
    if (gate) tape.linears[1].forward(layer.linear(1), input, gate);
    if (layer.learns)
      tape.activation.forward(layer.activation, inner, gate, inner, is_int8(layer.precision()));
    else
      activate(layer.activation, inner, gate, inner);
  }
  if (layer.hidden_dropout.rate > 0) dropout_add({}, inner, dropout_for(layer.hidden_dropout, block), inner);
  tape.is_sparse = layer.may_be_sparse() && tape.hidden.compress(inner);
  if (layer.may_be_sparse()) layer.pack_rest(tape.is_sparse);
  if (layer.is_plain_relu() && layer.learns && !tape.is_sparse) tape.relu_mask.set(inner);
  return inner;
}

// Through the output layer, and back into the residual stream.
void StackGroup::leave(const Layer& layer, const Block& block, Tape& tape, Matrix inner, Matrix x, Matrix all_y) const {
  thread_local LeftOperand left;
  const Matrix y = all_y.rows_in(block.rows);
  const Matrix update = layer.output.weight ? scratch(kEnds, y.rows, y.columns) : inner;
  if (layer.output.needs_inputs()) tape.inner.pack_columns(inner, layer.precision());
  if (layer.kind == Sublayer::kFeedForward && tape.is_sparse)
    tape.linears[kOutput].forward(layer.output, tape.hidden, update);
  else if (layer.output.weight)
    tape.linears[kOutput].forward(layer.output, left.pack_rows(inner, layer.precision()), update);
  dropout_add(x.rows_in(block.rows), update, dropout_for(layer.dropout, block), y);
  if (layer.post_norm) normalize(layer, tape, y, y);
}

}  // namespace dragoman::DRAGOMAN_ISA
