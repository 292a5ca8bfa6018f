#include "train/stack.h"

#include "train/stack_group.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kGroupTokens = 160, kWideGroupTokens = 270;   // at most about so many
constexpr Index kLongSequence = 320;                          // a longer one is cut into blocks
constexpr Index kGradientRows = 192, kGradientColumns = 512;  // of a weight, in one task
static_assert(kLongSequence <= Int16Attention::kLongest);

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

FusedStack::FusedStack(std::vector<Sublayer> sublayers, const StackInputs& inputs, Matrix y)
    : layers_(sublayers.size()) {
  bool below_learns = inputs.needs_d_x;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    StackLayer& layer = layers_[i];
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
    groups_.emplace_back(layers_, inputs, Range{bounds[i - 1], bounds[i]}, position_bias, is_long, &arena_);
  each_group([&](StackGroup& group) { group.forward(inputs.x.vectors, inputs.memory.vectors, y); });
}

FusedStack::~FusedStack() = default;

template <class Work>
void FusedStack::each_group(Work work) {
  if (groups_[0].is_shared()) return work(groups_[0]);
  parallel_tasks(groups_.size(), [&](Index i) { work(groups_[i]); });
}

void FusedStack::backward(Matrix d_y, const StackGradients& gradients) {
  each_group([&](StackGroup& group) { group.backward(d_y, gradients); });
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
    for (const StackGroup& group : groups_) group.add_norm_gradient(index, totals);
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
    for (const StackGroup& group : groups_) {
      if (task.parameter == &linear.weight && &group != &groups_.back()) {
        (&group + 1)->each_tape(task.layer, task.linear, [](const LinearTape& tape, const RightOperand& inputs) {
          inputs.buffer.prefetch_later();
          tape.prefetch_later();
        });
      }
      group.each_tape(task.layer, task.linear, [&](const LinearTape& tape, const RightOperand& inputs) {
        if (task.parameter == &linear.bias) return tape.add_bias_gradient(total);
        tape.add_gradient(linear, *task.parameter, inputs, task.rows, task.columns, total);
      });
    }
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
