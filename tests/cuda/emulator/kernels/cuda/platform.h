// Stands in for CUDA, so that the kernels' own source runs on the CPU.
//
// Blocks run one at a time and in a shuffled order, as do the warps of each. A thread runs until it
// must wait at a barrier or a shuffle. It cannot show a race between two threads that never wait.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "kernels/cuda/ops.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.
#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __launch_bounds__(...)

namespace edgewise::cuda {

inline constexpr int kThreads = 256;

namespace emulator {
/// Throws std::out_of_range if a thread refused an index, and std::logic_error at a deadlock.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);
/// Likewise, for the phases of one launch.
void run_phases(unsigned blocks, const std::function<bool(int)>& body);
/// What each lane of the warp offers.
const std::array<std::uint64_t, 32>& exchange(std::uint64_t bits);
}  // namespace emulator

struct Position {
  unsigned x = 0;
};
inline Position blockIdx;
inline Position threadIdx;

using std::isnan;
using std::max;
using std::min;

int __syncthreads_or(int predicate);
inline void __syncthreads() { __syncthreads_or(0); }
unsigned __match_any_sync(unsigned whole_warp, int value);
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

template <typename T>
T __shfl_sync(unsigned /*whole_warp*/, T value, int lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = emulator::exchange(bits).at(lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
T atomicAdd(T* total, T term) {
  return std::exchange(*total, *total + term);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

template <typename... Parameters, typename... Arguments>
void start_kernel(const Context& /*context*/, void (*kernel)(Parameters...), unsigned blocks,
                  unsigned threads, const Arguments&... arguments) {
  emulator::run_grid(blocks, threads, [&] { kernel(arguments...); });
}

template <typename Body>
int resident_blocks() {
  return 19;  // More than the sort loads at once.
}

template <typename Body>
void start_phases(const Context& /*context*/, int blocks, const Body& body) {
  emulator::run_phases(blocks, body);
}

void refuse_index();

float widen(Float16 value);
float widen(BFloat16 value);
void narrow(float value, Float16& out);
void narrow(float value, BFloat16& out);

}  // namespace edgewise::cuda
