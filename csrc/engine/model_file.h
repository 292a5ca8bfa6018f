// The model file: a whole model in one safetensors file, with its matrices in int8. docs/model-folder.md has the
// layout, and the Python package's storage/quantization.py writes it.
#pragma once

#include "engine/safetensors.h"

namespace dragoman {

// An int8 matrix lies in panels, [panel][word][row][4]: a word is four neighbouring weights of one row.
constexpr Index kPanelRows = 16;
constexpr Index kStoredRowStep = 64, kStoredColumnStep = 8;  // its sizes are padded to multiples of these

struct QuantizedMatrix {
  const StoredTensor* bytes;
  std::vector<int> rows, columns;     // where each of the model's own lies
  std::vector<float> scales;          // by stored row
  std::vector<float> means, spreads;  // of the output layer alone: weight = byte × scale × spread + mean

  Index words() const { return bytes->shape[1]; }
};

bool is_model_file(const Safetensors& file);

// Checks a model file's version and checksum, and returns its config.json. The loader may then take all that is left.
std::string open_model_file(Safetensors& file);

// The tensors of a model, whether they are stored in float32 or in int8.
class Weights {
 public:
  explicit Weights(Safetensors& file) : file_(file) {}

  bool has(const std::string& name) const { return file_.find(name); }
  const StoredTensor& take(const std::string& name, const std::vector<Index>& shape, const char* dtype = "float32");

  // A matrix in int8 is dequantized, and read by whole rows.
  void read(const StoredTensor& tensor, Index first, Index count, float* out) const;
  template <class T>
  void read(const StoredTensor& tensor, Index first, Index count, T* out) const {
    file_.read(tensor, first, count, out);
  }

  template <class T>
  std::vector<T> take_vector(const std::string& name, Index length, const char* dtype) {
    const StoredTensor& tensor = file_.take(name, {length}, dtype);
    std::vector<T> values(length);
    file_.read(tensor, 0, length, values.data());
    return values;
  }

  // Null, unless the tensor is stored in int8.
  const QuantizedMatrix* quantized(const StoredTensor& tensor) const;
  // Its bytes where they lie, or null if the file is not in memory.
  const char* in_place(const QuantizedMatrix& matrix) const;

 private:
  std::vector<float> take_finite(const std::string& name, Index length);
  std::vector<int> take_places(const std::string& name, Index length, Index limit);

  Safetensors& file_;
  std::map<std::string, std::pair<StoredTensor, QuantizedMatrix>> matrices_;  // each also as if it were float32
};

}  // namespace dragoman
