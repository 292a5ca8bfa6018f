#include "engine/backend/transformer.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// One layer's part of the weights that are to be recorded, if any are.
Matrix weights_in_layer(Matrix weights, Index layer, Index keys) {
  return weights ? weights.columns_in({layer * keys, (layer + 1) * keys}) : weights;
}

}  // namespace

Transformer::Transformer(const Model& model, const std::optional<Silence>& silence, ThreadPool& pool)
    : model_(model),
      s_(model.settings),
      silence_(silence),
      pool_(pool),
      kv_cache_(s_.decoder_layers, kv_entry_words(model)),
      rows_(model, pool),
      long_encoder_(model, silence, pool),
      scratch_(pool.size()) {}

void Transformer::encode(const Sentences& sentences) {
  std::vector<Sentence*> short_ones;
  for (const auto& sentence : sentences) {
    if (is_long(*sentence->job))
      encode_long(*sentence);
    else
      short_ones.push_back(sentence.get());
  }
  if (!short_ones.empty()) encode_short(short_ones);
}

void Transformer::release(Sentence& sentence) {
  kv_cache_.release(sentence.pages);
  if (sentence.packed_memory) free_memories_.push_back(std::move(sentence.packed_buffer));
}

void Transformer::encode_long(Sentence& sentence) {
  if (!free_memories_.empty()) {
    sentence.packed_buffer = std::move(free_memories_.back());
    free_memories_.pop_back();
  }
  sentence.packed_memory = sentence.packed_buffer.get<Word>(LongEncoder::memory_words(model_, *sentence.job));
  long_encoder_.encode(*sentence.job, sentence.packed_memory);
}

void Transformer::encode_short(const std::vector<Sentence*>& sentences) {
  const Stack& stack = model_.encoder;
  Index rows = 0;
  for (const Sentence* sentence : sentences) rows += sentence->job->source.size();
  start_batch(rows);
  // The encoder needs a layer's keys and values no longer than that layer.
  const Index words = model_.heads.entry_words();
  Word* encoder_kv = encoder_kv_buffer_.get<Word>(rows * words);
  Index row = 0;
  for (const Sentence* sentence : sentences) {
    const Index first = row, length = sentence->job->source.size();
    for (const int token : sentence->job->source) {
      rows_.embed(stack, row, token, row - first);
      kv_entries_[row] = encoder_kv + row * words;
      ++row;
    }
    each_block({first, row}, kMaxQueries, [&](Range queries) {
      self_attention_tasks_.push_back({queries, &kv_entries_[first], length, queries.begin - first});
    });
  }
  for (const Layer& layer : stack.layers) {
    self_attention(stack, layer.self_attention, 0);
    rows_.feed_forward(layer.feed_forward);
  }
  rows_.norm_to_inputs(stack.final_norm);

  row = 0;
  for (Sentence* sentence : sentences) {
    sentence->memory.resize(sentence->job->source.size());
    for (Word*& entry : sentence->memory) kv_entries_[row++] = entry = kv_cache_.add_entry(sentence->pages);
  }
  for (Index number = 0; number < s_.decoder_layers; ++number) {
    const Matrix projected = rows_.project(model_.decoder.layers[number].cross_kv);
    rows_.each_row(
        [&](Index i, int) { model_.heads.write_entry(projected[i], kv_entries_[i] + kv_cache_.offset(number)); });
  }
}

const Activations& Transformer::decode(const Sentences& sentences) {
  const Stack& stack = model_.decoder;
  Index rows = 0;
  for (const auto& sentence : sentences) rows += sentence->beams.size();
  start_batch(rows);
  Index row = 0;
  for (const auto& sentence : sentences) {
    const Index position = sentence->length();
    sentence->first_row = row;
    for (Hypothesis& beam : sentence->beams) {
      rows_.embed(stack, row, position > 0 ? beam.ids.back() : kBos, position);
      beam.kv_entries.push_back(kv_entries_[row] = kv_cache_.add_entry(sentence->pages));
      self_attention_tasks_.push_back({{row, row + 1}, beam.kv_entries.data(), position + 1, position});
      ++row;
    }
    plan_cross_attention(*sentence);
  }
  // Head by head, so that the silence which all sentences share stays in the cache.
  std::ranges::sort(blocked_tasks_, {}, [](const BlockedTask& task) { return task.heads.begin; });
  for (Index number = 0; number < s_.decoder_layers; ++number) {
    const Layer& layer = stack.layers[number];
    if (s_.ssru)
      ssru(layer.self_attention, kv_cache_.offset(number));
    else
      self_attention(stack, layer.self_attention, kv_cache_.offset(number));
    cross_attention(layer.cross_attention, number);
    rows_.feed_forward(layer.feed_forward);
  }
  rows_.norm_to_inputs(stack.final_norm);
  return rows_.inputs;
}

void Transformer::start_batch(Index rows) {
  rows_.x = x_buffer_.matrix(rows, padded(s_.d_model));
  kv_entries_.resize(rows);
  self_attention_tasks_.clear();
  cross_attention_tasks_.clear();
  blocked_tasks_.clear();
}

void Transformer::plan_cross_attention(Sentence& sentence) {
  Job& job = *sentence.job;
  const Range rows{sentence.first_row, sentence.first_row + Index(sentence.beams.size())};
  const Index keys = job.source_length();
  Matrix weights;
  if (sentence.attention) {
    for (Hypothesis& beam : sentence.beams) beam.last_row = sentence.attention->add_row(beam.last_row);
    weights = sentence.attention->rows(sentence.beams[0].last_row, rows.size());
  }
  if (sentence.packed_memory) {
    // Recorded weights are a sum over the heads, which one thread must take in order.
    each_block({0, s_.heads}, weights ? s_.heads : 1, [&](Range heads) {
      blocked_tasks_.push_back({rows, heads, sentence.packed_memory, keys, Silence::pads(s_, job), weights});
    });
  } else {
    each_block({0, rows.size()}, kMaxQueries, [&](Range beams) {
      const Range queries{rows.begin + beams.begin, rows.begin + beams.end};
      cross_attention_tasks_.push_back(
          {queries, sentence.memory.data(), keys, 0, weights ? weights.rows_in(beams) : weights});
    });
  }
}

void Transformer::self_attention(const Stack& stack, const Sublayer& sublayer, Index offset) {
  rows_.norm_to_inputs(sublayer.norm);
  const Matrix projected = rows_.project(sublayer.input);
  rows_.each_row([&](Index row, int) {
    model_.heads.write_entry(projected[row] + model_.heads.width(), kv_entries_[row] + offset);
  });
  attention(projected, self_attention_tasks_, offset, stack.relative_biases ? &stack : nullptr, 0);
  rows_.add_output(sublayer);
}

// c = f c + (1 - f) x W, with f = sigmoid(x W_f + b_f); the output is max(0, c). The last token's entry has the old c,
// so the state follows its hypothesis through a beam as keys and values do.
void Transformer::ssru(const Sublayer& sublayer, Index offset) {
  rows_.norm_to_inputs(sublayer.norm);
  const Matrix projected = rows_.project(sublayer.input), x = rows_.x;
  rows_.each_row([&](Index row, int) {
    const AttentionTask& history = self_attention_tasks_[row];
    const Word* before = history.position > 0 ? history.entries[history.position - 1] + offset : nullptr;
    for (Index i = 0; i < x.columns; i += kLanes) {
      const Floats input = load(projected[row] + i), forget = logistic(load(projected[row] + x.columns + i)).value;
      const Floats cell = fma(forget, (before ? load(before + i) : Floats{}) - input, input);
      store(kv_entries_[row] + offset + i, cell);
      store(x[row] + i, load(x[row] + i) + max(Floats{}, cell));
    }
  });
}

void Transformer::cross_attention(const Sublayer& sublayer, Index layer) {
  rows_.norm_to_inputs(sublayer.norm);
  const Matrix queries = rows_.project(sublayer.input);
  attention(queries, cross_attention_tasks_, kv_cache_.offset(layer), nullptr, layer);
  if (!blocked_tasks_.empty()) blocked_attention(queries, layer);
  rows_.add_output(sublayer);
}

// The result becomes the next layer's input. `stack` is given if it has relative positions.
void Transformer::attention(Matrix queries, const std::vector<AttentionTask>& tasks, Index offset, const Stack* stack,
                            Index layer) {
  rows_.inputs.resize(queries.rows, model_.heads.width());
  pool_.parallel_for(tasks.size(), [&](Index number, int thread) {
    const AttentionTask& task = tasks[number];
    const Matrix out = scratch_[thread].rows.matrix(task.rows.size(), model_.heads.width());
    const RelativeBias relative =
        stack ? RelativeBias{stack->relative_biases, &stack->relative_buckets[s_.max_positions - 1 + task.position]}
              : RelativeBias{};
    attend(model_.heads, queries.rows_in(task.rows), {task.entries, task.keys, offset}, relative, out,
           weights_in_layer(task.weights, layer, task.keys), scratch_[thread].scores);
    for (Index i = 0; i < out.rows; ++i) rows_.inputs.set(task.rows.begin + i, out[i]);
  });
}

// Sets the inputs that `attention` has left out. A head's keys and values are read once for a whole beam.
void Transformer::blocked_attention(Matrix queries, Index layer) {
  const HeadLayout& heads = model_.heads;
  const Matrix by_head = attended_buffer_.matrix(heads.count * queries.rows, heads.head_width());
  const auto head_rows = [&](Index head, Range rows) {
    return by_head.rows_in({head * queries.rows + rows.begin, head * queries.rows + rows.end});
  };
  const Index stride = queries.rows * by_head.stride;
  heads.split(queries, head_rows(0, {0, queries.rows}), stride);
  pool_.parallel_for(blocked_tasks_.size(), [&](Index number, int thread) {
    const BlockedTask& task = blocked_tasks_[number];
    const Matrix weights = weights_in_layer(task.weights, layer, task.keys);
    for (Index head = task.heads.begin; head < task.heads.end; ++head) {
      const Matrix own = head_rows(head, task.rows);
      const auto padding = task.is_padded ? std::optional(silence_->decoder_head(layer, head)) : std::nullopt;
      PackedHead(heads, task.keys, task.memory, layer * heads.count + head)
          .attend(own, own, {.weights = weights, .padding = padding}, scratch_[thread].blocked);
    }
  });
  for (const BlockedTask& task : blocked_tasks_) {
    if (task.heads.begin > 0) continue;
    const Matrix out = queries.rows_in(task.rows);
    heads.concat(head_rows(0, task.rows), stride, out);
    for (Index i = 0; i < out.rows; ++i) rows_.inputs.set(task.rows.begin + i, out[i]);
  }
}

}  // namespace dragoman::DRAGOMAN_ISA
