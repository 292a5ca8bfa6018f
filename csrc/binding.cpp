// The Python side of the kernels: NumPy views in, every shape and index checked. Nothing here knows PyTorch.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "kernels.h"
#include "product.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace nb = nanobind;

namespace dragoman {
namespace {

using Array = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
using Indices = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
constexpr Index kAny = -1;

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

Matrix matrix(const Array& array, Index rows = kAny, Index columns = kAny) {
  require(array.is_valid() && (array.ndim() == 1 || array.ndim() == 2), "expected a vector or a matrix");
  const Index width = array.shape(array.ndim() - 1), height = array.ndim() == 2 ? array.shape(0) : 1;
  require(width > 0 && (rows == kAny || height == rows) && (columns == kAny || width == columns), "wrong shape");
  return {array.data(), height, width, width};
}

Matrix like(const Array& array, Matrix other) { return matrix(array, other.rows, other.columns); }
Matrix like_or_absent(const Array& array, Matrix other) { return array.is_valid() ? like(array, other) : Matrix{}; }

const Index* offsets(const Indices& array, Index sequences, Index rows) {
  const Index* values = array.data();
  require(sequences >= 0 && Index(array.size()) == sequences + 1 && values[0] == 0 && values[sequences] == rows &&
              std::is_sorted(values, values + sequences + 1),
          "offsets must rise from 0 to the number of rows");
  return values;
}

Attention attention(Array q_, Array k_, Array v_, Indices queries, Indices keys, Index heads, bool causal) {
  const Matrix q = matrix(q_), k = matrix(k_, kAny, q.columns);
  const Index n = Index(queries.size()) - 1;
  require(heads > 0 && q.columns % heads == 0, "the heads must divide the width");
  return {q, k, like(v_, k), offsets(queries, n, q.rows), offsets(keys, n, k.rows), n, heads, causal};
}

Dropout dropout(double rate, std::uint32_t seed) {
  require(rate >= 0 && rate < 1, "the dropout rate must be at least 0 and less than 1");
  return {float(rate), seed};
}

void py_project(Array x_, std::vector<std::tuple<Array, Array, Array>> arrays, bool relu) {
  const Matrix x = matrix(x_);
  std::vector<Projection> projections;
  for (const auto& [weight_, bias, y] : arrays) {
    const Matrix weight = matrix(weight_, kAny, x.columns);
    projections.push_back({weight, matrix(bias, 1, weight.rows), matrix(y, x.rows, weight.rows)});
  }
  project(x, projections, relu);
}

void py_project_backward(Array x_, std::vector<std::tuple<Array, std::optional<Array>, Array, Array, Array>> arrays,
                         Array d_x) {
  const Matrix x = matrix(x_);
  std::vector<ProjectionGradient> projections;
  for (const auto& [weight_, relu_y, d_y_, d_weight, d_bias] : arrays) {
    const Matrix weight = matrix(weight_, kAny, x.columns), d_y = matrix(d_y_, x.rows, weight.rows);
    projections.push_back(
        {weight, relu_y ? like(*relu_y, d_y) : Matrix{}, d_y, like(d_weight, weight), matrix(d_bias, 1, weight.rows)});
  }
  project_backward(x, projections, like(d_x, x));
}

void py_attend(Array q, Array k, Array v, Indices queries, Indices keys, Index heads, bool causal, Array y) {
  const Attention a = attention(q, k, v, queries, keys, heads, causal);
  attend(a, like(y, a.q));
}

void py_attend_backward(Array q, Array k, Array v, Indices queries, Indices keys, Index heads, bool causal, Array d_y,
                        Array d_q, Array d_k, Array d_v) {
  const Attention a = attention(q, k, v, queries, keys, heads, causal);
  attend_backward(a, like(d_y, a.q), like(d_q, a.q), like(d_k, a.k), like(d_v, a.k));
}

void py_add_norm(Array x, Array update, double rate, std::uint32_t seed, Array gain, Array bias, double epsilon,
                 Array total_, Array normed_) {
  const Matrix total = matrix(total_), normed = like_or_absent(normed_, total);
  const Norm norm = normed ? Norm{matrix(gain, 1, total.columns), matrix(bias, 1, total.columns), float(epsilon)} : Norm{};
  add_norm(like_or_absent(x, total), like_or_absent(update, total), dropout(rate, seed), norm, total, normed);
}

void py_add_norm_backward(Array total, double rate, std::uint32_t seed, Array gain, double epsilon, Array d_total,
                          Array d_normed, Array d_x_, Array d_update, Array d_gain, Array d_bias) {
  const Matrix d_x = matrix(d_x_);
  const auto for_norm = [&](const Array& array, Index rows) {
    return d_normed.is_valid() ? matrix(array, rows, d_x.columns) : Matrix{};
  };
  add_norm_backward(for_norm(total, d_x.rows), dropout(rate, seed), {for_norm(gain, 1), {}, float(epsilon)},
                    like_or_absent(d_total, d_x), for_norm(d_normed, d_x.rows), d_x, like_or_absent(d_update, d_x),
                    for_norm(d_gain, 1), for_norm(d_bias, 1));
}

double py_projected_loss(Array x_, Array weight_, Array bias_, Indices labels, Array spread, double smoothing,
                         Array d_x_, Array d_weight, Array d_bias) {
  const Matrix x = matrix(x_, labels.size()), weight = matrix(weight_, kAny, x.columns);
  const Matrix bias = matrix(bias_, 1, weight.rows), d_x = like_or_absent(d_x_, x);
  require(std::all_of(labels.data(), labels.data() + x.rows, [&](Index i) { return i >= 0 && i < weight.rows; }),
          "a label is out of range");
  return projected_loss(x, weight, bias, labels.data(), {float(smoothing), like(spread, bias)}, d_x,
                        d_x ? like(d_weight, weight) : Matrix{}, d_x ? like(d_bias, bias) : Matrix{});
}

void py_adamw(Array weights_, Array gradient, Array mean, Array variance, double beta1, double beta2, double epsilon,
              double rate, double keep) {
  const Matrix weights = matrix(weights_, 1);
  adamw(weights, like(gradient, weights), like(mean, weights), like(variance, weights),
        {float(beta1), float(beta2), float(epsilon), float(rate), float(keep)});
}

void py_orthogonalize(Array stack_, Index count, Array steps) {
  const Matrix stack = matrix(stack_);
  require(count > 0 && stack.rows >= count && stack.rows % count == 0, "the count must divide the rows");
  orthogonalize(stack, count, matrix(steps, kAny, 3));
}

// The builds that this processor and its operating system can run, the fastest first.
std::vector<const char*> supported() {
  std::vector<const char*> names;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
      unsigned a = 0, b, c, d;
      if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 5 & 1) names.push_back("avx512-bf16");
      names.push_back("avx512");
    }
    names.push_back("avx2");
  }
#endif
  names.insert(names.end(), {"portable", "emulated-bf16"});
  return names;
}

// No argument is converted, since a kernel would write its result into the copy. None stands for absent.
template <class Result, class... Arguments>
void define(nb::module_& module, const char* name, Result (*function)(Arguments...)) {
  module.def(name, function, (void(sizeof(Arguments)), nb::arg().noconvert().none())...);
}

void define_all(nb::module_& module) {
  define(module, "project", py_project);
  define(module, "project_backward", py_project_backward);
  define(module, "attend", py_attend);
  define(module, "attend_backward", py_attend_backward);
  define(module, "add_norm", py_add_norm);
  define(module, "add_norm_backward", py_add_norm_backward);
  define(module, "projected_loss", py_projected_loss);
  define(module, "adamw", py_adamw);
  define(module, "orthogonalize", py_orthogonalize);
  module.def("supported", supported);
  module.def("product_seconds", [] { return std::pair(product_time().packing, product_time().multiplying); });
}

}  // namespace
}  // namespace dragoman

#define DEFINE_MODULE(name) NB_MODULE(name, module) { dragoman::define_all(module); }
DEFINE_MODULE(DRAGOMAN_MODULE)
