// CPU feature detection, for choosing an instruction set at run time.
#if defined(__x86_64__)
#include <cpuid.h>
#undef __cpuid  // which is a function in Microsoft's headers
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>
#endif

#include "common/platform.h"

namespace dragoman {
namespace {

using Isas = std::vector<std::pair<const char*, bool>>;  // and whether each runs here

#if defined(__x86_64__)

// Zeros, for a leaf that the processor does not have.
struct Cpuid {
  Cpuid(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has_bits(unsigned word, std::initializer_list<int> bits) {
  return std::all_of(bits.begin(), bits.end(), [=](int bit) { return word >> bit & 1; });
}

// The bits are those of Intel's manual. __builtin_cpu_supports needs a library that Clang does not link on Windows.
Isas vector_isas() {
  enum { kFma = 12, kOsXsave = 27, kAvx = 28 };                          // leaf 1, ECX
  enum { kAvx2 = 5, kAvx512F = 16, kAvx512Dq = 17, kAvx512Bw = 30 };     // leaf 7, EBX
  enum { kAvx512Vnni = 11 };                                             // leaf 7, ECX
  enum { kAvxVnni = 4, kAvx512Bf16 = 5 };                                // leaf 7.1, EAX
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmm = 6, kUpperSixteen = 7 };  // XCR0: the registers that the system saves
  if (!has_bits(Cpuid(1, 0).ecx, {kFma, kOsXsave, kAvx})) return {};
  unsigned saved, upper_half;
  asm volatile("xgetbv" : "=a"(saved), "=d"(upper_half) : "c"(0));
  const Cpuid features(7, 0);
  const unsigned newer = features.eax >= 1 ? Cpuid(7, 1).eax : 0;
  const bool avx2 = has_bits(saved, {kXmm, kYmm}) && has_bits(features.ebx, {kAvx2});
  const bool avx512 = avx2 && has_bits(saved, {kMasks, kZmm, kUpperSixteen}) &&
                      has_bits(features.ebx, {kAvx512F, kAvx512Dq, kAvx512Bw}) && has_bits(features.ecx, {kAvx512Vnni});
  return {{"avx512-bf16", avx512 && has_bits(newer, {kAvx512Bf16})},
          {"avx512-vnni", avx512},
          {"avx-vnni", avx2 && has_bits(newer, {kAvxVnni})},
          {"avx2", avx2}};
}

#elif defined(__aarch64__) && defined(__linux__)

Isas vector_isas() {
  constexpr unsigned long kDot = 1 << 20, kI8mm = 1 << 13;  // HWCAP_ASIMDDP and HWCAP2_I8MM, which old headers lack
  const bool dot = getauxval(AT_HWCAP) & kDot;
  return {{"neon-i8mm", dot && (getauxval(AT_HWCAP2) & kI8mm)}, {"neon-dot", dot}};
}

#elif defined(__aarch64__) && defined(__APPLE__)

bool has_feature(const char* name) {
  int value = 0;
  std::size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value;
}

Isas vector_isas() {
  return {{"neon-i8mm", has_feature("hw.optional.arm.FEAT_I8MM")},
          {"neon-dot", has_feature("hw.optional.arm.FEAT_DotProd")}};
}

#elif defined(__aarch64__) && defined(_WIN32)

Isas vector_isas() { return {{"neon-dot", IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE)}}; }

#else

Isas vector_isas() { return {}; }

#endif

}  // namespace

std::vector<std::string> supported_isas() {
  std::vector<std::string> names;
  for (const auto& [name, runs] : vector_isas())
    if (runs) names.push_back(name);
  names.insert(names.end(), {"portable", "emulated-bf16"});
  return names;
}

}  // namespace dragoman
