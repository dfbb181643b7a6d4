// All that the kernels take from CUDA. The tests' emulator has a header of the same name.
#pragma once

#undef NDEBUG  // `refuse_index` asserts in every build.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cassert>
#include <stdexcept>
#include <string>

#include "kernels/cuda/ops.h"

namespace edgewise::cuda {

inline constexpr int kThreads = 256;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("edgewise: CUDA says: ") + cudaGetErrorString(status));
}

template <typename... Parameters, typename... Arguments>
void start_kernel(const Context& context, void (*kernel)(Parameters...), unsigned blocks,
                  unsigned threads, const Arguments&... arguments) {
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(context.stream)>>>(arguments...);
  check(cudaGetLastError());
}

/// As in torch, nothing later runs, and the next wait for the device raises an error.
__device__ inline void refuse_index() {
  assert(!"edgewise: an index is out of range, or a ptr does not ascend within its rows");
}

__device__ inline float widen(Float16 value) { return __half2float(__ushort_as_half(value.bits)); }
__device__ inline float widen(BFloat16 value) { return __uint_as_float(value.bits << 16U); }
__device__ inline void narrow(float value, Float16& out) {
  out.bits = __half_as_ushort(__float2half_rn(value));
}
__device__ inline void narrow(float value, BFloat16& out) {
  out.bits = __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

/// For each multiprocessor. It leaves room for the kernels of other streams.
inline constexpr int kPhasedBlocks = 3;

template <typename Body>
__global__ void __launch_bounds__(kThreads, kPhasedBlocks) run_phases(const Body body) {
  for (int phase = 0; body(phase); ++phase) cooperative_groups::this_grid().sync();
}

int count_multiprocessors();

/// The most blocks for `start_phases`, all of which must be on the device at once.
template <typename Body>
int resident_blocks() {
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, run_phases<Body>, kThreads, 0));
  return std::min(each, kPhasedBlocks) * count_multiprocessors();
}

/// One launch, in which every thread runs body(0), body(1) and so on, until all give false at once.
/// Each phase sees what the whole grid wrote before it, but for shared memory.
template <typename Body>
void start_phases(const Context& context, int blocks, Body body) {
  void* arguments[] = {&body};
  check(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(run_phases<Body>), blocks,
                                    kThreads, arguments, 0,
                                    static_cast<cudaStream_t>(context.stream)));
}

}  // namespace edgewise::cuda
