#include "train/links.h"

#include <vector>

#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {

void link_evidence(ChosenSequences own, ChosenSequences other, LinkTable table, const Index* bands, Index count,
                   float* sums) {
  parallel_for(count, 256, [=](int, Range share) {
    std::vector<std::uint8_t> opposite(table.vocabulary), waiting(table.vocabulary);
    const auto mark = [](std::uint8_t* set, ChosenSequences side, Index i, bool value) {
      std::for_each(side.begin(i), side.end(i), [=](Index token) { set[token] = value; });
    };
    for (Index i = share.begin; i < share.end; ++i) {
      mark(opposite.data(), other, i, true);
      mark(waiting.data(), own, i, true);
      const float* weights = table.weights + 2 * table.vocabulary * bands[i];
      double sum = 0;
      std::for_each(own.begin(i), own.end(i), [&](Index token) {
        int linked = 0;
        for (Index k = 0; k < kLinks; ++k) linked |= opposite[table.links[kLinks * token + k]];
        sum += waiting[token] * weights[2 * token + linked];  // a branch would be mispredicted too often
        waiting[token] = false;
      });
      sums[i] = float(sum);
      mark(opposite.data(), other, i, false);
    }
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
