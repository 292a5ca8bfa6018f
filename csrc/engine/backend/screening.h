// Screening the output layer: a cheap estimate of every logit tells which few panels are worth multiplying.
//
// Of each column only the signs of its weights are kept, and one scale: w ≈ a sign(w), with a = |w|² / Σ|w|. Then
// a sign(w)·x estimates w·x without bias, and errs by about 0.6 a |x| (RaBitQ: Gao and Long 2024). Four signs choose
// one of 16 sums of four inputs, so one byte shuffle does the work of four dot products (André et al. 2015).
#pragma once

#include "engine/backend/linear.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr Index kMaxScreenedWidth = 2048;  // inputs

// A group is kLanes panels. Each lane is one panel's, so that reducing a panel takes no horizontal step.
struct SignTable {
  SignTable() = default;
  SignTable(const Linear& layer, WeightArena& arena, ThreadPool& pool);
  explicit operator bool() const { return groups > 0; }

  Index groups = 0, panels = 0;
  Index width = 0;                              // bytes of a column
  Words* signs = nullptr;                       // [group][column / 4][byte], with four columns in a word
  Floats *scales = nullptr, *biases = nullptr;  // [group][column]
};

// The estimates for the rows of one step. A panel that is picked for a row is added to a list, and never picked again.
class Screening {
 public:
  Screening(const SignTable& table, bool with_mass, ThreadPool& pool);

  void estimate(const Activations& inputs);

  void pick_column(Index row, int column, std::vector<int>& panels);
  // The likeliest panels in which a column may come near `logit`. About `count`, or fewer if they lead by far.
  void pick_best(Index row, Index count, float logit, std::vector<int>& panels);

  // The log-sum-exp of the panels that were not picked, if `with_mass`.
  float log_unpicked(Index row) const;

 private:
  struct Query {
    float step, norm;  // the quantization step of its look-up tables, and its length
  };

  void prepare(const Activations& inputs, Index row);
  template <bool kWithMass, bool kOneChunk>
  void estimate_group(Range rows, Index group);

  const SignTable& table_;
  ThreadPool& pool_;
  void (Screening::*estimate_group_)(Range, Index);
  std::vector<Query> queries_;
  Matrix look_ups_;         // by row: for each four inputs, their 16 signed sums as bytes
  Matrix bounds_, masses_;  // by row and panel: above its highest logit, most likely; and near its Σ e^logit
  ScratchBuffer look_up_buffer_, bound_buffer_, mass_buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
