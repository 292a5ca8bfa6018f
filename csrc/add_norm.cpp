// Residual, dropout and norm in one visit to each few rows. No mask is stored: both passes compute it.
#include <cmath>

#include "kernels.h"
#include "stopwatch.h"
#include "team.h"

namespace dragoman {
namespace {

constexpr Index kLeastRows = 64, kCachedRows = 16;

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
      : counters_(lane_numbers() + scramble(dropout.from_row(row).seed)),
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

// The mean of term(row, column, lanes) along each of a few rows. Together, so that no row waits for its own sum.
template <class Term>
[[gnu::always_inline]] inline Floats means(Range rows, Index width, Term term) {
  Floats totals[kLanes];
#pragma GCC unroll 16
  for (Floats& total : totals) total = Floats{};
  each_vector(width, [&](Index i, auto lanes) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) totals[row] += term(row < rows.size() ? row : 0, i, lanes);
  });
  return fold_each(totals, [](Floats a, Floats b) { return a + b; }) / float(width);
}

// Room for what the backward pass finds again.
Standard passing(Matrix like) {
  thread_local RawBuffer values, deviations;
  return {values.matrix(like.rows, like.columns), deviations.take<float>(like.rows)};
}

}  // namespace

void add_rows(Matrix x, Matrix update, Dropout dropout, Matrix total) {
  const Stopwatch watch(kNormalising);
  for (Index row = 0; row < total.rows; ++row) {
    const float *base = x[row], *change = update[row];
    each_vector(total.columns, [=, sums = total[row], mask = Mask(dropout, row)](Index i, auto lanes) {
      lanes.store(sums + i, (base ? lanes.load(base + i) : Floats{}) + mask(i, lanes.load(change + i)));
    });
  }
}

void normalise_rows(Matrix total, const Norm& norm, Standard standard, Matrix normed) {
  const Stopwatch watch(kNormalising);
  const Index width = total.columns;
  const float *gain = norm.gain.data, *bias = norm.bias.data;
  each_block({0, total.rows}, kLanes, [&](Range rows) {
    const Matrix x = total.rows_in(rows);
    Floats mean = {};
    if (norm.centred) mean = means(rows, width, [=](Index row, Index i, auto lanes) { return lanes.load(x[row] + i); });
    const Floats variance = means(rows, width, [=](Index row, Index i, auto lanes) {
      const Floats centred = lanes.load(x[row] + i, mean[row]) - mean[row];
      return centred * centred;
    });
    const Floats inverse = 1 / sqrt(variance + norm.epsilon);
    for (Index row = 0; row < x.rows; ++row) {
      const float centre = mean[row], scale = standard.inverse_deviations[rows.begin + row] = inverse[row];
      float *kept = standard.values[rows.begin + row], *out = normed[rows.begin + row];
      each_vector(width, [=, in = x[row]](Index i, auto lanes) {
        const Floats z = (lanes.load(in + i) - centre) * scale;
        lanes.store(kept + i, z);
        if (out) lanes.store(out + i, z * lanes.load(gain + i) + (bias ? lanes.load(bias + i) : Floats{}));
      });
    }
  });
}

// With z the standardised row and g = d_normed gain: d_x = (g - mean(g) - z mean(g z)) / deviation.
void normalise_rows_backward(Standard standard, const float* gain, bool centred, Matrix d_normed, Matrix bypass,
                             Matrix d_x, float* d_gain, float* d_bias) {
  const Stopwatch watch(kNormalising);
  const Index width = d_x.columns;
  each_block({0, d_x.rows}, kLanes, [&](Range rows) {
    const Matrix z = standard.values.rows_in(rows), d_y = d_normed.rows_in(rows);
    standard.values.rows_in({rows.end, std::min(rows.end + kLanes, d_x.rows)}).prefetch();
    const auto g = [=](Index row, Index i, auto lanes) { return lanes.load(d_y[row] + i) * lanes.load(gain + i); };
    const Floats g_means = centred ? means(rows, width, g) : Floats{};
    const Floats gz_means =
        means(rows, width, [=](Index row, Index i, auto lanes) { return g(row, i, lanes) * lanes.load(z[row] + i); });
    each_vector(width, [=](Index i, auto lanes) {
      Floats gains = {}, biases = {};
      for (Index row = 0; row < z.rows; ++row) {
        gains += lanes.load(d_y[row] + i) * lanes.load(z[row] + i);
        biases += lanes.load(d_y[row] + i);
      }
      lanes.store(d_gain + i, lanes.load(d_gain + i) + gains);
      if (centred) lanes.store(d_bias + i, lanes.load(d_bias + i) + biases);
    });
    for (Index row = 0; row < z.rows; ++row) {
      const float g_mean = g_means[row], gz_mean = gz_means[row], scale = standard.inverse_deviations[rows.begin + row];
      each_vector(width, [=, other = bypass[rows.begin + row], out = d_x[rows.begin + row]](Index i, auto lanes) {
        const Floats d = (g(row, i, lanes) - g_mean - lanes.load(z[row] + i) * gz_mean) * scale;
        lanes.store(out + i, other ? d + lanes.load(other + i) : d);
      });
    }
  });
}

void add_norm(Matrix x, Matrix update, Dropout dropout, Norm norm, Matrix total, Matrix normed) {
  share_out(total.rows, kLeastRows, [=](int, Range share) {
    each_block(share, kCachedRows, [&](Range rows) {
      const Matrix sums = total.rows_in(rows);
      if (update) add_rows(x.rows_in(rows), update.rows_in(rows), dropout.from_row(rows.begin), sums);
      if (normed) normalise_rows(sums, norm, passing(sums), normed.rows_in(rows));
    });
  });
}

void add_norm_backward(Matrix total, Dropout dropout, Norm norm, Matrix d_total, Matrix d_normed, Matrix d_x,
                       Matrix d_update, Matrix d_gain, Matrix d_bias) {
  Totals totals(d_normed ? std::vector{d_gain, d_bias} : std::vector<Matrix>{});
  share_out(d_x.rows, kLeastRows, [=, &totals](int thread, Range share) {
    const std::vector<Matrix>& mine = totals.start(thread);
    each_block(share, kCachedRows, [&](Range rows) {
      const Matrix d_sums = d_x.rows_in(rows);
      if (d_normed) {
        const Standard standard = passing(d_sums);
        normalise_rows(total.rows_in(rows), norm, standard, {});
        normalise_rows_backward(standard, norm.gain.data, norm.centred, d_normed.rows_in(rows), d_total.rows_in(rows),
                                d_sums, mine[0].data, mine[1].data);
      }
      if (d_update) add_rows({}, d_sums, dropout.from_row(rows.begin), d_update.rows_in(rows));
    });
  });
  totals.finish();
}

}  // namespace dragoman
