// The lexical score by which misaligned pairs are found. training/cleaning/alignment.py has its reference.
#pragma once

#include <cstdint>

#include "common/index.h"

namespace dragoman::DRAGOMAN_ISA {

constexpr Index kLinks = 4;

// Some of the token sequences that lie end to end.
struct ChosenSequences {
  const Index *tokens, *offsets, *rows;

  const Index* begin(Index i) const { return tokens + offsets[rows[i]]; }
  const Index* end(Index i) const { return tokens + offsets[rows[i] + 1]; }
};

struct LinkTable {
  Index vocabulary;
  const std::int32_t* links;  // [token, kLinks]
  const float* weights;       // [band, token, whether the other side has one of the links]
};

// For each of `count` pairs, the sum of the weights of the distinct tokens of its own side, in the pair's band.
void link_evidence(ChosenSequences own, ChosenSequences other, LinkTable table, const Index* bands, Index count,
                   float* sums);

}  // namespace dragoman::DRAGOMAN_ISA
