// XXH64 with the seed 0, as xxHash's specification has it: the checksum of a model file.
#pragma once

#include <bit>
#include <cstring>

#include "common/index.h"

namespace dragoman {

class Xxh64 {
 public:
  static constexpr Index kStripe = 32;  // bytes

  // Every part but the last must be of whole stripes.
  void update(const char* data, Index bytes) {
    auto [a, b, c, d] = lanes_;
    const char* const end = data + bytes;
    for (; end - data >= kStripe; data += kStripe) {
      a = round(a, read<Lane>(data));
      b = round(b, read<Lane>(data + 8));
      c = round(c, read<Lane>(data + 16));
      d = round(d, read<Lane>(data + 24));
    }
    lanes_ = {a, b, c, d};
    std::memcpy(tail_, data, end - data);
    length_ += bytes;
  }

  std::uint64_t digest() const {
    Lane hash = kPrime5;
    if (length_ >= kStripe) {
      const auto [a, b, c, d] = lanes_;
      hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
      for (const Lane lane : {a, b, c, d}) hash = (hash ^ round(0, lane)) * kPrime1 + kPrime4;
    }
    hash += length_;
    const char *at = tail_, *const end = tail_ + length_ % kStripe;
    for (; end - at >= 8; at += 8) hash = std::rotl(hash ^ round(0, read<Lane>(at)), 27) * kPrime1 + kPrime4;
    for (; end - at >= 4; at += 4) hash = std::rotl(hash ^ read<std::uint32_t>(at) * kPrime1, 23) * kPrime2 + kPrime3;
    for (; at < end; ++at) hash = std::rotl(hash ^ read<std::uint8_t>(at) * kPrime5, 11) * kPrime1;
    hash = (hash ^ hash >> 33) * kPrime2;
    hash = (hash ^ hash >> 29) * kPrime3;
    return hash ^ hash >> 32;
  }

 private:
  using Lane = std::uint64_t;
  static constexpr Lane kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F, kPrime3 = 0x165667B19E3779F9,
                        kPrime4 = 0x85EBCA77C2B2AE63, kPrime5 = 0x27D4EB2F165667C5;

  template <class T>
  [[gnu::always_inline]] static T read(const char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
  }

  [[gnu::always_inline]] static Lane round(Lane sum, Lane input) {
    sum += input * kPrime2;
    return (sum << 31 | sum >> 33) * kPrime1;
  }

  struct {
    Lane a = kPrime1 + kPrime2, b = kPrime2, c = 0, d = -kPrime1;
  } lanes_;
  char tail_[kStripe];
  Index length_ = 0;
};

}  // namespace dragoman
