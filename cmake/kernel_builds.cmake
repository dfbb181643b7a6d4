# The kernel sources, compiled once for each instruction set into a namespace of that name.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/cpu/*.cpp)
function(edgewise_add_kernel_build name vector_bytes)
  set(target edgewise_${name})
  add_library(${target} OBJECT ${kernel_sources})
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target}
    PRIVATE EDGEWISE_BUILD=${name} EDGEWISE_VECTOR_BYTES=${vector_bytes})
  # Optimised in every build type: a shared function that is not inlined could leak to other builds.
  target_compile_options(${target}
    PRIVATE ${EDGEWISE_FLAGS} -O2 -ffp-contract=fast -Wno-psabi ${ARGN})
  # Or a narrow kernel's speed moves by a tenth with wherever the linker happens to put it.
  target_compile_options(${target} PRIVATE -falign-functions=64 -falign-loops=32)
  if(EDGEWISE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # Light optimisation, checks as calls and none of inner scopes: or these take many minutes.
    target_compile_options(${target} PRIVATE
      -Og --param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-address-use-after-scope)
    # UBSan's checks of each access would double that time. ASan still checks every one.
    target_compile_options(${target} PRIVATE
      -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr,nonnull-attribute)
  endif()
  target_sources(edgewise PRIVATE $<TARGET_OBJECTS:${target}>)
  string(TOUPPER ${name} upper_name)
  target_compile_definitions(edgewise PRIVATE EDGEWISE_HAS_${upper_name})
endfunction()

set_source_files_properties(src/kernels/cpu/spatial_kernels.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set_source_files_properties(src/kernels/cpu/adam_kernels.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-math-errno;-O3")
set_source_files_properties(src/kernels/cpu/pass_kernels.cpp
  PROPERTIES COMPILE_OPTIONS -fno-math-errno)

# On aarch64 the baseline is NEON.
edgewise_add_kernel_build(baseline 16 -DEDGEWISE_WITH_INTEGERS)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" EDGEWISE_X86_64)
if(EDGEWISE_X86_64)
  set(avx2_flags -mavx2 -mfma -mf16c)
  edgewise_add_kernel_build(avx2 32 ${avx2_flags})
  # clang-tidy sees all of its lines in the AVX-512 build.
  set_target_properties(edgewise_avx2 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  # The sanitizers slow compilation severalfold, so they get only what any machine can run.
  if(NOT EDGEWISE_SANITIZE)
    edgewise_add_kernel_build(avx512 64 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  endif()
endif()

# AVX-512's vector length on baseline instructions, so that its tiling is tested on any machine.
if(EDGEWISE_TESTS AND NOT EDGEWISE_SANITIZE)
  if(EDGEWISE_X86_64 AND NOT CMAKE_CROSSCOMPILING)
    include(CheckCXXSourceRuns)
    check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512vl\"); }"
      EDGEWISE_RUNS_AVX512)
  endif()
  include(CMakeDependentOption)
  cmake_dependent_option(EDGEWISE_EMULATE_AVX512 "Test AVX-512's tiling on other instructions" ON
    "NOT EDGEWISE_RUNS_AVX512" OFF)
  if(EDGEWISE_EMULATE_AVX512)
    edgewise_add_kernel_build(emulated512 64 -Og)  # It would take minutes to optimise.
  endif()
endif()
