// Edge weights, brought into the order and dtype that the kernels read.
#pragma once

#include <optional>

#include "edgewise/graph.h"
#include "ops/messages.h"

namespace edgewise {

/// weight[e] * source_scale[source of e] for the graph's sorted edges, held in `storage` unless it
/// is the caller's array itself. Either factor may be absent. `width` is the features' width.
SortedWeights sort_weights(const Graph& graph, const std::optional<Input>& weight,
                           const std::optional<Input>& source_scale, std::int64_t width,
                           Storage& storage, Executor& executor);

}  // namespace edgewise
