// The Python side of the engine: every size, index and token id is checked here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "engine.h"

namespace nb = nanobind;

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)

namespace dragoman::engine {
namespace {

// A capsule and not a class, which each build would register under the same name.
constexpr const char* kCapsule = NAME_OF(DRAGOMAN_MODULE);
constexpr Index kMostInputs = 66'000;  // whose products of 255 and 127 fit a sum of 32 bits

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

template <class T>
T within(T value, T low, T high, const char* name) {
  if (!(value >= low && value <= high)) throw std::invalid_argument(std::string(name) + " is out of range");
  return value;
}

void require_below(const std::vector<int>& numbers, Index limit, const char* name) {
  for (const int number : numbers) within<Index>(number, 0, limit - 1, name);
}

// The attributes of a Python object.
struct Fields {
  nb::handle object;

  template <class T>
  T get(const char* name) const {
    return nb::cast<T>(object.attr(name));
  }
  Index whole(const char* name, Index low, Index high) const { return within(get<Index>(name), low, high, name); }
  double real(const char* name, double low, double high) const { return within(get<double>(name), low, high, name); }
  bool has(const char* name) const { return !object.attr(name).is_none(); }

  int choice(const char* name, std::initializer_list<const char*> values) const {
    const auto found = std::find(values.begin(), values.end(), get<std::string>(name));
    return within<int>(found - values.begin(), 0, values.size() - 1, name);
  }
};

Settings settings_of(Fields f, bool exact) {
  Settings s;
  s.vocab_size = f.whole("vocab_size", kEnd + 1, 1 << 20);
  s.d_model = f.whole("d_model", 1, 8192), s.d_ff = f.whole("d_ff", 1, 65'536), s.heads = f.whole("heads", 1, 128);
  s.d_k = f.whole("attention_width", s.heads, 1 << 20) / s.heads;
  s.encoder_layers = f.whole("encoder_layers", 1, 100), s.decoder_layers = f.whole("decoder_layers", 1, 100);
  s.max_positions = f.whole("max_positions", 1, 1024), s.relative_buckets = f.whole("relative_buckets", 1, 1024);
  s.pre_norm = f.choice("norm", {"post", "pre"}), s.rms = f.choice("norm_type", {"layer", "rms"});
  s.scaled_score = f.choice("score", {"dot", "scaled_dot"});
  s.activation = Settings::Activation(f.choice("activation", {"relu", "gelu", "gelu_tanh", "swish"}));
  s.positions = Settings::Positions(f.choice("positions", {"sinusoidal", "learned", "relative"}));
  s.gated = f.get<bool>("gated"), s.biases = f.get<bool>("biases"), s.embedding_norm = f.get<bool>("embedding_norm");
  s.scale_embeddings = f.get<bool>("scale_embeddings"), s.norm_epsilon = f.real("norm_epsilon", 0, 1);
  s.exact = exact;
  within<Index>(Heads(s.heads, s.d_k, 1, exact).width(), 1, kMostInputs, "attention_width");
  return s;
}

// Runs the work without the GIL, and hands it a way to look for Ctrl-C.
template <class Work>
void released(bool main_thread, Work work) {
  PyThreadState* state = PyEval_SaveThread();
  Failure failure;
  failure.guard([&] {
    work([&] {
      if (!main_thread) return;  // only there does Python handle signals
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals()) throw nb::python_error();
    });
  });
  try {
    PyEval_RestoreThread(state);
  } catch (...) {  // Python is ending, and unwinds a daemon thread. Through C++ that would abort the process.
    for (;;) pause();
  }
  failure.rethrow();
}

nb::capsule load_engine(nb::handle settings, bool exact, int threads, int file, std::map<std::string, Index> offsets,
                        std::vector<int> writable, std::pair<std::vector<int>, std::vector<int>> buckets) {
  const Settings s = settings_of({settings}, exact);
  const Stored stored{file, std::move(offsets), std::move(writable), {buckets.first, buckets.second}};
  within(threads, 1, 1024, "threads");
  for (const auto& [name, offset] : stored.offsets) within<Index>(offset, 0, Index(1) << 60, name.c_str());
  require_below(stored.writable, s.vocab_size, "a writable token");
  require(
      std::adjacent_find(stored.writable.begin(), stored.writable.end(), std::greater_equal()) == stored.writable.end(),
      "the writable tokens must rise");
  for (const std::vector<int>& some : stored.buckets) {
    require(s.positions != Settings::kRelative || Index(some.size()) == 2 * s.max_positions - 1,
            "each distance needs a bucket");
    require_below(some, s.relative_buckets, "a bucket");
  }
  std::unique_ptr<Engine> engine;
  released(false, [&](auto) { engine = std::make_unique<Engine>(s, stored, threads); });
  return nb::capsule(engine.release(), kCapsule, [](void* pointer) noexcept { delete static_cast<Engine*>(pointer); });
}

Engine& engine_in(nb::handle capsule) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), kCapsule);
  if (!pointer) throw nb::python_error();
  return *static_cast<Engine*>(pointer);
}

std::vector<int> sequence(nb::handle ids, const Settings& s) {
  auto tokens = nb::cast<std::vector<int>>(ids);
  within<Index>(tokens.size(), 1, s.max_positions, "the length of a sequence");
  require_below(tokens, s.vocab_size, "a token");
  return tokens;
}

Method method_of(Fields f, const Settings& s) {
  const nb::object rules_object = f.object.attr("rules");
  const Fields r{rules_object};
  Method method;
  Rules& rules = method.rules;
  rules.length_penalty = r.real("length_penalty", -10, 10), rules.stop_early = r.get<bool>("stop_early");
  rules.min_tokens = r.whole("min_tokens", 0, 1024), rules.no_repeat = r.whole("no_repeat", 0, 1024);
  if (r.has("stated_end")) rules.stated_end = r.whole("stated_end", 0, 1024);
  rules.opening = r.get<std::vector<int>>("opening"), rules.banned = r.get<std::vector<int>>("banned");
  rules.repetition_penalty = r.real("repetition_penalty", 1e-3, 1e3), rules.renormalize = r.get<bool>("renormalize");
  rules.penalized = r.get<std::vector<int>>("penalized");
  require_below(rules.penalized, s.vocab_size, "a penalized token");
  require_below(rules.opening, s.vocab_size, "an opening token");
  require_below(rules.banned, s.vocab_size, "a banned token");
  method.kind = Method::Kind(f.choice("kind", {"greedy", "beam", "sampling"}));
  if (method.kind == Method::kGreedy) {
    method.scored = f.get<bool>("scored");
  } else if (method.kind == Method::kBeam) {
    method.width = f.whole("width", 1, 4096), method.outputs = f.get<bool>("only_best") ? 1 : 1 << 30;
  } else {
    method.temperature = f.real("temperature", 1e-30, 1e30), method.top_p = f.real("top_p", 0, 1);
    method.top_k = f.has("top_k") ? f.whole("top_k", 1, Index(1) << 40) : 0;
  }
  return method;
}

nb::object tuple_of(const std::vector<int>& ids) { return nb::steal(PyList_AsTuple(nb::cast(ids).ptr())); }
nb::bytes bytes_of(const std::vector<float>& values) { return nb::bytes(values.data(), values.size() * sizeof(float)); }

// For each source, a list of output(ids, log_probability).
nb::list search(nb::handle capsule, nb::list sources, nb::handle method_object, std::vector<std::vector<float>> draws,
                nb::callable output, bool main_thread) {
  Engine& engine = engine_in(capsule);
  const Settings& s = engine.settings();
  const Method method = method_of({method_object}, s);
  std::vector<Job> jobs(sources.size());
  draws.resize(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const nb::object source = sources[i];  // a Source: its ids, then its cap
    jobs[i].source = sequence(nb::object(source[0]), s);
    jobs[i].cap = within<Index>(nb::cast<Index>(source[1]), 1, s.max_positions - 1, "a cap");
    jobs[i].draws = std::move(draws[i]);
    require(method.kind != Method::kSampling || Index(jobs[i].draws.size()) >= jobs[i].cap, "each step needs a draw");
  }
  released(main_thread, [&](auto poll) { engine.run(jobs, method, poll); });
  nb::list results;
  for (const Job& job : jobs) {
    nb::list outputs;
    for (const Output& found : job.outputs) outputs.append(output(tuple_of(found.ids), found.log_probability));
    results.append(outputs);
  }
  return results;
}

// For each pair, the float32 bytes of its tokens' log-probabilities and of its attention.
nb::list force(nb::handle capsule, nb::list sources, nb::list targets, bool attention, bool main_thread) {
  Engine& engine = engine_in(capsule);
  require(sources.size() == targets.size(), "each source needs a target");
  Method method;
  method.kind = Method::kForced, method.attention = attention;
  std::vector<Job> jobs(sources.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].source = sequence(nb::object(sources[i]), engine.settings());
    jobs[i].target = sequence(nb::object(targets[i]), engine.settings());
  }
  released(main_thread, [&](auto poll) { engine.run(jobs, method, poll); });
  nb::list results;
  for (const Job& job : jobs) results.append(nb::make_tuple(bytes_of(job.log_probabilities), bytes_of(job.attention)));
  return results;
}

void define_all(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Damaged& error) {
      PyErr_SetString(*error.what() ? PyExc_FloatingPointError : PyExc_EOFError, error.what());
    }
  });
  module.def("load", load_engine);
  module.def("search", search);
  module.def("force", force);
  module.def("tokens_read", [](nb::handle capsule) {
    return std::pair(engine_in(capsule).encoded.load(), engine_in(capsule).decoded.load());
  });
  module.def("peak_products", peak_products, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace dragoman::engine

#define DEFINE_MODULE(name) \
  NB_MODULE(name, module) { dragoman::engine::define_all(module); }
DEFINE_MODULE(DRAGOMAN_MODULE)
