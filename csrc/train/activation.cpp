#include "train/activation.h"

#include "common/sigmoids.h"

namespace dragoman::DRAGOMAN_ISA {
namespace {

// Calls work(step), where the activation is x step(x).
template <class Work>
void with_step(Activation activation, Work work) {
  switch (activation) {
    case Activation::kRelu:
      return work([](Floats x) { return Tangent{x > 0 ? broadcast(1.0f) : Floats{}, {}}; });
    case Activation::kGelu:
      return work([](Floats x) { return normal_cdf(x); });
    case Activation::kGeluTanh:
      return work([](Floats x) { return tanh_cdf(x); });
    case Activation::kSwish:
      return work([](Floats x) { return logistic(x); });
  }
}

}  // namespace

void activate(Activation activation, Matrix x, Matrix gate, Matrix y) {
  with_step(activation, [&](auto step) {
    for (Index row = 0; row < x.rows; ++row) {
      each_vector(x.columns, [=, in = x[row], factors = gate[row], out = y[row]](Index i, auto lanes) {
        const Floats input = lanes.load(in + i), value = input * step(input).value;
        lanes.store(out + i, factors ? value * lanes.load(factors + i) : value);
      });
    }
  });
}

void ActivationTape::forward(Activation activation, Matrix x, Matrix gate, Matrix y, bool in_bf16) {
  in_bf16_ = in_bf16;
  slopes_ = buffer_.get<Floats>(x.rows * divide_up(x.columns, kLanes) * (gate && !in_bf16 ? 2 : 1));
  with_step(activation, [=, this](auto step) {
    Floats* slopes = slopes_;
    for (Index row = 0; row < x.rows; ++row) {
      each_vector(x.columns, [=, &slopes, in = x[row], factors = gate[row], out = y[row]](Index i, auto lanes) {
        const Floats input = lanes.load(in + i), factor = factors ? lanes.load(factors + i) : broadcast(1.0f);
        const Tangent at = step(input);
        const Floats value = input * at.value, slope = (at.value + input * at.slope) * factor;
        lanes.store(out + i, value * factor);
        *slopes++ = factors && in_bf16 ? Floats(pack_bf16(slope, value)) : slope;
        if (factors && !in_bf16) *slopes++ = value;
      });
    }
  });
}

void ActivationTape::backward(Matrix d_y, Matrix d_x, Matrix d_gate) const {
  const Floats* slopes = slopes_;
  const bool in_bf16 = in_bf16_;
  for (Index row = 0; row < d_y.rows; ++row) {
    const float* d_out = d_y[row];
    each_vector(d_y.columns, [=, &slopes, d_in = d_x[row], d_factors = d_gate[row]](Index i, auto lanes) {
      const Floats d = lanes.load(d_out + i), first = *slopes++;
      if (!d_factors) return lanes.store(d_in + i, d * first);
      const auto [by_x, by_gate] = in_bf16 ? unpack_bf16(Words(first)) : std::pair{first, *slopes++};
      lanes.store(d_in + i, d * by_x);
      lanes.store(d_factors + i, d * by_gate);
    });
  }
}

void recur(Matrix x, Matrix forget, Matrix cells, Matrix y) {
  for (Index row = 0; row < x.rows; ++row) {
    each_vector(x.columns, [=](Index i, auto lanes) {
      const Floats before = row > 0 ? lanes.load(cells[row - 1] + i) : Floats{}, input = lanes.load(x[row] + i);
      const Floats cell = input + logistic(lanes.load(forget[row] + i)).value * (before - input);
      lanes.store(cells[row] + i, cell);
      lanes.store(y[row] + i, max(Floats{}, cell));
    });
  }
}

void recur_backward(Matrix x, Matrix forget, Matrix cells, Matrix d_y, Matrix d_x, Matrix d_forget) {
  thread_local Buffer buffer;
  const Matrix from_later = buffer.matrix(1, x.columns);
  from_later.clear();
  for (Index row = x.rows; row-- > 0;) {
    each_vector(x.columns, [=](Index i, auto lanes) {
      const Floats before = row > 0 ? lanes.load(cells[row - 1] + i) : Floats{}, d_out = lanes.load(d_y[row] + i);
      const Floats d_cell = lanes.load(from_later.data + i) + (lanes.load(cells[row] + i) > 0 ? d_out : Floats{});
      const Tangent f = logistic(lanes.load(forget[row] + i));
      lanes.store(d_x[row] + i, d_cell * (1 - f.value));
      lanes.store(d_forget[row] + i, d_cell * (before - lanes.load(x[row] + i)) * f.slope);
      lanes.store(from_later.data + i, d_cell * f.value);
    });
  }
}

template <class Visit>
void ReluMask::each_part(Matrix m, Visit visit) const {
  Words* bits = bits_;
  for (Index row = 0; row < m.rows; ++row)
    each_block({0, m.columns}, 32 * kLanes, [&](Range part) { visit(*bits++, m[row] + part.begin, part.size()); });
}

void ReluMask::set(Matrix values) {
  bits_ = buffer_.get<Words>(values.rows * divide_up(values.columns, 32 * kLanes));
  each_part(values, [](Words& bits, const float* entries, Index count) {
    Words found = {}, bit = Words{} + 1;
    each_vector(count, [&](Index i, auto lanes) {
      found |= bit & Words(lanes.load(entries + i) > 0);
      bit += bit;
    });
    bits = found;
  });
}

void ReluMask::apply(Matrix gradient, float scale) const {
  each_part(gradient, [=](Words bits, float* entries, Index count) {
    each_vector(count, [&](Index i, auto lanes) {
      lanes.store(entries + i, (bits & 1) == 0 ? Floats{} : lanes.load(entries + i) * scale);
      bits >>= 1;
    });
  });
}

}  // namespace dragoman::DRAGOMAN_ISA
