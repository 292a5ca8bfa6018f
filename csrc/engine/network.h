// The encoder, and one step of the decoder, for sentences of any lengths and at any positions.
#pragma once

#include "model.h"
#include "sentence.h"

namespace dragoman::engine {

class Network {
 public:
  Network(const Model& model, Team& team);

  // Gives each sentence its memory.
  void encode(const Sentences& sentences);
  // Reads the last token of each hypothesis. Returns a row for each, ready for the generator.
  const Inputs& decode(const Sentences& sentences);
  void forget(Sentence& sentence) { cache_.release(sentence.lease); }

 private:
  // A few rows whose queries look at the same keys.
  struct Glance {
    Range rows;
    Word* const* entries;
    Index keys, position;      // of its first row
    float* weights = nullptr;  // to record, for the first layer
    Index weights_stride = 0;  // to the next layer's
  };
  struct Scratch {
    Buffer rows, scores;
  };

  void begin(Index rows);
  void embed(const Stack& stack, Index row, int token, Index position);
  void normalise(Norm norm, const float* x, float* out) const;
  void read_through(Norm norm);
  Matrix project(const Linear& layer);
  void self_attention(const Stack& stack, const Sublayer& sublayer, Index offset);
  void attention(Matrix queries, const std::vector<Glance>& glances, Index offset, const Stack* relative, Index layer);
  void feed_forward(const Sublayer& sublayer);
  template <class Work>
  void each_row(Work work);

  const Model& model_;
  const Settings& s_;
  Team& team_;
  Cache cache_;
  Inputs inputs_;
  Matrix x_;  // the residual stream
  Buffer x_memory_, projected_memory_, entry_memory_;
  std::vector<Scratch> scratch_;  // for each thread
  std::vector<Word*> entries_;    // where each row's own key and value go
  std::vector<Glance> within_, across_;
};

}  // namespace dragoman::engine
