// Kernels over one run of consecutive floats. They run on one thread and check nothing.
#pragma once

#include <cstdint>

#include "edgewise/array.h"

namespace edgewise::cpu {

/// The most elements in a run. A dropout mask depends on it.
constexpr std::int64_t kRunElements = 4096;

struct DropArgs {
  const void* x;
  void* out;
  int count;
  std::uint64_t key;        // random, and the run's own
  std::uint32_t threshold;  // the least draw that keeps an element
  double scale;
  int first = 0;  // the place in the run of the first element
};

struct ElementKernels {
  void (*drop)(const DropArgs& args);
  /// The same result, with draws only for the vectors that hold something other than 0.
  void (*drop_nonzeros)(const DropArgs& args);
  /// Lists the places that do not hold 0, and returns how many. `places` has room for all.
  int (*list_nonzeros)(const void* x, int count, std::uint16_t* places);
  /// Also for more than a run, up to 2^31 elements.
  std::int64_t (*count_nonzeros)(const void* x, std::int64_t count);
  bool (*is_finite)(const void* x, int count);
};

}  // namespace edgewise::cpu
