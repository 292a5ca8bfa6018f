// AdamW in one pass. The embedding table is most of a small model, and its update is bound by memory.
#include <cmath>
#include <numeric>

#include "train/kernels.h"
#include "train/parallel.h"

namespace dragoman::DRAGOMAN_ISA {

void adamw(Matrix weights, Matrix gradient, Matrix mean, Matrix variance, AdamStep step) {
  parallel_for(weights.columns, 4096, [=](int, Range share) {
    float* __restrict w = weights.data, * __restrict m = mean.data, * __restrict v = variance.data;
    float* __restrict gradients = gradient.data;
    const float clip = step.clip, beta1 = step.beta1, beta2 = step.beta2;
    const float epsilon = step.epsilon, rate = step.rate, decay = step.decay;
#pragma omp simd
    for (Index i = share.begin; i < share.end; ++i) {
      const float g = clip * gradients[i];
      gradients[i] = 0;
      m[i] += (1 - beta1) * (g - m[i]);
      v[i] += (1 - beta2) * (g * g - v[i]);
      w[i] = decay * w[i] - rate * m[i] / (std::sqrt(v[i]) + epsilon);
    }
  });
}

float sum_of_squares(Matrix vector) {
  std::vector<float> sums(max_threads());
  parallel_for(vector.columns, 1 << 15, [&](int thread, Range share) {
    Floats total = {};
    each_block(share, 1 << 12, [&](Range block) {  // so that no small square is lost in a large sum
      Floats squares = {};
      each_vector(block.size(), [&](Index i, auto lanes) {
        const Floats x = lanes.load(vector.data + block.begin + i);
        squares += x * x;
      });
      total += squares;
    });
    sums[thread] = reduce_sum(total);
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0f);
}

}  // namespace dragoman::DRAGOMAN_ISA
