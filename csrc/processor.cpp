// A module of its own, so that asking loads no kernels, and no OpenMP with them.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

// The builds that this processor and its operating system can run, the fastest first.
static std::vector<const char*> supported() {
  std::vector<const char*> names;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vnni")) {
      unsigned a = 0, b, c, d;
      if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 5 & 1) names.push_back("avx512-bf16");
      names.push_back("avx512-vnni");
    }
    names.push_back("avx2");
  }
#endif
  names.insert(names.end(), {"portable", "emulated-bf16"});
  return names;
}

NB_MODULE(_processor, module) { module.def("supported", supported); }
