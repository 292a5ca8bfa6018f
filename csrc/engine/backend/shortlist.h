// The lexical shortlist: the few tokens that one sentence may write, and the output layer cut down to those.
#pragma once

#include "engine/backend/model.h"
#include "engine/engine.h"

namespace dragoman::DRAGOMAN_ISA {

class Shortlist {
 public:
  // The candidates are those that any sentence has, those that its source's tokens list, and all that the job names.
  Shortlist(const Model& model, const Job& job) {
    const ShortlistTables& tables = model.shortlist;
    std::vector<std::uint64_t> listed(divide_up(model.tokens.size(), 64));  // a bit for each column
    const auto add = [&](std::span<const int> tokens) {
      for (const int token : tokens)
        if (const int column = model.columns[token]; column != kNoColumn)
          listed[column / 64] |= std::uint64_t(1) << column % 64;
    };
    add(tables.always);
    for (const int token : job.source)
      add({tables.tokens.data() + tables.offsets[token], tables.tokens.data() + tables.offsets[token + 1]});
    add(job.target);
    add(job.choices);
    for (const Hint& hint : job.hints) add(hint.tokens);

    for (std::size_t i = 0; i < listed.size(); ++i)
      for (std::uint64_t bits = listed[i]; bits; bits &= bits - 1) columns_.push_back(64 * i + __builtin_ctzll(bits));
    layer_ = model.output.select(columns_, storage_);
  }

  const std::vector<int>& columns() const { return columns_; }  // of the whole output layer, in rising order
  const Linear& layer() const { return layer_; }                // with an output for each of those

 private:
  std::vector<int> columns_;
  ScratchBuffer storage_;
  Linear layer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
