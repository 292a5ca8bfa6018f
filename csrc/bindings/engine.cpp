// The Python module of the engine: a thin layer over the C API, which does all the checking.
#include <dragoman.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <memory>
#include <thread>

#include "common/platform.h"

namespace nb = nanobind;

namespace {

using Ids = std::vector<std::int32_t>;
using Hint = std::pair<Ids, std::vector<float>>;
// As engines/engine.py has it. The first is token ids, or audio.frames.Frames.
using Source = std::tuple<nb::object, int, std::uint64_t, Ids, Ids, std::vector<Hint>, Ids, bool>;
using Results = std::unique_ptr<dragoman_results, decltype(&dragoman_free_results)>;

struct DamagedModel : std::runtime_error {
  using std::runtime_error::runtime_error;
};

dragoman_tokens view(const Ids& ids) { return {ids.data(), ids.size()}; }

// The bytes are not copied: they last as long as the Frames, which is immutable.
dragoman_frames view_frames(nb::handle frames) {
  const auto data = nb::cast<nb::bytes>(frames.attr("data"));
  const auto width = nb::cast<std::size_t>(frames.attr("width"));
  return {data.data(), width > 0 ? data.size() / sizeof(std::uint16_t) / width : 0, width, true};
}

bool is_frames(nb::handle input) { return !PySequence_Check(input.ptr()); }

std::vector<dragoman_tokens> views(const std::vector<Ids>& sequences) {
  std::vector<dragoman_tokens> all;
  for (const Ids& ids : sequences) all.push_back(view(ids));
  return all;
}

std::vector<dragoman_hint> views(const std::vector<Hint>& hints) {
  std::vector<dragoman_hint> all;
  for (const auto& [ids, bonuses] : hints) {
    if (bonuses.size() != ids.size() * DRAGOMAN_HINT_ORDERS) throw std::invalid_argument("a hint lacks bonuses");
    all.push_back({view(ids), bonuses.data()});
  }
  return all;
}

nb::object to_tuple(dragoman_tokens tokens) {
  return nb::steal(PyList_AsTuple(nb::cast(Ids(tokens.ids, tokens.ids + tokens.length)).ptr()));
}

nb::bytes to_bytes(const float* values, std::size_t count) { return nb::bytes(values, count * sizeof(float)); }

// Raises what a status stands for.
void raise_for(dragoman_status status) {
  if (status == DRAGOMAN_OK) return;
  if (PyErr_Occurred()) throw nb::python_error();  // a signal's handler raised it
  if (status == DRAGOMAN_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status == DRAGOMAN_DAMAGED) throw DamagedModel(dragoman_last_error());
  if (status == DRAGOMAN_UNREADABLE) throw DamagedModel("model.safetensors cannot be read");
  throw std::invalid_argument(dragoman_last_error());
}

template <class Call>
void call_without_gil(Call call) {
  PyThreadState* state = PyEval_SaveThread();
  const dragoman_status status = call();
  try {
    PyEval_RestoreThread(state);
  } catch (...) {  // Python is ending, and unwinds a daemon thread. Through C++ that would abort the process.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
  raise_for(status);
}

// Ctrl-C cancels a call. Python handles signals on its main thread alone, so no other takes the GIL to ask.
const dragoman_cancellation* on_signal(bool main_thread) {
  static constexpr dragoman_cancellation kCheckSignals{[](void*) {
    const nb::gil_scoped_acquire gil;
    return PyErr_CheckSignals() != 0;
  }};
  return main_thread ? &kCheckSignals : nullptr;
}

class Model {
 public:
  Model(const char* config, nb::bytes weights_path, bool fp32, int threads, const char* isa) {
    const dragoman_load_options options{
        .precision = fp32 ? DRAGOMAN_FLOAT32 : DRAGOMAN_INT8,
        .threads = threads,
        .isa = isa,
        .accept_custom = true,  // engines/loading.py compares such a model with the torch engine
    };
    const char* path = weights_path.c_str();
    call_without_gil([&] { return dragoman_load_file(config, path, &options, &model_); });
  }
  Model(const Model&) = delete;
  ~Model() { dragoman_free_model(model_); }

  dragoman_model* handle() const { return model_; }
  nb::object output_tokens() const { return to_tuple(dragoman_get_info(model_).output_tokens); }

  std::pair<std::int64_t, std::int64_t> tokens_read() const {
    const dragoman_model_info info = dragoman_get_info(model_);
    return {info.tokens_encoded, info.tokens_decoded};
  }

  std::int64_t logits_computed() const { return dragoman_get_info(model_).logits_computed; }

  // For each pair, the float32 bytes of its tokens' log-probabilities and of its attention.
  nb::list score(const std::vector<nb::object>& inputs, const std::vector<Ids>& target_ids, bool attention,
                 bool main_thread) {
    if (inputs.size() != target_ids.size()) throw std::invalid_argument("each source needs a target");
    std::vector<Ids> source_ids;
    std::vector<dragoman_frames> recordings;
    for (const nb::object& input : inputs) {
      if (is_frames(input))
        recordings.push_back(view_frames(input));
      else
        source_ids.push_back(nb::cast<Ids>(input));
    }
    if (!source_ids.empty() && !recordings.empty()) throw std::invalid_argument("the sources mix tokens and frames");
    const std::vector<dragoman_tokens> sources = views(source_ids), targets = views(target_ids);
    dragoman_results* results;
    call_without_gil([&] {
      if (!recordings.empty())
        return dragoman_score_speech(model_, recordings.data(), targets.data(), targets.size(), attention,
                                     on_signal(main_thread), &results);
      return dragoman_score(model_, sources.data(), targets.data(), sources.size(), attention, on_signal(main_thread),
                            &results);
    });
    const Results owner(results, dragoman_free_results);
    nb::list all;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const dragoman_scores scores = dragoman_get_scores(results, i);
      all.append(nb::make_tuple(to_bytes(scores.log_probabilities, scores.length),
                                to_bytes(scores.attention, scores.attention_length)));
    }
    return all;
  }

 private:
  dragoman_model* model_ = nullptr;
};

class Queue {
 public:
  // `given` has fields of dragoman_search_options.
  Queue(const Model& model, nb::dict given) {
    dragoman_search_options options = dragoman_default_search_options(model.handle());
    const auto set = [&](const char* name, auto& field) {
      if (given.contains(name)) field = nb::cast<std::decay_t<decltype(field)>>(given[name]);
    };
    Ids penalized, opening, banned, banned_first;
    std::optional<int> no_speech, first_timestamp;
    options.method = dragoman_method(nb::cast<int>(given["method"]));
    set("scored", options.scored);
    set("beam", options.beam);
    set("n_best", options.n_best);
    set("length_penalty", options.length_penalty);
    set("stop_early", options.stop_early);
    set("renormalize", options.renormalize);
    set("temperature", options.temperature);
    set("top_k", options.top_k);
    set("top_p", options.top_p);
    set("min_tokens", options.min_tokens);
    set("max_tokens", options.max_tokens);
    set("no_repeat", options.no_repeat);
    set("repetition_penalty", options.repetition_penalty);
    set("penalized", penalized);
    set("opening", opening);
    set("banned", banned);
    set("banned_first", banned_first);
    set("no_speech", no_speech);
    set("first_timestamp", first_timestamp);
    options.penalized = view(penalized);
    options.opening = view(opening);
    options.banned = view(banned);
    options.banned_first = view(banned_first);
    options.no_speech = no_speech.value_or(0);
    options.first_timestamp = first_timestamp.value_or(0);

    detects_ = options.no_speech != 0;
    raise_for(dragoman_open_queue(model.handle(), &options, &queue_));
  }
  Queue(const Queue&) = delete;
  ~Queue() { dragoman_close_queue(queue_); }

  // Here and in `submit`, the GIL is released only for what may be slow, since it can take long to get it back.
  void close() {
    dragoman_queue* queue = std::exchange(queue_, nullptr);
    if (requests_.empty()) return dragoman_close_queue(queue);
    call_without_gil([&] {
      dragoman_close_queue(queue);
      return DRAGOMAN_OK;
    });
  }

  void submit(nb::tuple given) {
    const auto request = nb::cast<std::vector<Source>>(given);
    std::vector<dragoman_source> sources;
    std::vector<std::vector<dragoman_hint>> all_hints(request.size());
    std::vector<Ids> all_ids(request.size());
    for (const auto& [input, limit, seed, prefix, choices, hints, languages, attention] : request) {
      const auto& own = all_hints[sources.size()] = views(hints);
      const dragoman_frames frames = is_frames(input) ? view_frames(input) : dragoman_frames{};
      const Ids& ids = all_ids[sources.size()] = frames.values ? Ids{} : nb::cast<Ids>(input);
      sources.push_back({view(ids), limit, seed, view(prefix), view(choices), own.data(), own.size(), frames,
                         view(languages), attention});
    }
    const auto call = [&] { return dragoman_submit(queue_, sources.data(), sources.size()); };
    if (!sources.empty() && sources[0].frames.values)
      call_without_gil(call);
    else
      raise_for(call());
    requests_.push_back(std::move(given));
  }

  // For each source of the oldest request, a list of output(ids, log_probability, detection, attention). The options
  // may ask for a detection(no_speech, language, forced), and a source for the bytes of its best output's attention.
  nb::list collect(nb::callable output, nb::callable detection, bool main_thread) {
    if (requests_.empty()) throw std::invalid_argument("no request is waiting");
    dragoman_results* results;
    call_without_gil([&] { return dragoman_collect(queue_, on_signal(main_thread), &results); });
    const Results owner(results, dragoman_free_results);
    const std::size_t count = requests_.front().size();
    requests_.pop_front();
    nb::list all;
    for (std::size_t i = 0; i < count; ++i) {
      const auto [silence, language, forced] = dragoman_get_detection(results, i);
      const nb::object found = detects_ ? detection(silence, language, forced) : nb::none();
      const dragoman_scores scores = dragoman_get_scores(results, i);
      nb::list outputs;
      for (std::size_t rank = 0; rank < dragoman_count_hypotheses(results, i); ++rank) {
        const dragoman_hypothesis hypothesis = dragoman_get_hypothesis(results, i, rank);
        const nb::bytes attention = to_bytes(scores.attention, rank == 0 ? scores.attention_length : 0);
        outputs.append(output(to_tuple(hypothesis.tokens), hypothesis.log_probability, found, attention));
      }
      all.append(outputs);
    }
    return all;
  }

 private:
  dragoman_queue* queue_ = nullptr;
  bool detects_ = false;
  std::deque<nb::tuple> requests_;  // which hold the frames
};

double peak_products(const char* isa) {
  double products_per_second;
  call_without_gil([&] { return dragoman_measure_peak(isa, &products_per_second); });
  return products_per_second;
}

}  // namespace

NB_MODULE(_engine, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a model when Python ends
  nb::exception<DamagedModel>(module, "DamagedModel");
  nb::class_<Model>(module, "Model")
      .def(nb::init<const char*, nb::bytes, bool, int, const char*>())
      .def("output_tokens", &Model::output_tokens)
      .def("tokens_read", &Model::tokens_read)
      .def("logits_computed", &Model::logits_computed)
      .def("score", &Model::score);
  nb::class_<Queue>(module, "Queue")
      .def(nb::init<const Model&, nb::dict>(), nb::keep_alive<1, 2>())
      .def("submit", &Queue::submit)
      .def("collect", &Queue::collect)
      .def("close", &Queue::close);
  module.attr("GREEDY") = int(DRAGOMAN_GREEDY);
  module.attr("BEAM") = int(DRAGOMAN_BEAM);
  module.attr("SAMPLING") = int(DRAGOMAN_SAMPLING);
  module.def("peak_products", peak_products);
  module.def("supported_isas", dragoman::supported_isas);
}
