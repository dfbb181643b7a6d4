// Choosing and moving the nodes of a batch of graphs. `batch` gives each node's graph.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

/// Graph by graph, the nodes with the greatest float32 or float64 scores, in descending order. NaN
/// is greatest, and of equal scores the earlier node comes first. A `ratio` from 1 up is a count.
/// A smaller one is a share of the graph's nodes, computed in the scores' type and rounded up.
void top_nodes(Input scores, Indices batch, double ratio, const Result& nodes,
               Executor& executor = default_executor());

/// In ascending order, the nodes that score above `least`, or less than `tolerance` below the best
/// of their graph. A NaN leaves its graph without any.
void nodes_scoring_above(Input scores, Indices batch, double least, double tolerance,
                         const Result& nodes, Executor& executor = default_executor());

/// out[i] = scale[i] * x[index[i]], in float32 or float64.
void scaled_rows(Input x, Indices index, Input scale, Output out,
                 Executor& executor = default_executor());

void scaled_rows_backward(Input grad, Input x, Indices index, Input scale, Output grad_x,
                          Output grad_scale, Executor& executor = default_executor());

/// Every graph has `length` rows, and its first nodes take the first of those.
struct PaddedShape {
  std::int64_t graphs = 0;
  std::int64_t length = 0;
};

/// For an ascending `batch`. What is not given is the least that holds every node. `ptr` receives
/// where each graph begins, and then the total.
PaddedShape padded_shape(Indices batch, std::optional<std::int64_t> graphs,
                         std::optional<std::int64_t> length, const Result& ptr,
                         Executor& executor = default_executor());

/// Rows of any type, with each graph's next to each other and also padded to one length.
struct PaddedRows {
  std::span<const std::int64_t> ptr;
  std::int64_t length = 0;
  std::int64_t row_bytes = 0;
};

/// The padding is copies of `fill`, whose size must divide a row's. Without one, it is zero.
void pad_rows(const PaddedRows& rows, const void* packed, std::span<const char> fill, void* padded,
              Executor& executor = default_executor());

/// Rows that the length has cut off become zero.
void unpad_rows(const PaddedRows& rows, const void* padded, void* packed,
                Executor& executor = default_executor());

/// Whether each padded row is a node's.
void mark_padded_rows(std::span<const std::int64_t> ptr, std::int64_t length, bool* mask);

}  // namespace edgewise
