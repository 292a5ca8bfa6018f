#include "network.h"

#include <cmath>

namespace dragoman::engine {
namespace {

constexpr Index kRowsATask = 8;

inline Floats sigmoid(Floats x) {
  const Floats e = exp(-magnitude(x));
  return (x > 0 ? splat(1) : e) / (1 + e);
}

// Φ(x), by Abramowitz and Stegun's formula 7.1.26, which is within 10⁻⁷.
inline Floats normal_distribution(Floats x) {
  const Floats z = magnitude(x) * 0.707106781f, t = 1 / (1 + 0.3275911f * z);
  const Floats series =
      0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
  const Floats tail = 0.5f * t * series * exp(-z * z);
  return x > 0 ? 1 - tail : tail;
}

void activate(const Settings& s, float* hidden, Index width) {
  const auto apply = [=, gated = s.gated](auto function) {
    for (float* at = hidden; at < hidden + width; at += kLanes)
      store(at, gated ? function(load(at)) * load(at + width) : function(load(at)));
  };
  switch (s.activation) {
    case Settings::kRelu: return apply([](Floats x) { return at_least(Floats{}, x); });
    case Settings::kGelu: return apply([](Floats x) { return x * normal_distribution(x); });
    case Settings::kGeluTanh:
      return apply([](Floats x) { return x * sigmoid(x * (1.595769122f + 0.0713548163f * x * x)); });
    case Settings::kSwish: return apply([](Floats x) { return x * sigmoid(x); });
  }
}

}  // namespace

Network::Network(const Model& model, Team& team)
    : model_(model),
      s_(model.settings),
      team_(team),
      cache_(s_.decoder_layers, model.heads.entry_words()),
      inputs_(s_.exact),
      scratch_(team.size()) {}

void Network::encode(const Sentences& sentences) {
  const Stack& stack = model_.encoder;
  Index rows = 0;
  for (const auto& sentence : sentences) rows += sentence->job->source.size();
  begin(rows);
  // The encoder needs a layer's keys and values no longer than that layer.
  const Index words = model_.heads.entry_words();
  Word* passing = entry_memory_.take<Word>(rows * words);
  Index row = 0;
  for (const auto& sentence : sentences) {
    const Index first = row, length = sentence->job->source.size();
    for (const int token : sentence->job->source) {
      embed(stack, row, token, row - first);
      entries_[row] = passing + row * words;
      ++row;
    }
    each_block({first, row}, kMostQueries,
               [&](Range some) { within_.push_back({some, &entries_[first], length, some.begin - first}); });
  }
  for (const Layer& layer : stack.layers) {
    self_attention(stack, layer.self_attention, 0);
    feed_forward(layer.feed_forward);
  }
  read_through(stack.last_norm);

  row = 0;
  for (const auto& sentence : sentences) {
    sentence->memory.resize(sentence->job->source.size());
    for (Word*& entry : sentence->memory) entries_[row++] = entry = cache_.add_entry(sentence->lease);
  }
  for (Index number = 0; number < s_.decoder_layers; ++number) {
    const Matrix projected = project(model_.decoder.layers[number].memory);
    each_row([&](Index i, int) { model_.heads.write_entry(projected[i], entries_[i] + cache_.offset(number)); });
  }
}

const Inputs& Network::decode(const Sentences& sentences) {
  const Stack& stack = model_.decoder;
  Index rows = 0;
  for (const auto& sentence : sentences) rows += sentence->beams.size();
  begin(rows);
  Index row = 0;
  for (const auto& sentence : sentences) {
    const Index position = sentence->length(), keys = sentence->memory.size();
    sentence->first_row = row;
    for (Hypothesis& beam : sentence->beams) {
      embed(stack, row, position ? beam.ids.back() : kStart, position);
      beam.entries.push_back(entries_[row] = cache_.add_entry(sentence->lease));
      within_.push_back({{row, row + 1}, beam.entries.data(), position + 1, position});
      ++row;
    }
    Job& job = *sentence->job;
    float* weights = job.attention.empty() ? nullptr : &job.attention[position * keys];
    each_block({sentence->first_row, row}, kMostQueries, [&](Range some) {
      across_.push_back({some, sentence->memory.data(), keys, 0, weights, Index(job.target.size()) * keys});
    });
  }
  for (Index number = 0; number < s_.decoder_layers; ++number) {
    const Layer& layer = stack.layers[number];
    self_attention(stack, layer.self_attention, cache_.offset(number));
    read_through(layer.cross_attention.norm);
    attention(project(layer.cross_attention.inner), across_, cache_.offset(number), nullptr, number);
    layer.cross_attention.output.multiply(team_, inputs_, x_, true);
    feed_forward(layer.feed_forward);
  }
  read_through(stack.last_norm);
  return inputs_;
}

void Network::begin(Index rows) {
  x_ = x_memory_.matrix(rows, padded(s_.d_model));
  entries_.resize(rows);
  within_.clear(), across_.clear();
}

template <class Work>
void Network::each_row(Work work) {
  team_.run((x_.rows + kRowsATask - 1) / kRowsATask, [&](Index task, int thread) {
    for (Index row = task * kRowsATask; row < std::min(x_.rows, (task + 1) * kRowsATask); ++row) work(row, thread);
  });
}

void Network::embed(const Stack& stack, Index row, int token, Index position) {
  stack.embedding.look_up(token, s_.scale_embeddings ? std::sqrt(float(s_.d_model)) : 1, x_[row]);
  if (stack.positions) add_to(x_[row], stack.positions[position], x_.columns);
  if (stack.embedding_norm) normalise(stack.embedding_norm, x_[row], x_[row]);
}

// The padding has a gain and a bias of 0, and so stays 0.
void Network::normalise(Norm norm, const float* x, float* out) const {
  const Index width = x_.columns;
  Floats totals = {}, squares = {};
  for (Index i = 0; norm.bias && i < width; i += kLanes) totals += load(x + i);
  const float mean = sum(totals) / s_.d_model;
  each_vector(s_.d_model, [&](Index i, auto lanes) {
    const Floats centred = lanes.load(x + i, mean) - mean;
    squares = fused(centred, centred, squares);
  });
  const float scale = 1 / std::sqrt(sum(squares) / s_.d_model + s_.norm_epsilon);
  for (Index i = 0; i < width; i += kLanes)
    store(out + i,
          fused((load(x + i) - mean) * scale, load(norm.gain + i), norm.bias ? load(norm.bias + i) : Floats{}));
}

// The residual stream, normalised, becomes the next layer's input. With post-norm it also stays normalised.
void Network::read_through(Norm norm) {
  inputs_.resize(x_.rows, x_.columns);
  each_row([&](Index row, int thread) {
    float* normed = s_.pre_norm ? scratch_[thread].rows.take<float>(x_.columns) : x_[row];
    if (norm) normalise(norm, x_[row], normed);
    inputs_.set(row, normed);
  });
}

Matrix Network::project(const Linear& layer) {
  const Matrix projected = projected_memory_.matrix(x_.rows, layer.outputs() + kLanes);  // off the cache's stride
  layer.multiply(team_, inputs_, projected);
  return projected;
}

void Network::self_attention(const Stack& stack, const Sublayer& sublayer, Index offset) {
  read_through(sublayer.norm);
  const Matrix projected = project(sublayer.inner);
  each_row(
      [&](Index row, int) { model_.heads.write_entry(projected[row] + model_.heads.width(), entries_[row] + offset); });
  attention(projected, within_, offset, stack.relative_biases ? &stack : nullptr, 0);
  sublayer.output.multiply(team_, inputs_, x_, true);
}

// The result becomes the next layer's input.
void Network::attention(Matrix queries, const std::vector<Glance>& glances, Index offset, const Stack* stack,
                        Index layer) {
  inputs_.resize(x_.rows, model_.heads.width());
  team_.run(glances.size(), [&](Index number, int thread) {
    const Glance& glance = glances[number];
    const Matrix out = scratch_[thread].rows.matrix(glance.rows.size(), model_.heads.width());
    const Relative relative =
        stack ? Relative{stack->relative_biases, &stack->buckets[s_.max_positions - 1 + glance.position]} : Relative{};
    attend(model_.heads, queries.rows_in(glance.rows), {glance.entries, glance.keys, offset}, relative, out,
           glance.weights ? glance.weights + layer * glance.weights_stride : nullptr, scratch_[thread].scores);
    for (Index i = 0; i < out.rows; ++i) inputs_.set(glance.rows.begin + i, out[i]);
  });
}

void Network::feed_forward(const Sublayer& sublayer) {
  read_through(sublayer.norm);
  const Matrix hidden = project(sublayer.inner);
  inputs_.resize(x_.rows, s_.d_ff);
  each_row([&](Index row, int) {
    activate(s_, hidden[row], padded(s_.d_ff));
    inputs_.set(row, hidden[row]);
  });
  sublayer.output.multiply(team_, inputs_, x_, true);
}

}  // namespace dragoman::engine
