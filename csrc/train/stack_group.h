// A group of sentences on its way through the fused stack, and its tape: what it saves for the backward pass.
#pragma once

#include <array>

#include "train/int16_attention.h"
#include "train/parallel.h"
#include "train/stack_layer.h"

namespace dragoman::DRAGOMAN_ISA {

inline Index longest(Index sentences, const Index* offsets) {
  Index most = 0;
  for (Index i = 0; i < sentences; ++i) most = std::max(most, offsets[i + 1] - offsets[i]);
  return most;
}

// Whole sentences. Their tokens meet only in attention or a recurrence; all else is done a block of tokens at a time.
// A group is one block and one thread's, or else it is shared, and its blocks and heads are tasks for all threads.
class StackGroup {
 public:
  using Layer = StackLayer;

  StackGroup(const std::vector<Layer>& layers, const StackInputs& inputs, Range sentences, Matrix position_bias,
             bool is_shared, Arena* arena)
      : layers_(layers),
        arena_(arena),
        is_shared_(is_shared),
        lowest_(std::count_if(layers.begin(), layers.end(), [](const Layer& layer) { return !layer.learns; })),
        sentences_(sentences),
        position_bias_(position_bias),
        saved_(for_each_slot<Saved>()) {
    const auto localize = [&](const Index* all, std::vector<Index>& own) {
      for (Index i = sentences.begin; i <= sentences.end; ++i) own.push_back(all[i] - all[sentences.begin]);
      return Range{all[sentences.begin], all[sentences.end]};
    };
    rows_ = localize(inputs.x.offsets, offsets_);
    add_blocks(rows_.size(), false);
    if (!inputs.memory.vectors) return;
    memory_rows_ = localize(inputs.memory.offsets, memory_offsets_);
    add_blocks(memory_rows_.size(), true);
  }

  bool is_shared() const { return is_shared_; }

  void forward(Matrix all_x, Matrix all_memory, Matrix all_y);
  void backward(Matrix all_d_y, const StackGradients& gradients);

  // Calls visit(tape, inputs) for each block that went through a linear layer.
  template <class Visit>
  void each_tape(Index index, Index linear, Visit visit) const {
    const bool reads_memory = layers_[index].of_memory().contains(linear);
    for (const Block& block : blocks_) {
      if (block.is_memory != reads_memory) continue;
      const Tape& tape = block.tapes[slot(index)];
      visit(tape.linears[linear], reads_memory ? block.memory_columns : linear == kOutput ? tape.inner : tape.input);
    }
  }

  void add_norm_gradient(Index index, const std::vector<Matrix>& totals) const {
    const Layer& layer = layers_[index];
    for (const Block& block : blocks_) {
      if (block.is_memory) continue;
      const Tape& tape = block.tapes[slot(index)];
      if (layer.gain.trained) add_to(totals[layer.gain.place].data, tape.d_norm[0], tape.d_norm.columns);
      if (layer.bias.trained) add_to(totals[layer.bias.place].data, tape.d_norm[1], tape.d_norm.columns);
    }
  }

 private:
  // kEnds holds what enters a sublayer, and later what leaves it.
  enum Scratch { kResidual, kEnds, kInner, kDProjections, kScratches = kDProjections + 3 };

  // A matrix that this thread uses again for each sublayer and block, so that it stays in cache.
  static Matrix scratch(int slot, Index rows, Index columns) {
    thread_local ScratchBuffer buffers[kScratches];
    return buffers[slot].matrix(rows, columns);
  }

  // What a sublayer saves of one block.
  struct Tape {
    Arena* arena;
    RightOperand input{arena}, inner{arena};
    LinearTape linears[kLinears] = {LinearTape(arena), LinearTape(arena), LinearTape(arena), LinearTape(arena)};
    ArenaBuffer standardized_buffer{arena}, inverse_stds_buffer{arena}, d_norm_buffer{arena};
    Standardized standardized = {};
    Matrix d_norm = {};  // the gradients of the gain and of the bias
    ReluMask relu_mask{arena};
    ActivationTape activation{arena};  // for any but a plain ReLU
    bool is_sparse = false;
    SparseMatrix hidden = {};  // if so, the ReLU's output, and later its gradient
  };

  // Some of the group's rows, of x or of the memory.
  struct Block {
    Range rows;
    bool is_memory;
    std::vector<Tape> tapes;
    LeftOperand memory_rows;
    RightOperand memory_columns;
  };

  // What attention saves of the whole group: its projections. A recurrence saves two, and the cells.
  struct Saved {
    Arena* arena;
    std::array<Matrix, 3> projections = {};
    Matrix attended = {}, log_totals = {};  // for blocked attention
    ArenaBuffer buffers[3] = {ArenaBuffer(arena), ArenaBuffer(arena), ArenaBuffer(arena)};
    ArenaBuffer attended_buffer{arena}, log_totals_buffer{arena};
    Int16Attention int16{arena};  // which needs none of those

    void reserve(Index i, Index rows, Index columns) { projections[i] = buffers[i].matrix(rows, columns); }
  };

  template <class T>
  std::vector<T> for_each_slot() const {
    std::vector<T> all;
    all.reserve(layers_.size() + 1);
    while (all.size() <= layers_.size()) all.push_back({arena_});
    return all;
  }

  bool attends_in_int16(const Layer& layer) const {
    return !is_shared_ && layer.attends() && is_int8(layer.precision()) &&
           Int16Attention::fits(layer.inner_width() / layer.heads);
  }

  // For attention that saves its own copy of q, k and v; or for their gradients. The less memory a sublayer touches,
  // the more of it stays in the cache, so they take the place of a feed-forward layer's hidden units.
  std::array<Matrix, 3> scratch_projections(const Layer& layer) const {
    const Index queries = rows_.size(), keys = layer.kind == Sublayer::kCrossAttention ? memory_rows_.size() : queries;
    const Matrix all = scratch(kInner, queries + 2 * keys, layer.inner_width());
    return {all.rows_in({0, queries}), all.rows_in({queries, queries + keys}), all.rows_in({queries + keys, all.rows})};
  }

  // The layers that have no backward pass all use the same memory.
  Index slot(Index index) const { return index < lowest_ ? 0 : index + 1; }

  Dropout dropout_for(Dropout dropout, const Block& block) const {
    return dropout.from_row(rows_.begin + block.rows.begin);
  }

  void add_blocks(Index rows, bool is_memory) {
    const Index count = is_shared_ ? std::min(round_up(divide_up(rows, kBlockRows), max_threads()), rows) : 1;
    for (Index i = 0; i < count; ++i)
      blocks_.push_back({share_of(rows, i, count), is_memory, for_each_slot<Tape>(), LeftOperand(arena_),
                         RightOperand(arena_)});
    if (!is_memory) own_blocks_ = count;
  }

  template <class Work>
  void each_task(Index count, Work work) const {
    if (is_shared_) return parallel_tasks(count, work);
    for (Index i = 0; i < count; ++i) work(i);
  }

  // Calls work(block, tape) for the blocks of x and, `with_memory`, for those of the memory too.
  template <class Work>
  void each_block(Index index, bool with_memory, Work work) {
    each_task(with_memory ? blocks_.size() : own_blocks_,
              [&](Index i) { work(blocks_[i], blocks_[i].tapes[slot(index)]); });
  }

  // Calls work(items) for all heads of all sentences.
  template <class Work>
  void each_head(const Layer& layer, Work work) const {
    const Index items = sentences_.size() * layer.heads;
    if (!is_shared_) return work(Range{0, items});
    parallel_tasks(items, [&](Index i) { work(Range{i, i + 1}); });
  }

  template <class Work>
  void each_sentence(Work work) const {
    each_task(sentences_.size(), [&](Index i) { work(Range{offsets_[i], offsets_[i + 1]}); });
  }

  AttentionInputs attention_inputs(const Layer& layer, const Saved& saved) const {
    return {
        .q = saved.projections[kQuery],
        .k = saved.projections[kKey],
        .v = saved.projections[kValue],
        .query_offsets = offsets_.data(),
        .key_offsets = layer.kind == Sublayer::kCrossAttention ? memory_offsets_.data() : offsets_.data(),
        .sequences = sentences_.size(),
        .heads = layer.heads,
        .causal = layer.kind == Sublayer::kCausalAttention,
        .scale = layer.scale,
        .bias = layer.has_position_bias ? position_bias_ : Matrix{},
        .saved_y = saved.attended,
        .log_totals = saved.log_totals,
    };
  }

  // stack_forward.cpp
  void pack_memory(Matrix memory);
  void sublayer_forward(Index index, Matrix x, Matrix y);
  static void normalize(const Layer& layer, Tape& tape, Matrix x, Matrix normed);
  static const LeftOperand& enter(const Layer& layer, Tape& tape, Matrix x);
  Matrix feed_forward(const Layer& layer, const Block& block, Tape& tape, const LeftOperand& input) const;
  void leave(const Layer& layer, const Block& block, Tape& tape, Matrix inner, Matrix x, Matrix all_y) const;

  // stack_backward.cpp
  void sublayer_backward(Index index, Matrix d_y, Matrix d_x, Matrix d_memory, Matrix d_position_bias);
  static void normalize_backward(const Layer& layer, Tape& tape, Matrix d_normed, Matrix d_residual, Matrix d_x);
  void leave_backward(const Layer& layer, const Block& block, Tape& tape, Matrix d_y, Matrix d_x, Matrix d_inner) const;
  Matrix feed_forward_backward(const Layer& layer, const Block& block, const Tape& tape, Matrix d_inner) const;
  static void enter_backward(const Layer& layer, const Block& block, Tape& tape, const Matrix* d_projections,
                             Matrix d_y, Matrix all_d_x);

  const std::vector<Layer>& layers_;
  Arena* arena_;
  bool is_shared_;
  Index lowest_;  // of the layers that learn
  Range sentences_, rows_, memory_rows_ = {};
  std::vector<Index> offsets_, memory_offsets_;
  Matrix position_bias_;
  std::vector<Block> blocks_;  // those of x, and then those of the memory
  Index own_blocks_ = 0;
  std::vector<Saved> saved_;
};

}  // namespace dragoman::DRAGOMAN_ISA
