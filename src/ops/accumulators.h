// Whole arrays in the accumulator's dtype, for the steps that have no half-precision form.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "kernels/cpu/kernels.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {

/// Calls function(A{}) with the accumulator of `dtype`.
template <typename Function>
decltype(auto) with_accumulator(DType dtype, const Function& function) {
  if (dtype == DType::int64) return function(std::int64_t{});
  if (dtype == DType::float64) return function(double{});
  return function(float{});
}

/// `array` itself, or a float32 copy in `storage` if it is of half precision.
inline Input widened(const Input& array, Storage& storage, Executor& executor) {
  if (!is_half(array.dtype)) return array;
  storage = Storage(array.size(), sizeof(float));
  auto* floats = reinterpret_cast<float*>(storage.data());
  parallel_for(executor, array.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    cpu::kernels_for(array.dtype).widen(array.at(0, begin), end - begin, floats + begin);
  });
  return {floats, array.rows, array.width, array.batch};
}

/// Stores `count` accumulated values as `dtype`.
inline void round_into(DType dtype, const void* totals, std::int64_t count, void* out) {
  cpu::kernels_for(dtype).finish({.totals = totals, .rows = 1, .width = count, .out = out});
}

}  // namespace edgewise
