// A speech model's two convolutions, as GEMMs on rows that hold a frame and its neighbours (im2col).
// nn/speech.py is the reference.
#pragma once

#include "engine/backend/position_wise.h"
#include "engine/engine.h"

namespace dragoman::DRAGOMAN_ISA {

class FrontEnd {
 public:
  FrontEnd(const Model& model, PositionWise& rows) : model_(model), s_(model.settings), rows_(rows) {}

  // Sets the rows of the residual stream to these positions of a recording.
  void embed(const dragoman_frames& frames, Range positions) {
    // The first convolution has two steps for each position, and the second takes in `reach` more to either side.
    const bool is_whisper = s_.front_end == ModelSettings::kWhisper;
    const Index reach = is_whisper ? 1 : 2, steps = 2 * frames.positions, step_width = s_.frame_width() / 2;
    const Range needed{std::max<Index>(2 * positions.begin - reach, 0), std::min(2 * positions.end + reach, steps)};

    gather(needed.size(), 3, step_width, [&](Index row, Index tap, float* out) {
      const Index step = needed.begin + row + tap - 1;
      if (step >= 0 && step < steps) read(frames, step * step_width, step_width, out);
    });
    const Matrix hidden = rows_.project(model_.first_convolution);
    const auto activation = is_whisper ? ModelSettings::kGelu : ModelSettings::kRelu;
    for (Index row = 0; row < hidden.rows; ++row)
      activate(activation, false, model_.fp32, hidden[row], padded(s_.d_model));

    gather(positions.size(), s_.second_convolution_taps(), s_.d_model, [&](Index row, Index tap, float* out) {
      const Index step = 2 * (positions.begin + row) + tap - reach;
      if (needed.contains(step)) std::copy_n(hidden[step - needed.begin], s_.d_model, out);
    });
    const Matrix result = rows_.project(model_.second_convolution);
    for (Index row = 0; row < result.rows; ++row) {
      if (is_whisper)
        activate(activation, false, model_.fp32, result[row], padded(s_.d_model));
      else
        rows_.layer_norm(model_.front_end_norm, result[row], result[row]);
      std::copy_n(result[row], rows_.x.columns, rows_.x[row]);
      rows_.add_position(model_.encoder, row, positions.begin + row);
    }
  }

 private:
  // Sets the inputs of a convolution. What fill(row, tap, out) leaves alone is zeros.
  template <class Fill>
  void gather(Index rows, Index taps, Index width, Fill fill) {
    rows_.inputs.resize(rows, taps * width);
    float* window = window_buffer_.get<float>(padded(taps * width));
    for (Index row = 0; row < rows; ++row) {
      std::fill_n(window, padded(taps * width), 0.0f);
      for (Index tap = 0; tap < taps; ++tap) fill(row, tap, window + tap * width);
      rows_.inputs.set(row, window);
    }
  }

  static void read(const dragoman_frames& frames, Index first, Index count, float* out) {
    if (!frames.float16) {
      std::copy_n(static_cast<const float*>(frames.values) + first, count, out);
      return;
    }
    // A float16's exponent and mantissa move into a float32's places, and the exponent's bias changes from 15 to 127.
    // The subnormal ones count in steps of 2⁻²⁴.
    using Halves = Vector<std::uint16_t, kLanes>;
    each_vector(count, [&](Index i, auto lanes) {
      Halves halves = {};
      const std::uint16_t* from = static_cast<const std::uint16_t*>(frames.values) + first + i;
      std::memcpy(&halves, from,
                  std::is_same_v<decltype(lanes), AllLanes> ? sizeof halves : (count - i) * sizeof *from);
      const Words bits = __builtin_convertvector(halves, Words), size = bits & 0x7FFF;
      const Words value = size < 0x400 ? Words(to_floats(Ints(size)) * 0x1p-24f) : (size << 13) + (112 << 23);
      lanes.store(out + i, Floats(value | (bits ^ size) << 16));
    });
  }

  const Model& model_;
  const ModelSettings& s_;
  PositionWise& rows_;
  Buffer window_buffer_;
};

}  // namespace dragoman::DRAGOMAN_ISA
