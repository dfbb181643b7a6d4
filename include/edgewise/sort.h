// Stable sorting of indices and edges.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"

namespace edgewise {

/// Writes the values of `index` in ascending order, and the position that each came from.
void index_sort(Indices index, std::int64_t* sorted, std::int64_t* order,
                Executor& executor = default_executor());

enum class SortBy : std::uint8_t { source, target };

/// Sorts edges by one end, then by the other, merges equal ones, and returns how many are left.
/// `edges` needs room for both input lists, and receives the remaining sources, directly followed
/// by their targets. `places` receives the new position of each input edge.
std::int64_t coalesce(Indices sources, Indices targets, std::int64_t num_nodes, SortBy sort_by,
                      std::int64_t* edges, std::int64_t* places,
                      Executor& executor = default_executor());

}  // namespace edgewise
