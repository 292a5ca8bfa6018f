#include "engine/backend/model.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kRowsPerRead = 64, kCalibrationRows = 1024;
constexpr Index kMinScreenedColumns = 2048;  // with fewer, too large a share of them would be multiplied anyway

// Takes each tensor by the name and shape that it has in the PyTorch model. It reads a few rows at a time, so that the
// float32 weights are never all in memory.
class Loader {
 public:
  Loader(Model& model, Safetensors& weights, ThreadPool& pool)
      : model_(model), s_(model.settings), weights_(weights), pool_(pool), raw_(pool.size()), permuted_(pool.size()) {}

  void load_model() {
    load_output_mask();
    if (weights_.has("shortlist.offsets")) load_shortlist();
    const std::string table = s_.speech ? "target_embedding.weight" : "source_embedding.weight";
    load_output_layer(s_.tie_generator ? table : "generator.weight");
    if (s_.speech)
      load_front_end();
    else
      model_.encoder.embedding = load_embedding(table);
    const bool shared = s_.tie_embeddings && !s_.speech;
    model_.decoder.embedding = shared ? model_.encoder.embedding : load_embedding("target_embedding.weight");
    load_stack(model_.encoder, "encoder", "positions", false);
    load_stack(model_.decoder, "decoder", "target_positions", true);
    undo_standardization(model_.decoder.final_norm);
  }

 private:
  // Where each row or column of a stored matrix goes. If it is empty, they stay where they are.
  using Placement = std::function<Index(Index)>;

  static Index place(const Placement& placement, Index i) { return placement ? placement(i) : i; }

  static Range span_of(const Placement& placement, Index count) {
    Range span{place(placement, 0), 0};
    for (Index i = 0; i < count; ++i)
      span = {std::min(span.begin, place(placement, i)), std::max(span.end, place(placement, i) + 1)};
    return span;
  }

  void read(const StoredTensor& tensor, Index first, Index count, float* out) const {
    weights_.read(tensor, first, count, out);
    Words highest = {};
    each_vector(count, [&](Index i, auto lanes) {
      const Words exponents = Words(lanes.load(out + i)) & 0x7F800000;
      highest = highest > exponents ? highest : exponents;
    });
    if (reduce_max(Floats(highest)) == kInfinity) throw_damaged_tensor(tensor.name, "holds NaN or infinity");
  }

  // Calls visit(row, values) with each row of a matrix, padded to `width`.
  template <class Visit>
  void each_row(const StoredTensor& tensor, Index width, const Placement& place_column, Visit visit) {
    const Index rows = tensor.shape[0], columns = tensor.shape[1];
    std::vector<Index> places(place_column ? columns : 0);
    for (std::size_t i = 0; i < places.size(); ++i) places[i] = place_column(i);
    const bool as_stored = !place_column && width == columns;
    pool_.parallel_for(divide_up(rows, kRowsPerRead), [&](Index task, int thread) {
      const Index first = task * kRowsPerRead, count = std::min(kRowsPerRead, rows - first);
      float *values = raw_[thread].get<float>(count * columns), *permuted = permuted_[thread].get<float>(width);
      read(tensor, first * columns, count * columns, values);
      std::fill_n(permuted, width, 0.0f);
      for (Index row = first; row < first + count; ++row, values += columns) {
        if (!place_column && !as_stored) std::copy_n(values, columns, permuted);
        for (std::size_t i = 0; i < places.size(); ++i) permuted[places[i]] = values[i];
        visit(row, as_stored ? values : permuted);
      }
    });
  }

  std::vector<float> read_biases(const std::string& layer, Index outputs) {
    std::vector<float> biases(outputs);
    if (s_.biases) read(weights_.take(layer + ".bias", {outputs}), 0, outputs, biases.data());
    return biases;
  }

  void load_output_mask() {
    std::vector<char> allowed(s_.vocab_size);
    weights_.read(weights_.take("generator.allowed", {s_.vocab_size}, "bool"), 0, s_.vocab_size, allowed.data());
    model_.columns.assign(s_.vocab_size, kNoColumn);
    for (int token = 0; token < s_.vocab_size; ++token) {
      if (!allowed[token]) continue;
      model_.columns[token] = model_.tokens.size();
      model_.tokens.push_back(token);
    }
  }

  // A shortlist that lacked EOS would leave a sentence no way to end, and perhaps no candidate at all.
  void load_shortlist() {
    auto& [always, offsets, tokens] = model_.shortlist;
    const std::vector<char> marks = weights_.take_vector<char>("shortlist.always", s_.vocab_size, "bool");
    for (int token = 0; token < s_.vocab_size; ++token)
      if (marks[token] || token == kEos) always.push_back(token);
    offsets = weights_.take_vector<int>("shortlist.offsets", s_.vocab_size + 1, "int32");
    if (offsets[0] != 0 || !std::is_sorted(offsets.begin(), offsets.end()))
      throw_damaged_tensor("shortlist.offsets", "does not rise from 0");
    tokens = weights_.take_vector<int>("shortlist.tokens", offsets.back(), "int32");
    if (std::any_of(tokens.begin(), tokens.end(), [&](int token) { return token < 0 || token >= s_.vocab_size; }))
      throw_damaged_tensor("shortlist.tokens", "names a token that the model lacks");
    if (model_.columns[kEos] == kNoColumn) throw_damaged_tensor("generator.allowed", "bars EOS from the shortlist");
  }

  Norm load_norm(const std::string& name) { return load_norm(name, s_.rms_norm, s_.norm_epsilon); }

  Norm load_norm(const std::string& name, bool rms, float epsilon) {
    const auto load_vector = [&](const char* part) {
      float* values = model_.arena.allocate<float>(padded(s_.d_model));
      read(weights_.take(name + part, {s_.d_model}), 0, s_.d_model, values);
      return values;
    };
    return {load_vector(".weight"), rms ? nullptr : load_vector(".bias"), epsilon};
  }

  Embedding load_embedding(const std::string& name) {
    if (name == output_table_name_) return output_table_;
    Embedding embedding{new_linear(s_.d_model, s_.vocab_size, false)};
    load_weights(embedding.table, weights_.take(name, {s_.vocab_size, s_.d_model}), {}, {});
    return embedding;
  }

  Linear new_linear(Index inputs, Index outputs, bool in_each_step) {
    if (in_each_step) model_.weights_per_step += inputs * outputs;
    return {model_.arena, model_.fp32, inputs, outputs};
  }

  void load_linear(Linear& layer, const std::string& name, Index outputs, Index inputs,
                   const Placement& place_output = {}, const Placement& place_input = {}) {
    const StoredTensor& tensor = weights_.take(name + ".weight", {outputs, inputs});
    const std::vector<float> biases = read_biases(name, outputs);
    for (Index row = 0; row < outputs; ++row) layer.set_bias(place(place_output, row), biases[row]);
    load_weights(layer, tensor, place_output, place_input);
  }

  void load_weights(Linear& layer, const StoredTensor& tensor, const Placement& place_output,
                    const Placement& place_input) {
    const QuantizedMatrix* stored = weights_.quantized(tensor);
    if (stored && stored->means.empty() && borrow(layer, *stored, place_output, place_input)) return;
    layer.allocate(model_.arena, span_of(place_output, tensor.shape[0]));
    each_row(tensor, layer.inputs(), place_input, [&](Index row, const float* weights) {
      layer.set_weights(place(place_output, row), weights, stored ? stored->scales[stored->rows[row]] : 0);
    });
  }

  // Uses a matrix where it lies, if its rows and columns are in the order that is wanted. Returns whether they are.
  bool borrow(Linear& layer, const QuantizedMatrix& stored, const Placement& place_output,
              const Placement& place_input) const {
    const auto agree = [](const std::vector<int>& places, const Placement& placement, Index shift) {
      for (std::size_t i = 0; i < places.size(); ++i)
        if (places[i] + shift != place(placement, i)) return false;
      return true;
    };
    const Range outputs = span_of(place_output, stored.rows.size());
    const char* panels = weights_.in_place(stored);
    const bool fits = panels && layer.can_borrow(outputs.begin, stored.words()) &&
                      agree(stored.rows, place_output, outputs.begin) && agree(stored.columns, place_input, 0);
    if (fits) layer.borrow(outputs, panels, stored.scales.data());
    return fits;
  }

  // Several projections as one, each with its outputs in the layout of the heads.
  Linear load_projections(const std::string& name, std::vector<const char*> parts, bool in_each_step) {
    const HeadLayout& heads = model_.heads;
    Linear layer = new_linear(s_.d_model, parts.size() * heads.width(), in_each_step);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      load_linear(layer, name + parts[i], s_.heads * s_.d_k, s_.d_model,
                  [&](Index feature) { return i * heads.width() + heads.place(feature); });
    }
    return layer;
  }

  void load_attention(Sublayer& sublayer, const std::string& name, std::vector<const char*> parts, bool is_decoder) {
    const HeadLayout& heads = model_.heads;
    sublayer.input = load_projections(name, parts, is_decoder);
    sublayer.output = new_linear(heads.width(), s_.d_model, is_decoder);
    load_linear(sublayer.output, name + "output", s_.d_model, s_.heads * s_.d_k, {},
                [&](Index feature) { return heads.place(feature); });
  }

  void load_ssru(Sublayer& sublayer, const std::string& name) {
    const Index d = s_.d_model;
    sublayer.input = new_linear(d, 2 * padded(d), true);
    load_weights(sublayer.input, weights_.take(name + "input.weight", {d, d}), {}, {});
    load_linear(sublayer.input, name + "forget", d, d, [&](Index row) { return padded(d) + row; });
  }

  // Whatever the settings say of the other layers, it has biases, and its norm is PyTorch's LayerNorm.
  void load_front_end() {
    const auto load_convolution = [&](const std::string& name, Index inputs) {
      Linear layer = new_linear(inputs, s_.d_model, false);
      load_weights(layer, weights_.take(name + ".weight", {s_.d_model, inputs}), {}, {});
      std::vector<float> biases(s_.d_model);
      read(weights_.take(name + ".bias", {s_.d_model}), 0, s_.d_model, biases.data());
      for (Index row = 0; row < s_.d_model; ++row) layer.set_bias(row, biases[row]);
      return layer;
    };
    model_.first_convolution = load_convolution("source_embedding.first", 3 * s_.frame_width() / 2);
    model_.second_convolution = load_convolution("source_embedding.second", s_.second_convolution_taps() * s_.d_model);
    if (s_.front_end != ModelSettings::kWhisper)
      model_.front_end_norm = load_norm("source_embedding.norm", false, 1e-5f);
  }

  void load_feed_forward(Sublayer& sublayer, const std::string& name, bool is_decoder) {
    const Index hidden = padded(s_.d_ff);
    sublayer.input = new_linear(s_.d_model, s_.gated ? 2 * hidden : hidden, is_decoder);
    load_linear(sublayer.input, name + "inner", s_.d_ff, s_.d_model);
    if (s_.gated)
      load_linear(sublayer.input, name + "gate", s_.d_ff, s_.d_model, [&](Index row) { return hidden + row; });
    sublayer.output = new_linear(s_.d_ff, s_.d_model, is_decoder);
    load_linear(sublayer.output, name + "output", s_.d_model, s_.d_ff);
  }

  void load_stack(Stack& stack, const std::string& name, const std::string& positions_name, bool is_decoder) {
    const bool ssru = is_decoder && s_.ssru;
    if (s_.positions == ModelSettings::kRelative) {
      if (!ssru)
        stack.relative_biases = load_relative_biases(name + ".layers.0.self_attention.heads.relative.table.weight");
      stack.relative_buckets = relative_position_buckets(s_, !is_decoder);
    } else if (s_.positions == ModelSettings::kLearned) {
      stack.positions =
          load_positions(positions_name + ".table.weight", is_decoder ? s_.max_positions : s_.source_positions);
    } else {
      stack.positions = is_decoder ? model_.encoder.positions : sinusoidal_positions();
    }
    if (s_.embedding_norm) stack.embedding_norm = load_norm(positions_name + ".norm");
    stack.layers.resize(is_decoder ? s_.decoder_layers : s_.encoder_layers);
    for (std::size_t number = 0; number < stack.layers.size(); ++number) {
      Layer& layer = stack.layers[number];
      const std::string prefix = name + ".layers." + std::to_string(number) + ".";
      std::vector sublayers{&layer.self_attention, &layer.feed_forward};
      if (ssru)
        load_ssru(layer.self_attention, prefix + "ssru.");
      else
        load_attention(layer.self_attention, prefix + "self_attention.", {"query", "key", "value"}, is_decoder);
      if (is_decoder) {
        load_attention(layer.cross_attention, prefix + "cross_attention.", {"query"}, true);
        layer.cross_kv = load_projections(prefix + "cross_attention.", {"key", "value"}, false);
        sublayers.insert(sublayers.begin() + 1, &layer.cross_attention);
      }
      load_feed_forward(layer.feed_forward, prefix + "feed_forward.", is_decoder);
      for (std::size_t i = 0; i < sublayers.size(); ++i) {
        const Norm own = load_norm(prefix + "residuals." + std::to_string(i) + ".norm");
        sublayers[i]->norm = s_.pre_norm ? own : std::exchange(stack.final_norm, own);
      }
    }
    if (s_.pre_norm) stack.final_norm = load_norm(name + ".norm");
  }

  Matrix new_position_table(Index positions) {
    const Index width = padded(s_.d_model);
    return {model_.arena.allocate<float>(positions * width), positions, width, width};
  }

  Matrix load_positions(const std::string& name, Index positions) {
    const StoredTensor& tensor = weights_.take(name, {positions, s_.d_model});
    const Matrix table = new_position_table(positions);
    each_row(tensor, table.columns, {},
             [&](Index row, const float* values) { std::copy_n(values, table.columns, table[row]); });
    return table;
  }

  // Each position rotates the last one by the same angle, which is far quicker than a sine and a cosine for each.
  Matrix sinusoidal_positions() {
    const Matrix table = new_position_table(s_.max_positions);
    const Index span = s_.tensor2tensor ? std::max<Index>(s_.d_model - 2, 2) : s_.d_model;
    for (Index i = 0; i + 1 < s_.d_model; i += 2) {
      const double angle = std::pow(10000.0, -double(i) / span), sin = std::sin(angle), cos = std::cos(angle);
      double y = std::sin(angle * s_.position_offset), x = std::cos(angle * s_.position_offset);
      for (Index position = 0; position < table.rows; ++position) {
        table[position][i] = y;
        table[position][i + 1] = x;
        x = x * cos - std::exchange(y, y * cos + x * sin) * sin;
      }
    }
    return table;
  }

  // [bucket][group of heads], in the layout of the heads.
  const Floats* load_relative_biases(const std::string& name) {
    const HeadLayout& heads = model_.heads;
    std::vector<float> table(s_.relative_buckets * s_.heads);
    read(weights_.take(name, {s_.relative_buckets, s_.heads}), 0, table.size(), table.data());
    Floats* biases = model_.arena.allocate<Floats>(s_.relative_buckets * heads.groups);
    for (Index i = 0; i < s_.relative_buckets * heads.groups; ++i)
      for (int lane = 0; lane < kLanes; ++lane) biases[i][lane] = table[i * heads.per_group + lane % heads.per_group];
    return biases;
  }

  // Most of what int8 loses, it loses here: a few outlier features are far larger than the rest, and their weights far
  // smaller. So each feature's weights are standardized: brought to a mean of 0, which no softmax notices, and to a
  // spread of 1, which the final norm makes up for.
  //
  // The tokens that may be written come first. The others follow, so that the table can be an embedding too.
  void load_output_layer(const std::string& name) {
    const Index columns = model_.tokens.size(), width = s_.d_model;
    const StoredTensor& tensor = weights_.take(output_table_name_ = name, {s_.vocab_size, width});
    int* outputs = model_.arena.allocate<int>(s_.vocab_size);
    for (int token = 0, next = columns; token < s_.vocab_size; ++token)
      outputs[token] = model_.columns[token] == kNoColumn ? next++ : model_.columns[token];
    float *means = model_.arena.allocate<float>(padded(width)), *spreads = model_.arena.allocate<float>(padded(width));

    Linear table = new_linear(width, s_.vocab_size, false);
    const QuantizedMatrix* stored = weights_.quantized(tensor);
    if (stored && !stored->means.empty() && borrow(table, *stored, [=](Index token) { return outputs[token]; }, {})) {
      std::copy_n(stored->means.data(), width, means);
      std::copy_n(stored->spreads.data(), width, spreads);
    } else {
      std::fill_n(spreads, width, 1.0f);
      if (!model_.fp32 && columns > 1) calibrate(tensor, means, spreads);
      table.allocate(model_.arena);
      each_row(tensor, table.inputs(), {}, [&](Index token, float* weights) {
        for (Index i = 0; i < width; ++i) weights[i] = (weights[i] - means[i]) / spreads[i];
        table.set_weights(outputs[token], weights);
      });
    }
    output_table_ = {table, outputs, means, spreads};

    Linear& layer = model_.output = table.first(std::max<Index>(columns, 1));
    model_.weights_per_step += width * columns;
    const std::vector<float> biases = read_biases("generator", s_.vocab_size);
    for (Index column = 0; column < layer.outputs(); ++column)
      layer.set_bias(column, column < columns ? biases[model_.tokens[column]] : -kInfinity);

    // Whisper's rules read whole rows of logits.
    const bool may_screen = !model_.fp32 && !model_.shortlist && s_.front_end != ModelSettings::kWhisper;
    if (may_screen && columns >= kMinScreenedColumns && layer.inputs() <= kMaxScreenedWidth)
      model_.output_signs = SignTable(layer, model_.arena, pool_);

    model_.logit_offset = new_linear(width, 1, false);
    std::vector<float> weights(model_.logit_offset.inputs());
    for (Index i = 0; i < width; ++i) weights[i] = means[i] / spreads[i];
    model_.logit_offset.allocate(model_.arena);
    model_.logit_offset.set_weights(0, weights.data());
  }

  void undo_standardization(Norm norm) const {
    for (Index i = 0; i < s_.d_model; ++i) {
      norm.gain[i] *= output_table_.spreads[i];
      if (norm.bias) norm.bias[i] *= output_table_.spreads[i];
    }
  }

  // Each feature's mean and standard deviation, over a sample of the output tokens. Those may be few and alike, so the
  // spread is also kept near to that of all tokens, whose embeddings would else be lost.
  void calibrate(const StoredTensor& tensor, float* means, float* spreads) const {
    const Index width = s_.d_model;
    std::vector<float> row(width);
    const auto average = [&](Index tokens, const Placement& token, auto term) {
      const Index count = std::min(tokens, kCalibrationRows);
      std::vector<double> sums(width);
      for (Index n = 0; n < count; ++n) {
        read(tensor, place(token, n * tokens / count) * width, width, row.data());
        for (Index i = 0; i < width; ++i) sums[i] += term(i);
      }
      for (double& sum : sums) sum /= count;
      return sums;
    };
    const Placement output_token = [&](Index column) { return model_.tokens[column]; };
    const auto square = [&](Index i) { return std::pow(double(row[i] - means[i]), 2); };
    std::ranges::copy(average(model_.tokens.size(), output_token, [&](Index i) { return row[i]; }), means);
    std::vector<double> deviations = average(model_.tokens.size(), output_token, square);
    const std::vector<double> of_all = average(s_.vocab_size, {}, square);
    for (Index i = 0; i < width; ++i) deviations[i] = std::sqrt(std::max(deviations[i], of_all[i] / 16));
    const double floor = 1e-3 * std::accumulate(deviations.begin(), deviations.end(), 1e-20) / width;
    for (Index i = 0; i < width; ++i) spreads[i] = std::max(deviations[i], floor);
  }

  Model& model_;
  const ModelSettings& s_;
  Weights weights_;
  std::string output_table_name_;
  Embedding output_table_;
  ThreadPool& pool_;
  std::vector<Buffer> raw_, permuted_;  // for each thread
};

}  // namespace

Model::Model(const ModelSettings& s, Safetensors& weights, bool fp32, ThreadPool& pool)
    : settings(s),
      fp32(fp32),
      heads(s.heads, s.d_k, s.scaled_score ? 1 / std::sqrt(float(s.d_k)) : 1, fp32),
      file(weights.contents) {
  [[maybe_unused]] const FlushDenormals flush;
  Loader(*this, weights, pool).load_model();
}

}  // namespace dragoman::DRAGOMAN_ISA
