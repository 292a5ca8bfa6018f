// Products with the hidden units of a ReLU layer, of which a pretrained model sets few for any one token (Li et al.
// 2023): one in twenty, in T5. Only the weights of those are read, which spares most of three of the layer's four
// GEMMs.
#pragma once

#include "common/matrix.h"

namespace dragoman::DRAGOMAN_ISA {

// Compressed sparse rows: row i has the entries from offsets[i] to offsets[i + 1].
struct SparseMatrix {
  Index rows = 0, columns = 0;
  std::vector<Index> offsets;
  std::uint32_t* units = nullptr;  // each entry's column
  float* values = nullptr;
  ScratchBuffer buffer;

  Index size() const { return offsets.back(); }
  // Takes the entries that are above zero. Returns false if they are too many for the products below to be quicker.
  bool compress(Matrix dense);
  void expand(Matrix dense) const;
};

// A weight matrix as a row of bytes for each hidden unit. Each unit has a scale, and so has each feature, since a few
// of a pretrained model's features are far larger than the others.
class UnitRows {
 public:
  void pack_rows(Matrix matrix);
  void pack_columns(Matrix matrix);

  // out = addend + x this. The addend is as in gemm.h.
  void multiply(const SparseMatrix& x, Matrix out, Matrix addend) const;
  // Adds to each entry of `out` the same entry of x this^T.
  void add_sampled(Matrix x, SparseMatrix& out) const;

 private:
  template <class Work>
  void each_panel(Work work) const;

  Index units_ = 0, features_ = 0;
  Word* words_ = nullptr;  // [panel of features][unit][word]
  std::vector<float> unit_scales_, feature_scales_;
  ScratchBuffer buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
