// Dropout that stores no mask: whether an element is kept follows from the seed and its place.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"

namespace edgewise {

struct Drops {
  std::uint64_t seed;
  double chance;  // rounded down to a multiple of 2^-32
  double scale;   // of the elements that are kept; finite
};

/// Multiplies each float by 0 or by the scale, so a dropped infinity becomes NaN. The draw for
/// (row, column) hashes the seed and row * width + column. `out` may be `x`.
void dropout(Input x, const Drops& drops, Output out, Executor& executor = default_executor());

/// The same, where row i of `x` is row `rows[i]` of the matrix that the draws are for.
void dropout_rows(Input x, std::span<const std::int64_t> rows, const Drops& drops, Output out,
                  Executor& executor = default_executor());

}  // namespace edgewise
