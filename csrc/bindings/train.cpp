// The Python module of the training kernels, one for each instruction set. Every shape and index is checked here.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "bindings/dlpack.h"
#include "bindings/word_cache.h"
#include "train/int16_attention.h"
#include "train/kernels.h"
#include "train/links.h"
#include "train/parallel.h"
#include "train/profiler.h"
#include "train/quantization.h"
#include "train/stack.h"

namespace nb = nanobind;

namespace dragoman::DRAGOMAN_ISA {
namespace {

using Indices = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
constexpr Index kAny = -1;
constexpr char kStackName[] = "fused stack", kWeightName[] = "packed weight";  // whose addresses tell the builds apart

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

Matrix matrix(const Tensor& tensor, Index rows = kAny, Index columns = kAny) {
  require(tensor.dimensions == 1 || tensor.dimensions == 2, "expected a vector or a matrix");
  const Index width = tensor.shape[tensor.dimensions - 1], height = tensor.dimensions == 2 ? tensor.shape[0] : 1;
  require(width > 0 && (rows == kAny || height == rows) && (columns == kAny || width == columns), "wrong shape");
  return {tensor.data, height, width, width};
}

Matrix like(const Tensor& tensor, Matrix other) { return matrix(tensor, other.rows, other.columns); }
Matrix row_or_absent(const Tensor& tensor, Index columns) { return tensor ? matrix(tensor, 1, columns) : Matrix{}; }
Matrix like_or_absent(const Tensor& tensor, Matrix other) { return tensor ? like(tensor, other) : Matrix{}; }

const Index* offsets(const Indices& array, Index sequences, Index rows) {
  const Index* values = array.data();
  require(sequences >= 0 && Index(array.size()) == sequences + 1 && values[0] == 0 && values[sequences] == rows &&
              std::is_sorted(values, values + sequences + 1),
          "offsets must rise from 0 to the number of rows");
  return values;
}

void check_reach(Matrix bias, Index sequences, const Index* offsets) {
  for (Index i = 0; bias && i < sequences; ++i)
    require(2 * (offsets[i + 1] - offsets[i]) - 1 <= bias.columns, "the bias must reach every distance");
}

AttentionInputs attention_inputs(Tensor q_, Tensor k_, Tensor v_, Indices queries, Indices keys, Index heads,
                                 bool causal, double scale, Tensor bias) {
  const Matrix q = matrix(q_), k = matrix(k_, kAny, q.columns);
  const Index n = Index(queries.size()) - 1;
  require(heads > 0 && q.columns % heads == 0, "the heads must divide the width");
  require(scale > 0, "the scale must be above 0");
  const AttentionInputs a{
      .q = q,
      .k = k,
      .v = like(v_, k),
      .query_offsets = offsets(queries, n, q.rows),
      .key_offsets = offsets(keys, n, k.rows),
      .sequences = n,
      .heads = heads,
      .causal = causal,
      .scale = float(scale),
      .bias = bias ? matrix(bias, heads) : Matrix{},
  };
  for (const Index* side : {a.query_offsets, a.key_offsets}) check_reach(a.bias, n, side);
  return a;
}

Dropout dropout(double rate, std::uint32_t seed) {
  require(rate >= 0 && rate < 1, "the dropout rate must be at least 0 and less than 1");
  return {float(rate), seed};
}

Precision precision(bool int8) { return int8 ? Precision::kLow : Precision::kHigh; }

template <class T>
nb::capsule to_capsule(T value, const char* name) {
  return nb::capsule(new T(std::move(value)), name, [](void* p) noexcept { delete static_cast<T*>(p); });
}

// A weight's packed forms stay in a capsule for as long as the caller keeps it, who must drop it if the weight changes.
nb::capsule py_packed_weight(Tensor weight, bool int8) {
  return to_capsule(std::make_shared<PackedWeight>(matrix(weight), precision(int8)), kWeightName);
}

std::shared_ptr<PackedWeight> packed(const nb::capsule& capsule, Matrix weight) {
  require(capsule.name() == kWeightName, "expected a packed weight of this build");
  const auto& found = *static_cast<std::shared_ptr<PackedWeight>*>(capsule.data());
  require(found->rows == weight.rows && found->columns == weight.columns, "a packed weight has the wrong shape");
  return found;
}

const Index* checked_rows(Matrix table, const Indices& array, const char* fault) {
  require(std::all_of(array.data(), array.data() + array.size(), [&](Index i) { return i >= 0 && i < table.rows; }),
          fault);
  return array.data();
}

void py_embedding(Tensor table_, Indices tokens, double scale, Tensor y) {
  const Matrix table = matrix(table_);
  embedding(table, checked_rows(table, tokens, "a token is out of range"), scale,
            matrix(y, tokens.size(), table.columns));
}

void py_embedding_backward(Tensor d_y, Indices tokens, double scale, Tensor d_table_) {
  const Matrix d_table = matrix(d_table_);
  embedding_backward(matrix(d_y, tokens.size(), d_table.columns),
                     checked_rows(d_table, tokens, "a token is out of range"), scale, d_table);
}

void py_linear(Tensor x_, std::vector<std::tuple<Tensor, Tensor, Tensor>> tensors, bool relu) {
  const Matrix x = matrix(x_);
  std::vector<Projection> projections;
  for (const auto& [weight_, bias, y] : tensors) {
    const Matrix weight = matrix(weight_, kAny, x.columns);
    projections.push_back({weight, row_or_absent(bias, weight.rows), matrix(y, x.rows, weight.rows)});
  }
  linear(x, projections, relu);
}

void py_packed_linear(Tensor x_, Tensor weight_, nb::capsule capsule, Tensor bias, Tensor y) {
  const Matrix x = matrix(x_), weight = matrix(weight_, kAny, x.columns);
  packed_linear(x, {weight, row_or_absent(bias, weight.rows), matrix(y, x.rows, weight.rows)},
                *packed(capsule, weight));
}

void py_linear_backward(Tensor x_, std::vector<std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>> tensors,
                        Tensor d_x) {
  const Matrix x = matrix(x_);
  std::vector<ProjectionGradient> projections;
  for (const auto& [weight_, relu_y, d_y_, d_weight, d_bias] : tensors) {
    const Matrix weight = matrix(weight_, kAny, x.columns), d_y = matrix(d_y_, x.rows, weight.rows);
    projections.push_back({weight, like_or_absent(relu_y, d_y), d_y, like_or_absent(d_weight, weight),
                           row_or_absent(d_bias, weight.rows)});
  }
  linear_backward(x, projections, like(d_x, x));
}

void py_attention(Tensor q, Tensor k, Tensor v, Indices queries, Indices keys, Index heads, bool causal, double scale,
                  Tensor bias, Tensor y) {
  const AttentionInputs a = attention_inputs(q, k, v, queries, keys, heads, causal, scale, bias);
  attention(a, like(y, a.q));
}

void py_attention_backward(Tensor q, Tensor k, Tensor v, Indices queries, Indices keys, Index heads, bool causal,
                           double scale, Tensor bias, Tensor d_y, Tensor d_q, Tensor d_k, Tensor d_v, Tensor d_bias) {
  const AttentionInputs a = attention_inputs(q, k, v, queries, keys, heads, causal, scale, bias);
  attention_backward(a, like(d_y, a.q), like(d_q, a.q), like(d_k, a.k), like(d_v, a.k),
                     a.bias ? matrix(d_bias, a.sequences * heads, a.bias.columns) : Matrix{});
}

// Both passes, apart from the stack whose other rounding would hide a fault in them.
void py_int16_attention(Tensor q, Tensor k, Tensor v, Indices queries, Indices keys, Index heads, bool causal,
                        double scale, Tensor bias, Tensor d_y, Tensor y, Tensor d_q, Tensor d_k, Tensor d_v,
                        Tensor d_bias) {
  const AttentionInputs a = attention_inputs(q, k, v, queries, keys, heads, causal, scale, bias);
  require(Int16Attention::fits(a.q.columns / heads), "such heads have no 16-bit attention in this build");
  for (Index i = 0; i < a.sequences; ++i) {
    const auto [fewer, more] = std::minmax({queries(i + 1) - queries(i), keys(i + 1) - keys(i)});
    require(fewer > 0 && more <= Int16Attention::kLongest && (!causal || fewer == more), "wrong length");
  }
  if constexpr (kHasInt16) {
    Int16Attention attention(nullptr);
    attention.forward(a, like(y, a.q));
    attention.backward(a, like(d_y, a.q), like(d_q, a.q), like(d_k, a.k), like(d_v, a.k),
                       a.bias ? matrix(d_bias, a.sequences * heads, a.bias.columns) : Matrix{});
  }
}

void py_add_norm(Tensor x, Tensor update, double rate, std::uint32_t seed, Tensor gain, Tensor bias, double epsilon,
                 Tensor total_, Tensor normed_) {
  const Matrix total = matrix(total_), normed = like_or_absent(normed_, total);
  const Norm norm =
      normed ? Norm{matrix(gain, 1, total.columns), row_or_absent(bias, total.columns), float(epsilon), bool(bias)}
             : Norm{};
  add_norm(like_or_absent(x, total), like_or_absent(update, total), dropout(rate, seed), norm, total, normed);
}

void py_add_norm_backward(Tensor total, double rate, std::uint32_t seed, Tensor gain, double epsilon, Tensor d_total,
                          Tensor d_normed, Tensor d_x_, Tensor d_update, Tensor d_gain, Tensor d_bias) {
  const Matrix d_x = matrix(d_x_);
  const auto for_norm = [&](const Tensor& tensor, Index rows) {
    return d_normed ? matrix(tensor, rows, d_x.columns) : Matrix{};
  };
  const Norm norm{for_norm(gain, 1), {}, float(epsilon), bool(d_bias)};
  add_norm_backward(for_norm(total, d_x.rows), dropout(rate, seed), norm, like_or_absent(d_total, d_x),
                    for_norm(d_normed, d_x.rows), d_x, like_or_absent(d_update, d_x), for_norm(d_gain, 1),
                    row_or_absent(d_bias, d_x.columns));
}

double py_linear_cross_entropy(Tensor x_, Tensor weight_, nb::capsule capsule, Tensor bias_, Indices labels,
                               Tensor prior, double smoothing, Tensor d_x_, Tensor d_weight, Tensor d_bias) {
  const Matrix x = matrix(x_, labels.size()), weight = matrix(weight_, kAny, x.columns);
  const Matrix bias = matrix(bias_, 1, weight.rows), d_x = like_or_absent(d_x_, x);
  const Index* checked_labels = checked_rows(weight, labels, "a label is out of range");
  require(d_x || !(d_weight || d_bias), "the other gradients need that of x");
  return linear_cross_entropy(x, weight, *packed(capsule, weight), bias, checked_labels,
                              {float(smoothing), like(prior, bias)}, d_x, like_or_absent(d_weight, weight),
                              like_or_absent(d_bias, bias));
}

void py_adamw(Tensor weights_, Tensor gradient, Tensor mean, Tensor variance, double clip, double beta1, double beta2,
              double epsilon, double rate, double decay) {
  const Matrix weights = matrix(weights_, 1);
  adamw(weights, like(gradient, weights), like(mean, weights), like(variance, weights),
        {float(clip), float(beta1), float(beta2), float(epsilon), float(rate), float(decay)});
}

float py_sum_of_squares(Tensor vector) { return sum_of_squares(matrix(vector, 1)); }

// The vectors hold one matrix after another. Each of `shapes` is the rows, the columns and whether to use int8.
void py_muon(Tensor weights_, Tensor gradient_, Tensor momentum_, std::vector<std::tuple<Index, Index, bool>> shapes,
             Tensor steps, double clip, double beta, double rate, double decay) {
  const Matrix weights = matrix(weights_, 1), gradient = like(gradient_, weights), momentum = like(momentum_, weights);
  std::vector<MuonMatrix> matrices;
  Index used = 0;
  for (const auto& [rows, columns, int8] : shapes) {
    require(rows > 0 && columns > 0 && rows <= (weights.columns - used) / columns, "the shapes must fit the vectors");
    const Matrix shape{nullptr, rows, columns, columns};
    const auto part = [&](Matrix all) { return Matrix{all.data + used, shape.rows, shape.columns, shape.stride}; };
    matrices.push_back({part(weights), part(gradient), part(momentum), precision(int8)});
    used += rows * columns;
  }
  muon(matrices, {float(clip), float(beta), float(rate), float(decay)}, matrix(steps, kAny, 3));
}

using Tracked = std::tuple<Tensor, bool>;          // and whether its gradient will be wanted
using Seeded = std::tuple<double, std::uint32_t>;  // a dropout's rate and seed
// A weight, its bias, the weight's packed forms if they are kept, and an adapter's down, up and scale.
using LinearArguments = std::tuple<Tracked, Tracked, std::optional<nb::capsule>, Tracked, Tracked, double>;
// The kind and its linear layers; the norm's gain, bias and epsilon; and from post_norm on, as in Sublayer.
using SublayerArguments = std::tuple<int, std::vector<LinearArguments>, Tracked, Tracked, double, bool, Seeded, int,
                                     Seeded, Index, double, bool>;

// Checks a stack's arguments, and numbers the trained parameters in the order in which they come.
struct StackReader {
  const StackInputs& inputs;
  Precision precision;
  std::vector<Matrix> trained;

  Parameter parameter(const Tracked& argument, Index rows, Index columns, bool may_be_absent) {
    const auto& [tensor, is_trained] = argument;
    if (!tensor && may_be_absent) return {};
    const Parameter found{matrix(tensor, rows, columns), is_trained, Index(trained.size()), nullptr};
    if (is_trained) trained.push_back(found.values);
    return found;
  }

  std::shared_ptr<PackedWeight> to_pack(const Parameter& p) const {
    return std::make_shared<PackedWeight>(p.values, precision);
  }

  Linear linear(const LinearArguments& arguments, Index rows, Index columns) {
    const auto& [weight, bias, kept, down, up, scale] = arguments;
    Linear found;
    found.weight = parameter(weight, rows, columns, false);
    found.weight.packed = kept ? packed(*kept, found.weight.values) : to_pack(found.weight);
    found.weight.is_kept = bool(kept);
    require(found.weight.packed->precision == precision, "a packed weight has the wrong precision");
    found.bias = parameter(bias, 1, found.outputs(), true);
    found.down = parameter(down, kAny, columns, true);
    if (!found.down) return found;
    found.up = parameter(up, found.outputs(), found.down.values.rows, false);
    for (Parameter* part : {&found.down, &found.up}) part->packed = to_pack(*part);
    found.scale = scale;
    return found;
  }

  Sublayer sublayer(const SublayerArguments& arguments) {
    const auto& [kind, linears, gain, bias, epsilon, post_norm, last_dropout, activation, hidden_dropout, heads, scale,
                 has_position_bias] = arguments;
    require(kind >= 0 && kind <= Sublayer::kRecurrence, "wrong kind");
    require(kind != Sublayer::kCrossAttention || inputs.memory.vectors, "there is no memory to attend to");
    require(activation >= 0 && activation <= int(Activation::kSwish), "wrong activation");
    const bool is_recurrence = kind == Sublayer::kRecurrence, is_feed_forward = kind == Sublayer::kFeedForward;
    const Index width = inputs.x.vectors.columns, count = Index(linears.size()) - (is_recurrence ? 0 : 1);
    require(is_feed_forward ? count == 1 || count == 2 : count == (is_recurrence ? 2 : 3), "wrong number of layers");
    std::vector<Linear> projections{linear(linears[0], is_recurrence ? width : kAny, width)};
    const Index inner = projections[0].outputs();
    for (Index i = 1; i < count; ++i) projections.push_back(linear(linears[i], inner, width));
    require(heads > 0 && inner % heads == 0, "the heads must divide the width");
    require(scale > 0, "the scale must be above 0");
    require(!has_position_bias || (kind != Sublayer::kCrossAttention && inputs.position_bias.rows == heads),
            "the position bias has the wrong shape");
    return {
        .kind = Sublayer::Kind(kind),
        .projections = std::move(projections),
        .output = is_recurrence ? Linear{} : linear(linears.back(), width, inner),
        .gain = parameter(gain, 1, width, false),
        .bias = parameter(bias, 1, width, true),
        .epsilon = float(epsilon),
        .post_norm = post_norm,
        .dropout = std::apply(dropout, last_dropout),
        .activation = Activation(activation),
        .hidden_dropout = std::apply(dropout, hidden_dropout),
        .heads = heads,
        .scale = float(scale),
        .has_position_bias = has_position_bias,
    };
  }
};

// A forward pass, and the shapes that its backward pass must be given.
struct SavedStack {
  StackInputs inputs;
  std::vector<Matrix> trained;
  std::unique_ptr<FusedStack> stack;
};

nb::capsule py_stack(std::vector<SublayerArguments> arguments, Tracked x_, Indices rows, Tracked memory_,
                     Indices memory_rows, Tracked position_bias_, bool int8, Tensor y) {
  const auto& [x, needs_d_x] = x_;
  const auto& [memory, needs_d_memory] = memory_;
  const auto& [position_bias, needs_d_position_bias] = position_bias_;
  const Index count = Index(rows.size()) - 1;
  const auto sentences = [&](Matrix vectors, const Indices& array) {
    const Index* values = offsets(array, count, vectors.rows);
    require(count && std::adjacent_find(values, values + count + 1) == values + count + 1, "a sentence is empty");
    return PackedSequences{vectors, values};
  };
  const StackInputs inputs{
      .sentences = count,
      .x = sentences(matrix(x), rows),
      .memory = memory ? sentences(matrix(memory, kAny, matrix(x).columns), memory_rows) : PackedSequences{},
      .position_bias = position_bias ? matrix(position_bias) : Matrix{},
      .needs_d_x = needs_d_x,
      .needs_d_memory = memory && needs_d_memory,
      .needs_d_position_bias = position_bias && needs_d_position_bias,
  };
  check_reach(inputs.position_bias, count, inputs.x.offsets);
  StackReader reader{inputs, precision(int8), {}};
  std::vector<Sublayer> sublayers;
  for (const SublayerArguments& each : arguments) sublayers.push_back(reader.sublayer(each));
  require(!sublayers.empty(), "there is no sublayer");
  auto stack = std::make_unique<FusedStack>(std::move(sublayers), inputs, like(y, inputs.x.vectors));
  return to_capsule(SavedStack{inputs, std::move(reader.trained), std::move(stack)}, kStackName);
}

// `totals` has the gradient of each trained parameter. d_position_bias has a row for each sentence and head.
void py_stack_backward(nb::capsule capsule, Tensor d_y, Tensor d_x, Tensor d_memory, Tensor d_position_bias,
                       std::vector<Tensor> totals) {
  require(capsule.name() == kStackName, "expected a forward pass of this build");
  const auto& [inputs, trained, stack] = *static_cast<SavedStack*>(capsule.data());
  require(totals.size() == trained.size(), "each trained parameter needs a gradient");
  const Matrix bias = inputs.position_bias;
  StackGradients gradients{
      .d_x = inputs.needs_d_x ? like(d_x, inputs.x.vectors) : Matrix{},
      .d_memory = inputs.needs_d_memory ? like(d_memory, inputs.memory.vectors) : Matrix{},
      .d_position_bias =
          inputs.needs_d_position_bias ? matrix(d_position_bias, inputs.sentences * bias.rows, bias.columns) : Matrix{},
      .parameters = {},
  };
  for (std::size_t i = 0; i < totals.size(); ++i) gradients.parameters.push_back(like(totals[i], trained[i]));
  stack->backward(like(d_y, inputs.x.vectors), gradients);
}

bool are_below(const auto* values, Index count, Index limit) {
  int outside = 0;  // with no early exit, the loop is vectorised
  for (Index i = 0; i < count; ++i) outside |= (values[i] < 0) | (values[i] >= limit);
  return !outside;
}

ChosenSequences chosen(const Indices& tokens, const Indices& starts, const Indices& rows, Index vocabulary) {
  const Index sequences = Index(starts.size()) - 1;
  const ChosenSequences side{tokens.data(), offsets(starts, sequences, tokens.size()), rows.data()};
  require(are_below(rows.data(), rows.size(), sequences), "a row is out of range");
  for (std::size_t i = 0; i < rows.size(); ++i)
    require(are_below(side.begin(i), side.end(i) - side.begin(i), vocabulary), "a token is out of range");
  return side;
}

void py_link_evidence(Indices tokens, Indices starts, Indices rows, Indices other_tokens, Indices other_starts,
                      Indices others, nb::ndarray<const int32_t, nb::shape<-1, kLinks>, nb::c_contig> links,
                      nb::ndarray<const float, nb::shape<-1, -1, 2>, nb::c_contig> weights, Indices bands,
                      nb::ndarray<float, nb::ndim<1>, nb::c_contig> sums) {
  const Index vocabulary = links.shape(0), count = sums.size();
  require(rows.size() == sums.size() && others.size() == sums.size() && bands.size() == sums.size() &&
              weights.shape(1) == links.shape(0),
          "wrong shape");
  require(are_below(links.data(), links.size(), vocabulary), "a link is out of range");
  require(are_below(bands.data(), count, weights.shape(0)), "a band is out of range");
  link_evidence(chosen(tokens, starts, rows, vocabulary), chosen(other_tokens, other_starts, others, vocabulary),
                {vocabulary, links.data(), weights.data()}, bands.data(), count, sums.data());
}

// None stands for an absent tensor.
template <class Result, class... Arguments>
void define(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, function, (void(sizeof(Arguments)), nb::arg().none())...);
}

void define_all(nb::module_& module) {
  define(module, "embedding", py_embedding);
  define(module, "embedding_backward", py_embedding_backward);
  define(module, "linear", py_linear);
  define(module, "packed_weight", py_packed_weight);
  define(module, "packed_linear", py_packed_linear);
  define(module, "linear_backward", py_linear_backward);
  define(module, "attention", py_attention);
  define(module, "attention_backward", py_attention_backward);
  define(module, "int16_attention", py_int16_attention);
  define(module, "add_norm", py_add_norm);
  define(module, "add_norm_backward", py_add_norm_backward);
  define(module, "linear_cross_entropy", py_linear_cross_entropy);
  define(module, "adamw", py_adamw);
  define(module, "muon", py_muon);
  define(module, "stack", py_stack);
  define(module, "stack_backward", py_stack_backward);
  module.def("sum_of_squares", py_sum_of_squares);
  module.def("link_evidence", py_link_evidence);
  define_word_cache(module);
  module.def("use_threads", [](std::uintptr_t parallel_for, std::uintptr_t count) {
    torch_threads = {reinterpret_cast<decltype(TorchThreads::parallel_for)>(parallel_for),
                     reinterpret_cast<decltype(TorchThreads::count)>(count)};
  });
  module.def("hold_shares", [](int count) { held_shares = count; });
  module.def("threads", max_threads);
  module.def("precision", [](bool int8) -> const char* { return int8 ? Low::kName : High::kName; });
  module.def("release_spare_pages", Arena::release_spare_pages);
  module.def("seconds_spent", [] { return seconds_spent(); });
}

}  // namespace
}  // namespace dragoman::DRAGOMAN_ISA

#define DEFINE_MODULE(name) \
  NB_MODULE(name, module) { dragoman::DRAGOMAN_ISA::define_all(module); }
DEFINE_MODULE(DRAGOMAN_MODULE)
