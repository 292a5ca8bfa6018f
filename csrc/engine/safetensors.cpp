#include "engine/safetensors.h"

#include "engine/error.h"
#include "engine/json.h"

namespace dragoman {
namespace {

struct Type {
  std::string_view code;
  const char* name;
  Index bytes;
};
constexpr Type kTypes[] = {
    {"F32", "float32", 4}, {"BOOL", "bool", 1}, {"I32", "int32", 4}, {"I8", "int8", 1}, {"U8", "uint8", 1},
};

void require_well_formed(bool condition) {
  if (!condition) throw Error(DRAGOMAN_DAMAGED, "model.safetensors is cut short or is not a safetensors file");
}

// No size or offset is larger than the file.
std::vector<Index> read_sizes(const Json& list, Index file_size) {
  require_well_formed(list.type == Json::kArray);
  std::vector<Index> sizes;
  for (const Json& item : list.items) {
    require_well_formed(item.is_integer(0, file_size));
    sizes.push_back(item.number);
  }
  return sizes;
}

bool is_table_of_strings(const Json& json) {
  const auto is_string = [](const Json& item) { return item.type == Json::kString; };
  return json.type == Json::kObject && std::all_of(json.items.begin(), json.items.end(), is_string);
}

// Such as "float32 [37, 20]".
std::string describe(const std::string& dtype, const std::vector<Index>& shape) {
  std::string sizes;
  for (const Index size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return dtype + " [" + sizes + "]";
}

[[noreturn]] void throw_mismatch(const std::string& name, const std::string& found, const std::string& wanted) {
  throw_damaged_tensor(name, "is " + found + ", where config.json calls for " + wanted);
}

}  // namespace

void throw_damaged_tensor(const std::string& name, const std::string& fault) {
  throw Error(DRAGOMAN_DAMAGED, "'" + printable(name) + "' in model.safetensors " + printable(fault));
}

Safetensors::Safetensors(Read read, Index file_size) : read_(std::move(read)), size_(file_size) {
  std::uint64_t length = 0;  // little-endian, as are the numbers and every processor that the engine is built for
  require_well_formed(file_size >= 8);
  read_bytes(0, 8, &length);
  require_well_formed(length <= std::min<std::uint64_t>(kMaxJsonBytes, file_size - 8));
  std::string text(length, '\0');
  read_bytes(8, length, text.data());
  const std::optional<Json> header = parse_json(text);
  require_well_formed(header && header->type == Json::kObject);

  const Index start = 8 + length;
  std::vector<std::pair<Index, Index>> extents;
  for (std::size_t i = 0; i < header->keys.size(); ++i) {
    const std::string& name = header->keys[i];
    const Json& entry = header->items[i];
    if (name == "__metadata__") {
      require_well_formed(entry.type == Json::kNull || is_table_of_strings(entry));
      for (std::size_t n = 0; n < entry.keys.size(); ++n) metadata_[entry.keys[n]] = entry.items[n].text;
      continue;
    }
    const std::string& dtype = entry["dtype"].text;
    const std::vector<Index> shape = read_sizes(entry["shape"], file_size);
    const std::vector<Index> offsets = read_sizes(entry["data_offsets"], file_size);
    require_well_formed(entry["dtype"].type == Json::kString && offsets.size() == 2);
    const Type* type = std::ranges::find(kTypes, dtype, &Type::code);
    if (type == std::end(kTypes)) throw_damaged_tensor(name, "holds " + dtype + " numbers, not float32");

    Index elements = 1;
    for (const Index size : shape) {
      require_well_formed(size == 0 || elements <= file_size / size);
      elements *= size;
    }
    const Range bytes{start + offsets[0], start + offsets[1]};
    require_well_formed(bytes.size() == elements * type->bytes && tensors_.count(name) == 0);
    tensors_[name] = {name, type->name, shape, bytes};
    extents.emplace_back(bytes.begin, bytes.end);
    element_count_ += elements;
  }

  std::sort(extents.begin(), extents.end());
  Index covered = start;
  for (const auto& [begin, end] : extents) {
    require_well_formed(begin == covered);
    covered = end;
  }
  require_well_formed(covered == file_size);
}

std::string Safetensors::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? "" : found->second;
}

const StoredTensor* Safetensors::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const StoredTensor& Safetensors::take(const std::string& name, const std::vector<Index>& shape, const char* dtype) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw_mismatch(name, "missing", describe(dtype, shape));
  StoredTensor& tensor = found->second;
  if (tensor.dtype != dtype || tensor.shape != shape)
    throw_mismatch(name, describe(tensor.dtype, tensor.shape), describe(dtype, shape));
  tensor.taken = true;
  return tensor;
}

void Safetensors::ignore_all(const std::string& dtype) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.second.dtype == dtype; });
}

void Safetensors::check_all_taken() const {
  for (const auto& [name, tensor] : tensors_)
    if (!tensor.taken) throw_mismatch(name, describe(tensor.dtype, tensor.shape), "no such array");
}

void Safetensors::read_bytes(Index offset, Index bytes, void* out) const {
  require_well_formed(read_(offset, bytes, out));
}

}  // namespace dragoman
