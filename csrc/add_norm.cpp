// Residual, dropout and norm in one visit to each row. No mask is stored: both passes compute it.
#include <cmath>

#include "kernels.h"
#include "team.h"

namespace dragoman {
namespace {

constexpr Index kLeastRows = 64;

// The finaliser of MurmurHash3: every input bit changes every output bit with probability near one half.
template <class Bits>
Bits scramble(Bits x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

// One row's dropout: an entry's fate depends on the seed, the row and the column, and not on the vector width.
class Mask {
 public:
  Mask(Dropout dropout, Index row)
      : counters_(lane_numbers() + scramble(dropout.seed + std::uint32_t(row))),
        threshold_(std::uint32_t(dropout.rate * 4294967296.0)),
        boost_(1 / (1 - dropout.rate)) {}

  Floats operator()(Index column, Floats x) const {
    if (!threshold_) return x;
    return scramble(counters_ + std::uint32_t(column)) >= threshold_ ? x * boost_ : Floats{};
  }

 private:
  Words counters_;
  std::uint32_t threshold_;
  float boost_;
};

struct Moments {
  float mean, inverse_deviation;
};

[[gnu::always_inline]] inline Moments moments(const float* row, Index width, const Norm& norm) {
  Floats total = {}, squares = {};
  if (norm.centred) each_vector(width, [&](Index i, auto lanes) { total += lanes.load(row + i); });
  const float mean = sum(total) / width;
  each_vector(width, [&](Index i, auto lanes) {
    const Floats centred = lanes.load(row + i, mean) - mean;
    squares += centred * centred;
  });
  return {mean, 1 / std::sqrt(sum(squares) / width + norm.epsilon)};
}

}  // namespace

void add_norm(Matrix x, Matrix update, Dropout dropout, Norm norm, Matrix total, Matrix normed) {
  share_out(total.rows, kLeastRows, [=](int, Range share) {
    const Index width = total.columns;
    const float *gain = norm.gain.data, *bias = norm.bias.data;
    for (Index row = share.begin; row < share.end; ++row) {
      float* sums = total[row];
      if (update) {
        const float *base = x ? x[row] : nullptr, *change = update[row];
        each_vector(width, [=, mask = Mask(dropout, row)](Index i, auto lanes) {
          lanes.store(sums + i, (base ? lanes.load(base + i) : Floats{}) + mask(i, lanes.load(change + i)));
        });
      }
      if (normed) {
        each_vector(width, [=, out = normed[row], m = moments(sums, width, norm)](Index i, auto lanes) {
          const Floats standard = (lanes.load(sums + i) - m.mean) * m.inverse_deviation;
          lanes.store(out + i, standard * lanes.load(gain + i) + (bias ? lanes.load(bias + i) : Floats{}));
        });
      }
    }
  });
}

void add_norm_backward(Matrix total, Dropout dropout, Norm norm, Matrix d_total, Matrix d_normed, Matrix d_x,
                       Matrix d_update, Matrix d_gain, Matrix d_bias) {
  Totals totals(d_normed ? std::vector{d_gain, d_bias} : std::vector<Matrix>{});
  share_out(d_x.rows, kLeastRows, [=, &totals](int thread, Range share) {
    const std::vector<Matrix>& mine = totals.start(thread);
    const Index width = d_x.columns;
    for (Index row = share.begin; row < share.end; ++row) {
      float* out = d_x[row];
      if (d_normed) {
        // With z the standardised row and g = d_normed gain: d_x = (g - mean(g) - z mean(g z)) / deviation.
        const float *sums = total[row], *d_y = d_normed[row], *gain = norm.gain.data;
        const float* bypass = d_total ? d_total[row] : nullptr;
        float *gains = mine[0].data, *biases = mine[1].data;
        const Moments m = moments(sums, width, norm);
        Floats g_total = {}, gz_total = {};
        each_vector(width, [&](Index i, auto lanes) {
          const Floats z = (lanes.load(sums + i) - m.mean) * m.inverse_deviation, d = lanes.load(d_y + i);
          const Floats g = d * lanes.load(gain + i);
          g_total += g;
          gz_total += g * z;
          lanes.store(gains + i, lanes.load(gains + i) + d * z);
          if (norm.centred) lanes.store(biases + i, lanes.load(biases + i) + d);
        });
        const float g_mean = norm.centred ? sum(g_total) / width : 0, gz_mean = sum(gz_total) / width;
        each_vector(width, [=](Index i, auto lanes) {
          const Floats z = (lanes.load(sums + i) - m.mean) * m.inverse_deviation;
          const Floats d = (lanes.load(d_y + i) * lanes.load(gain + i) - g_mean - z * gz_mean) * m.inverse_deviation;
          lanes.store(out + i, bypass ? d + lanes.load(bypass + i) : d);
        });
      }
      if (d_update) {
        each_vector(width, [=, change = d_update[row], mask = Mask(dropout, row)](Index i, auto lanes) {
          lanes.store(change + i, mask(i, lanes.load(out + i)));
        });
      }
    }
  });
  totals.finish();
}

}  // namespace dragoman
