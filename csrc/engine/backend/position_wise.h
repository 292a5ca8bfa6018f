// The parts of a Transformer that take each position alone: embeddings, norms, projections and feed-forward layers.
#pragma once

#include "common/sigmoids.h"
#include "engine/backend/model.h"

namespace dragoman::DRAGOMAN_ISA {

// In place. With a gate, that follows the hidden values.
void activate(ModelSettings::Activation activation, bool gated, bool fp32, float* hidden, Index width);

// Works on some rows of the residual stream, with the threads of its pool.
class PositionWise {
 public:
  PositionWise(const Model& model, ThreadPool& pool);

  void embed(const Stack& stack, Index row, int token, Index position);
  void add_position(const Stack& stack, Index row, Index position);
  void layer_norm(Norm norm, const float* row, float* out) const;
  // The residual stream, normalized, becomes the inputs. With post-norm it also stays normalized.
  void norm_to_inputs(Norm norm);
  void set_inputs(Matrix rows);
  // Of the inputs. The result is valid until the next projection.
  Matrix project(const Linear& layer);
  // Adds a sublayer's output, made from the inputs, to the residual stream.
  void add_output(const Sublayer& sublayer) { sublayer.output.gemm(pool_, inputs, x, true); }
  void feed_forward(const Sublayer& sublayer);

  // Calls work(row, thread) for each row of the residual stream.
  template <class Work>
  void each_row(Work work) {
    constexpr Index kRowsPerTask = 8;
    pool_.parallel_for(divide_up(x.rows, kRowsPerTask), [&](Index task, int thread) {
      for (Index row = task * kRowsPerTask; row < std::min(x.rows, (task + 1) * kRowsPerTask); ++row) work(row, thread);
    });
  }

  Matrix x;            // the residual stream
  Activations inputs;  // of the next linear layer

 private:
  const ModelSettings& s_;
  const bool fp32_;
  ThreadPool& pool_;
  Buffer projected_buffer_;
  std::vector<Buffer> normed_;  // for each thread
};

}  // namespace dragoman::DRAGOMAN_ISA
