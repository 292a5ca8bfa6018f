// What the engine needs of a model's config.json. docs/model-folder.md describes the keys.
#pragma once

#include <dragoman.h>

#include <string_view>
#include <vector>

#include "common/index.h"

namespace dragoman {

constexpr int kMaxPositions = 1024;        // of any model's text
constexpr int kMaxSourcePositions = 1500;  // of a recording

// The table "model".
struct ModelSettings {
  Index vocab_size, d_model, d_ff, heads, d_k, encoder_layers, decoder_layers;
  Index max_positions, source_positions, position_offset, mel_bands, relative_buckets, relative_distance;
  enum Activation { kRelu, kGelu, kGeluTanh, kSwish } activation;
  enum Positions { kSinusoidal, kLearned, kRelative } positions;
  bool pre_norm, rms_norm, embedding_norm, scaled_score, scale_embeddings, gated, biases, tie_embeddings, tie_generator;
  bool ssru, tensor2tensor, speech, pad_source;
  enum FrontEnd { kSpeechTransformer, kWhisper } front_end;
  float norm_epsilon;

  // Of the frames that make one position of the encoder, side by side.
  Index frame_width() const { return (front_end == kWhisper ? 2 : 4) * mel_bands; }
  Index second_convolution_taps() const { return front_end == kWhisper ? 3 : 6; }
};

struct Config {
  // Throws DRAGOMAN_DAMAGED, or DRAGOMAN_UNSUPPORTED for a sound model that the engine cannot run.
  explicit Config(std::string_view text);
  Config(const Config&) = delete;

  ModelSettings model;
  dragoman_search_options search;  // which points into the lists
  std::vector<int> opening, banned, banned_first, penalized;
  bool custom;
};

// T5's relative position buckets, for each distance from query back to key, from 1 - max_positions on.
std::vector<int> relative_position_buckets(const ModelSettings& s, bool bidirectional);

}  // namespace dragoman
