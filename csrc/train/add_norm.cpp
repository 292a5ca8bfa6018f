// Fused residual, dropout and layer norm, in one visit to each few rows. No mask is stored: both passes compute it.
#include <cmath>

#include "train/kernels.h"
#include "train/parallel.h"
#include "train/profiler.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr Index kNormGrainRows = 64, kCachedRows = 16;

// The finalizer of MurmurHash3: every input bit changes every output bit with probability near one half.
template <class Bits>
Bits murmur_mix(Bits x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

// One row's dropout: an entry's fate depends on the seed, the row and the column, and not on the vector width.
class DropoutMask {
 public:
  DropoutMask(Dropout dropout, Index row)
      : counters_(lane_indices() + murmur_mix(dropout.from_row(row).seed)),
        threshold_(std::uint32_t(dropout.rate * 4294967296.0)),
        scale_(1 / (1 - dropout.rate)) {}

  Floats operator()(Index column, Floats x) const {
    if (!threshold_) return x;
    return murmur_mix(counters_ + std::uint32_t(column)) >= threshold_ ? x * scale_ : Floats{};
  }

 private:
  Words counters_;
  std::uint32_t threshold_;
  float scale_;
};

// The mean of term(row, column, lanes) along each of a few rows. Together, so that no row waits for its own sum.
template <class Term>
[[gnu::always_inline]] inline Floats row_means(Range rows, Index width, Term term) {
  Floats sums[kLanes];
  for (int first = 0; first < kLanes; first += 4) {
    Floats some[4] = {};
    each_vector(width, [&](Index i, auto lanes) {
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) some[row] += term(std::min<Index>(first + row, rows.size() - 1), i, lanes);
    });
#pragma GCC unroll 4
    for (int row = 0; row < 4; ++row) sums[first + row] = some[row];
  }
  return reduce_each(sums, [](Floats a, Floats b) { return a + b; }) / float(width);
}

// A few rows of the standardized values in fp32.
Matrix widened(Standardized standardized, Range rows) {
  const Matrix saved = standardized.values.rows_in(rows);
  if (!standardized.in_bf16) return saved;
  thread_local ScratchBuffer buffer;
  const Matrix wide = buffer.matrix(saved.rows, 2 * saved.columns);
  for (Index row = 0; row < saved.rows; ++row) {
    for (Index i = 0; i < saved.columns; i += kLanes) {
      const auto [low, high] = unpack_bf16(load<Words>(saved[row] + i));
      store(wide[row] + 2 * i, low);
      store(wide[row] + 2 * i + kLanes, high);
    }
  }
  return wide;
}

// Scratch space for what the backward pass computes again.
Standardized recomputed(Matrix like) {
  thread_local ScratchBuffer values, inverse_stds;
  return {values.matrix(like.rows, like.columns), inverse_stds.get<float>(like.rows)};
}

}  // namespace

void dropout_add(Matrix x, Matrix update, Dropout dropout, Matrix total) {
  const ScopedTimer timer(kAddNorm);
  for (Index row = 0; row < total.rows; ++row) {
    const float *base = x[row], *delta = update[row];
    each_vector(total.columns, [=, sums = total[row], mask = DropoutMask(dropout, row)](Index i, auto lanes) {
      lanes.store(sums + i, (base ? lanes.load(base + i) : Floats{}) + mask(i, lanes.load(delta + i)));
    });
  }
}

void layer_norm(Matrix total, const Norm& norm, Standardized standardized, Matrix normed) {
  const ScopedTimer timer(kAddNorm);
  const Index width = total.columns;
  const float *gain = norm.gain.data, *bias = norm.bias.data;
  each_block({0, total.rows}, kLanes, [&](Range rows) {
    const Matrix x = total.rows_in(rows);
    Floats mean = {};
    if (norm.centered)
      mean = row_means(rows, width, [=](Index row, Index i, auto lanes) { return lanes.load(x[row] + i); });
    const Floats variance = row_means(rows, width, [=](Index row, Index i, auto lanes) {
      const Floats centered = lanes.load(x[row] + i, mean[row]) - mean[row];
      return centered * centered;
    });
    const Floats inverse_std = 1 / sqrt(variance + norm.epsilon);
    for (Index row = 0; row < x.rows; ++row) {
      const float center = mean[row], scale = standardized.inverse_stds[rows.begin + row] = inverse_std[row];
      float *saved = standardized.values[rows.begin + row], *out = normed[rows.begin + row];
      const auto normalize = [=, in = x[row]](Index i, auto lanes) {
        const Floats z = (lanes.load(in + i) - center) * scale;
        if (out) lanes.store(out + i, z * lanes.load(gain + i) + (bias ? lanes.load(bias + i) : Floats{}));
        return z;
      };
      if (standardized.in_bf16) {
        for (Index i = 0; i < width; i += 2 * kLanes)
          store(saved + i / 2, pack_bf16(normalize(i, AllLanes{}), normalize(i + kLanes, AllLanes{})));
      } else {
        each_vector(width, [=](Index i, auto lanes) { lanes.store(saved + i, normalize(i, lanes)); });
      }
    }
  });
}

// With z the standardized row and g = d_normed gain: d_x = (g - mean(g) - z mean(g z)) / std.
void layer_norm_backward(Standardized standardized, const float* gain, bool centered, Matrix d_normed,
                         Matrix d_residual, Matrix d_x, float* d_gain, float* d_bias) {
  const ScopedTimer timer(kAddNorm);
  const Index width = d_x.columns;
  each_block({0, d_x.rows}, kLanes, [&](Range rows) {
    const Matrix z = widened(standardized, rows), d_y = d_normed.rows_in(rows);
    const auto g = [=](Index row, Index i, auto lanes) { return lanes.load(d_y[row] + i) * lanes.load(gain + i); };
    const Floats g_means = centered ? row_means(rows, width, g) : Floats{};
    const Floats gz_means = row_means(
        rows, width, [=](Index row, Index i, auto lanes) { return g(row, i, lanes) * lanes.load(z[row] + i); });
    each_vector(d_gain ? width : 0, [=](Index i, auto lanes) {
      Floats gains = {}, biases = {};
      for (Index row = 0; row < z.rows; ++row) {
        gains += lanes.load(d_y[row] + i) * lanes.load(z[row] + i);
        biases += lanes.load(d_y[row] + i);
      }
      lanes.store(d_gain + i, lanes.load(d_gain + i) + gains);
      if (centered) lanes.store(d_bias + i, lanes.load(d_bias + i) + biases);
    });
    for (Index row = 0; row < z.rows; ++row) {
      const float g_mean = g_means[row], gz_mean = gz_means[row], scale = standardized.inverse_stds[rows.begin + row];
      float *residual = d_residual[rows.begin + row], *out = d_x[rows.begin + row];
      each_vector(width, [=](Index i, auto lanes) {
        const Floats d = (g(row, i, lanes) - g_mean - lanes.load(z[row] + i) * gz_mean) * scale;
        lanes.store(out + i, residual ? d + lanes.load(residual + i) : d);
      });
    }
  });
}

void add_norm(Matrix x, Matrix update, Dropout dropout, Norm norm, Matrix total, Matrix normed) {
  parallel_for(total.rows, kNormGrainRows, [=](int, Range share) {
    each_block(share, kCachedRows, [&](Range rows) {
      const Matrix sums = total.rows_in(rows);
      if (update) dropout_add(x.rows_in(rows), update.rows_in(rows), dropout.from_row(rows.begin), sums);
      if (normed) layer_norm(sums, norm, recomputed(sums), normed.rows_in(rows));
    });
  });
}

void add_norm_backward(Matrix total, Dropout dropout, Norm norm, Matrix d_total, Matrix d_normed, Matrix d_x,
                       Matrix d_update, Matrix d_gain, Matrix d_bias) {
  Reduction reduction(d_normed ? std::vector{d_gain, d_bias} : std::vector<Matrix>{});
  parallel_for(d_x.rows, kNormGrainRows, [=, &reduction](int thread, Range share) {
    const std::vector<Matrix>& partials = reduction.start(thread);
    each_block(share, kCachedRows, [&](Range rows) {
      const Matrix d_sums = d_x.rows_in(rows);
      if (d_normed) {
        const Standardized standardized = recomputed(d_sums);
        layer_norm(total.rows_in(rows), norm, standardized, {});
        layer_norm_backward(standardized, norm.gain.data, norm.centered, d_normed.rows_in(rows), d_total.rows_in(rows),
                            d_sums, partials[0].data, partials[1].data);
      }
      if (d_update) dropout_add({}, d_sums, dropout.from_row(rows.begin), d_update.rows_in(rows));
    });
  });
  reduction.finish();
}

}  // namespace dragoman::DRAGOMAN_ISA
