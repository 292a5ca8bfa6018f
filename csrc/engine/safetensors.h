// A reader of safetensors: eight bytes of length, a JSON header that lists the tensors, and those end to end.
// Every fault is an Error with DRAGOMAN_DAMAGED, in the words that the Python package has for it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/index.h"

namespace dragoman {

struct StoredTensor {
  std::string name, dtype;
  std::vector<Index> shape;
  Range bytes;  // within the file
  bool taken = false;
};

class Safetensors {
 public:
  // Copies a part of the file, and returns whether it could. Several threads may call it at once.
  using Read = std::function<bool(Index offset, Index bytes, void* out)>;

  Safetensors(Read read, Index file_size);

  Index size() const { return size_; }
  Index element_count() const { return element_count_; }
  std::string metadata(const std::string& key) const;       // empty if there is none
  const StoredTensor* find(const std::string& name) const;  // null if there is none

  // The tensor that the config calls for. The loader takes what it needs, so no second list of tensors is kept.
  const StoredTensor& take(const std::string& name, const std::vector<Index>& shape, const char* dtype = "float32");
  // Returns whether there was one.
  bool ignore(const std::string& name) { return tensors_.erase(name) > 0; }
  void ignore_all(const std::string& dtype);
  void check_all_taken() const;

  template <class T>
  void read(const StoredTensor& tensor, Index first, Index count, T* out) const {
    read_bytes(tensor.bytes.begin + first * sizeof(T), count * sizeof(T), out);
  }
  void read_bytes(Index offset, Index bytes, void* out) const;

  // The whole file, if it is in memory and may be used there for as long as this pointer is held.
  std::shared_ptr<const char> contents;

 private:
  Read read_;
  Index size_;
  std::map<std::string, std::string> metadata_;
  std::map<std::string, StoredTensor> tensors_;
  Index element_count_ = 0;
};

[[noreturn]] void throw_damaged_tensor(const std::string& name, const std::string& fault);

}  // namespace dragoman
