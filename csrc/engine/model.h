// A Transformer's weights, read from its file and packed once. Never changed after that, so threads may share it.
#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "attention.h"
#include "linear.h"

namespace dragoman::engine {

constexpr int kStart = 1, kEnd = 2;  // BOS and EOS

// As in settings.py.
struct Settings {
  Index vocab_size, d_model, d_ff, heads, d_k, encoder_layers, decoder_layers, max_positions, relative_buckets;
  bool pre_norm, scaled_score, gated, biases, rms, embedding_norm, scale_embeddings, exact;
  enum Activation { kRelu, kGelu, kGeluTanh, kSwish } activation;
  enum Positions { kSinusoidal, kLearned, kRelative } positions;
  float norm_epsilon;
};

// Where the weights come from. Sizes follow from the settings alone, so a wrong offset can only read wrong numbers.
struct Stored {
  int file;
  std::map<std::string, Index> offsets;
  std::vector<int> writable;    // the tokens that the model may write
  std::vector<int> buckets[2];  // the encoder's and the decoder's, for distances from 1 - max_positions on
};

// what() is the name of an array that holds NaN or infinity, or is empty if the file could not be read.
struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Norm {
  float *gain = nullptr, *bias = nullptr;
  explicit operator bool() const { return gain; }
};

// `norm` is the one that comes just before it: its own with pre-norm, and the last sublayer's with post-norm.
struct Sublayer {
  Norm norm;
  Linear inner, output;
};

struct Layer {
  Sublayer self_attention;   // whose inner layer makes the query, the key and the value
  Sublayer cross_attention;  // the query alone
  Linear memory;             // the key and the value of a source token
  Sublayer feed_forward;     // with the gate after the hidden values
};

struct Stack {
  Table embedding;
  Matrix positions;
  Norm embedding_norm, last_norm;
  const Floats* relative_biases = nullptr;
  std::vector<int> buckets;
  std::vector<Layer> layers;
};

struct Model {
  Model(const Settings& settings, const Stored& stored, Team& team);

  const Settings settings;
  const Heads heads;
  Arena arena;
  Stack encoder, decoder;
  Linear generator;                  // with a column for each token that may be written, and for no other
  Linear logit_offset;               // its one output is what all the generator's logits lack of the model's own
  std::vector<int> tokens, columns;  // from one to the other; -1 for a token without a column
  Index step_weights = 0;            // that each written token meets
};

}  // namespace dragoman::engine
