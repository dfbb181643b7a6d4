// What the ops see of the kernel that adds rows into others, in any order.
#pragma once

#include <cstdint>

#include "edgewise/array.h"

namespace edgewise::cpu {

/// Adds `factor` times the elements from x[from] on to those from out[to] on.
struct RowUpdate {
  std::int64_t to;
  std::int64_t from;
  double factor;
};

struct RowUpdateArgs {
  const RowUpdate* updates;
  std::int64_t count;
  std::int64_t width;
  DType dtype;  // float32 or float64
  const void* x;
  void* out;
};

}  // namespace edgewise::cpu
