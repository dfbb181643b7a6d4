// Reading rows by a list of their numbers, and the gradients of that. Such a list is seldom seen
// twice, so nothing is planned. A negative number counts from the end; one outside the matrix
// throws std::out_of_range, and a call that throws has written nothing.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"

namespace edgewise {

/// Rows of any element type, which start `stride` bytes apart.
struct RowBytes {
  const void* data;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t stride;
};

/// Copies row index[i] to the i-th `source.length` bytes of `out`.
void take_rows(const RowBytes& source, Indices index, void* out,
               Executor& executor = default_executor());

/// out[r] = the sum of the float32 or float64 rows[i] with index[i] == r. They start `stride`
/// elements apart.
void add_rows(Input rows, std::int64_t stride, Indices index, Output out,
              Executor& executor = default_executor());

/// out[e] = the inner product of z[sources[e]] and z[targets[e]], in float32 or float64.
void inner_products(Input z, Indices sources, Indices targets, Output out,
                    Executor& executor = default_executor());

void inner_products_backward(Input grad, Input z, Indices sources, Indices targets, Output grad_z,
                             Executor& executor = default_executor());

}  // namespace edgewise
