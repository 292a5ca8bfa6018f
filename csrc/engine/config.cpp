#include "engine/config.h"

#include <cmath>

#include "engine/error.h"
#include "engine/json.h"

namespace dragoman {
namespace {

// Format 1 left out settings. Migrations live in the Python package alone, so that no two can disagree.
constexpr int kOldestFormat = 2, kNewestFormat = 3;

// With d_ff's limit, this keeps every int8 dot product within a sum of 32 bits, padding included.
constexpr Index kMaxAttentionWidth = 16'384;

// Reads the members of a table, each checked for its type and its range.
struct Table {
  const Json& json;

  const Json& get(const char* key) const {
    if (json[key].type == Json::kAbsent)
      throw Error(DRAGOMAN_DAMAGED, std::string("config.json lacks the setting ") + key);
    return json[key];
  }

  static void require(bool condition, const char* key) {
    if (!condition)
      throw Error(DRAGOMAN_DAMAGED, std::string(key) + " in config.json is of a wrong type or out of range");
  }

  bool has(const char* key) const { return json[key].type != Json::kAbsent; }
  bool is_null(const char* key) const { return get(key).type == Json::kNull; }

  Index integer(const char* key, Index low, Index high) const {
    require(get(key).is_integer(low, high), key);
    return json[key].number;
  }

  double real(const char* key, double low, double high) const {
    const Json& value = get(key);
    require((value.type == Json::kInteger || value.type == Json::kReal) && value.number >= low && value.number <= high,
            key);
    return value.number;
  }

  bool flag(const char* key) const {
    require(get(key).type == Json::kBool, key);
    return json[key].number != 0;
  }

  // Its place among the choices.
  int choice(const char* key, std::initializer_list<std::string_view> choices) const {
    const auto found = std::find(choices.begin(), choices.end(), get(key).text);
    require(found != choices.end(), key);
    return found - choices.begin();
  }

  std::vector<int> tokens(const char* key, Index vocab_size) const {
    require(get(key).type == Json::kArray, key);
    std::vector<int> ids;
    for (const Json& id : json[key].items) {
      require(id.is_integer(0, vocab_size - 1), key);
      ids.push_back(id.number);
    }
    return ids;
  }
};

void check_supported(const Json& root) {
  const auto refuse = [](const std::string& reason) { throw Error(DRAGOMAN_UNSUPPORTED, reason); };
  const Index version = Table{root}.integer("format_version", 1, 1 << 30);
  if (version < kOldestFormat)
    refuse("config.json has format_version 1, which only the Python package reads: pass a config with every setting");
  if (version > kNewestFormat)
    refuse("config.json has format_version " + std::to_string(version) + ": upgrade Dragoman to a newer release");
  if (Table{root}.get("architecture").text != "transformer") refuse("the engine runs Transformers alone");
  const Table model{root["model"]};
  if (const std::string& score = model.get("score").text; score != "scaled_dot" && score != "dot")
    refuse("the engine's attention takes dot products, and this model has score=" + printable(score));
}

ModelSettings read_model_settings(Table table) {
  ModelSettings s;
  s.vocab_size = table.integer("vocab_size", DRAGOMAN_EOS + 1, 1 << 20);
  s.d_model = table.integer("d_model", 2, 8192);
  s.d_ff = table.integer("d_ff", 1, 65'536);
  s.heads = table.integer("heads", 1, 128);
  table.require(!table.is_null("d_k") || s.d_model % s.heads == 0, "heads");
  s.d_k = table.is_null("d_k") ? s.d_model / s.heads : table.integer("d_k", 1, 1024);
  s.encoder_layers = table.integer("encoder_layers", 1, 100);
  s.decoder_layers = table.integer("decoder_layers", 1, 100);
  s.max_positions = table.integer("max_positions", 2, kMaxPositions);
  s.relative_buckets = table.integer("relative_buckets", 4, 1024);
  s.relative_distance = table.integer("relative_distance", s.relative_buckets / 2 + 1, 1'000'000);
  s.activation = ModelSettings::Activation(table.choice("activation", {"relu", "gelu", "gelu_tanh", "swish"}));
  s.positions = ModelSettings::Positions(table.choice("positions", {"sinusoidal", "learned", "relative"}));
  s.pre_norm = table.choice("norm", {"post", "pre"}) == 1;
  s.rms_norm = table.choice("norm_type", {"layer", "rms"}) == 1;
  s.scaled_score = table.choice("score", {"dot", "scaled_dot"}) == 1;
  s.embedding_norm = table.flag("embedding_norm");
  s.scale_embeddings = table.flag("scale_embeddings");
  s.gated = table.flag("gated");
  s.biases = table.flag("biases");
  s.tie_embeddings = table.flag("tie_embeddings");
  s.tie_generator = table.flag("tie_generator") && s.tie_embeddings;
  s.norm_epsilon = table.real("norm_epsilon", 0, 1);

  // A config may be older than these settings.
  s.ssru = table.has("decoder") && table.choice("decoder", {"attention", "ssru"}) == 1;
  s.tensor2tensor = table.has("sinusoids") && table.choice("sinusoids", {"paper", "tensor2tensor"}) == 1;
  s.position_offset = table.has("position_offset") ? table.integer("position_offset", 0, kMaxPositions) : 0;
  s.speech = !table.is_null("sample_rate");
  const bool whisper = table.has("front_end") && table.choice("front_end", {"speech_transformer", "whisper"}) == 1;
  table.require(!whisper || (s.speech && s.positions == ModelSettings::kLearned), "front_end");
  s.front_end = whisper ? ModelSettings::kWhisper : ModelSettings::kSpeechTransformer;
  s.pad_source = whisper && table.flag("pad_source");
  s.mel_bands = whisper ? table.integer("mel_bands", 1, 128) : 40;
  s.source_positions = whisper ? table.integer("source_positions", 1, kMaxSourcePositions) : s.max_positions;
  if (s.heads * s.d_k > kMaxAttentionWidth)
    throw Error(DRAGOMAN_UNSUPPORTED, "this model's heads are wider than 16,384 together");
  return s;
}

}  // namespace

Config::Config(std::string_view text) {
  const std::optional<Json> parsed = parse_json(text);
  if (!parsed) throw Error(DRAGOMAN_DAMAGED, "config.json is not JSON");
  const Json& root = *parsed;
  check_supported(root);
  model = read_model_settings({root["model"]});
  custom = root["custom"].type == Json::kBool && root["custom"].number != 0;

  // Unlike the model's settings, those of the search have defaults.
  const Table table{root["search"]};
  if (table.has("opening")) opening = table.tokens("opening", model.vocab_size);
  if (table.has("banned")) banned = table.tokens("banned", model.vocab_size);
  if (table.has("penalized")) penalized = table.tokens("penalized", model.vocab_size);
  if (table.has("banned_first")) banned_first = table.tokens("banned_first", model.vocab_size);
  const auto token = [&](const char* key) {
    return table.has(key) && !table.is_null(key) ? int(table.integer(key, DRAGOMAN_EOS + 1, model.vocab_size - 1)) : 0;
  };
  const auto integer = [&](const char* key, int low, int high, int otherwise) {
    return table.has(key) ? int(table.integer(key, low, high)) : otherwise;
  };
  const int beam = integer("beam", 1, 256, 5);
  search = {
      .method = beam > 1 ? DRAGOMAN_BEAM : DRAGOMAN_GREEDY,
      .scored = true,
      .beam = beam,
      .n_best = 1,
      .length_penalty = table.has("length_penalty") ? table.real("length_penalty", -10, 10) : 1,
      .stop_early = table.has("stop_early") && table.flag("stop_early"),
      .renormalize = table.has("renormalize") && table.flag("renormalize"),
      .temperature = 1,
      .top_k = 0,
      .top_p = 1,
      .min_tokens = integer("min_tokens", 1, kMaxPositions, 1),
      .max_tokens = integer("max_tokens", 1, kMaxPositions, kMaxPositions - 1),
      .no_repeat = integer("no_repeat", 0, 100, 0),
      .repetition_penalty = table.has("repetition_penalty") ? float(table.real("repetition_penalty", 0.01, 100)) : 1,
      .penalized = {penalized.data(), penalized.size()},
      .opening = {opening.data(), opening.size()},
      .banned = {banned.data(), banned.size()},
      .banned_first = {banned_first.data(), banned_first.size()},
      .no_speech = token("no_speech"),
      .first_timestamp = token("first_timestamp"),
  };
}

// Half of the buckets hold one distance each, and the others widen evenly in the logarithm. Each step is rounded to
// float32, as in the PyTorch model, since that decides the borders.
std::vector<int> relative_position_buckets(const ModelSettings& s, bool bidirectional) {
  const int count = bidirectional ? s.relative_buckets / 2 : s.relative_buckets, exact = count / 2;
  const float log_span = std::log(double(s.relative_distance) / exact);
  const auto bucket = [&](int distance) {
    if (distance < exact) return distance;
    const float log_distance = std::log(double(float(distance) / exact));
    return std::min(exact + int(log_distance / log_span * (count - exact)), count - 1);
  };
  std::vector<int> buckets;
  for (int ahead = s.max_positions - 1; ahead > 0; --ahead)
    buckets.push_back(bidirectional ? count + bucket(ahead) : 0);
  for (int back = 0; back < s.max_positions; ++back) buckets.push_back(bucket(back));
  return buckets;
}

}  // namespace dragoman
