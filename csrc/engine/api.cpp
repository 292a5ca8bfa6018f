// The C API: checks every argument, chooses a backend, and lets no exception out.
#include <dragoman.h>

#include <cstdio>
#include <cstring>

#include "common/platform.h"
#include "engine/engine.h"
#include "engine/error.h"
#include "engine/json.h"
#include "engine/model_file.h"
#include "engine/random.h"

struct dragoman_model {
  const dragoman::Config config;
  std::string isa;
  std::unique_ptr<dragoman::Engine> engine;
};

struct dragoman_results {
  std::vector<dragoman::Job> jobs;
};

struct dragoman_queue {
  dragoman_queue(dragoman_model& model, const dragoman::SearchOptions& given)
      : settings(model.config.model), options(given) {
    for (dragoman_tokens* list : {&options.penalized, &options.opening, &options.banned, &options.banned_first})
      list->ids = token_lists.emplace_back(begin(*list), end(*list)).data();
    requests = model.engine->open_queue(options);
  }
  dragoman_queue(const dragoman_queue&) = delete;

  const dragoman::ModelSettings& settings;
  dragoman::SearchOptions options;
  std::vector<std::vector<int>> token_lists;  // the options' own copies
  std::unique_ptr<dragoman::Queue> requests;
};

namespace dragoman {

// CMakeLists.txt defines DRAGOMAN_BACKENDS as BACKEND(portable) BACKEND(avx2) ...
#define BACKEND(isa)             \
  namespace isa {                \
  extern const Backend kBackend; \
  }
DRAGOMAN_BACKENDS
#undef BACKEND

namespace {

#define BACKEND(isa) {#isa, &isa::kBackend},
constexpr std::pair<std::string_view, const Backend*> kBackends[] = {DRAGOMAN_BACKENDS};
#undef BACKEND

// The one that is asked for, or else the fastest; and its name.
std::pair<std::string, const Backend*> choose_backend(const char* wanted) {
  for (const std::string& isa : supported_isas()) {
    std::string identifier = isa;
    std::replace(identifier.begin(), identifier.end(), '-', '_');
    for (const auto& [name, backend] : kBackends)
      if (name == identifier && (!wanted || isa == wanted)) return {isa, backend};
  }
  throw Error(DRAGOMAN_UNSUPPORTED,
              "the engine cannot run on the instruction set " + printable(wanted ? wanted : "here"));
}

thread_local char last_error[1024];  // of a fixed size, since it must also report a lack of memory

dragoman_status fail(dragoman_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

// Sets *out to what make() returns, or to zero if that throws.
template <class T, class Make>
dragoman_status guarded(T* out, Make make) {
  if (!out) return fail(DRAGOMAN_INVALID_ARGUMENT, "the place for the result is null");
  *out = {};
  try {
    *out = make();
    return DRAGOMAN_OK;
  } catch (const Error& error) {
    return fail(error.status, error.what());
  } catch (const std::system_error& error) {
    return fail(DRAGOMAN_UNREADABLE, error.what());
  } catch (const std::bad_alloc&) {
    return fail(DRAGOMAN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(DRAGOMAN_INTERNAL_ERROR, error.what());
  } catch (...) {
    return fail(DRAGOMAN_INTERNAL_ERROR, "the cancellation's function threw an exception");
  }
}

void check_present(bool present, const char* name) {
  if (!present) throw Error(DRAGOMAN_INVALID_ARGUMENT, std::string(name) + " is null");
}

void check_range(double value, double low, double high, const char* name) {
  if (!(value >= low && value <= high)) throw Error(DRAGOMAN_INVALID_ARGUMENT, std::string(name) + " is out of range");
}

void check_tokens(dragoman_tokens tokens, const ModelSettings& s, const char* name) {
  check_present(tokens.ids || tokens.length == 0, name);
  for (const int token : tokens) check_range(token, 0, s.vocab_size - 1, name);
}

std::vector<int> checked_sequence(dragoman_tokens tokens, const ModelSettings& s) {
  check_range(tokens.length, 1, s.max_positions, "the length of a sequence");
  check_tokens(tokens, s, "a token");
  return {begin(tokens), end(tokens)};
}

// Infinity and NaN have every bit of the exponent set.
template <class Bits>
bool are_finite(const void* values, std::size_t count, Bits exponent) {
  const Bits* first = static_cast<const Bits*>(values);
  return std::none_of(first, first + count, [=](Bits bits) { return (bits & exponent) == exponent; });
}

// A job that has only its source so far.
Job checked_source(dragoman_tokens tokens, const dragoman_frames& frames, const ModelSettings& s) {
  if (s.speech ? tokens.length > 0 : frames.values != nullptr)
    throw Error(DRAGOMAN_INVALID_ARGUMENT,
                s.speech ? "this model reads frames, not tokens" : "this model reads tokens, not frames");
  if (!s.speech) return {checked_sequence(tokens, s)};
  check_present(frames.values, "frames");
  check_range(frames.positions, 1, s.source_positions, "the number of positions of frames");
  check_range(frames.width, s.frame_width(), s.frame_width(), "the width of frames");
  const std::size_t count = frames.positions * frames.width;
  if (frames.float16 ? !are_finite<std::uint16_t>(frames.values, count, 0x7C00)
                     : !are_finite<std::uint32_t>(frames.values, count, 0x7F800000))
    throw Error(DRAGOMAN_INVALID_ARGUMENT, "a frame holds NaN or infinity");
  return {.frames = frames};
}

Hint checked_hint(const dragoman_hint& given, const ModelSettings& s) {
  check_range(given.tokens.length, 1, kMaxPositions + 1, "the length of a hint");
  check_tokens(given.tokens, s, "a hint's token");
  check_present(given.bonuses, "a hint's bonuses");
  Hint hint{{begin(given.tokens), end(given.tokens)},
            {given.bonuses, given.bonuses + given.tokens.length * DRAGOMAN_HINT_ORDERS}};
  for (const float bonus : hint.bonuses) check_range(bonus, -1000, 1000, "a hint's bonus");
  return hint;
}

Job checked_job(const dragoman_source& source, const SearchOptions& options, const ModelSettings& s) {
  check_range(source.max_tokens, 0, s.max_positions - 1, "a source's max_tokens");
  check_tokens(source.prefix, s, "a token of a prefix");
  check_tokens(source.choices, s, "a choice");
  check_tokens(source.languages, s, "a language");
  if (source.languages.length > 0 && !options.no_speech)
    throw Error(DRAGOMAN_INVALID_ARGUMENT, "a source's languages need the option no_speech");
  check_present(source.hints || source.hint_count == 0, "hints");

  Job job = checked_source(source.tokens, source.frames, s);
  job.max_tokens = source.max_tokens > 0 ? source.max_tokens : std::min<Index>(options.max_tokens, s.max_positions - 1);
  job.keeps_attention = source.attention;
  if (options.method == DRAGOMAN_SAMPLING) job.draws = uniform_draws(source.seed, job.max_tokens);
  job.target.assign(begin(options.opening), end(options.opening));
  job.languages.assign(begin(source.languages), end(source.languages));
  if (!job.languages.empty()) job.target.push_back(job.languages[0]);
  job.target.insert(job.target.end(), begin(source.prefix), end(source.prefix));
  job.choices.assign(begin(source.choices), end(source.choices));
  std::sort(job.choices.begin(), job.choices.end());
  for (std::size_t i = 0; i < source.hint_count; ++i) job.hints.push_back(checked_hint(source.hints[i], s));
  return job;
}

SearchOptions checked_options(const dragoman_search_options& given, const ModelSettings& s) {
  SearchOptions options{given};
  check_range(options.method, DRAGOMAN_GREEDY, DRAGOMAN_SAMPLING, "method");
  if (options.method != DRAGOMAN_GREEDY) options.scored = true;
  if (options.method == DRAGOMAN_BEAM) {
    check_range(options.beam, 1, 4096, "beam");
    check_range(options.n_best, 0, INT32_MAX, "n_best");
    check_range(options.length_penalty, -10, 10, "length_penalty");
  } else {
    options.beam = 1;
    options.renormalize = false;  // which no other method would notice
  }
  if (options.method == DRAGOMAN_SAMPLING) {
    check_range(options.temperature, 1e-30f, 1e30f, "temperature");
    check_range(options.top_k, 0, 0x1p40, "top_k");
    check_range(options.top_p, 0, 1, "top_p");
  }
  check_range(options.min_tokens, 0, kMaxPositions, "min_tokens");
  check_range(options.max_tokens, 1, kMaxPositions, "max_tokens");
  check_range(options.no_repeat, 0, kMaxPositions, "no_repeat");
  check_range(options.repetition_penalty, 1e-3f, 1e3f, "repetition_penalty");
  check_tokens(options.penalized, s, "a penalized token");
  check_tokens(options.opening, s, "an opening token");
  check_tokens(options.banned, s, "a banned token");
  check_tokens(options.banned_first, s, "a banned token");
  for (const int token : {options.no_speech, options.first_timestamp})
    if (token != 0)
      check_range(token, DRAGOMAN_EOS + 1, s.speech ? s.vocab_size - 1 : 0, "no_speech or first_timestamp");
  if (options.no_speech) options.scored = true;
  return options;
}

// So that building a model never costs much more than reading its file.
void check_size(const ModelSettings& s, const Safetensors& weights) {
  const Index layer = 4 * s.heads * s.d_k + 2 * s.d_ff;
  if (weights.element_count() < s.d_model * (s.vocab_size + (s.encoder_layers + s.decoder_layers) * layer))
    throw Error(DRAGOMAN_DAMAGED, "config.json describes a larger model than model.safetensors holds");
}

// Without a config, the weights must be a model file, which has its own.
dragoman_model* load(std::optional<std::string_view> config, Safetensors weights, const dragoman_load_options* given) {
  const dragoman_load_options options = given ? *given : dragoman_load_options{};
  check_range(options.precision, DRAGOMAN_INT8, DRAGOMAN_FLOAT32, "precision");
  check_range(options.threads, 0, 1024, "threads");
  const auto [isa, backend] = choose_backend(options.isa);

  const std::string own_config = !config || is_model_file(weights) ? open_model_file(weights) : "";
  std::unique_ptr<dragoman_model> model(new dragoman_model{Config(config.value_or(own_config)), isa});
  const bool trained_by_edited_code = weights.ignore("fingerprint");
  if ((model->config.custom || trained_by_edited_code) && !options.accept_custom)
    throw Error(DRAGOMAN_UNSUPPORTED, "this is a custom model, which only the code that made it can run");
  const ModelSettings& settings = model->config.model;
  check_size(settings, weights);
  model->engine = backend->load(settings, weights, options.precision == DRAGOMAN_FLOAT32, std::max(options.threads, 1));
  weights.check_all_taken();
  return model.release();
}

dragoman_model* load_file(std::optional<std::string_view> config, const std::string& path,
                          const dragoman_load_options* options) {
  const File file(path);
  Safetensors weights([&](Index offset, Index bytes, void* out) { return file.read(offset, bytes, out); }, file.size());
  if (is_model_file(weights)) weights.contents = file.map(weights.size());
  return load(config, std::move(weights), options);
}

Safetensors read_memory(const void* file, Index file_size) {
  const auto read = [=](Index offset, Index bytes, void* out) {
    std::copy_n(static_cast<const char*>(file) + offset, bytes, static_cast<char*>(out));
    return true;
  };
  return {read, file_size};
}

// The loader's messages name a folder's weights.
template <class Load>
dragoman_model* load_model_file(Load load) {
  try {
    return load();
  } catch (const Error& error) {
    constexpr std::string_view kWeights = "model.safetensors";
    std::string message = error.what();
    if (const auto at = message.find(kWeights); at != message.npos) message.replace(at, kWeights.size(), "the file");
    throw Error(error.status, message);
  }
}

dragoman_queue search_queue(dragoman_model* model, const dragoman_search_options* options) {
  check_present(model, "model");
  return {*model, checked_options(options ? *options : model->config.search, model->config.model)};
}

void submit(dragoman_queue& queue, const dragoman_source* sources, std::size_t count) {
  check_present(sources || count == 0, "sources");
  std::vector<Job> jobs;
  jobs.reserve(count);
  for (std::size_t i = 0; i < count; ++i) jobs.push_back(checked_job(sources[i], queue.options, queue.settings));
  queue.requests->submit(std::move(jobs));
}

dragoman_results* collect(dragoman_queue& queue, const dragoman_cancellation* cancellation) {
  return new dragoman_results{queue.requests->collect([=] {
    if (cancellation && cancellation->is_cancelled && cancellation->is_cancelled(cancellation->context))
      throw Error(DRAGOMAN_CANCELLED, "the call was cancelled");
  })};
}

// source(i, settings) makes the job of pair i.
template <class Source>
dragoman_results* score(dragoman_model* model, Source source, const dragoman_tokens* targets, std::size_t count,
                        bool attention, const dragoman_cancellation* cancellation) {
  check_present(model, "model");
  check_present(targets || count == 0, "targets");
  std::vector<Job> jobs(count);
  for (std::size_t i = 0; i < count; ++i) {
    jobs[i] = source(i, model->config.model);
    jobs[i].target = checked_sequence(targets[i], model->config.model);
    jobs[i].keeps_attention = attention;
  }
  SearchOptions options{{.scored = true, .beam = 1, .repetition_penalty = 1}};
  options.teacher_forcing = true;
  dragoman_queue queue(*model, options);
  queue.requests->submit(std::move(jobs));
  return collect(queue, cancellation);
}

const Job* find_job(const dragoman_results* results, std::size_t index) {
  return results && index < results->jobs.size() ? &results->jobs[index] : nullptr;
}

dragoman_tokens view(const std::vector<int>& ids) { return {ids.data(), ids.size()}; }

}  // namespace
}  // namespace dragoman

using namespace dragoman;

const char* dragoman_last_error() { return last_error; }

dragoman_status dragoman_load_folder(const char* folder, const dragoman_load_options* options, dragoman_model** model) {
  return guarded(model, [&] {
    check_present(folder, "folder");
    const std::string path = folder + std::string("/config.json");
    const File file(path);
    std::string config(std::min<Index>(file.size(), kMaxJsonBytes + 1), '\0');
    if (!file.read(0, config.size(), config.data())) throw Error(DRAGOMAN_UNREADABLE, "cannot read " + path);
    return load_file(config, folder + std::string("/model.safetensors"), options);
  });
}

dragoman_status dragoman_load_file(const char* config, const char* weights_path, const dragoman_load_options* options,
                                   dragoman_model** model) {
  return guarded(model, [&] {
    check_present(config, "config");
    check_present(weights_path, "weights_path");
    return load_file(config, weights_path, options);
  });
}

dragoman_status dragoman_load_memory(const char* config, const void* weights, size_t weights_bytes,
                                     const dragoman_load_options* options, dragoman_model** model) {
  return guarded(model, [&] {
    check_present(config, "config");
    check_present(weights, "weights");
    return load(config, read_memory(weights, weights_bytes), options);
  });
}

dragoman_status dragoman_map_file(const char* path, const dragoman_load_options* options, dragoman_model** model) {
  return guarded(model, [&] {
    check_present(path, "path");
    return load_model_file([&] { return load_file({}, path, options); });
  });
}

dragoman_status dragoman_map_memory(const void* file, size_t file_bytes, const dragoman_load_options* options,
                                    dragoman_model** model) {
  return guarded(model, [&] {
    check_present(file, "file");
    return load_model_file([&] {
      Safetensors weights = read_memory(file, file_bytes);
      weights.contents = {static_cast<const char*>(file), [](const char*) {}};  // which stays the caller's
      return load({}, std::move(weights), options);
    });
  });
}

void dragoman_free_model(dragoman_model* model) { delete model; }

dragoman_model_info dragoman_get_info(const dragoman_model* model) {
  if (!model) return {};
  const ModelSettings& s = model->config.model;
  return {
      .isa = model->isa.c_str(),
      .vocab_size = int(s.vocab_size),
      .decoder_layers = int(s.decoder_layers),
      .max_positions = int(s.max_positions),
      .output_tokens = view(model->engine->output_tokens()),
      .tokens_encoded = model->engine->counts.encoded,
      .tokens_decoded = model->engine->counts.decoded,
      .logits_computed = model->engine->counts.logits,
      .frame_width = s.speech ? int(s.frame_width()) : 0,
      .source_positions = int(s.source_positions),
  };
}

dragoman_search_options dragoman_default_search_options(const dragoman_model* model) {
  return model ? model->config.search : dragoman_search_options{};
}

dragoman_status dragoman_translate(dragoman_model* model, const dragoman_source* sources, size_t count,
                                   const dragoman_search_options* options, const dragoman_cancellation* cancellation,
                                   dragoman_results** results) {
  return guarded(results, [&] {
    dragoman_queue queue = search_queue(model, options);
    submit(queue, sources, count);
    return collect(queue, cancellation);
  });
}

dragoman_status dragoman_open_queue(dragoman_model* model, const dragoman_search_options* options,
                                    dragoman_queue** queue) {
  return guarded(queue, [&] { return new dragoman_queue(search_queue(model, options)); });
}

dragoman_status dragoman_submit(dragoman_queue* queue, const dragoman_source* sources, size_t count) {
  bool submitted;
  return guarded(&submitted, [&] {
    check_present(queue, "queue");
    submit(*queue, sources, count);
    return true;
  });
}

dragoman_status dragoman_collect(dragoman_queue* queue, const dragoman_cancellation* cancellation,
                                 dragoman_results** results) {
  return guarded(results, [&] {
    check_present(queue, "queue");
    return collect(*queue, cancellation);
  });
}

void dragoman_close_queue(dragoman_queue* queue) { delete queue; }

dragoman_status dragoman_score(dragoman_model* model, const dragoman_tokens* sources, const dragoman_tokens* targets,
                               size_t count, bool attention, const dragoman_cancellation* cancellation,
                               dragoman_results** results) {
  return guarded(results, [&] {
    check_present(sources || count == 0, "sources");
    const auto source = [=](std::size_t i, const ModelSettings& s) { return checked_source(sources[i], {}, s); };
    return score(model, source, targets, count, attention, cancellation);
  });
}

dragoman_status dragoman_score_speech(dragoman_model* model, const dragoman_frames* sources,
                                      const dragoman_tokens* targets, size_t count, bool attention,
                                      const dragoman_cancellation* cancellation, dragoman_results** results) {
  return guarded(results, [&] {
    check_present(sources || count == 0, "sources");
    const auto source = [=](std::size_t i, const ModelSettings& s) { return checked_source({}, sources[i], s); };
    return score(model, source, targets, count, attention, cancellation);
  });
}

size_t dragoman_count_hypotheses(const dragoman_results* results, size_t source) {
  const Job* job = find_job(results, source);
  return job ? job->hypotheses.size() : 0;
}

dragoman_hypothesis dragoman_get_hypothesis(const dragoman_results* results, size_t source, size_t rank) {
  if (rank >= dragoman_count_hypotheses(results, source)) return {};
  const FinishedHypothesis& hypothesis = results->jobs[source].hypotheses[rank];
  return {view(hypothesis.ids), hypothesis.log_probability};
}

dragoman_detection dragoman_get_detection(const dragoman_results* results, size_t source) {
  const Job* job = find_job(results, source);
  return job ? job->detection : dragoman_detection{};
}

dragoman_scores dragoman_get_scores(const dragoman_results* results, size_t pair) {
  const Job* job = find_job(results, pair);
  if (!job) return {};
  return {job->log_probabilities.data(), job->log_probabilities.size(), job->attention.data(), job->attention.size()};
}

void dragoman_free_results(dragoman_results* results) { delete results; }

dragoman_status dragoman_measure_peak(const char* isa, double* products_per_second) {
  return guarded(products_per_second, [&] { return choose_backend(isa).second->measure_peak(); });
}
