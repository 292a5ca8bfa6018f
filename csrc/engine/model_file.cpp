#include "engine/model_file.h"

#include <cinttypes>
#include <cmath>
#include <cstdio>

#include "engine/checksum.h"
#include "engine/error.h"
#include "engine/json.h"

namespace dragoman {
namespace {

constexpr Index kChecksumDigits = 16, kChecksumBlock = 1 << 17;  // small enough to stay in the cache

// The checksum is the file's first metadata, and is of all that follows it.
constexpr std::string_view kOpening = R"({"__metadata__":{"xxh64":")";

void verify_checksum(const Safetensors& file) {
  const Index start = 8 + kOpening.size() + kChecksumDigits;
  Xxh64 hash;
  std::vector<char> block(kChecksumBlock);
  each_block({start, file.size()}, kChecksumBlock, [&](Range bytes) {
    file.read_bytes(bytes.begin, bytes.size(), block.data());
    hash.update(block.data(), bytes.size());
  });
  char digits[kChecksumDigits + 1];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, hash.digest());
  if (file.metadata("xxh64") != digits) throw Error(DRAGOMAN_DAMAGED, "the file does not match its checksum");
}

}  // namespace

bool is_model_file(const Safetensors& file) { return file.metadata("format") == "dragoman"; }

std::string open_model_file(Safetensors& file) {
  if (!is_model_file(file)) throw Error(DRAGOMAN_DAMAGED, "this is no model file of Dragoman's");
  if (const std::string version = file.metadata("format_version"); version != "3") {
    throw Error(DRAGOMAN_UNSUPPORTED,
                "the file has format_version " + printable(version) + ": upgrade Dragoman to a newer release");
  }
  verify_checksum(file);
  const StoredTensor* stored = file.find("config.json");
  if (!stored || stored->dtype != "uint8" || stored->bytes.size() > Index(kMaxJsonBytes))
    throw Error(DRAGOMAN_DAMAGED, "config.json is missing");
  std::string config(stored->bytes.size(), '\0');
  file.read(*stored, 0, config.size(), config.data());
  file.ignore_all("uint8");  // the folder's other files, such as the tokenizer
  return config;
}

const StoredTensor& Weights::take(const std::string& name, const std::vector<Index>& shape, const char* dtype) {
  const StoredTensor* stored = file_.find(name);
  if (!stored || stored->dtype != "int8" || stored->shape.size() != 4 || shape.size() != 2 || !is_model_file(file_))
    return file_.take(name, shape, dtype);
  if (const auto found = matrices_.find(name); found != matrices_.end()) return found->second.first;

  const Index rows = round_up(stored->shape[0] * kPanelRows, kStoredRowStep);
  const Index columns = round_up(stored->shape[1] * 4, kStoredColumnStep);
  QuantizedMatrix matrix{
      .bytes = &file_.take(name, {rows / kPanelRows, columns / 4, kPanelRows, 4}, "int8"),
      .rows = take_places(name + ":rows", shape[0], rows),
      .columns = take_places(name + ":columns", shape[1], columns),
      .scales = take_finite(name + ":scales", rows),
  };
  if (has(name + ":means")) {
    matrix.means = take_finite(name + ":means", shape[1]);
    matrix.spreads = take_finite(name + ":spreads", shape[1]);
  }
  return (matrices_[name] = {{name, dtype, shape}, std::move(matrix)}).first;
}

void Weights::read(const StoredTensor& tensor, Index first, Index count, float* out) const {
  const QuantizedMatrix* matrix = quantized(tensor);
  if (!matrix) return file_.read(tensor, first, count, out);
  const Index width = matrix->columns.size(), panel_bytes = matrix->words() * kPanelRows * 4;
  std::map<Index, std::vector<std::int8_t>> panels;
  for (Index row = first / width; row < (first + count) / width; ++row, out += width) {
    const Index place = matrix->rows[row];
    std::vector<std::int8_t>& panel = panels[place / kPanelRows];
    if (panel.empty()) {
      panel.resize(panel_bytes);
      file_.read(*matrix->bytes, place / kPanelRows * panel_bytes, panel_bytes, panel.data());
    }
    const std::int8_t* bytes = panel.data() + place % kPanelRows * 4;
    const int* columns = matrix->columns.data();
    const float scale = matrix->scales[place];
    for (Index i = 0; i < width; ++i) out[i] = bytes[(columns[i] & ~3) * kPanelRows + (columns[i] & 3)] * scale;
    for (std::size_t i = 0; i < matrix->means.size(); ++i) out[i] = out[i] * matrix->spreads[i] + matrix->means[i];
  }
}

const QuantizedMatrix* Weights::quantized(const StoredTensor& tensor) const {
  const auto found = matrices_.find(tensor.name);
  return found == matrices_.end() ? nullptr : &found->second.second;
}

const char* Weights::in_place(const QuantizedMatrix& matrix) const {
  if (!file_.contents) return nullptr;
  const char* bytes = file_.contents.get() + matrix.bytes->bytes.begin;
  return reinterpret_cast<std::uintptr_t>(bytes) % 4 == 0 ? bytes : nullptr;
}

std::vector<float> Weights::take_finite(const std::string& name, Index length) {
  std::vector<float> values = take_vector<float>(name, length, "float32");
  for (const float value : values)
    if (!std::isfinite(value)) throw_damaged_tensor(name, "holds NaN or infinity");
  return values;
}

std::vector<int> Weights::take_places(const std::string& name, Index length, Index limit) {
  std::vector<int> places = take_vector<int>(name, length, "int32");
  for (const int place : places)
    if (place < 0 || place >= limit) throw_damaged_tensor(name, "points outside its matrix");
  return places;
}

}  // namespace dragoman
