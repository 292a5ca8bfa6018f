#include "engine/backend/screening.h"

#include <array>

namespace dragoman::DRAGOMAN_ISA {
namespace {

constexpr float kError = 0.6028f;  // √(1 - 2/π), since the signs of normal weights keep 2/π of their variance
// A panel is left out if each of its estimates, raised by kMargin such errors, is still kNear below the best logit.
constexpr float kMargin = 2.25f, kNear = 1;

// A column that is not picked counts as kShare e^(kShrink estimate), since errors inflate a sum of exponentials.
// The same two numbers fit our own models and T5.
constexpr float kShrink = 0.9f, kShare = 0.85f;

// The entries for so many inputs are summed in a byte. Rounding them for that adds a fiftieth to the error.
constexpr Index kChunk = 128;
constexpr Index kStripRows = 6, kRunBytes = 64 << 10;

// Estimates are kept as 2²³ (127 + logit / ln 2). As an integer, that has the bits of a float near e^logit.
constexpr float kUnit = 1.44269504f * (1 << 23), kZero = 127.0f * (1 << 23);
constexpr float kWidestRound = 16;  // in logits, of the bounds that are picked at once
constexpr float kHighest = kZero + 70 * kUnit;

// For each row and column, Σ ±x over `count` bytes of signs.
template <int kRows>
void sum_chunk(const Words* signs, Index count, const float* tables, Index stride, Bytes* out) {
  Bytes sums[kRows] = {};
#pragma GCC unroll 2
  for (const Words* end = signs + count; signs < end; ++signs, tables += 8) {
    const Bytes low = Bytes(*signs & 0x0F0F0F0F), high = Bytes(*signs >> 4 & 0x0F0F0F0F);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row)
      sums[row] += look_up(tables + row * stride, low) + look_up(tables + row * stride + 4, high);
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) out[row] = sums[row];
}

constexpr std::array kChunkKernels{sum_chunk<1>, sum_chunk<2>, sum_chunk<3>, sum_chunk<4>, sum_chunk<5>, sum_chunk<6>};

}  // namespace

SignTable::SignTable(const Linear& layer, WeightArena& arena, ThreadPool& pool)
    : groups(divide_up(layer.outputs(), kLanes * kPanelRows)),
      panels(layer.outputs() / kPanelRows),
      width(layer.inputs() / 8),
      signs(arena.allocate<Words>(groups * kPanelRows / 4 * width)),
      scales(arena.allocate<Floats>(groups * kPanelRows)),
      biases(arena.allocate<Floats>(groups * kPanelRows)) {
  std::fill_n(biases, groups * kPanelRows, broadcast(-kInfinity));
  std::vector<Buffer> buffers(pool.size());
  pool.parallel_for(groups, [&](Index group, int thread) {
    float* weights = buffers[thread].get<float>(layer.inputs());
    const Index first = group * kLanes * kPanelRows;
    for (Index output = first; output < std::min(first + kLanes * kPanelRows, layer.outputs()); ++output) {
      if (layer.bias(output) == -kInfinity) continue;
      const Index lane = (output - first) / kPanelRows, column = group * kPanelRows + output % kPanelRows;
      auto* bytes = reinterpret_cast<std::uint8_t*>(signs + column / 4 * width) + 4 * lane + column % 4;
      layer.get_weights(output, weights);
      Floats squares = {}, l1_norm = broadcast(kTiny);
      for (Index i = 0; i < layer.inputs(); i += 16) {
        unsigned bits = 0;
        for (int j = 0; j < 16; j += kLanes) {
          const Floats w = load(weights + i + j);
          bits |= mask_above(w, 0) << j;
          squares = fma(w, w, squares);
          l1_norm += abs(w);
        }
        bytes[i / 8 * sizeof(Words)] = bits;
        bytes[(i / 8 + 1) * sizeof(Words)] = bits >> 8;
      }
      scales[column][lane] = reduce_sum(squares) / reduce_sum(l1_norm);
      biases[column][lane] = kZero + kUnit * layer.bias(output);
    }
  });
}

Screening::Screening(const SignTable& table, bool with_mass, ThreadPool& pool) : table_(table), pool_(pool) {
  if (8 * table.width <= kChunk)
    estimate_group_ = with_mass ? &Screening::estimate_group<true, true> : &Screening::estimate_group<false, true>;
  else
    estimate_group_ = with_mass ? &Screening::estimate_group<true, false> : &Screening::estimate_group<false, false>;
}

void Screening::estimate(const Activations& inputs) {
  const Index rows = inputs.rows();
  queries_.resize(rows);
  look_ups_ = look_up_buffer_.matrix(rows, 8 * table_.width);
  bounds_ = bound_buffer_.matrix(rows, table_.groups * kLanes);
  masses_ = mass_buffer_.matrix(rows, table_.groups * kLanes);
  for (Index row = 0; row < rows; ++row) prepare(inputs, row);
  // A run of groups stays in the cache while all rows pass by.
  const Index run = divide_up(kRunBytes, kLanes * kPanelRows * table_.width);
  pool_.parallel_for(divide_up(table_.groups, run), [&](Index task, int) {
    each_block({0, rows}, kStripRows, [&](Range strip) {
      for (Index group = task * run; group < std::min(table_.groups, (task + 1) * run); ++group)
        (this->*estimate_group_)(strip, group);
    });
  });
}

// The 16 bytes of a table take the place of their four inputs.
void Screening::prepare(const Activations& inputs, Index row) {
  float* x = look_ups_[row];
  inputs.get(row, x);
  Floats squares = {};
  float largest = kTiny;  // sum of a chunk
  each_block({0, look_ups_.columns}, kChunk, [&](Range chunk) {
    Floats l1_norm = {};
    for (Index i = chunk.begin; i < chunk.end; i += kLanes) {
      squares = fma(load(x + i), load(x + i), squares);
      l1_norm += abs(load(x + i));
    }
    largest = std::max(largest, reduce_sum(l1_norm));
  });
  const float step = largest / (127 - kChunk / 8);  // each entry may be rounded up by a half
  queries_[row] = {step, std::sqrt(reduce_sum(squares))};

  const auto sign_by = [](int bit) { return (lane_indices() & bit) != 0 ? broadcast(1.0f) : broadcast(-1.0f); };
  for (Index i = 0; i < look_ups_.columns; i += kLanes) {
    const Floats v = load(x + i);
    const Floats first = shuffle(v, [](int lane) { return lane / 4 * 4; });
    const Floats second = shuffle(v, [](int lane) { return lane / 4 * 4 + 1; });
    const Floats rest = fma(shuffle(v, [](int lane) { return lane / 4 * 4 + 2; }), sign_by(1),
                            shuffle(v, [](int lane) { return lane / 4 * 4 + 3; }) * sign_by(2));
    const Floats entries[4] = {rest - second - first, rest - second + first, rest + second - first,
                               rest + second + first};
    store(x + i, quantize_by_lane(entries, broadcast(1 / step)));
  }
}

template <bool kWithMass, bool kOneChunk>
void Screening::estimate_group(Range rows, Index group) {
  const Index width = table_.width, chunks = kOneChunk ? 1 : divide_up(width, kChunk / 8);
  Bytes sums[kPanelRows / 4][kMaxScreenedWidth / kChunk][kStripRows];
  for (Index four = 0; four < kPanelRows / 4; ++four) {
    const Words* signs = table_.signs + (group * kPanelRows / 4 + four) * width;
    for (Index chunk = 0, at = 0; chunk < chunks; ++chunk, at += kChunk / 8)
      kChunkKernels[rows.size() - 1](signs + at, std::min(kChunk / 8, width - at), look_ups_[rows.begin] + 8 * at,
                                     look_ups_.stride, sums[four][chunk]);
  }
  const Floats *scales = table_.scales + group * kPanelRows, *biases = table_.biases + group * kPanelRows;
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Floats step = broadcast(kUnit * queries_[row].step), shrunk = step * kShrink;
    const Floats margin = broadcast(kUnit * kMargin * kError * queries_[row].norm);
    Floats bound = broadcast(-kInfinity), mass = {};
#pragma GCC unroll 4
    for (Index four = 0; four < kPanelRows / 4; ++four) {
      Ints totals[4];
      const auto byte = [&](Index chunk, int i) {
        return Ints(Words(sums[four][chunk][row - rows.begin]) << (24 - 8 * i)) >> 24;
      };
      for (int i = 0; i < 4; ++i) totals[i] = byte(0, i);
      for (Index chunk = 1; chunk < chunks; ++chunk)
        for (int i = 0; i < 4; ++i) totals[i] += byte(chunk, i);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Floats total = to_floats(totals[i]), scale = scales[4 * four + i], bias = biases[4 * four + i];
        bound = max(bound, fma(fma(total, step, margin), scale, bias));
        if (!kWithMass) continue;
        const Floats expected = fma(total * shrunk, scale, bias);
        mass += Floats(__builtin_convertvector(min(max(expected, Floats{}), broadcast(kHighest)), Ints));
      }
    }
    store(bounds_[row] + group * kLanes, bound);
    if (kWithMass) store(masses_[row] + group * kLanes, mass);
  }
}

void Screening::pick_column(Index row, int column, std::vector<int>& panels) {
  const int panel = column / kPanelRows;
  if (column < 0 || bounds_[row][panel] == -kInfinity) return;
  panels.push_back(panel);
  bounds_[row][panel] = -kInfinity;
  masses_[row][panel] = 0;
}

// By bisection, since counting takes no branch.
void Screening::pick_best(Index row, Index count, float logit, std::vector<int>& panels) {
  const float* bounds = bounds_[row];
  const Index end = bounds_.columns;
  const auto count_above = [=](float limit) {
    Ints counts = {};
    for (Index i = 0; i < end; i += kLanes) counts -= load(bounds + i) > limit;
    return reduce_sum(to_floats(counts));
  };
  float low = kZero + kUnit * (logit - kNear);
  const float most = 1.5f * count, within_reach = logit > -kInfinity ? count_above(low) : end;
  if (within_reach == 0) return;
  if (within_reach > most) {
    Floats highest = broadcast(-kInfinity);
    for (Index i = 0; i < end; i += kLanes) highest = max(highest, load(bounds + i));
    float high = reduce_max(highest);
    low = std::max(low, high - kUnit * kWidestRound);
    for (int turn = 0; turn < 12; ++turn) {
      const float middle = (low + high) / 2, above = count_above(middle);
      (above < count ? high : low) = middle;
      if (above >= count && above <= most) break;
    }
  }
  for (Index i = 0; i < end; i += kLanes)
    for (unsigned lanes = mask_above(load(bounds + i), low); lanes; lanes &= lanes - 1)
      pick_column(row, (i + __builtin_ctz(lanes)) * kPanelRows, panels);
}

float Screening::log_unpicked(Index row) const {
  Floats total = {};
  for (Index i = 0; i < masses_.columns; i += kLanes) total += load(masses_[row] + i);
  return std::log(kShare * reduce_sum(total));
}

}  // namespace dragoman::DRAGOMAN_ISA
