#include "engine/backend/long_encoder.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// Enough to hide the fetching of the weights, and few enough that the feed-forward layer's stay in the L2 cache.
constexpr Index kBlockRows = 72;
constexpr Index kQueriesPerTask = 192;
constexpr float kSilentBand = -0.7f;  // SILENCE in audio/frames.py

}  // namespace

Silence::Silence(const Model& model, ThreadPool& pool)
    : heads_(model.heads), positions_(model.settings.source_positions) {
  const ModelSettings& s = model.settings;
  const Index layer_words = heads_.count * PackedHead::words(heads_, positions_);
  encoder_ = buffer_.get<Word>((s.encoder_layers + s.decoder_layers) * layer_words);
  decoder_ = encoder_ + s.encoder_layers * layer_words;
  const std::vector<float> frames(positions_ * s.frame_width(), kSilentBand);
  const Job job{.frames = {frames.data(), std::size_t(positions_), std::size_t(s.frame_width())}};
  LongEncoder(model, std::nullopt, pool).encode(job, decoder_, encoder_);
}

LongEncoder::LongEncoder(const Model& model, const std::optional<Silence>& silence, ThreadPool& pool)
    : model_(model), heads_(model.heads), silence_(silence), pool_(pool) {
  for (int thread = 0; thread < pool.size(); ++thread) workspaces_.emplace_back(model);
}

Index LongEncoder::memory_words(const Model& model, const Job& job) {
  return model.settings.decoder_layers * model.heads.count * PackedHead::words(model.heads, job.source_length());
}

void LongEncoder::encode(const Job& job, Word* memory, Word* own_memory) {
  const Stack& stack = model_.encoder;
  const Index length = job.source_length(), width = padded(model_.settings.d_model);
  x_ = {x_buffer_.get<float>(length * width), length, width, width};
  by_head_ = by_head_buffer_.get<float>(3 * heads_.count * length * heads_.head_width());
  const Index layer_words = heads_.count * PackedHead::words(heads_, length);
  if (stack.relative_biases) list_relative_biases();

  const auto start_layer = [&](Workspace& own, Range block, const Layer& layer) {
    own.rows.norm_to_inputs(layer.self_attention.norm);
    project_to_heads(own, block, layer.self_attention.input, kQueries);
  };
  each_row_block([&](Workspace& own, Range block) {
    if (job.frames.values) {
      own.front_end.embed(job.frames, block);
    } else {
      for (Index i = block.begin; i < block.end; ++i) own.rows.embed(stack, i - block.begin, job.source[i], i);
    }
    start_layer(own, block, stack.layers.front());
  });
  for (std::size_t number = 0; number < stack.layers.size(); ++number) {
    self_attention(number, Silence::pads(model_.settings, job),
                   own_memory ? own_memory + number * layer_words : packed_buffer_.get<Word>(layer_words));
    each_row_block([&](Workspace& own, Range block) {
      finish_layer(own, block, stack.layers[number]);
      if (number + 1 < stack.layers.size()) return start_layer(own, block, stack.layers[number + 1]);
      for (Index i = block.begin; i < block.end; ++i) own.rows.layer_norm(stack.final_norm, x_[i], x_[i]);
    });
  }
  for (Index number = 0; number < model_.settings.decoder_layers; ++number) {
    each_row_block([&](Workspace& own, Range block) {
      own.rows.set_inputs(own.rows.x);
      project_to_heads(own, block, model_.decoder.layers[number].cross_kv, kKeys);
    });
    pack_heads(memory + number * layer_words);
  }
}

Matrix LongEncoder::head_rows(Part part, Index head) const {
  const Index width = heads_.head_width();
  return {by_head_ + (part * heads_.count + head) * head_stride(), x_.rows, width, width};
}

template <class Work>
void LongEncoder::each_row_block(Work work) {
  // As many blocks for each thread, since a short recording has only a few.
  const Index blocks = round_up(divide_up(x_.rows, kBlockRows), pool_.size());
  const Index size = round_up(divide_up(x_.rows, blocks), kEngineTileRows);
  pool_.parallel_for(divide_up(x_.rows, size), [&](Index number, int thread) {
    const Range block{number * size, std::min(x_.rows, (number + 1) * size)};
    workspaces_[thread].rows.x = x_.rows_in(block);
    work(workspaces_[thread], block);
  });
}

// The layer gives the parts from `first` on.
void LongEncoder::project_to_heads(Workspace& own, Range block, const Linear& layer, Part first) {
  const Matrix projected = own.rows.project(layer);
  for (int part = first; part <= kValues; ++part) {
    const Matrix from = projected.columns_in({(part - first) * heads_.width(), (part - first + 1) * heads_.width()});
    heads_.split(from, head_rows(Part(part), 0).rows_in(block), head_stride());
  }
}

void LongEncoder::pack_heads(Word* memory) {
  pool_.parallel_for(heads_.count, [&](Index head, int) {
    PackedHead(heads_, x_.rows, memory, head).pack(head_rows(kKeys, head), head_rows(kValues, head));
  });
}

void LongEncoder::list_relative_biases() {
  const Stack& stack = model_.encoder;
  const Index length = x_.rows;
  biases_ = bias_buffer_.matrix(heads_.count, length + padded(length));
  for (Index head = 0; head < heads_.count; ++head) {
    for (Index ahead = 1 - length; ahead < length; ++ahead) {
      const Index bucket = stack.relative_buckets[model_.settings.max_positions - 1 - ahead];
      const Floats group = stack.relative_biases[bucket * heads_.groups + head / heads_.per_group];
      biases_[head][length - 1 + ahead] = group[head % heads_.per_group];
    }
  }
}

void LongEncoder::self_attention(Index layer, bool is_padded, Word* packed) {
  const Index length = x_.rows, tasks_per_head = divide_up(length, kQueriesPerTask);
  pack_heads(packed);
  pool_.parallel_for(heads_.count * tasks_per_head, [&](Index task, int thread) {
    const Index head = task / tasks_per_head, first = task % tasks_per_head * kQueriesPerTask;
    const Matrix queries = head_rows(kQueries, head).rows_in({first, std::min(length, first + kQueriesPerTask)});
    const float* biases = biases_ ? biases_[head] + length - 1 - first : nullptr;
    const auto padding = is_padded ? std::optional(silence_->encoder_head(layer, head)) : std::nullopt;
    PackedHead(heads_, length, packed, head)
        .attend(queries, queries, {.biases = biases, .padding = padding}, workspaces_[thread].attention);
  });
}

void LongEncoder::finish_layer(Workspace& own, Range block, const Layer& layer) {
  const Matrix attended = own.attended.matrix(block.size(), heads_.width());
  heads_.concat(head_rows(kQueries, 0).rows_in(block), head_stride(), attended);
  own.rows.set_inputs(attended);
  own.rows.add_output(layer.self_attention);
  own.rows.feed_forward(layer.feed_forward);
}

}  // namespace dragoman::DRAGOMAN_ISA
