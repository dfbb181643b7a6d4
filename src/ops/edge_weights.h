// Edge weights, brought into the order and dtype that the kernels read.
#pragma once

#include <optional>

#include "edgewise/spmm.h"
#include "graph/walk.h"
#include "ops/messages.h"

namespace edgewise {

/// weight[e] times the scales of e's ends, for the edges of `walk`, held in `storage` unless it is
/// the caller's array itself. Any factor may be absent, but a target scale needs a source scale.
/// `width` is the features' width.
SortedWeights sort_weights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                           const NodeScales& scales, std::int64_t width, Storage& storage,
                           Executor& executor);

}  // namespace edgewise
