// Orders of a sorted graph's rows. Indices are 32-bit.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "edgewise/executor.h"
#include "graph/grouping.h"

namespace edgewise {

using RowList = std::vector<std::int32_t>;

/// Sorts short runs of rows by length. A row stays near its place, so results are written in step.
RowList order_by_degree(std::span<const std::int64_t> offsets, Executor& executor);

/// Groups the rows of a square graph by community. Empty if that brings few sources closer.
RowList order_by_community(std::span<const std::int64_t> offsets, const std::int32_t* sources);

/// Lays out the edges' `items`, or their positions if that is empty, with the rows in a new order.
Grouping reorder_rows(const RowList& rows, std::span<const std::int64_t> offsets, Indices items,
                      Executor& executor);

}  // namespace edgewise
