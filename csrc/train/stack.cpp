#include "train/stack.h"

#include "train/blocked_attention.h"
#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kGroupTokens = 160, kWideGroupTokens = 270;   // at most about so many
constexpr Index kLongSequence = 320;                          // a longer one is cut into blocks
constexpr Index kGradientRows = 192, kGradientColumns = 512;  // of a weight, in one task

enum { kQuery, kKey, kValue, kOutput, kLinears };
enum Scratch { kResidual, kNormed, kUpdate, kInner, kDProjections, kScratches = kDProjections + 3 };

// A matrix that this thread uses again for each sublayer and block, so that it stays in cache.
Matrix scratch(int slot, Index rows, Index columns) {
  thread_local ScratchBuffer buffers[kScratches];
  return buffers[slot].matrix(rows, columns);
}

Index longest(Index sentences, const Index* offsets) {
  Index most = 0;
  for (Index i = 0; i < sentences; ++i) most = std::max(most, offsets[i + 1] - offsets[i]);
  return most;
}

// Equal groups of whole sentences, as many for each thread. Returns the first sentence of each, and the end.
std::vector<Index> split_into_groups(Index sentences, const Index* queries, const Index* keys, Index tokens) {
  const auto cost_before = [=](Index i) { return 3 * queries[i] + keys[i]; };
  const Index count = round_up(divide_up(cost_before(sentences), 4 * tokens), std::max(2, max_threads()));
  std::vector<Index> bounds{0};
  for (Index group = 1, i = 0; group < count; ++group) {
    while (i < sentences && (cost_before(i) + cost_before(i + 1)) * count < 2 * cost_before(sentences) * group) ++i;
    if (i > bounds.back() && i < sentences) bounds.push_back(i);
  }
  bounds.push_back(sentences);
  return bounds;
}

}  // namespace

// A sublayer, and how much of its backward pass is needed.
struct FusedStack::Layer : Sublayer {
  bool learns;             // it has a backward pass,
  bool propagates;         // which goes on through its projections of x,
  bool propagates_memory;  // and through those of the memory
  std::vector<float> saved_gain;

  const Linear& linear(Index i) const { return i == kOutput ? output : projections[i]; }
  Precision precision() const { return projections[0].precision(); }
  Index inner_width() const { return projections[0].outputs(); }
  bool is_plain_relu() const { return activation == Activation::kRelu && projections.size() == 1; }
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
    return kind == kFeedForward && is_plain_relu() && is_int8(precision()) && projections[0].weight.is_kept &&
           output.weight.is_kept;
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

// Whole sentences. Their tokens meet only in attention or a recurrence; all else is done a block of tokens at a time.
// A group is one block and one thread's, or else it is shared, and its blocks and heads are tasks for all threads.
class FusedStack::Group {
 public:
  Group(const std::vector<Layer>& layers, const StackInputs& inputs, Range sentences, Matrix position_bias,
        bool is_shared)
      : layers_(layers),
        is_shared_(is_shared),
        lowest_(std::count_if(layers.begin(), layers.end(), [](const Layer& layer) { return !layer.learns; })),
        sentences_(sentences),
        position_bias_(position_bias),
        saved_(layers.size() + 1) {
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

  void forward(Matrix all_x, Matrix all_memory, Matrix all_y) {
    if (all_memory) pack_memory(all_memory.rows_in(memory_rows_));
    Matrix x = all_x.rows_in(rows_);
    for (Index i = 0; i < Index(layers_.size()); ++i) {
      const Matrix y = i + 1 < Index(layers_.size()) ? scratch(kResidual, x.rows, x.columns) : all_y.rows_in(rows_);
      sublayer_forward(i, x, y);
      x = y;
    }
  }

  void backward(Matrix all_d_y, const StackGradients& gradients) {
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
      if (layer.gain.trained) add_to(totals[layer.gain.place].data, tape.d_gain.data(), tape.d_gain.size());
      if (layer.bias.trained) add_to(totals[layer.bias.place].data, tape.d_bias.data(), tape.d_bias.size());
    }
  }

 private:
  // What a sublayer saves of one block.
  struct Tape {
    RightOperand input, inner;
    LinearTape linears[kLinears];
    Standardized standardized;
    ScratchBuffer standardized_buffer;
    ReluMask relu_mask;
    bool is_sparse = false;
    SparseMatrix hidden;  // if so, the ReLU's output, and later its gradient
    std::vector<float> inverse_stds, d_gain, d_bias;
  };

  // Some of the group's rows, of x or of the memory.
  struct Block {
    Range rows;
    bool is_memory;
    std::vector<Tape> tapes;
    LeftOperand memory_rows;
    RightOperand memory_columns;
  };

  // What a sublayer saves of the whole group: its projections, or for a recurrence two and the cells.
  struct Saved {
    Matrix projections[3], attended, log_totals;  // the last two for blocked attention
    ScratchBuffer buffers[3], attended_buffer, log_totals_buffer;

    void reserve(Index i, Index rows, Index columns) { projections[i] = buffers[i].matrix(rows, columns); }
  };

  // The layers that have no backward pass all use the same memory.
  Index slot(Index index) const { return index < lowest_ ? 0 : index + 1; }

  Dropout dropout_for(Dropout dropout, const Block& block) const {
    return dropout.from_row(rows_.begin + block.rows.begin);
  }

  void add_blocks(Index rows, bool is_memory) {
    const Index count = is_shared_ ? std::min(round_up(divide_up(rows, kBlockRows), max_threads()), rows) : 1;
    for (Index i = 0; i < count; ++i)
      blocks_.push_back({share_of(rows, i, count), is_memory, std::vector<Tape>(saved_.size()), {}, {}});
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

  void pack_memory(Matrix memory) {
    const bool is_saved = std::any_of(layers_.begin(), layers_.end(),
                                      [](const Layer& layer) { return layer.needs_inputs(layer.of_memory()); });
    each_task(blocks_.size() - own_blocks_, [&](Index i) {
      Block& block = blocks_[own_blocks_ + i];
      block.memory_rows.pack_rows(memory.rows_in(block.rows), layers_[0].precision());
      if (is_saved) block.memory_columns.pack_columns(memory.rows_in(block.rows), layers_[0].precision());
    });
  }

  // ---- The forward pass ----

  void sublayer_forward(Index index, Matrix x, Matrix y) {
    const Layer& layer = layers_[index];
    Saved& saved = saved_[slot(index)];
    const Index width = layer.inner_width();
    const bool is_feed_forward = layer.kind == Sublayer::kFeedForward;
    if (is_feed_forward && (layer.is_plain_relu() || !layer.learns)) {
      std::fill_n(saved.projections, 3, Matrix{});
    } else {
      for (Index i = 0; i < Index(layer.projections.size()); ++i)
        saved.reserve(i, layer.of_x().contains(i) ? x.rows : memory_rows_.size(), width);
    }
    if (is_feed_forward) {
      return each_block(index, false, [&](const Block& block, Tape& tape) {
        const LeftOperand& input = enter(layer, tape, x.rows_in(block.rows));
        leave(layer, block, tape, feed_forward(layer, block, tape, saved, input), x, y);
      });
    }
    each_block(index, layer.kind == Sublayer::kCrossAttention, [&](const Block& block, Tape& tape) {
      const LeftOperand& input = block.is_memory ? block.memory_rows : enter(layer, tape, x.rows_in(block.rows));
      const Range linears = block.is_memory ? layer.of_memory() : layer.of_x();
      for (Index i = linears.begin; i < linears.end; ++i)
        tape.linears[i].forward(layer.linear(i), input, saved.projections[i].rows_in(block.rows));
    });
    if (is_shared_ || (layer.is_wide_int8() && longest(sentences_.size(), offsets_.data()) >= kFewestBlockedRows)) {
      saved.attended = saved.attended_buffer.matrix(x.rows, width);
      saved.log_totals = saved.log_totals_buffer.matrix(layer.heads, x.rows);
    }
    const Matrix inner = saved.attended ? saved.attended : scratch(kInner, x.rows, width);
    if (layer.kind == Sublayer::kRecurrence) {
      saved.reserve(2, x.rows, width);
      const auto& [input, forget, cells] = saved.projections;
      each_sentence([&](Range r) { recur(input.rows_in(r), forget.rows_in(r), cells.rows_in(r), inner.rows_in(r)); });
    } else {
      each_head(layer, [&](Range items) { attention_serial(attention_inputs(layer, saved), items, inner); });
    }
    each_block(index, false,
               [&](const Block& block, Tape& tape) { leave(layer, block, tape, inner.rows_in(block.rows), x, y); });
  }

  static void normalize(const Layer& layer, Tape& tape, Matrix x, Matrix normed) {
    tape.inverse_stds.resize(x.rows);
    tape.standardized = {tape.standardized_buffer.matrix(x.rows, x.columns), tape.inverse_stds.data()};
    layer_norm(x, layer.norm(), tape.standardized, normed);
  }

  // From the residual stream to what the projections multiply.
  static const LeftOperand& enter(const Layer& layer, Tape& tape, Matrix x) {
    thread_local LeftOperand left;
    const Matrix input = layer.post_norm ? x : scratch(kNormed, x.rows, x.columns);
    if (!layer.post_norm) normalize(layer, tape, x, input);
    left.pack_rows(input, layer.precision());
    if (layer.needs_inputs(layer.of_x())) tape.input.pack_columns(input, layer.precision());
    return left;
  }

  Matrix feed_forward(const Layer& layer, const Block& block, Tape& tape, const Saved& saved,
                      const LeftOperand& input) const {
    const Matrix inner = scratch(kInner, input.lines, layer.inner_width());
    if (layer.is_plain_relu()) {
      tape.linears[0].forward(layer.linear(0), input, inner, 0);
    } else {
      Matrix projections[2];
      for (Index i = 0; i < layer.of_x().end; ++i) {
        projections[i] = layer.learns ? saved.projections[i].rows_in(block.rows)
                         : i == 0     ? inner
                                      : scratch(kDProjections, inner.rows, inner.columns);
        tape.linears[i].forward(layer.linear(i), input, projections[i]);
      }
      activate(layer.activation, projections[0], projections[1], inner);
    }
    if (layer.hidden_dropout.rate > 0) dropout_add({}, inner, dropout_for(layer.hidden_dropout, block), inner);
    tape.is_sparse = layer.may_be_sparse() && tape.hidden.compress(inner);
    if (layer.may_be_sparse()) layer.pack_rest(tape.is_sparse);
    if (layer.is_plain_relu() && layer.learns && !tape.is_sparse) tape.relu_mask.set(inner);
    return inner;
  }

  // Through the output layer, and back into the residual stream.
  void leave(const Layer& layer, const Block& block, Tape& tape, Matrix inner, Matrix x, Matrix all_y) const {
    thread_local LeftOperand left;
    const Matrix y = all_y.rows_in(block.rows);
    const Matrix update = layer.output.weight ? scratch(kUpdate, y.rows, y.columns) : inner;
    if (layer.output.needs_inputs()) tape.inner.pack_columns(inner, layer.precision());
    if (layer.kind == Sublayer::kFeedForward && tape.is_sparse)
      tape.linears[kOutput].forward(layer.output, tape.hidden, update);
    else if (layer.output.weight)
      tape.linears[kOutput].forward(layer.output, left.pack_rows(inner, layer.precision()), update);
    dropout_add(x.rows_in(block.rows), update, dropout_for(layer.dropout, block), y);
    if (layer.post_norm) normalize(layer, tape, y, y);
  }

  // ---- The backward pass ----

  void sublayer_backward(Index index, Matrix d_y, Matrix d_x, Matrix d_memory, Matrix d_position_bias) {
    const Layer& layer = layers_[index];
    const Saved& saved = saved_[slot(index)];
    const Index width = layer.inner_width();
    if (layer.kind == Sublayer::kFeedForward) {
      return each_block(index, false, [&](const Block& block, Tape& tape) {
        const Matrix d_inner = scratch(kInner, block.rows.size(), width);
        leave_backward(layer, block, tape, d_y, d_x, d_inner);
        const Matrix d[] = {d_inner, feed_forward_backward(layer, block, tape, saved, d_inner)};
        enter_backward(layer, block, tape, d, d_y, d_x);
      });
    }
    const Matrix d_inner = scratch(kInner, d_y.rows, width);
    each_block(index, false, [&](const Block& block, Tape& tape) {
      leave_backward(layer, block, tape, d_y, d_x, d_inner.rows_in(block.rows));
    });
    Matrix d[3];
    for (int i = 0; i < 3; ++i) d[i] = scratch(kDProjections + i, saved.projections[i].rows, width);
    if (layer.kind == Sublayer::kRecurrence) {
      const auto& [input, forget, cells] = saved.projections;
      each_sentence([&](Range r) {
        recur_backward(input.rows_in(r), forget.rows_in(r), cells.rows_in(r), d_inner.rows_in(r), d[0].rows_in(r),
                       d[1].rows_in(r));
      });
    } else {
      const Range own{sentences_.begin * layer.heads, sentences_.end * layer.heads};
      const Matrix d_bias = layer.has_position_bias && d_position_bias ? d_position_bias.rows_in(own) : Matrix{};
      each_head(layer, [&](Range items) {
        attention_backward_serial(attention_inputs(layer, saved), items, d_inner, d[kQuery], d[kKey], d[kValue],
                                  d_bias);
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

  static void normalize_backward(const Layer& layer, Tape& tape, Matrix d_normed, Matrix d_residual, Matrix d_x) {
    if (layer.norm_is_trained()) {
      tape.d_gain.assign(d_x.columns, 0);
      tape.d_bias.assign(d_x.columns, 0);
    }
    layer_norm_backward(tape.standardized, layer.saved_gain.data(), bool(layer.bias), d_normed, d_residual, d_x,
                        layer.norm_is_trained() ? tape.d_gain.data() : nullptr, tape.d_bias.data());
  }

  // With post-norm, this leaves in d_x what comes back around the sublayer.
  void leave_backward(const Layer& layer, const Block& block, Tape& tape, Matrix d_y, Matrix d_x,
                      Matrix d_inner) const {
    if (layer.post_norm) normalize_backward(layer, tape, d_y.rows_in(block.rows), {}, d_x.rows_in(block.rows));
    const Matrix d_total = (layer.post_norm ? d_x : d_y).rows_in(block.rows);
    const Dropout dropout = dropout_for(layer.dropout, block);
    if (!layer.output.weight) return dropout_add({}, d_total, dropout, d_inner);
    const Matrix d_update = dropout.rate > 0 ? scratch(kUpdate, d_total.rows, d_total.columns) : d_total;
    if (dropout.rate > 0) dropout_add({}, d_total, dropout, d_update);
    if (tape.is_sparse) return tape.linears[kOutput].backward(layer.output, d_update, tape.hidden);
    tape.linears[kOutput].backward(layer.output, d_update, d_inner, {});
  }

  // Turns d_inner into the gradient of the first projection, and returns that of the gate.
  Matrix feed_forward_backward(const Layer& layer, const Block& block, const Tape& tape, const Saved& saved,
                               Matrix d_inner) const {
    if (layer.is_plain_relu()) {
      const float scale = 1 / (1 - layer.hidden_dropout.rate);
      tape.is_sparse ? multiply(tape.hidden.values, scale, tape.hidden.size()) : tape.relu_mask.apply(d_inner, scale);
      return {};
    }
    if (layer.hidden_dropout.rate > 0) dropout_add({}, d_inner, dropout_for(layer.hidden_dropout, block), d_inner);
    const Matrix gate = layer.projections.size() > 1 ? saved.projections[1].rows_in(block.rows) : Matrix{};
    const Matrix d_gate = gate ? scratch(kDProjections, gate.rows, gate.columns) : Matrix{};
    activate_backward(layer.activation, saved.projections[0].rows_in(block.rows), gate, d_inner, d_inner, d_gate);
    return d_gate;
  }

  static void enter_backward(const Layer& layer, const Block& block, Tape& tape, const Matrix* d_projections,
                             Matrix d_y, Matrix all_d_x) {
    const Matrix d_x = all_d_x.rows_in(block.rows);
    const Matrix d_input = !layer.propagates ? Matrix{}
                           : layer.post_norm ? d_x
                                             : scratch(kNormed, d_x.rows, d_x.columns);
    for (Index i = 0; i < layer.of_x().end; ++i) {
      const Matrix addend = i > 0 || layer.post_norm ? d_input : Matrix{};
      if (tape.is_sparse)
        tape.linears[i].backward(layer.linear(i), tape.hidden, d_projections[i], d_input, addend);
      else
        tape.linears[i].backward(layer.linear(i), d_projections[i], d_input, addend);
    }
    if (d_input && !layer.post_norm) normalize_backward(layer, tape, d_input, d_y.rows_in(block.rows), d_x);
  }

  const std::vector<Layer>& layers_;
  bool is_shared_;
  Index lowest_;  // of the layers that learn
  Range sentences_, rows_, memory_rows_ = {};
  std::vector<Index> offsets_, memory_offsets_;
  Matrix position_bias_;
  std::vector<Block> blocks_;  // those of x, and then those of the memory
  Index own_blocks_ = 0;
  std::vector<Saved> saved_;
};

FusedStack::FusedStack(std::vector<Sublayer> sublayers, const StackInputs& inputs, Matrix y)
    : layers_(sublayers.size()) {
  bool below_learns = inputs.needs_d_x;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    static_cast<Sublayer&>(layer) = std::move(sublayers[i]);
    layer.propagates = below_learns || (!layer.post_norm && layer.norm_is_trained());
    layer.propagates_memory = layer.kind == Sublayer::kCrossAttention && inputs.needs_d_memory;
    layer.learns = below_learns || layer.is_trained() || layer.propagates_memory ||
                   (layer.has_position_bias && inputs.needs_d_position_bias);
    below_learns = layer.learns;
  }
  parallel_tasks(layers_.size(), [&](Index i) { layers_[i].pack(); });

  Matrix position_bias = inputs.position_bias;
  position_bias_.assign(position_bias.data, position_bias[position_bias.rows]);
  position_bias.data = position_bias_.data();

  const Index sentences = inputs.sentences, *queries = inputs.x.offsets;
  const Index* keys = inputs.memory.vectors ? inputs.memory.offsets : queries;
  const bool is_long = std::max(longest(sentences, queries), longest(sentences, keys)) > kLongSequence;
  const auto bounds = is_long ? std::vector<Index>{0, sentences}
                              : split_into_groups(sentences, queries, keys,
                                                  layers_[0].is_wide_int8() ? kWideGroupTokens : kGroupTokens);
  groups_.reserve(bounds.size());
  for (std::size_t i = 1; i < bounds.size(); ++i)
    groups_.emplace_back(layers_, inputs, Range{bounds[i - 1], bounds[i]}, position_bias, is_long);
  each_group([&](Group& group) { group.forward(inputs.x.vectors, inputs.memory.vectors, y); });
}

FusedStack::~FusedStack() = default;

template <class Work>
void FusedStack::each_group(Work work) {
  if (groups_[0].is_shared()) return work(groups_[0]);
  parallel_tasks(groups_.size(), [&](Index i) { work(groups_[i]); });
}

void FusedStack::backward(Matrix d_y, const StackGradients& gradients) {
  each_group([&](Group& group) { group.backward(d_y, gradients); });
  add_parameter_gradients(gradients.parameters);
}

// A part of a gradient is summed by one thread, in the order of the blocks, so no thread needs a copy of it.
void FusedStack::add_parameter_gradients(const std::vector<Matrix>& totals) const {
  struct Task {
    Index layer, linear;
    const Parameter* parameter;
    Range rows, columns;
  };
  std::vector<Task> tasks;
  for (Index index = 0; index < Index(layers_.size()); ++index) {
    for (const Group& group : groups_) group.add_norm_gradient(index, totals);
    for (Index i = 0; i < kLinears; ++i) {
      if (i != kOutput && i >= Index(layers_[index].projections.size())) continue;
      const Linear& linear = layers_[index].linear(i);
      if (linear.bias.trained) tasks.push_back({index, i, &linear.bias, {}, {}});
      for (const Parameter* matrix : {&linear.weight, &linear.down, &linear.up}) {
        if (!matrix->trained) continue;
        each_block({0, matrix->values.rows}, kGradientRows, [&](Range rows) {
          each_block({0, matrix->values.columns}, kGradientColumns,
                     [&](Range columns) { tasks.push_back({index, i, matrix, rows, columns}); });
        });
      }
    }
  }
  parallel_tasks(tasks.size(), [&](Index i) {
    const Task& task = tasks[i];
    const Linear& linear = layers_[task.layer].linear(task.linear);
    const Matrix total = totals[task.parameter->place];
    for (const Group& group : groups_) {
      group.each_tape(task.layer, task.linear, [&](const LinearTape& tape, const RightOperand& inputs) {
        if (task.parameter == &linear.bias) return tape.add_bias_gradient(total);
        tape.add_gradient(linear, *task.parameter, inputs, task.rows, task.columns, total);
      });
    }
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
