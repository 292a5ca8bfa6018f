# By itself, CMake builds the engine's library and its example. pip builds the Python modules too.
cmake_minimum_required(VERSION 3.20)
project(dragoman LANGUAGES NONE)

option(DRAGOMAN_PYTHON "Build the Python modules: the engine's, and the training kernels" OFF)
option(DRAGOMAN_REQUIRED "Fail if those cannot be built, as there is no PyTorch to fall back on" OFF)
set(DRAGOMAN_ISAS ".*" CACHE STRING "A pattern for the instruction sets to build, besides the portable one")
option(DRAGOMAN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(SKBUILD)
  set(DRAGOMAN_PYTHON ON)
endif()

set(CMAKE_CXX_STANDARD 20)
include(CheckCXXSourceCompiles)

if(DRAGOMAN_PYTHON)
  # Without a suitable compiler the package installs all the same, and runs on PyTorch alone.
  if(CMAKE_HOST_WIN32 AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    find_program(SUITABLE_COMPILER clang++ PATHS "$ENV{ProgramFiles}/LLVM/bin")  # CMake would prefer Microsoft's
    if(SUITABLE_COMPILER)
      set(ENV{CXX} "${SUITABLE_COMPILER}")
    endif()
  endif()
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
    check_cxx_source_compiles("#include <algorithm>\nint main() { int a[1]{}; std::ranges::sort(a); }" HAS_CXX_20)
  endif()
  # The sources use the vector extensions of GCC and Clang, and their kind of options.
  if(NOT (CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC AND HAS_CXX_20 AND Python_FOUND))
    if(DRAGOMAN_REQUIRED)
      message(FATAL_ERROR "The engine needs a recent g++ or clang++, and Python's headers.")
    endif()
    message(WARNING "The kernels need a recent g++ or clang++, and Python's headers. Dragoman will run on PyTorch alone.")
    return()
  endif()
else()
  enable_language(C CXX)
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
include_directories(csrc)
add_compile_options(-fno-math-errno -fno-strict-aliasing -Wall -Wno-psabi)
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW)
  add_compile_definitions(MS_WIN64)  # which the headers of Python 3.11 define only for Microsoft's compiler
  add_link_options(-static)  # Python would not find the compiler's own DLLs
endif()
if(DRAGOMAN_SANITIZE)
  set(SANITIZE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# ---- Instruction sets: each is a file of csrc/common/isa/, and has its compiler flags in FLAGS_<name> ----

# The oldest first, since of a standard template that several have instantiated, the linker keeps the first copy.
set(ENGINE_ISAS portable)
set(FLAGS_emulated_bf16 -O1)  # it is for tests alone, and compiles slowly


# Those that are wanted, and that this compiler can build.
macro(add_isas list)
  foreach(isa ${ARGN})
    list(JOIN FLAGS_${isa} " " CMAKE_REQUIRED_FLAGS)
    check_cxx_source_compiles("int main() {}" COMPILER_HAS_${isa})
    if(COMPILER_HAS_${isa} AND "${isa}" MATCHES "^(${DRAGOMAN_ISAS})$")
      list(APPEND ${list} ${isa})
    endif()
  endforeach()
  unset(CMAKE_REQUIRED_FLAGS)
endmacro()

add_isas(TRAINING_ONLY_ISAS emulated_bf16)
check_cxx_source_compiles("#ifndef __x86_64__\n#error\n#endif\nint main() {}" TARGET_IS_X86)
check_cxx_source_compiles("#ifndef __aarch64__\n#error\n#endif\nint main() {}" TARGET_IS_ARM)
if(TARGET_IS_X86)
  set(FLAGS_avx2 -mavx2 -mfma -mtune=skylake)
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND FLAGS_avx2 -Wa,-muse-unaligned-vector-move)  # it does not align the stack for them: GCC's bug 54412
  endif()
  set(FLAGS_avx_vnni ${FLAGS_avx2} -mavxvnni)
  set(FLAGS_avx512_vnni ${FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vnni)
  set(FLAGS_avx512_bf16 ${FLAGS_avx512_vnni} -mavx512bf16)
  add_isas(ENGINE_ISAS avx2 avx_vnni avx512_vnni)
  add_isas(TRAINING_ONLY_ISAS avx512_bf16)
elseif(TARGET_IS_ARM)
  # GCC would move a tile's loads to its start, and then lack the registers for them.
  set(TILES $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(FLAGS_neon_dot -march=armv8.2-a+dotprod)
  set(FLAGS_neon_i8mm -march=armv8.2-a+dotprod+i8mm)
  add_isas(ENGINE_ISAS neon_dot neon_i8mm)
endif()

# As one translation unit, so that the headers are compiled once.
function(compile_for_isa target isa)
  target_compile_definitions(${target} PRIVATE DRAGOMAN_ISA=${isa} DRAGOMAN_ISA_HEADER="common/isa/${isa}.h")
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fopenmp-simd ${FLAGS_${isa}} ${TILES} ${SANITIZE}
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden)
endfunction()

# ---- The operating system ----

if(WIN32)
  set(SYSTEM_FILE windows)
else()
  set(SYSTEM_FILE posix)
endif()
add_library(platform OBJECT csrc/common/platform/cpu.cpp csrc/common/platform/${SYSTEM_FILE}.cpp)
target_compile_options(platform PRIVATE -Os ${SANITIZE})
set_target_properties(platform PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden)

# ---- libdragoman: the engine, with a backend for each instruction set ----

find_package(Threads REQUIRED)
file(GLOB ENGINE_SOURCES CONFIGURE_DEPENDS csrc/engine/*.cpp)
file(GLOB BACKEND_SOURCES CONFIGURE_DEPENDS csrc/engine/backend/*.cpp)

add_library(engine_api OBJECT ${ENGINE_SOURCES})
target_include_directories(engine_api PRIVATE csrc/engine/include)
target_compile_options(engine_api PRIVATE -Os ${SANITIZE})
set_target_properties(engine_api PROPERTIES UNITY_BUILD ON)
add_library(dragoman SHARED $<TARGET_OBJECTS:platform> $<TARGET_OBJECTS:engine_api>)
foreach(isa ${ENGINE_ISAS})
  add_library(engine_${isa} OBJECT ${BACKEND_SOURCES})
  target_include_directories(engine_${isa} PRIVATE csrc/engine/include)
  compile_for_isa(engine_${isa} ${isa})
  target_sources(dragoman PRIVATE $<TARGET_OBJECTS:engine_${isa}>)
  string(APPEND BACKENDS "BACKEND(${isa})")
endforeach()
target_compile_options(engine_portable PRIVATE -ffp-contract=off)  # its fma() must round alike wherever it is inlined
target_compile_definitions(engine_api PRIVATE "DRAGOMAN_BACKENDS=${BACKENDS}")
target_include_directories(dragoman INTERFACE csrc/engine/include)
target_link_libraries(dragoman PRIVATE Threads::Threads)

# It exports its C API and nothing else, not even the standard templates that it has instantiated.
if(WIN32)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS csrc/engine/include/dragoman.h)
  file(READ csrc/engine/include/dragoman.h HEADER)
  string(REGEX MATCHALL "dragoman_[a-z_]+\\(" EXPORTS "${HEADER}")
  list(REMOVE_DUPLICATES EXPORTS)
  string(REGEX REPLACE "\\(;?" "\n" EXPORTS "${EXPORTS}")
  file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${EXPORTS}")
  target_sources(dragoman PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/exports.def)
  set_target_properties(dragoman PROPERTIES PREFIX lib)
elseif(APPLE)
  target_link_options(dragoman PRIVATE -Wl,-exported_symbol,_dragoman_*)
else()
  target_link_options(dragoman PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/csrc/engine/exports.map $<$<CONFIG:Release>:-s>)
endif()

if(NOT DRAGOMAN_PYTHON)
  add_executable(dragoman-example csrc/engine/example.c)
  target_link_libraries(dragoman-example PRIVATE dragoman)
  install(TARGETS dragoman)
  install(FILES csrc/engine/include/dragoman.h TYPE INCLUDE)
  return()
endif()

# ---- The Python modules: the engine's over that library, and the training kernels once for each instruction set ----

find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_engine csrc/bindings/engine.cpp)
target_compile_options(_engine PRIVATE ${SANITIZE})
target_link_libraries(_engine PRIVATE dragoman platform)
set_target_properties(_engine PROPERTIES
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN> BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS dragoman _engine LIBRARY DESTINATION dragoman/kernels RUNTIME DESTINATION dragoman/kernels)

if(TARGET nanobind-static)
  set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON)
endif()

file(GLOB TRAINING_SOURCES CONFIGURE_DEPENDS csrc/train/*.cpp)
foreach(isa ${ENGINE_ISAS} ${TRAINING_ONLY_ISAS})
  nanobind_add_module(_${isa} NOMINSIZE ${TRAINING_SOURCES} csrc/bindings/train.cpp)
  compile_for_isa(_${isa} ${isa})
  target_compile_definitions(_${isa} PRIVATE DRAGOMAN_MODULE=_${isa})
  target_link_libraries(_${isa} PRIVATE platform)
  install(TARGETS _${isa} LIBRARY DESTINATION dragoman/kernels)
endforeach()
