#include "model.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <functional>
#include <utility>

namespace dragoman::engine {
namespace {

constexpr Index kRowsAtOnce = 64, kSampledRows = 1024;

// Reads a few rows at a time, so that the float32 weights are never all in memory.
class Loader {
 public:
  Loader(Model& model, const Stored& stored, Team& team)
      : model_(model), s_(model.settings), stored_(stored), team_(team), read_(team.size()), rows_(team.size()) {}

  void fill() {
    model_.encoder.embedding = table("source_embedding.weight");
    const bool tied = offset("source_embedding.weight") == offset("target_embedding.weight");
    model_.decoder.embedding = tied ? model_.encoder.embedding : table("target_embedding.weight");
    stack(model_.encoder, "encoder", "positions", false);
    stack(model_.decoder, "decoder", "target_positions", true);
    generator();
  }

 private:
  using Place = std::function<Index(Index)>;

  Index offset(const std::string& name) const { return stored_.offsets.at(name); }

  void read(const std::string& name, Index first, Index count, float* out) const {
    for (Index done = 0, bytes = count * sizeof(float); done < bytes;) {
      const Index got =
          pread(stored_.file, reinterpret_cast<char*>(out) + done, bytes - done, offset(name) + 4 * first + done);
      if (got == 0 || (got < 0 && errno != EINTR)) throw Damaged("");
      done += std::max<Index>(got, 0);
    }
    Words highest = {};
    each_vector(count, [&](Index i, auto lanes) {
      const Words exponents = Words(lanes.load(out + i)) & 0x7F800000;
      highest = highest > exponents ? highest : exponents;
    });
    if (largest(Floats(highest)) == kInfinity) throw Damaged(name);
  }

  // Calls take(row, values) with each row of a matrix, laid out in `width` by `place`, or else as it is.
  template <class Take>
  void each_row(const std::string& name, Index rows, Index columns, Index width, const Place& place, Take take) {
    std::vector<Index> places(place ? columns : 0);
    for (std::size_t i = 0; i < places.size(); ++i) places[i] = place(i);
    team_.run((rows + kRowsAtOnce - 1) / kRowsAtOnce, [&](Index task, int thread) {
      const Index first = task * kRowsAtOnce, count = std::min(kRowsAtOnce, rows - first);
      float *values = read_[thread].take<float>(count * columns), *laid = rows_[thread].take<float>(width);
      read(name, first * columns, count * columns, values);
      std::fill_n(laid, width, 0.0f);
      for (Index row = first; row < first + count; ++row, values += columns) {
        if (!place && width != columns) std::copy_n(values, columns, laid);
        for (std::size_t i = 0; i < places.size(); ++i) laid[places[i]] = values[i];
        take(row, place || width != columns ? laid : values);
      }
    });
  }

  float* vector(const std::string& name, Index count) {
    float* values = model_.arena.take<float>(padded(count));
    read(name, 0, count, values);
    return values;
  }

  Norm norm(const std::string& name) {
    return {vector(name + ".weight", s_.d_model), s_.rms ? nullptr : vector(name + ".bias", s_.d_model)};
  }

  Table table(const std::string& name) {
    Table table(model_.arena, s_.exact, s_.vocab_size, s_.d_model);
    each_row(name, s_.vocab_size, s_.d_model, padded(s_.d_model), {},
             [&](Index row, const float* values) { table.set(row, values); });
    return table;
  }

  Linear linear(Index inputs, Index outputs, bool in_each_step) {
    model_.step_weights += in_each_step * inputs * outputs;
    return {model_.arena, s_.exact, inputs, outputs};
  }

  void fill(Linear& layer, const std::string& name, Index outputs, Index inputs, const Place& output_place,
            const Place& input_place = {}) {
    std::vector<float> biases(outputs);
    if (s_.biases) read(name + ".bias", 0, outputs, biases.data());
    each_row(name + ".weight", outputs, inputs, layer.inputs(), input_place, [&](Index row, const float* weights) {
      const Index place = output_place ? output_place(row) : row;
      layer.set_weights(place, weights);
      layer.set_bias(place, biases[row]);
    });
  }

  // Most of what 8 bits lose, they lose here: a few inputs are far larger than the rest, and their weights far smaller.
  // So each input's weights are brought to a mean of 0, which no softmax notices, and to a spread of 1, which the
  // last norm makes up for.
  void generator() {
    const Index count = model_.tokens.size(), width = s_.d_model;
    std::vector<float> means(width), shares(width, 1), biases(s_.vocab_size);
    if (!s_.exact && count > 1) {
      const std::vector<double> spreads = sample_generator(means);
      const double least = 1e-3 * std::accumulate(spreads.begin(), spreads.end(), 1e-20) / width;
      for (Index i = 0; i < width; ++i) {
        shares[i] = 1 / std::max(spreads[i], least);
        for (float* numbers : {model_.decoder.last_norm.gain, model_.decoder.last_norm.bias})
          if (numbers) numbers[i] /= shares[i];
      }
    }
    Linear& layer = model_.generator = linear(width, std::max<Index>(count, 1), true);
    if (s_.biases) read("generator.bias", 0, s_.vocab_size, biases.data());
    each_row("generator.weight", s_.vocab_size, width, layer.inputs(), {}, [&](Index token, float* weights) {
      if (model_.columns[token] < 0) return;
      for (Index i = 0; i < width; ++i) weights[i] = (weights[i] - means[i]) * shares[i];
      layer.set_weights(model_.columns[token], weights);
      layer.set_bias(model_.columns[token], biases[token]);
    });
    for (Index column = count; column < layer.outputs(); ++column) layer.set_bias(column, -kInfinity);

    Linear& offset = model_.logit_offset = linear(width, 1, false);
    std::vector<float> weights(offset.inputs());
    for (Index i = 0; i < width; ++i) weights[i] = means[i] * shares[i];
    offset.set_weights(0, weights.data());
  }

  // The standard deviation of each input's weights, and their mean.
  std::vector<double> sample_generator(std::vector<float>& means) const {
    const Index width = s_.d_model, count = std::min<Index>(model_.tokens.size(), kSampledRows);
    std::vector<double> sums(width), squares(width);
    std::vector<float> row(width);
    for (Index n = 0; n < count; ++n) {
      read("generator.weight", model_.tokens[n * model_.tokens.size() / count] * width, width, row.data());
      for (Index i = 0; i < width; ++i) sums[i] += row[i], squares[i] += double(row[i]) * row[i];
    }
    for (Index i = 0; i < width; ++i) {
      const double mean = means[i] = sums[i] / count;
      squares[i] = std::sqrt(std::max(squares[i] / count - mean * mean, 0.0));
    }
    return squares;
  }

  Linear into_heads(const std::string& name, std::vector<const char*> parts, bool in_each_step) {
    const Heads& heads = model_.heads;
    Linear layer = linear(s_.d_model, parts.size() * heads.width(), in_each_step);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      fill(layer, name + parts[i], heads.count * heads.size, s_.d_model,
           [&](Index feature) { return i * heads.width() + heads.place(feature); });
    }
    return layer;
  }

  void attention(Sublayer& sublayer, const std::string& name, std::vector<const char*> parts, bool decodes) {
    const Heads& heads = model_.heads;
    sublayer.inner = into_heads(name, parts, decodes);
    sublayer.output = linear(heads.width(), s_.d_model, decodes);
    fill(sublayer.output, name + "output", s_.d_model, heads.count * heads.size, {},
         [&](Index feature) { return heads.place(feature); });
  }

  void feed_forward(Sublayer& sublayer, const std::string& name, bool decodes) {
    const Index hidden = padded(s_.d_ff);
    sublayer.inner = linear(s_.d_model, hidden * (1 + s_.gated), decodes);
    fill(sublayer.inner, name + "inner", s_.d_ff, s_.d_model, {});
    if (s_.gated) fill(sublayer.inner, name + "gate", s_.d_ff, s_.d_model, [&](Index row) { return hidden + row; });
    sublayer.output = linear(s_.d_ff, s_.d_model, decodes);
    fill(sublayer.output, name + "output", s_.d_model, s_.d_ff, {});
  }

  void stack(Stack& stack, const std::string& name, const std::string& positions_name, bool decodes) {
    if (s_.positions == Settings::kRelative) {
      relative(stack, name + ".layers.0.self_attention.heads.relative.table.weight");
      stack.buckets = stored_.buckets[decodes];
    } else {
      const bool shared = decodes && s_.positions == Settings::kSinusoidal;
      stack.positions = shared ? model_.encoder.positions : positions(positions_name + ".table.weight");
    }
    if (s_.embedding_norm) stack.embedding_norm = norm(positions_name + ".norm");
    stack.layers.resize(decodes ? s_.decoder_layers : s_.encoder_layers);
    for (std::size_t number = 0; number < stack.layers.size(); ++number) {
      Layer& layer = stack.layers[number];
      const std::string at = name + ".layers." + std::to_string(number) + ".";
      std::vector sublayers{&layer.self_attention, &layer.feed_forward};
      attention(layer.self_attention, at + "self_attention.", {"query", "key", "value"}, decodes);
      if (decodes) {
        attention(layer.cross_attention, at + "cross_attention.", {"query"}, true);
        layer.memory = into_heads(at + "cross_attention.", {"key", "value"}, false);
        sublayers.insert(sublayers.begin() + 1, &layer.cross_attention);
      }
      feed_forward(layer.feed_forward, at + "feed_forward.", decodes);
      for (std::size_t i = 0; i < sublayers.size(); ++i) {
        const Norm own = norm(at + "residuals." + std::to_string(i) + ".norm");
        sublayers[i]->norm = s_.pre_norm ? own : std::exchange(stack.last_norm, own);
      }
    }
    if (s_.pre_norm) stack.last_norm = norm(name + ".norm");
  }

  Matrix positions(const std::string& name) {
    const Index width = padded(s_.d_model), length = s_.max_positions;
    const Matrix table{model_.arena.take<float>(length * width), length, width, width};
    if (s_.positions == Settings::kLearned) {
      each_row(name, length, s_.d_model, width, {},
               [&](Index row, const float* values) { std::copy_n(values, width, table[row]); });
      return table;
    }
    for (Index i = 0; i + 1 < s_.d_model; i += 2) {  // each position turns the last one by the same angle
      const double angle = std::pow(10000.0, -double(i) / s_.d_model), sin = std::sin(angle), cos = std::cos(angle);
      double y = 0, x = 1;
      for (Index position = 0; position < length; ++position) {
        table[position][i] = y, table[position][i + 1] = x;
        x = x * cos - std::exchange(y, y * cos + x * sin) * sin;
      }
    }
    return table;
  }

  void relative(Stack& stack, const std::string& name) {
    const Heads& heads = model_.heads;
    const float* table = vector(name, s_.relative_buckets * heads.count);
    Floats* biases = model_.arena.take<Floats>(s_.relative_buckets * heads.groups);
    for (Index i = 0; i < s_.relative_buckets * heads.groups; ++i)
      for (int lane = 0; lane < kLanes; ++lane) biases[i][lane] = table[i * heads.together + lane % heads.together];
    stack.relative_biases = biases;
  }

  Model& model_;
  const Settings& s_;
  const Stored& stored_;
  Team& team_;
  std::vector<Buffer> read_, rows_;  // for each thread
};

}  // namespace

Model::Model(const Settings& s, const Stored& stored, Team& team)
    : settings(s),
      heads(s.heads, s.d_k, s.scaled_score ? 1 / std::sqrt(float(s.d_k)) : 1, s.exact),
      tokens(stored.writable),
      columns(s.vocab_size, -1) {
  [[maybe_unused]] const FlushDenormals flush;
  for (std::size_t column = 0; column < tokens.size(); ++column) columns[tokens[column]] = column;
  Loader(*this, stored, team).fill();
}

}  // namespace dragoman::engine
