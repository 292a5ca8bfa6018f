// A Transformer's weights, read from its file and packed once, or used where they lie in a model file. Never changed
// after that, so threads may share it.
#pragma once

#include "engine/backend/attention.h"
#include "engine/backend/screening.h"
#include "engine/config.h"
#include "engine/safetensors.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr int kBos = DRAGOMAN_BOS, kEos = DRAGOMAN_EOS;
constexpr int kNoColumn = -1;

// LayerNorm, or RMSNorm if it has no bias.
struct Norm {
  float *gain = nullptr, *bias = nullptr;
  float epsilon = 0;
  explicit operator bool() const { return gain; }
};

// `norm` is the one that comes just before it: its own with pre-norm, and the last sublayer's with post-norm.
struct Sublayer {
  Norm norm;
  Linear input, output;
};

struct Layer {
  Sublayer self_attention;   // whose input layer is a fused QKV projection; or an SSRU, with W and then W_f
  Sublayer cross_attention;  // the query alone
  Linear cross_kv;           // the key and the value of a source token
  Sublayer feed_forward;     // with the gate after the hidden values
};

// The encoder or the decoder.
struct Stack {
  Embedding embedding;
  Matrix positions;
  Norm embedding_norm, final_norm;
  const Floats* relative_biases = nullptr;
  std::vector<int> relative_buckets;
  std::vector<Layer> layers;
};

// Any sentence may write `always`, and one with the source token s also `tokens` from offsets[s] to offsets[s + 1].
struct ShortlistTables {
  std::vector<int> always, offsets, tokens;
  explicit operator bool() const { return !offsets.empty(); }
};

struct Model {
  Model(const ModelSettings& settings, Safetensors& weights, bool fp32, ThreadPool& pool);

  const ModelSettings settings;
  const bool fp32;
  const HeadLayout heads;
  WeightArena arena;
  const std::shared_ptr<const char> file;        // if weights are borrowed from it
  Linear first_convolution, second_convolution;  // of a speech model, in place of the encoder's embedding
  Norm front_end_norm;
  Stack encoder, decoder;
  Linear output;                     // with a column for each token that may be written, and for no other
  SignTable output_signs;            // if searches screen that layer
  Linear logit_offset;               // its one output is what all those logits lack of the model's own
  std::vector<int> tokens, columns;  // from one to the other
  Index weights_per_step = 0;        // that each written token meets
  ShortlistTables shortlist;
};

}  // namespace dragoman::DRAGOMAN_ISA
