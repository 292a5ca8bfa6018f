// The cross-attention of every row that a sentence has had, from which that of one hypothesis is read off at the end.
#pragma once

#include "engine/backend/model.h"

namespace dragoman::DRAGOMAN_ISA {

class AttentionHistory {
 public:
  static constexpr Index kNoRow = -1;

  AttentionHistory(Index layers, Index keys) : layers_(layers), keys_(keys) {}

  // A row of zeros, [layer][key], that continues the `parent` row's hypothesis. Returns its number.
  Index add_row(Index parent) {
    parents_.push_back(parent);
    weights_.resize(parents_.size() * row_size());
    return parents_.size() - 1;
  }

  // Valid until a row is added.
  Matrix rows(Index first, Index count) { return {&weights_[first * row_size()], count, row_size(), row_size()}; }

  // [layer][target][key], of the hypothesis that ends with this row.
  std::vector<float> path_to(Index last) const {
    Index length = 0;
    for (Index row = last; row != kNoRow; row = parents_[row]) ++length;
    std::vector<float> path(length * row_size());
    for (Index row = last, position = length - 1; row != kNoRow; row = parents_[row], --position)
      for (Index layer = 0; layer < layers_; ++layer)
        std::copy_n(&weights_[row * row_size() + layer * keys_], keys_, &path[(layer * length + position) * keys_]);
    return path;
  }

 private:
  Index row_size() const { return layers_ * keys_; }

  const Index layers_, keys_;
  std::vector<Index> parents_;
  std::vector<float> weights_;
};

}  // namespace dragoman::DRAGOMAN_ISA
