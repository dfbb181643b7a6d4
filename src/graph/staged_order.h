// A permutation in two steps that both stay in the cache, for values too many to be read at random.
// First each chunk of the values is put, on its own, into the order in which its values are wanted.
// Then the chunks are merged, and each is read from front to back.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "graph/index_array.h"
#include "runtime/memory.h"

namespace edgewise {

/// values[ids[i]] is staged[places[i]], where staged[j] = values[j - j % chunk + picks[j]].
struct StagedOrder {
  std::int64_t chunk = 0;
  Buffer<std::uint16_t> picks;
  IndexArray places;
};

/// `ids` must be a permutation, of 32-bit numbers.
StagedOrder stage_order(Indices ids, Executor& executor);

}  // namespace edgewise
