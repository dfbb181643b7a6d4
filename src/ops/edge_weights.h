// Edge weights, brought into the order and dtype that the kernels read.
#pragma once

#include <optional>

#include "graph/walk.h"
#include "ops/messages.h"

namespace edgewise {

/// weight[e] * source_scale[source of e] for the edges of `walk`, held in `storage` unless it
/// is the caller's array itself. Either factor may be absent. `width` is the features' width.
SortedWeights sort_weights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                           const std::optional<Input>& source_scale, std::int64_t width,
                           Storage& storage, Executor& executor);

}  // namespace edgewise
