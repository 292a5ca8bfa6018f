#include "stack.h"

#include <cmath>

#include "team.h"

namespace dragoman {
namespace {

constexpr Index kTokens = 160;      // in a block, at most about so many
constexpr Index kGradientRows = 192;  // of a weight, in one task

enum { kQuery, kKey, kValue };
enum Scratch { kStream, kNormed, kUpdate, kInner, kDQuery, kDKey, kDValue, kScratches };

// A matrix that this thread uses again for each sublayer and block, so that it stays in cache.
Matrix scratch(int which, Index rows, Index columns) {
  thread_local RawBuffer memory[kScratches];
  return memory[which].matrix(rows, columns);
}

// Equal blocks of whole sentences, as many for each thread. Returns the first sentence of each, and the end.
std::vector<Index> cut(Index sentences, const Index* queries, const Index* keys) {
  const auto before = [=](Index i) { return 3 * queries[i] + keys[i]; };
  const Index count = round_up(divide_up(before(sentences), 4 * kTokens), std::max(2, omp_get_max_threads()));
  std::vector<Index> bounds{0};
  for (Index block = 1, i = 0; block < count; ++block) {
    while (i < sentences && (before(i) + before(i + 1)) * count < 2 * before(sentences) * block) ++i;
    if (i > bounds.back() && i < sentences) bounds.push_back(i);
  }
  bounds.push_back(sentences);
  return bounds;
}

// Which entries of a matrix are above zero: a bit each, and a vector of words for every 32 vectors of a row.
class Gate {
 public:
  void set(Matrix values) {
    bits_ = memory_.take<Words>(values.rows * divide_up(values.columns, 32 * kLanes));
    each_part(values, [](Words& bits, const float* entries, Index count) {
      Words found = {}, bit = Words{} + 1;
      each_vector(count, [&](Index i, auto lanes) { found |= bit & Words(lanes.load(entries + i) > 0), bit += bit; });
      bits = found;
    });
  }

  void apply(Matrix gradient, float boost) const {
    each_part(gradient, [=](Words bits, float* entries, Index count) {
      each_vector(count, [&](Index i, auto lanes) {
        lanes.store(entries + i, (bits & 1) == 0 ? Floats{} : lanes.load(entries + i) * boost);
        bits >>= 1;
      });
    });
  }

 private:
  template <class Visit>
  void each_part(Matrix m, Visit visit) const {
    Words* bits = bits_;
    for (Index row = 0; row < m.rows; ++row)
      each_block({0, m.columns}, 32 * kLanes, [&](Range part) { visit(*bits++, m[row] + part.begin, part.size()); });
  }

  RawBuffer memory_;
  Words* bits_ = nullptr;
};

}  // namespace

// A sublayer with its weights packed for both passes. Of the matrices in `Sublayer`, only the shapes stay valid.
struct Tape::Layer : Sublayer {
  Precision precision;
  Right by_output[4], by_input[4];
  std::vector<float> gain;

  Index last() const { return linears.size() - 1; }
  Index inner_width() const { return linears[0].weight.rows; }
  bool reads_memory(Index linear) const { return kind == kCrossAttention && (linear == kKey || linear == kValue); }
};

class Tape::Block {
 public:
  Block(Range sentences, const Index* offsets, const Index* memory_offsets, Index layers) : kept_(layers) {
    const auto place = [&](const Index* all, std::vector<Index>& own) {
      for (Index i = sentences.begin; i <= sentences.end; ++i) own.push_back(all[i] - all[sentences.begin]);
      return Range{all[sentences.begin], all[sentences.end]};
    };
    rows_ = place(offsets, offsets_);
    memory_rows_ = place(memory_offsets, memory_offsets_);
  }

  void forward(const std::vector<Layer>& layers, Matrix all_x, Matrix all_memory, Matrix all_y) {
    thread_local Left memory;
    if (all_memory) {
      memory.rows_of(all_memory.rows_in(memory_rows_), layers[0].precision);
      memory_.columns_of(all_memory.rows_in(memory_rows_), layers[0].precision);
    }
    Matrix x = all_x.rows_in(rows_);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const Layer& layer = layers[i];
      Kept& kept = kept_[i];
      const Matrix y = i + 1 < layers.size() ? scratch(kStream, x.rows, x.columns) : all_y.rows_in(rows_);
      kept.standard = kept.standard_memory.matrix(x.rows, x.columns);
      kept.inverse_deviations.resize(x.rows);
      const Standard standard{kept.standard, kept.inverse_deviations.data()};
      if (layer.post_norm) {
        add_rows(x, sublayer(layer, kept, x, memory), layer.dropout.from_row(rows_.begin), y);
        normalise_rows(y, layer.norm, standard, y);
      } else {
        const Matrix normed = scratch(kNormed, x.rows, x.columns);
        normalise_rows(x, layer.norm, standard, normed);
        add_rows(x, sublayer(layer, kept, normed, memory), layer.dropout.from_row(rows_.begin), y);
      }
      x = y;
    }
  }

  void backward(const std::vector<Layer>& layers, Matrix all_d_y, Matrix all_d_x, Matrix all_d_memory) {
    const Matrix d_memory = all_d_memory ? all_d_memory.rows_in(memory_rows_) : Matrix{};
    d_memory.clear();
    Matrix d_y = all_d_y.rows_in(rows_);
    for (std::size_t i = layers.size(); i-- > 0;) {
      const Layer& layer = layers[i];
      Kept& kept = kept_[i];
      const Matrix d_x = i ? scratch(kStream, d_y.rows, d_y.columns) : all_d_x.rows_in(rows_);
      const auto through_norm = [&](Matrix d_normed, Matrix bypass) {
        kept.d_gain.assign(d_y.columns, 0), kept.d_bias.assign(d_y.columns, 0);
        normalise_rows_backward({kept.standard, kept.inverse_deviations.data()}, layer.gain.data(), true, d_normed,
                                bypass, d_x, kept.d_gain.data(), kept.d_bias.data());
      };
      const auto through_dropout = [&](Matrix d_total) {
        if (!layer.dropout.rate) return d_total;
        const Matrix d_update = scratch(kUpdate, d_y.rows, d_y.columns);
        add_rows({}, d_total, layer.dropout.from_row(rows_.begin), d_update);
        return d_update;
      };
      if (layer.post_norm) {
        through_norm(d_y, {});
        sublayer_backward(layer, kept, through_dropout(d_x), d_x, d_x, d_memory);
      } else {
        const Matrix d_normed = scratch(kNormed, d_y.rows, d_y.columns);
        sublayer_backward(layer, kept, through_dropout(d_y), d_normed, {}, d_memory);
        through_norm(d_normed, d_y);
      }
      d_y = d_x;
    }
  }

  // This block's share of the gradient of some rows of a linear layer.
  void add_gradient(const Layer& layer, Index index, Index linear, Range rows, Affine total) const {
    const Kept& kept = kept_[index];
    const Right& inputs = layer.reads_memory(linear) ? memory_ : linear == layer.last() ? kept.inner : kept.input;
    const Matrix d_weight = total.weight.rows_in(rows);
    multiply(kept.d_outputs[linear], inputs, d_weight, d_weight, -kInfinity, rows.begin);
    add_to(total.bias.data + rows.begin, kept.d_biases[linear].data() + rows.begin, rows.size());
  }

  void add_norm_gradient(Index index, Affine total) const {
    add_to(total.weight.data, kept_[index].d_gain.data(), total.weight.columns);
    add_to(total.bias.data, kept_[index].d_bias.data(), total.bias.columns);
  }

 private:
  // Of a sublayer. What only the weights' gradients need is kept packed, in a half or a quarter of the room.
  struct Kept {
    Right input, inner;
    Left d_outputs[4];
    Matrix standard, qkv[3];
    RawBuffer standard_memory, qkv_memory[3];
    Gate gate;
    std::vector<float> inverse_deviations, d_biases[4], d_gain, d_bias;
  };

  Attention attention(const Layer& layer, const Kept& kept) const {
    const Index* keys = layer.kind == Sublayer::kCrossAttention ? memory_offsets_.data() : offsets_.data();
    const float scale = 1 / std::sqrt(double(layer.inner_width() / layer.heads));
    return {kept.qkv[kQuery],           kept.qkv[kKey], kept.qkv[kValue],
            offsets_.data(),            keys,           Index(offsets_.size()) - 1,
            layer.heads,                layer.kind == Sublayer::kCausalAttention,
            scale,                      {}};
  }

  Matrix sublayer(const Layer& layer, Kept& kept, Matrix x, const Left& memory) const {
    thread_local Left left;
    const Matrix inner = scratch(kInner, x.rows, layer.inner_width()), update = scratch(kUpdate, x.rows, x.columns);
    left.rows_of(x, layer.precision);
    kept.input.columns_of(x, layer.precision);
    if (layer.kind == Sublayer::kFeedForward) {
      multiply(left, layer.by_output[0], inner, layer.linears[0].bias, 0);
      if (layer.hidden_dropout.rate) add_rows({}, inner, layer.hidden_dropout.from_row(rows_.begin), inner);
      kept.gate.set(inner);
    } else {
      for (int i : {kQuery, kKey, kValue}) {
        const Left& from = layer.reads_memory(i) ? memory : left;
        kept.qkv[i] = kept.qkv_memory[i].matrix(from.lines, inner.columns);
        multiply(from, layer.by_output[i], kept.qkv[i], layer.linears[i].bias);
      }
      attend_alone(attention(layer, kept), inner);
    }
    kept.inner.columns_of(inner, layer.precision);
    multiply(left.rows_of(inner, layer.precision), layer.by_output[layer.last()], update, layer.linears.back().bias);
    return update;
  }

  // d_x = addend + what comes back through the sublayer.
  void sublayer_backward(const Layer& layer, Kept& kept, Matrix d_update, Matrix d_x, Matrix addend,
                         Matrix d_memory) const {
    const auto pass_back = [&](Index linear, Matrix d_output, Matrix d_input, Matrix so_far) {
      thread_local Left left;
      kept.d_biases[linear].assign(d_output.columns, 0);
      add_rows_to(kept.d_biases[linear].data(), d_output);
      kept.d_outputs[linear].columns_of(d_output, layer.precision);
      multiply(left.rows_of(d_output, layer.precision), layer.by_input[linear], d_input, so_far);
    };
    const Matrix d_inner = scratch(kInner, d_x.rows, layer.inner_width());
    pass_back(layer.last(), d_update, d_inner, {});
    if (layer.kind == Sublayer::kFeedForward) {
      kept.gate.apply(d_inner, 1 / (1 - layer.hidden_dropout.rate));
      return pass_back(0, d_inner, d_x, addend);
    }
    Matrix d[3];
    for (int i : {kQuery, kKey, kValue}) d[i] = scratch(kDQuery + i, kept.qkv[i].rows, d_inner.columns);
    attend_backward_alone(attention(layer, kept), d_inner, d[kQuery], d[kKey], d[kValue]);
    pass_back(kQuery, d[kQuery], d_x, addend);
    const Matrix d_source = layer.reads_memory(kKey) ? d_memory : d_x;
    for (int i : {kKey, kValue}) pass_back(i, d[i], d_source, d_source);
  }

  Range rows_, memory_rows_;
  std::vector<Index> offsets_, memory_offsets_;
  Right memory_;
  std::vector<Kept> kept_;
};

Tape::Tape(std::vector<Sublayer> sublayers, Index sentences, Sentences x, Sentences memory, Precision precision,
           Matrix y)
    : layers_(sublayers.size()) {
  each_task(layers_.size(), [&](Index index) {
    Layer& layer = layers_[index];
    static_cast<Sublayer&>(layer) = std::move(sublayers[index]);
    layer.precision = precision;
    layer.gain.assign(layer.norm.gain.data, layer.norm.gain.data + y.columns);
    for (Index i = 0; i <= layer.last(); ++i) {
      layer.by_output[i].rows_of(layer.linears[i].weight, precision);
      layer.by_input[i].columns_of(layer.linears[i].weight, precision);
    }
  });
  const Index* keys = memory.vectors ? memory.offsets : x.offsets;
  const std::vector<Index> bounds = cut(sentences, x.offsets, keys);
  for (std::size_t i = 1; i < bounds.size(); ++i)
    blocks_.emplace_back(Range{bounds[i - 1], bounds[i]}, x.offsets, keys, layers_.size());
  each_task(blocks_.size(), [&](Index i) { blocks_[i].forward(layers_, x.vectors, memory.vectors, y); });
}

Tape::~Tape() = default;

// A weight's gradient is summed by one thread, in the order of the blocks, so no thread needs a copy of it.
void Tape::backward(Matrix d_y, Matrix d_x, Matrix d_memory, const std::vector<Affine>& gradients) {
  each_task(blocks_.size(), [&](Index i) { blocks_[i].backward(layers_, d_y, d_x, d_memory); });

  struct Task {
    Index layer, linear;
    Range rows;
    Affine total;
  };
  std::vector<Task> tasks;
  auto total = gradients.begin();
  for (Index layer = 0; layer < Index(layers_.size()); ++layer, ++total) {
    for (Index linear = 0; linear <= layers_[layer].last(); ++linear, ++total)
      each_block({0, total->weight.rows}, kGradientRows,
                 [&](Range rows) { tasks.push_back({layer, linear, rows, *total}); });
    for (const Block& block : blocks_) block.add_norm_gradient(layer, *total);
  }
  each_task(tasks.size(), [&](Index i) {
    const auto& [layer, linear, rows, total] = tasks[i];
    for (const Block& block : blocks_) block.add_gradient(layers_[layer], layer, linear, rows, total);
  });
}

}  // namespace dragoman
